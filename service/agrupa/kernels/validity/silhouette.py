"""Silhouette widths (Rousseeuw, 1987), and the two distances of Dunn's index from the same pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, indices, kernel
from agrupa.kernels.memory import UNLIMITED, Memory
from agrupa.kernels.partition.prototypes import sorted_by_cluster
from agrupa.kernels.validity.cluster_sums import cluster_sums, sums_held


class _Means(NamedTuple):
    """By row (n,): Rousseeuw's a and b, the mean distances to the rest of its cluster and to its neighbour.

    The neighbour is the other cluster for which that mean is least.
    """

    own: Vector
    other: Vector
    neighbors: Indices


def _new_means(count: int) -> _Means:
    return _Means(own=np.empty(count), other=np.full(count, np.inf), neighbors=indices(count))


@kernel
def _update_means(sums: Matrix, first: int, labels: Indices, sizes: Indices, means: _Means) -> None:
    """Take in each row's summed distances (clusters, n) to the clusters from `first` on."""
    for cluster in range(first, first + len(sums)):
        size = sizes[cluster]
        if size == 0:
            continue
        for row in range(len(labels)):
            summed = sums[cluster - first, row]
            if labels[row] == cluster:
                means.own[row] = summed / (size - 1)
                continue
            mean = summed / size
            if mean < means.other[row]:
                means.other[row] = mean
                means.neighbors[row] = cluster


def _widths(means: _Means) -> Vector:
    """(b − a) / max(a, b). It is 0 for a cluster of one, whose a is NaN, and where both means are 0."""
    larger = np.maximum(means.own, means.other)
    return np.divide(means.other - means.own, larger, out=np.zeros(len(larger)), where=larger > 0)


@dataclass(frozen=True)
class Silhouette:
    """Each row's width and nearest other cluster, both (n,), and the two distances of Dunn's index (1974)."""

    values: Vector
    neighbors: Indices
    widest_within: float
    narrowest_between: float


def silhouette(space: Space, labels: Indices, extremes: bool = False) -> Silhouette:
    """The silhouette of labels (n,) with two or more clusters. Dunn's distances need `extremes`."""
    count = len(labels)
    order, bounds = sorted_by_cluster(labels, int(labels.max()) + 1)
    # Number the clusters again without the empty ones.
    all_sizes = bounds[1:] - bounds[:-1]
    (used,) = all_sizes.nonzero()
    sizes = all_sizes[used]
    sorted_labels = np.arange(len(used)).repeat(sizes)

    means = _new_means(count)
    widest = 0.0
    narrowest = np.inf
    for part in cluster_sums(subspace(space, order), sorted_labels, extremes):
        _update_means(part.sums, part.first, sorted_labels, sizes, means)
        widest = max(widest, part.widest_within)
        narrowest = min(narrowest, part.narrowest_between)

    values = np.empty(count)
    values[order] = _widths(means)
    neighbors = indices(count)
    neighbors[order] = used[means.neighbors]
    return Silhouette(values, neighbors, widest, narrowest)


@kernel
def _add_cells(cell_sums: Matrix, holders: IndexMatrix, sums: Matrix) -> None:
    """Add each cell's sums (cells, n) to those of the clusters that hold it, `holders` (labelings, cells)."""
    for cell in range(len(cell_sums)):
        for cluster in holders[:, cell]:
            for row in range(sums.shape[1]):
                sums[cluster, row] += cell_sums[cell, row]


def _sums_by_labeling(space: Space, sorted_labels: IndexMatrix, memory: Memory) -> list[Matrix]:
    """For each labeling, every row's summed distance to each cluster: (k, n).

    The rows are sorted by all of `sorted_labels` (labelings, n), so that each cell is a run of them.
    """
    starts_cell = np.append(True, (sorted_labels[:, 1:] != sorted_labels[:, :-1]).any(axis=0))
    cells = np.cumsum(starts_cell) - 1
    # The clusters of all labelings share one array of sums, in which each labeling has an offset.
    offsets = np.append(0, np.cumsum(sorted_labels.max(axis=1) + 1))
    holders = sorted_labels[:, starts_cell] + offsets[:-1, None]
    sums_per_row = offsets[-1] + sums_held(len(cells), cells[-1] + 1)
    memory.hold(int(np.dtype(float).itemsize * sums_per_row * len(cells)))
    sums = np.zeros((offsets[-1], len(cells)))
    for part in cluster_sums(space, cells):
        part_holders = holders[:, part.first : part.first + len(part.sums)]
        _add_cells(part.sums, np.ascontiguousarray(part_holders), sums)
    return np.split(sums, offsets[1:-1])


def silhouettes(space: Space, labelings: Sequence[Indices], memory: Memory = UNLIMITED) -> list[Vector]:
    """The widths (n,) under each of several labelings, or zeros under one with a single cluster.

    Rows that share a cluster in every labeling form a cell. Each cluster is a union of cells, so one pass over
    the pairs serves them all. `memory` is asked for the sums, which go by the number of cells.
    """
    # lexsort takes its main key last, and sorts narrow integers faster.
    order = np.lexsort([labels.astype(np.min_scalar_type(labels.max())) for labels in labelings[::-1]])
    sorted_labels = np.array([labels[order] for labels in labelings])
    all_sums = _sums_by_labeling(subspace(space, order), sorted_labels, memory)
    widths = []
    for labels, sums in zip(sorted_labels, all_sums, strict=True):
        values = np.zeros(len(order))
        if labels.min() < labels.max():
            means = _new_means(len(order))
            _update_means(sums, 0, labels, np.bincount(labels), means)
            values[order] = _widths(means)
        widths.append(values)
    return widths
