"""Categories that are related to no other column. They can only split groups, never reveal them."""

import numpy as np
from scipy import special

from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.tables.table import Column

_MOST_LEVELS = 30
# A relation weaker than this (Cramér's V) counts as none, however many rows prove it.
_WEAKEST = 0.1


def acts_as_category(column: Column) -> bool:
    """A numeric 0/1 column does too."""
    values = column.values
    return column.is_categorical or bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _indicators(column: Column, bins: int) -> Matrix:
    """Of the commonest levels, or of quantile bins. A missing cell sets none."""
    values = column.values
    known = ~np.isnan(values)
    if not acts_as_category(column):
        values = np.searchsorted(np.quantile(values[known], np.arange(1, bins) / bins), values).astype(float)
    levels, counts = np.unique(values[known], return_counts=True)
    levels = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
    return np.asarray((values[:, None] == levels) & known[:, None], float)


def _is_related(counts: Matrix, starts: Indices, itself: int, level: float) -> bool:
    """`counts` crosses one column's levels with those of every column, which begin at `starts`."""
    owner = np.repeat(np.arange(len(starts)), np.diff(starts, append=counts.shape[1]))
    rows, columns = np.add.reduceat(counts, starts, axis=1), counts.sum(axis=0)
    totals: Vector = np.maximum(rows.sum(axis=0), 1)
    expected = rows[:, owner] * columns / totals[owner]
    # Shrinking each cell's excess keeps sparse cells from posing as evidence.
    excess = np.maximum(np.abs(counts - expected) - 0.25, 0) ** 2 / np.maximum(expected, 0.5)
    statistic = np.add.reduceat(excess.sum(axis=0), starts)
    sides = np.maximum([np.count_nonzero(rows, axis=0), np.add.reduceat((columns > 0) * 1, starts)], 2) - 1
    is_sure = special.chdtrc(sides[0] * sides[1], statistic) < level
    is_strong = statistic - sides[0] * sides[1] > _WEAKEST**2 * totals * sides.min(axis=0)
    return bool(np.delete(is_sure & is_strong, itself).any())


def unrelated_categories(columns: list[Column]) -> list[str]:
    """Chi-square tests of each category against every other column, with Bonferroni's correction."""
    count = len(columns[0].values)
    columns = [column for column in columns if not np.isnan(column.values).all()]
    if not any(map(acts_as_category, columns)):
        return []
    parts = [_indicators(column, int(np.clip(count // 25, 2, 6))) for column in columns]
    every, starts = np.hstack(parts), np.cumsum([0] + [part.shape[1] for part in parts[:-1]])
    level = float(np.clip(0.5 / count, 1e-3, 0.05)) / max(len(columns) - 1, 1)
    return [
        column.name
        for place, (column, part) in enumerate(zip(columns, parts, strict=True))
        if acts_as_category(column) and not _is_related(part.T @ every, starts, place, level)
    ]
