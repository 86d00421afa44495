"""How far two labelings of the same rows agree."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agrupa.kernels.jit import Indices, Vector

# Whole numbers, or sums of row weights.
Counts = NDArray[Any]


class Crossing(NamedTuple):
    """The cells of a contingency table that are not empty: each one's row, column and count, all (cells,)."""

    rows: Indices
    columns: Indices
    counts: Counts

    @property
    def row_totals(self) -> Counts:
        """The count in each row of the table, up to the last that is not empty."""
        return np.bincount(self.rows, self.counts).astype(self.counts.dtype)

    @property
    def column_totals(self) -> Counts:
        """The count in each column of the table, up to the last that is not empty."""
        return np.bincount(self.columns, self.counts).astype(self.counts.dtype)


def cross(first: Indices, second: Indices, weights: Vector | None = None) -> Crossing:
    """The contingency table of two labelings (n,) that count from 0, with `first` down and `second` across."""
    width = int(second.max(initial=0)) + 1
    counts: Counts
    if weights is None:
        cells, counts = np.unique(first * width + second, return_counts=True)
    else:
        cells, cell_of = np.unique((first * width + second)[weights > 0], return_inverse=True)
        counts = np.bincount(cell_of, weights[weights > 0]).astype(float)
    return Crossing(cells // width, cells % width, counts)


def _pairs(counts: Indices) -> int:
    """How many pairs lie within groups of these sizes."""
    return int((counts * (counts - 1) // 2).sum())


def adjusted_rand(crossing: Crossing) -> float:
    """The adjusted Rand index (Hubert and Arabie, 1985): 1 for equal partitions, and about 0 by chance."""
    in_both = _pairs(crossing.counts)
    in_first = _pairs(crossing.row_totals)
    in_second = _pairs(crossing.column_totals)
    all_pairs = _pairs(crossing.counts.sum(keepdims=True))
    # Both sides of the fraction are multiplied by 2 · all_pairs, which keeps them whole and exact.
    above_chance = 2 * (in_both * all_pairs - in_first * in_second)
    most_above_chance = (in_first + in_second) * all_pairs - 2 * in_first * in_second
    if most_above_chance == 0:
        return 1.0
    return above_chance / most_above_chance


def _entropy(counts: Indices) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def normalized_mutual_information(crossing: Crossing) -> float:
    """Mutual information over the arithmetic mean of the two entropies, from 0 to 1, as in scikit-learn."""
    summed_entropies = _entropy(crossing.row_totals) + _entropy(crossing.column_totals)
    if summed_entropies == 0:
        return 1.0
    # The mutual information is the sum of the two entropies less the joint one.
    normalized = 2 - 2 * _entropy(crossing.counts) / summed_entropies
    return min(1.0, max(0.0, normalized))


def best_pairs(table: Counts) -> list[tuple[int, int]]:
    """The one-to-one (row, column) pairs of a contingency table that hold the most, less those that are empty."""
    # Slow to import, and seldom needed.
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(table, maximize=True)
    return [pair for pair in zip(rows.tolist(), columns.tolist(), strict=True) if table[pair] > 0]


def best_matches(original: Indices, again: Indices, k: int) -> Vector:
    """Each cluster's highest Jaccard similarity with one of another labeling; NaN for one with no rows.

    Noise, with the label −1, counts towards a cluster's size, but matches nothing.
    """
    cells = cross(original + 1, again + 1)
    either = cells.row_totals[cells.rows] + cells.column_totals[cells.columns] - cells.counts
    similarities = np.where(cells.columns > 0, cells.counts / either, 0)
    best = np.full(k + 1, np.nan)
    np.fmax.at(best, cells.rows, similarities)
    return best[1:]
