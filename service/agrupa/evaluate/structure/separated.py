"""The search for compact groups with a valley between every two, after ISO-SPLIT (Magland and Barnett 2015).

The rows are cut into too many cells, and cells are joined until all that are left are apart.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agrupa.context import Cost, current, hold, reserve
from agrupa.evaluate.outliers import OUTNUMBERED
from agrupa.evaluate.structure.labelings import agreement, mixture_search, renumbered, settled
from agrupa.evaluate.structure.sample import Sample
from agrupa.evaluate.structure.valleys import (
    CLEAR_SEPARATION,
    confirmed,
    pairs_cost,
    pairs_of,
    within_sphered,
)
from agrupa.evaluate.structure.views import Candidate, View, reduced, seen, sphered
from agrupa.kernels.distances.coordinates import leading_scores
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.mixture.model import TIED
from agrupa.kernels.partition.iterations import lloyd
from agrupa.kernels.partition.lloyd import start_run
from agrupa.kernels.partition.seeds import greedy_centres
from agrupa.kernels.statistics.moments import group_moments
from agrupa.parallel import parallel_map

# Few cells find a gap that many would straddle, and many find the groups of a crowded table.
_CELLS = (2, 5, 14, 50)
# Tried only if the others found at least a fifth as many groups.
_MOST_CELLS = 160
_ROWS_PER_CELL = 3
# Rows are judged on at most this many principal components, and one for every few rows.
_MOST_COMPONENTS = 32
_ROWS_PER_COMPONENT = 5
# Where no principal axis shows a valley, this many of the first are searched on their own.
_FIRST_AXES = 2
# Cells are reshaped this many times, each by a few of Lloyd's iterations.
_RESHAPINGS = 3
_ITERATIONS = 6
# With this separation no row is in doubt. Below it, borders are redrawn if that costs less separation than this.
_BEYOND_DOUBT = 3.0
_POLISH_LOSS = 0.15
# A lone valley is all the evidence for any structure, and is the best of about this many tries.
_LUCK_OF_A_LONE_VALLEY = 20
# A column is cut into blocks of this many rows or more, to look for a thin one between two dense ones.
_BLOCK_ROWS = 10
_MOST_BLOCKS = 40
# About this share of the searches' many small arrays stays with the allocator, where large ones cannot reuse it.
_SHARE_KEPT = 1 / 3
# Rough nanoseconds for each cell of the table in one search.
_CELL_WORK = 300


class _Start(NamedTuple):
    """The cells are cut from `guide`, and judged on `points`, whose columns were picked from `choices`."""

    view: View
    points: Matrix
    guide: Matrix
    # The points with their coarse columns evenly filled, if they have any.
    even: Matrix | None
    choices: int = 1


class _Found(NamedTuple):
    """The outcome of one search, with the `separation` of its closest two clusters."""

    labels: Indices
    separation: float
    view: View

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1


def _reshaped(points: Matrix, labels: Indices) -> Indices:
    """Lloyd's iterations in the clusters' own common shape, which turn cuts toward the narrow directions."""
    points = within_sphered(points, labels)
    means = group_moments(points, labels, int(labels.max()) + 1).mean
    return renumbered(lloyd(start_run(points, means), _ITERATIONS).labels)


def _cells(start: _Start, count: int, rng: np.random.Generator) -> Indices:
    guide = start.guide
    centres = greedy_centres(guide, count_distinct(guide, count), rng)
    labels = renumbered(lloyd(start_run(guide, centres), _ITERATIONS).labels)
    for _ in range(_RESHAPINGS):
        labels = _reshaped(start.points, labels)
    return labels


def _joined(start: _Start, labels: Indices, least_size: int, outlying: int) -> _Found:
    """The cells, joined until every two clusters are apart."""
    while labels.max() > 0:
        sizes = np.bincount(labels)
        luck = _LUCK_OF_A_LONE_VALLEY if len(sizes) == 2 else 1
        pairs = pairs_of(start.points, labels, luck * start.choices)
        is_small = (sizes < least_size) | ((sizes <= outlying) & (OUTNUMBERED * sizes <= sizes.max()))
        if start.even is not None and pairs.are_apart.all():
            pairs = confirmed(pairs, start.even, labels)
        must_join = ~pairs.are_apart | is_small | is_small[:, None]
        closeness = np.where(must_join, pairs.separation, np.inf)
        if not np.isfinite(closeness).any():
            return _Found(labels, float(pairs.separation.min()), start.view)
        # Only two that are each other's closest join, so a group is whole before it is held against the next.
        closest = closeness.argmin(axis=1)
        clusters = np.arange(len(closest))
        joins = (closest[closest] == clusters) & np.isfinite(closeness[clusters, closest])
        labels = renumbered(np.where(joins, np.minimum(closest, clusters), clusters)[labels])
    return _Found(labels, 0.0, start.view)


def _columns_with_valleys(points: Matrix) -> Indices:
    """The columns in which some block of sorted rows is far wider than one on each side of it."""
    blocks = min(len(points) // _BLOCK_ROWS, _MOST_BLOCKS)
    if blocks < 3:
        return np.zeros(0, np.int64)
    widths = np.diff(np.quantile(points, np.linspace(0, 1, blocks + 1), axis=0), axis=0)
    narrowest_below = np.minimum.accumulate(widths)
    narrowest_above = np.minimum.accumulate(widths[::-1])[::-1]
    ratios = widths / np.maximum(np.maximum(narrowest_below, narrowest_above), 1e-12)
    # The log of a block's width has a standard error of one over the root of its rows.
    return np.flatnonzero(np.log(np.maximum(ratios.max(axis=0), 1)) > 5 * np.sqrt(blocks / len(points)))


def judged_width(count: int) -> int:
    """As many dimensions as this many rows can bear."""
    return int(np.clip(count // _ROWS_PER_COMPONENT, 2, _MOST_COMPONENTS))


def judged_points(points: Matrix) -> Matrix:
    """A view's points in that many dimensions."""
    return reduced(points, judged_width(len(points)))


def _starts_in(sample: Sample, view: View) -> Iterator[_Start]:
    """From all columns as they are and sphered, and from the few columns or axes in which the groups may lie."""
    columns = seen(sample.numbers, view)
    even = None if sample.even is None else seen(sample.even, view)
    points = judged_points(columns)
    width = points.shape[1]
    whole = _Start(view, points, points, None if even is None else judged_points(even))
    yield whole
    if width > 1:
        yield whole._replace(guide=sphered(points))
    telling = _columns_with_valleys(columns)
    if sample.names and 0 < len(telling) < columns.shape[1]:
        chosen = judged_points(np.ascontiguousarray(columns[:, telling]))
        chosen_even = None if even is None else judged_points(np.ascontiguousarray(even[:, telling]))
        yield _Start(view, chosen, chosen, chosen_even, columns.shape[1])
    if width > _FIRST_AXES + 1:
        axes = leading_scores(points, width)
        telling = _columns_with_valleys(axes)
        chosen = np.ascontiguousarray(axes[:, telling if len(telling) else np.arange(_FIRST_AXES)])
        yield whole._replace(points=chosen, guide=sphered(chosen) if len(telling) else chosen, choices=width)


def _starts(sample: Sample, views: list[View]) -> list[_Start]:
    """Valleys are judged in the clusters' own shape, so views that differ only in scale would add little."""
    by_transform = {view.transform: view for view in reversed(views)}
    return [start for view in views if view in by_transform.values() for start in _starts_in(sample, view)]


def _polished(found: _Found, whole: _Start) -> _Found:
    """With its borders redrawn by a mixture on all columns, unless the clusters are then no longer apart."""
    k = found.k
    search = mixture_search(whole.points, np.zeros((len(whole.points), 0), np.int64), TIED)
    labels = search.observations.posterior(settled(search, found.labels, k).parameters).labels
    if np.bincount(labels, minlength=k).min() < np.bincount(found.labels).min() / 2:
        return found
    separation = float(pairs_of(whole.points, labels).separation.min())
    is_as_wide = separation >= pairs_of(whole.points, found.labels).separation.min() - _POLISH_LOSS
    return found._replace(labels=labels) if is_as_wide else found


def separated_groups(
    sample: Sample, views: list[View], least_size: int, outlying: int, rng: np.random.Generator
) -> Candidate | None:
    """The most clusters, of `least_size` rows or more, that are all apart. None if there are no two.

    Up to `outlying` rows beside a far larger cluster are no cluster either.
    """
    starts = _starts(sample, views)
    most = max(len(sample) // _ROWS_PER_CELL, 2)

    def search(task: tuple[_Start, int, np.random.Generator]) -> _Found:
        start, count, own_rng = task
        found = _joined(start, _cells(start, count, own_rng), least_size, outlying)
        if found.k == 1:
            return found
        # A cell that straddled a valley has left some rows on the wrong side.
        again = _joined(start, _reshaped(start.points, found.labels), least_size, outlying)
        return max(found, again, key=lambda own: (own.k, own.separation))

    def searches(counts: tuple[int, ...]) -> list[_Found]:
        possible = sorted({min(count, most) for count in counts}, reverse=True)
        tasks = [(start, count, rng.spawn(1)[0]) for count in possible for start in starts]
        rows, width = starts[0].points.shape
        at_once = min(current().most_threads, len(tasks))
        cost = pairs_cost(starts[0].points, possible[0], at_once)
        hold(Cost(_SHARE_KEPT * cost.memory))
        with reserve(cost._replace(memory=(1 - _SHARE_KEPT) * cost.memory)):
            return parallel_map(search, tasks, _CELL_WORK * len(tasks) * rows * width, "valleys")

    found = searches(_CELLS)
    if most > _CELLS[-1] and max(own.k for own in found) >= _CELLS[-1] / 5:
        found += searches((_MOST_CELLS,))
    best = max(found, key=lambda own: (own.k, own.separation))
    if best.k == 1:
        return None
    if best.separation < _BEYOND_DOUBT:
        # Of the searches that found as many groups, the one that all the others back most.
        others = [own.labels for own in found if own.k > 1]
        finest = [own for own in found if own.k == best.k]
        best = max(finest, key=lambda own: sum(agreement(own.labels, labels) for labels in others))
        whole = next(start for start in starts if start.view == best.view)
        with reserve(pairs_cost(whole.points, best.k)):
            best = _polished(best, whole)
    return Candidate(best.labels, best.view, "valleys", best.separation >= CLEAR_SEPARATION)
