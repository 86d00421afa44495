"""A Finding: what a sample shows, from groups that are plainly apart down to none at all."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from agrupa.context import Cost, hold, reserve
from agrupa.evaluate.outliers import most_outlying_rows
from agrupa.evaluate.structure import consensus, null_test
from agrupa.evaluate.structure.consensus import Consensus, Fit
from agrupa.evaluate.structure.grading import grade, least_separation
from agrupa.evaluate.structure.graph import Graph, extended
from agrupa.evaluate.structure.labelings import SAME, agreement, are_alike, lies_within
from agrupa.evaluate.structure.sample import Sample
from agrupa.evaluate.structure.separated import judged_points, separated_groups
from agrupa.evaluate.structure.shapes import MOST_DIMENSIONS, Shapes, shows_shapes
from agrupa.evaluate.structure.views import POWERS, Candidate, View, indicators, seen, usual_views
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.seeds import squares_space
from agrupa.kernels.partition.sweep import careful_labelings
from agrupa.prepare import costs
from agrupa.prepare.screening import unrelated_categories
from agrupa.schemas.clustering import Structure

MOST_CLUSTERS = 100
# Overlapping groups are sought this many ks at a time, until the best is not among the last few.
_KS_AT_ONCE = 9
_LAST_KS = 2
_ROWS_PER_CLUSTER = 5
# A few rows that stand apart can hide the groups in the rest. So a group with this share of the rows is tested
# for further groups.
_BULK = 0.75
# Classes leave no doubt if their rows have this mean probability.
_CERTAIN = 0.98
# Shapes are preferred to compact clusters if they cut less than this share as many links between neighbours.
_LEAK_RATIO = 0.6
# Setting outlying rows aside can uncover more, but seldom many times.
_TRIMMINGS = 6
# The numbers for each row: the labels of all searches; the graphs and trees of two views, where there are shapes;
# and, for a consensus's rows, its graphs and its mixtures' labels and probabilities.
_CELLS_PER_ROW = 40
_SHAPE_CELLS_PER_ROW = 300
_CONSENSUS_CELLS_PER_ROW = 400
# The nanoseconds of all searches, for each row.
_ROW_WORK = 2e5


class _Search(IntEnum):
    """Each has random numbers of its own, so that none depends on which others ran."""

    VALLEYS = 0
    LUMPS = 2
    SLICES = 3
    GRADE = 4
    # Plus the first k.
    MIXTURES = 10


def _has_related_categories(sample: Sample) -> bool:
    return bool(sample.codes.size) and len(unrelated_categories(sample.columns())) < sample.codes.shape[1]


def _cost(sample: Sample, views: int) -> Cost:
    """What a finding keeps. The larger searches claim their working memory themselves."""
    width = sample.numbers.shape[1] + int((sample.codes.max(axis=0) + 1).sum())
    cells = (1 + 2 * views) * width + _CELLS_PER_ROW
    if width <= MOST_DIMENSIONS:
        cells += _SHAPE_CELLS_PER_ROW
    for_consensus = costs.copies(1, min(len(sample), consensus.MOST_ROWS), _CONSENSUS_CELLS_PER_ROW)
    return costs.copies(1, len(sample), cells).plus(for_consensus)._replace(work=_ROW_WORK * len(sample))


class Finding:
    """`views` are the usual ones unless given. `least_share` is that of the smallest cluster that is wanted."""

    def __init__(
        self, sample: Sample, seed: int, views: list[View] | None = None, least_share: float | None = None
    ) -> None:
        self._seed = seed
        self._least_share = least_share
        self.views = views or usual_views(sample)
        hold(_cost(sample, len(self.views)))
        outlying = most_outlying_rows(len(sample))
        if least_share is not None:
            outlying = min(outlying, int(np.ceil(least_share * len(sample))) - 1)
        self.isolated = np.zeros(0, np.int64)
        if outlying and sample.numbers.size:
            with reserve(costs.copies(2, len(sample), outlying)):
                rows = Graph.of(judged_points(seen(sample.numbers, self.evenest_view)), outlying).isolated()
            self.isolated = np.sort(sample.positions[rows])
            sample = sample.take(np.delete(np.arange(len(sample)), rows))
        self.sample = sample
        self._least_size = max(int(np.ceil((least_share or 0) * len(sample))), 2)
        self._outlying = outlying
        self._least_overlapping = max(self._least_size, outlying // 2) / len(sample)

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose])

    @property
    def evenest_view(self) -> View:
        """The view in which long tails count least."""
        return POWERS if POWERS in self.views else self.views[0]

    def most_clusters(self, enough: int) -> int:
        """How many clusters the different rows allow, or `enough` if that is more."""
        cells = np.hstack([self.sample.exact, self.sample.codes, np.zeros((len(self.sample), 1))])
        return min(count_distinct(np.ascontiguousarray(cells), enough), max(len(cells) - 1, 1))

    def suits_size(self, labels: Indices) -> bool:
        """Whether no cluster of the sample's rows is smaller than was asked for."""
        return self._least_share is None or bool(np.bincount(labels).min() >= self._least_share * len(labels))

    def coordinates(self, count: int) -> Matrix:
        """The first rows' numbers and categories, centred."""
        sample = self.sample.head(count)
        joined = np.hstack([seen(sample.numbers, self.evenest_view), indicators(sample.codes)])
        return np.ascontiguousarray(joined - joined.mean(axis=0))

    @cached_property
    def _shapes(self) -> Shapes | None:
        return Shapes(self.sample, self.views) if shows_shapes(self.sample) else None

    @cached_property
    def _consensus(self) -> Consensus:
        return Consensus(self.sample.head(consensus.MOST_ROWS), self.views, self._least_overlapping)

    @cached_property
    def separated(self) -> Candidate | None:
        """The most groups with a valley between every two, if there are any."""
        if not self.sample.numbers.size or len(self.sample) < 2 * self._least_size:
            return None
        compact = separated_groups(
            self.sample, self.views, self._least_size, self._outlying, self._rng(_Search.VALLEYS)
        )
        shapes = self._shapes
        if shapes is None:
            return compact
        shaped = shapes.peaks(self._least_size, MOST_CLUSTERS)
        if compact is None or (
            shapes.cuts_through_a_shape(compact.labels) and (shaped or not compact.is_clear)
        ):
            return shaped
        if shaped is None:
            return compact
        if compact.k < shaped.k or not lies_within(compact.labels, shaped.labels):
            return shaped
        # Where a ring is cut into arcs is chance, so a tree would cut it elsewhere.
        is_backed = any(are_alike(cut.labels, compact.labels) for cut in shapes.cuts(compact.k))
        return compact if is_backed else shaped

    def _is_lumpy(self, sample: Sample) -> bool:
        if _has_related_categories(sample):
            return True
        numbers = sample.head(null_test.MOST_ROWS).numbers
        # A tail can hide groups in the bulk, and drawing it in can hide a group in the tail.
        views = dict.fromkeys((self.evenest_view, self.views[0]))
        return any(null_test.is_lumpy(seen(numbers, view), self._rng(_Search.LUMPS)) for view in views)

    @cached_property
    def has_overlapping(self) -> bool:
        """Whether the table, or the bulk of it, is lumpier than a single group would be."""
        separated = self.separated
        if separated is None:
            return self._is_lumpy(self.sample)
        if separated.finder == "genie":
            # A bent shape is lumpy by nature.
            return False
        sizes = np.bincount(separated.labels)
        bulk = self.sample.take(np.flatnonzero(separated.labels == sizes.argmax()))
        return len(bulk) > _BULK * len(self.sample) and self._is_lumpy(bulk)

    @property
    def has_groups(self) -> bool:
        """Whether there is any structure."""
        return self.separated is not None or self.has_overlapping

    def _leading(self, fits: list[Fit]) -> tuple[Candidate, bool]:
        """The best of some fits, and whether it is one of classes that leave no doubt."""
        alike = [
            fit for fit in fits if fit.candidate.finder == "tied" and fit.candidate.view == self.views[0]
        ]
        # With many answers to go by, the classes are plain, and the likelihood counts them better than neighbours can.
        if self.sample.codes.shape[1] > 1 and alike:
            likeliest = min(alike, key=lambda fit: fit.aic3)
            if likeliest.certainty >= _CERTAIN:
                return likeliest.candidate, True
        return max(fits, key=lambda fit: fit.score).candidate, False

    def _overlapping(self, low: int, high: int) -> tuple[Candidate | None, bool]:
        high = min(high, max(min(len(self.sample), consensus.MOST_ROWS) // _ROWS_PER_CLUSTER, low))
        fits: list[Fit] = []
        for first in range(low, high + 1, _KS_AT_ONCE):
            ks = range(first, min(first + _KS_AT_ONCE, high + 1))
            fits += self._consensus.ranked(ks, self._rng(_Search.MIXTURES + first))
            if not fits or self._leading(fits)[0].k not in ks[-_LAST_KS:]:
                break
        return self._leading(fits) if fits else (None, False)

    def _with_classes(self, separated: Candidate, high: int) -> Candidate:
        """The groups that the numbers show, or more if the categories plainly part them further."""
        groups = (self.sample.take(np.flatnonzero(separated.labels == group)) for group in range(separated.k))
        if self.sample.codes.shape[1] < 2 or not any(map(_has_related_categories, groups)):
            return separated
        classes, is_certain = self._overlapping(separated.k, high)
        if not (classes and is_certain and classes.k > separated.k):
            return separated
        rows = self.sample.head(len(classes.labels))
        are_apart = least_separation(rows, classes.labels, self.evenest_view, self._rng(_Search.GRADE)) > 0
        return classes if are_apart else separated

    def _slices(self, k: int) -> Candidate:
        """k-means, fitted again without the rows of any cluster that is too small."""
        points = self.coordinates(len(self.sample))
        core = np.arange(len(points))
        for _ in range(_TRIMMINGS):
            (labels,) = careful_labelings(squares_space(points[core]), [k], self._rng(_Search.SLICES))
            fitted = core
            core = core[np.bincount(labels)[labels] >= self._least_overlapping * len(points)]
            if len(core) == len(fitted) or len(core) < max(k, len(points) / 2):
                break
        everyone = np.full(len(points), -1)
        everyone[fitted] = labels
        return Candidate(everyone, self.evenest_view, "kmeans")

    def at(self, k: int) -> Candidate:
        """The best k clusters, for k above 1. Rows that fit none may have the label −1."""
        if self.separated and self.separated.k == k:
            return self.separated
        if not self.has_groups and not self.sample.codes.size:
            return self._slices(k)
        best, _ = self._overlapping(k, k)
        if shapes := self._shapes:
            least = self._least_overlapping * len(self.sample)
            cuts = [cut for cut in shapes.cuts(k) if np.bincount(cut.labels).min() >= least]
            shaped = min(cuts, key=lambda cut: shapes.leak(cut.labels), default=None)
            if shaped and (not best or shapes.leak(shaped.labels) < _LEAK_RATIO * self._leak_of(best)):
                return shaped
        return best or self._slices(k)

    def _leak_of(self, candidate: Candidate) -> float:
        """With the rows that it does not label in the cluster of the nearest that it does."""
        assert self._shapes
        return self._shapes.leak(extended(candidate.labels, seen(self.sample.numbers, candidate.view)))

    def best(self, low: int, high: int) -> Candidate | None:
        """The best clusters with a k in this range. None for one cluster."""
        separated = self.separated
        high = self.most_clusters(high)
        if high == 1 or (low == 1 and not self.has_groups):
            return None
        fewest = max(low, separated.k if separated else 2)
        if separated and separated.k == fewest < high and not self.has_overlapping:
            return self._with_classes(separated, high)
        if fewest >= high or not self.has_overlapping:
            return self.at(min(fewest, high))
        if self._shapes and not separated:
            shaped = self._shapes.islands(self._least_size, high)
            if shaped and shaped.k >= low:
                return shaped
        best, _ = self._overlapping(fewest, high)
        if best is None or (
            separated and best.k == separated.k and agreement(best.labels, separated.labels) >= SAME
        ):
            return self.at(fewest)
        return best

    def grade(self, labels: Indices) -> Structure:
        """How real some clusters of the sample's first rows are."""
        if not self.has_groups:
            return "none"
        return grade(self.sample, labels, self.separated, self.evenest_view, self._rng(_Search.GRADE))
