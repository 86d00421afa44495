"""Categories that are related to no other column. They can only split groups, never reveal them."""

import numpy as np
from scipy import special

from agrupa.context import Cost, reserve, scope, warn
from agrupa.errors import listed
from agrupa.kernels.distances.coordinates import leading_scores
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.stacking import stack
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.redundancy import acts_as_category, dummy_sets, with_dummies_joined, without_bands
from agrupa.schemas.clustering import ClusteringOptions
from agrupa.tables.categories import folded
from agrupa.tables.table import Column
from agrupa.tables.vectors import as_callers_see

# Enough rows to prove the weakest relation that counts.
_SCREENED_ROWS = 3_000
# A relation weaker than this (Cramér's V) counts as none, however many rows prove it.
_WEAKEST = 0.1
# Rarer levels, and more bins for a number, would leave cells too sparse for a chi-square test.
_MOST_LEVELS = 30
_MOST_BINS = 6
_ROWS_PER_BIN = 25
# A longer vector is tested by this many principal components, which hold what would shape its clusters.
_COMPONENTS = 16
_ADVICE = "Set `screen_categories` to false."


def _leading_components(parts: list[Column]) -> list[Column]:
    """Columns that stand for a vector: its parts if they are few, else its first principal components."""
    if len(parts) <= _COMPONENTS:
        return parts
    count = len(parts[0].values)
    cells = count * len(parts)
    with reserve(Cost(20 * cells, 40 * cells, _ADVICE)):
        centred = stack([part.values for part in parts], count)
        is_missing = np.isnan(centred)
        centred -= np.nanmean(centred, axis=0)
        centred[is_missing] = 0
        scores = leading_scores(centred, _COMPONENTS)
    scores[is_missing.all(axis=1)] = np.nan
    return list(map(Column.with_values, parts, scores.T))


def _indicators(column: Column, bins: int) -> Matrix:
    """rows × the commonest levels, or quantile bins. A missing cell sets none."""
    values = column.values
    known = ~np.isnan(values)
    if not acts_as_category(column):
        edges = np.quantile(values[known], np.arange(1, bins) / bins)
        values = np.searchsorted(edges, values).astype(float)
    levels, counts = np.unique(values[known], return_counts=True)
    levels = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
    return np.asarray((values[:, None] == levels) & known[:, None], float)


def _is_related(counts: Matrix, starts: Indices, itself: int, significance: float) -> bool:
    """`counts` crosses one column's levels with those of every column, which begin at `starts`."""
    owner = np.repeat(np.arange(len(starts)), np.diff(starts, append=counts.shape[1]))
    row_totals = np.add.reduceat(counts, starts, axis=1)
    column_totals = counts.sum(axis=0)
    totals: Vector = np.maximum(row_totals.sum(axis=0), 1)
    expected = row_totals[:, owner] * column_totals / totals[owner]
    # Half of Yates's correction, and a floor under the expected count, keep sparse cells from posing as evidence.
    excess = np.maximum(np.abs(counts - expected) - 0.25, 0) ** 2 / np.maximum(expected, 0.5)
    statistic = np.add.reduceat(excess.sum(axis=0), starts)
    own_levels = np.count_nonzero(row_totals, axis=0)
    other_levels = np.add.reduceat((column_totals > 0).astype(int), starts)
    sides = np.maximum([own_levels, other_levels], 2) - 1
    df = sides[0] * sides[1]
    is_sure = special.chdtrc(df, statistic) < significance
    is_strong = statistic - df > _WEAKEST**2 * totals * sides.min(axis=0)
    return bool(np.delete(is_sure & is_strong, itself).any())


def _unrelated(columns: list[Column], count: int) -> list[str]:
    bins = int(np.clip(count // _ROWS_PER_BIN, 2, _MOST_BINS))
    parts = [_indicators(column, bins) for column in columns]
    every = np.hstack(parts)
    starts = np.cumsum([0] + [part.shape[1] for part in parts[:-1]])
    # From 5% on ten rows, where little can be proved, down to 0.1% from 500 rows on.
    significance = float(np.clip(0.5 / count, 1e-3, 0.05)) / max(len(columns) - 1, 1)
    return [
        column.name
        for place, (column, part) in enumerate(zip(columns, parts, strict=True))
        if acts_as_category(column) and not _is_related(part.T @ every, starts, place, significance)
    ]


def unrelated_categories(columns: list[Column]) -> list[str]:
    """Chi-square tests of each category against every other column, with Bonferroni's correction."""
    categories = sum(map(acts_as_category, columns))
    if not categories:
        return []
    columns = [column for group in as_callers_see(columns) for column in _leading_components(group)]
    count = len(columns[0].values)
    cells = count * sum(min(len(column.levels) or _MOST_BINS, _MOST_LEVELS) for column in columns)
    # The indicators are held twice, beside their flags.
    with reserve(Cost(20 * cells, cells * (10 + categories), _ADVICE)):
        return _unrelated(columns, count)


def _may_be_skipped(column: Column) -> bool:
    """Whether Gower's distance could pass over this category for some pair of rows."""
    return column.type == "asymmetric" or (column.is_categorical and bool(np.isnan(column.values).any()))


def screened(dataset: Dataset, options: ClusteringOptions) -> Dataset:
    """The unprepared dataset with unrelated categories set to describe, unless nothing else would be left."""
    if not options.screen_categories or options.weight_matrix is not None or not dataset.count:
        return dataset
    if all(column.part_of is not None for column in dataset.features):
        return dataset
    rng = np.random.default_rng(options.seed)
    with scope():
        sample = dataset.sample(_SCREENED_ROWS, rng).table
        weighted = [column for column in sample.features if column.weight > 0]
        known = [column for column in weighted if not np.isnan(column.values).all()]
        names = unrelated_categories(without_bands(with_dummies_joined(known)))
        names += [own.name for run in dummy_sets(known) if run[0].name in names for own in run[1:]]
    kept = {folded(spec.name) for spec in options.columns or () if spec.role == "feature"}
    names = [name for name in names if folded(name) not in kept]
    others = [column for column in weighted if column.name not in names]
    if (
        not names
        or all(np.isnan(column.values).all() for column in others)
        or all(map(_may_be_skipped, others))
    ):
        return dataset
    warn(
        "columns_set_aside",
        f"These categories are related to no other column, so they would only split groups: {listed(names)}. "
        "They describe the clusters instead. To cluster on them, set `screen_categories` to false.",
    )
    return dataset.with_columns(
        lambda column: column._replace(role="describe") if column.name in names else column
    )
