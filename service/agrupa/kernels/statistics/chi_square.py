"""Pearson's test of independence, with no continuity correction."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from agrupa.kernels.jit import Matrix
from agrupa.kernels.validity.agreement import Crossing


@dataclass(frozen=True)
class ChiSquare:
    """The test, and Cramér's V for its strength. The figures are None if either side has only one level."""

    chi_square: float | None
    df: int
    p_value: float | None
    cramers_v: float | None


def chi_square(crossing: Crossing) -> ChiSquare:
    """Pearson's (1900) test of a contingency table. Levels that do not occur do not count."""
    row_totals = crossing.row_totals
    column_totals = crossing.column_totals
    row_df = int(np.count_nonzero(row_totals)) - 1
    column_df = int(np.count_nonzero(column_totals)) - 1
    smaller_df = min(row_df, column_df)
    if smaller_df < 1:
        return ChiSquare(None, 0, None, None)
    count = crossing.counts.sum().item()
    products = row_totals[crossing.rows] * column_totals[crossing.columns]
    expected = products / count
    from_filled_cells = ((crossing.counts - expected) ** 2 / expected).sum()
    # An empty cell adds its expected count, and the products of all cells add up to count².
    from_empty_cells = (count**2 - products.sum()) / count
    statistic = max(0.0, float(from_filled_cells + from_empty_cells))
    df = row_df * column_df
    cramers_v = min(1.0, (statistic / count / smaller_df) ** 0.5)
    return ChiSquare(statistic, df, float(special.chdtrc(df, statistic)), cramers_v)


def residuals(crossing: Crossing, shape: tuple[int, int]) -> tuple[Matrix, Matrix]:
    """Pearson's, and Haberman's (1973) adjusted ones. Those of an empty row or column are NaN."""
    counts = np.zeros(shape)
    counts[crossing.rows, crossing.columns] = crossing.counts
    with np.errstate(divide="ignore", invalid="ignore"):
        down = counts.sum(axis=1, keepdims=True) / counts.sum()
        across = counts.sum(axis=0) / counts.sum()
        expected = counts.sum() * down * across
        pearson = (counts - expected) / np.sqrt(expected)
        return pearson, pearson / np.sqrt((1 - down) * (1 - across))
