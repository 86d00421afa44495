"""Silhouette widths (Rousseeuw, 1987), and the two distances of Dunn's index from the same pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, indices, kernel
from agrupa.kernels.validity.cluster_sums import cluster_sums


class _Means(NamedTuple):
    """By row: the mean distance to the rest of its cluster, and to the nearest other."""

    own: Vector
    other: Vector
    neighbors: Indices


@kernel
def _take_in(sums: Matrix, first: int, labels: Indices, sizes: Indices, means: _Means) -> None:
    for cluster in range(first, first + len(sums)):
        if sizes[cluster] == 0:
            continue
        for row in range(len(labels)):
            mean = sums[cluster - first, row] / (sizes[cluster] - (labels[row] == cluster))
            if labels[row] == cluster:
                means.own[row] = mean
            elif mean < means.other[row]:
                means.other[row], means.neighbors[row] = mean, cluster


def _new_means(count: int) -> _Means:
    return _Means(np.empty(count), np.full(count, np.inf), indices(count))


def _widths(means: _Means) -> Vector:
    """0 for a cluster of one, whose own mean is NaN, and where both means are 0."""
    larger = np.maximum(means.own, means.other)
    return np.divide(means.other - means.own, larger, out=np.zeros_like(larger), where=larger > 0)


@dataclass(frozen=True)
class Silhouette:
    values: Vector
    neighbors: Indices
    widest_within: float
    narrowest_between: float


def silhouette(space: Space, labels: Indices, extremes: bool = False) -> Silhouette:
    """For two or more clusters. The last two fields are filled only with `extremes`."""
    used = np.flatnonzero(sizes := np.bincount(labels))
    order = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")
    in_order, means = np.repeat(np.arange(len(used)), sizes[used]), _new_means(len(labels))
    widest, narrowest = 0.0, np.inf
    for part in cluster_sums(subspace(space, order), in_order, extremes):
        _take_in(part.sums, part.first, in_order, sizes[used], means)
        widest, narrowest = max(widest, part.widest_within), min(narrowest, part.narrowest_between)
    values, neighbors = np.empty(len(labels)), indices(len(labels))
    values[order], neighbors[order] = _widths(means), used[means.neighbors]
    return Silhouette(values, neighbors, widest, narrowest)


def silhouettes(space: Space, labelings: Sequence[Indices]) -> list[Vector]:
    """The widths under several labelings, from one pass over the cells that they cut between them."""
    order = np.lexsort([labels.astype(np.min_scalar_type(labels.max())) for labels in labelings[::-1]])
    in_order = np.array([labels[order] for labels in labelings])
    starts_cell = np.append(True, (in_order[:, 1:] != in_order[:, :-1]).any(axis=0))
    offsets = np.append(0, np.cumsum(in_order.max(axis=1) + 1))
    holders = in_order[:, starts_cell] + offsets[:-1, None]
    sums = np.zeros((offsets[-1], len(order)))
    for part in cluster_sums(subspace(space, order), np.cumsum(starts_cell) - 1):
        _add_cells(
            part.sums, np.ascontiguousarray(holders[:, part.first : part.first + len(part.sums)]), sums
        )
    widths = []
    for labels, first, last in zip(in_order, offsets, offsets[1:], strict=False):
        means, values = _new_means(len(order)), np.empty(len(order))
        _take_in(sums[first:last], 0, labels, np.bincount(labels), means)
        values[order] = _widths(means) if labels.min() < labels.max() else 0
        widths.append(values)
    return widths


@kernel
def _add_cells(cell_sums: Matrix, holders: IndexMatrix, sums: Matrix) -> None:
    for cell in range(len(cell_sums)):
        for cluster in holders[:, cell]:
            for row in range(sums.shape[1]):
                sums[cluster, row] += cell_sums[cell, row]
