"""Figures that need only the clusters' means and spreads."""

import numpy as np

from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.matrix import blocks
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.moments import Moments, squares_to_centre


def between_ss(moments: Moments) -> float:
    return float((moments.size * moments.deviations()[2] ** 2).sum())


def calinski_harabasz(moments: Moments) -> float | None:
    """None for one cluster, or if no cluster has any spread."""
    sizes, within = moments.size[:, 0], float(moments.squares.sum())
    k = int(np.count_nonzero(sizes))
    if k < 2 or within == 0:
        return None
    return between_ss(moments) / (k - 1) / (within / (float(sizes.sum()) - k))


def summed_radii(rows: Matrix, labels: Indices, moments: Moments) -> Vector:
    """Each cluster's total distance from its rows to its mean."""
    radii = np.sqrt(squares_to_centre(rows, labels, moments))
    return np.asarray(np.bincount(labels, radii, len(moments.size)), float)


def davies_bouldin(moments: Moments, radii: Vector) -> float | None:
    """None for one cluster, or if two have the same centre."""
    used = moments.size[:, 0] > 0
    spreads, worst = radii[used] / moments.size[used, 0], []
    if len(spreads) < 2:
        return None
    for first, block in blocks(make_space(EUCLIDEAN, moments.deviations()[2][used]), condensed=False):
        apart = block.reshape(-1, len(spreads))
        np.fill_diagonal(apart[:, first:], np.inf)
        together = spreads[first : first + len(apart), None] + spreads
        if (apart <= 1e-14 * together).any():
            return None
        worst.append((together / apart).max(axis=1))
    return float(np.concatenate(worst).mean())
