"""How far two labelings of the same rows agree."""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices


class Crossing(NamedTuple):
    """The cells of a contingency table that are not empty: each one's row, column and count, all (cells,)."""

    rows: Indices
    columns: Indices
    counts: Indices

    @property
    def row_totals(self) -> Indices:
        """The count in each row of the table, up to the last that is not empty."""
        return np.bincount(self.rows, self.counts).astype(np.int64)

    @property
    def column_totals(self) -> Indices:
        """The count in each column of the table, up to the last that is not empty."""
        return np.bincount(self.columns, self.counts).astype(np.int64)


def cross(first: Indices, second: Indices) -> Crossing:
    """The contingency table of two labelings (n,) that count from 0, with `first` down and `second` across."""
    width = int(second.max(initial=0)) + 1
    cells, counts = np.unique(first * width + second, return_counts=True)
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
