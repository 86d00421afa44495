"""How far two labelings of the same rows agree."""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices


class Crossing(NamedTuple):
    """The cells of a contingency table that are not empty."""

    rows: Indices
    columns: Indices
    counts: Indices

    @property
    def row_totals(self) -> Indices:
        return np.bincount(self.rows, self.counts).astype(np.int64)

    @property
    def column_totals(self) -> Indices:
        return np.bincount(self.columns, self.counts).astype(np.int64)


def cross(first: Indices, second: Indices) -> Crossing:
    width = int(second.max(initial=0)) + 1
    cells, counts = np.unique(first * width + second, return_counts=True)
    return Crossing(cells // width, cells % width, counts)


def _pairs(counts: Indices) -> int:
    return int((counts * (counts - 1) // 2).sum())


def adjusted_rand(crossing: Crossing) -> float:
    """Hubert and Arabie's index, in whole numbers until the last division."""
    both, first, second = (_pairs(c) for c in (crossing.counts, crossing.row_totals, crossing.column_totals))
    every = _pairs(crossing.counts.sum(keepdims=True))
    most = (first + second) * every - 2 * first * second
    return 2 * (both * every - first * second) / most if most else 1.0


def _entropy(counts: Indices) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def normalized_mutual_information(crossing: Crossing) -> float:
    """Over the arithmetic mean of the two entropies, as in scikit-learn."""
    apart = _entropy(crossing.row_totals) + _entropy(crossing.column_totals)
    return min(1.0, max(0.0, 2 - 2 * _entropy(crossing.counts) / apart)) if apart else 1.0
