"""What each cluster is like, in original units and on every column that can be described."""

from collections.abc import Callable
from operator import add
from typing import NamedTuple

import numpy as np

from agrupa.context import Cost, hold, reserve, warn, warn_undefined
from agrupa.evaluate.groups import MOST_LEVELS, Groups, all_numbers, telling_columns
from agrupa.evaluate.traits import traits
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.partition.prototypes import MOST_CANDIDATES, central_rows, members_of
from agrupa.kernels.statistics.moments import squares_to_centre
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import merge_each
from agrupa.prepare.quantiles import quantiles, with_whole
from agrupa.schemas.clustering import CategoricalProfile, LevelShare, NumericProfile, Profile
from agrupa.schemas.table import Label
from agrupa.tables.raw import as_text
from agrupa.tables.table import Column, Table

_TRAITS_IN_DESCRIPTION = 3
_NO_VALUE = "A figure in `profiles`", "the cluster has no value in that column"


class TypicalRow(NamedTuple):
    """The row that best stands for a cluster."""

    number: int | None = None
    id: Label = None


def _typical_at(batch: Batch, position: int) -> TypicalRow:
    return TypicalRow(int(batch.rows.number(position)), batch.rows.id_of(position))


def _nearest_to_means(groups: Groups) -> list[TypicalRow]:
    moments = (
        groups.moments
        if groups.dataset.metric.is_euclidean
        else groups.moments_of(lambda batch: batch.points)
    )
    k = groups.k

    def nearest(batch: Batch, labels: Indices) -> list[tuple[float, TypicalRow]]:
        hold(costs.copies(3, len(batch), 1))
        squares = squares_to_centre(batch.points, labels, moments)
        found = [(np.inf, TypicalRow())] * k
        for cluster, members in enumerate(members_of(labels, k)):
            if len(members):
                position = members[squares[members].argmin()]
                found[cluster] = squares[position], _typical_at(batch, position)
        return found

    nearer = merge_each(lambda first, second: second if second[0] < first[0] else first)
    return [row for _, row in groups.reduce(nearest, nearer, "typical rows", described=True)]


def typical_rows(groups: Groups) -> list[TypicalRow]:
    """For each cluster: the row nearest its mean or, where means do not fit the measure, its medoid."""
    if groups.dataset.metric.is_euclidean or groups.dataset.whole is None:
        return _nearest_to_means(groups)
    batch, labels = groups.in_memory()
    candidates = min(len(batch), MOST_CANDIDATES)
    with reserve(costs.copies(1, candidates, candidates)):
        return rows_at(batch, central_rows(batch.space, labels, groups.k))


def rows_at(batch: Batch, positions: Indices) -> list[TypicalRow]:
    """These rows, as the typical ones."""
    return [_typical_at(batch, position) for position in positions]


def _numeric(groups: Groups, cells: Callable[[Batch], Table]) -> list[list[NumericProfile]]:
    """clusters × numeric columns."""
    names = [column.name for column in telling_columns(groups.dataset.columns) if column.type == "numeric"]
    if not names:
        return [[] for _ in groups.names]
    label = groups.label
    moments = groups.moments_of(lambda batch: all_numbers(cells(batch)), described=True).times(
        groups.to_repeats
    )
    if (moments.size == 0).any():
        warn_undefined(*_NO_VALUE)
    medians = quantiles(
        groups.dataset,
        lambda batch: (all_numbers(cells(batch)), label(batch)),
        with_whole(moments),
        [0.5],
        described=True,
    )[..., 0].tolist()
    whole = moments.pooled()
    _, _, deviations = moments.deviations()
    # A constant column has no deviations, so any divisor above 0 will do there.
    effects = np.where(
        moments.size > 0, deviations / np.sqrt(np.maximum(whole.variance, 1e-300)), np.nan
    ).tolist()
    means = moments.mean.tolist()
    overall_means = whole.mean.tolist()
    return [
        [
            NumericProfile(
                name=name,
                mean=means[cluster][place],
                median=medians[cluster][place],
                overall_mean=overall_means[place],
                overall_median=medians[-1][place],
                effect=effects[cluster][place],
            )
            for place, name in enumerate(names)
        ]
        for cluster in range(groups.k)
    ]


def _around_the_date_line(groups: Groups, numeric: list[list[NumericProfile]]) -> None:
    """Mend the longitude's profiles. Where it spans over half the globe, only its mean direction makes sense."""

    def degrees_and_direction(batch: Batch) -> Matrix:
        hold(costs.copies(6, len(batch), 1))
        degrees = batch.table.numbers[:, 1]
        return np.column_stack([degrees, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])

    moments = with_whole(groups.moments_of(degrees_and_direction))
    is_wide = moments.high[:, 0] - moments.low[:, 0] > 180
    if not is_wide[-1]:
        return
    directions = np.degrees(np.arctan2(moments.mean[:, 2], moments.mean[:, 1])).tolist()
    place = [profile.name for profile in numeric[0]].index(groups.dataset.features[1].name)
    warn_undefined("A longitude's median or effect", "the places span more than half the globe")
    for cluster, own in enumerate(numeric):
        own[place] = own[place].updated(overall_mean=directions[-1], overall_median=None, effect=None)
        if is_wide[cluster]:
            own[place] = own[place].updated(mean=directions[cluster], median=None)


def _count_levels(column: Column, labels: Indices, weights: Vector | None, k: int) -> Matrix:
    """clusters × levels."""
    known = ~np.isnan(column.values)
    width = len(column.levels)
    cells = labels[known] * width + column.values[known].astype(np.int64)
    return (
        np.bincount(cells, None if weights is None else weights[known], k * width)
        .reshape(k, width)
        .astype(float)
    )


def _with_means(
    profiles: list[CategoricalProfile], column: Column, counts: Matrix
) -> list[CategoricalProfile]:
    """A rating's levels count as their own numbers if they are rising ones, and otherwise from 1."""
    levels = column.levels
    points = np.array([level if type(level) in (int, float) else np.nan for level in levels], float)
    scale = f"from {as_text(levels[0])} to {as_text(levels[-1])}"
    if not (np.isfinite(points).all() and (np.diff(points) > 0).all()):
        points = np.arange(1.0, len(levels) + 1)
        scale = f"from 1 for {as_text(levels[0])} to {len(levels)} for {as_text(levels[-1])}"
    shares = counts.sum(axis=0) / counts.sum()
    overall = float(shares @ points)
    spread = float(shares @ (points - overall) ** 2) ** 0.5 or 1.0
    sizes = counts.sum(axis=1)
    means = (counts @ points / np.where(sizes, sizes, np.nan)).tolist()
    return [
        profile.updated(mean=mean, overall_mean=overall, effect=(mean - overall) / spread, scale=scale)
        for profile, mean in zip(profiles, means, strict=True)
    ]


def _level_shares(column: Column, counts: Matrix) -> list[CategoricalProfile]:
    """One column's profile in each cluster, from its counts, clusters × levels."""
    totals = counts.sum(axis=0)
    sizes = counts.sum(axis=1, keepdims=True)
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_LEVELS])
    if not sizes.all():
        warn_undefined(*_NO_VALUE)
    if len(shown) < len(totals):
        warn("levels_omitted", f"Profiles show the {MOST_LEVELS} commonest levels of column '{column.name}'.")
    levels = [column.levels[place] for place in shown]
    overall = (totals[shown] / (totals.sum() or np.nan)).tolist()
    profiles = []
    for shares in (counts[:, shown] / np.where(sizes, sizes, np.nan)).tolist():
        entries = zip(levels, shares, overall, strict=True)
        own = [LevelShare(level=level, share=share, overall_share=usual) for level, share, usual in entries]
        profiles.append(CategoricalProfile(name=column.name, levels=own))
    return _with_means(profiles, column, counts) if column.type == "ordinal" and totals.any() else profiles


def _categorical(groups: Groups, cells: Callable[[Batch], Table]) -> list[list[CategoricalProfile]]:
    """clusters × categorical columns."""
    columns = [column for column in groups.dataset.columns if column.is_categorical]
    k = groups.k
    if not columns:
        return [[] for _ in range(k)]

    def count(batch: Batch, labels: Indices) -> list[Matrix]:
        hold(costs.copies(4, len(batch), 1))
        return [
            _count_levels(column, labels, batch.weights, k)
            for column in cells(batch).columns
            if column.is_categorical
        ]

    with reserve(costs.copies(4, k, sum(len(column.levels) for column in columns))):
        counts = groups.reduce(count, merge_each(add), "levels", described=True)
        by_column = [_level_shares(column, own) for column, own in zip(columns, counts, strict=True)]
    return [list(own) for own in zip(*by_column, strict=True)]


def profiles(groups: Groups, typical: list[TypicalRow], only_observed: bool = False) -> list[Profile]:
    """A profile for each cluster. With `only_observed`, cells that were filled in do not count."""
    hold(groups.cost_of_statistics())

    def cells(batch: Batch) -> Table:
        return batch.observed if only_observed else batch.table

    numeric = _numeric(groups, cells)
    if groups.dataset.metric.name == "haversine" and groups.dataset.features[1].part_of is None:
        _around_the_date_line(groups, numeric)
    categorical = _categorical(groups, cells)
    totals = groups.sizes if groups.weighted_sizes is None else groups.weighted_sizes
    described = []
    for cluster, size in enumerate(groups.sizes.tolist()):
        distinctive = traits(numeric[cluster], categorical[cluster])
        # The traits and the description spell names and levels out, in up to four bytes a character.
        hold(
            Cost(8 * sum(len(trait.text) for trait in distinctive), 0, "Use shorter column names and levels.")
        )
        description = "; ".join(trait.text for trait in distinctive[:_TRAITS_IN_DESCRIPTION])
        described.append(
            Profile(
                cluster=groups.names[cluster],
                size=size,
                share=totals[cluster] / totals.sum(),
                description=description or "close to the overall average",
                distinctive=distinctive,
                typical_row=typical[cluster].number,
                typical_id=typical[cluster].id,
                numeric=numeric[cluster],
                categorical=categorical[cluster],
            )
        )
    return described
