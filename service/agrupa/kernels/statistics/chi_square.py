"""Pearson's test of independence, with no continuity correction."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from agrupa.kernels.validity.agreement import Crossing


@dataclass(frozen=True)
class ChiSquare:
    chi_square: float | None
    df: int
    p_value: float | None
    cramers_v: float | None


def chi_square(crossing: Crossing) -> ChiSquare:
    """Levels that do not occur do not count."""
    rows, columns, count = crossing.row_totals, crossing.column_totals, int(crossing.counts.sum())
    sides = int(np.count_nonzero(rows)) - 1, int(np.count_nonzero(columns)) - 1
    if min(sides) < 1:
        return ChiSquare(None, 0, None, None)
    products = rows[crossing.rows] * columns[crossing.columns]
    expected = products / count
    # An empty cell adds its expected count.
    statistic = float(
        ((crossing.counts - expected) ** 2 / expected).sum() + (count**2 - products.sum()) / count
    )
    df = sides[0] * sides[1]
    cramers_v = min(1.0, (statistic / count / min(sides)) ** 0.5)
    return ChiSquare(statistic, df, float(special.chdtrc(df, statistic)), cramers_v)
