"""A finished tree in SciPy's linkage format: building it from merges, ordering and cutting it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel

# Heights this close, relatively, differ by rounding alone.
TIE_TOLERANCE = 1e-12


class Merges(NamedTuple):
    """Each merge joins the cluster that holds row `a` to the one that holds row `b`."""

    a: Indices
    b: Indices
    heights: Vector


def empty_merges(count: int) -> Merges:
    return Merges(indices(count), indices(count), np.zeros(count))


@inline
def find_root(parent: Indices, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@kernel
def _number_clusters(merges: Merges, order: Indices, parent: Indices, node: Indices, matrix: Matrix) -> None:
    count = len(parent)
    for step in range(count - 1):
        merge = order[step]
        a, b = find_root(parent, merges.a[merge]), find_root(parent, merges.b[merge])
        size_a = 1.0 if node[a] < count else matrix[node[a] - count, 3]
        size_b = 1.0 if node[b] < count else matrix[node[b] - count, 3]
        matrix[step, 0], matrix[step, 1] = min(node[a], node[b]), max(node[a], node[b])
        matrix[step, 2], matrix[step, 3] = merges.heights[merge], size_a + size_b
        if size_a < size_b:
            a, b = b, a
        parent[b], node[a] = a, count + step


@kernel
def _lay_out(matrix: Matrix, starts: Indices, leaves: Indices, gaps: Indices) -> None:
    """From the root down, give each node its first place in leaf order."""
    count = len(leaves)
    for step in range(count - 2, -1, -1):
        left, right = int(matrix[step, 0]), int(matrix[step, 1])
        starts[left] = starts[count + step]
        starts[right] = starts[left] + (1 if left < count else int(matrix[left - count, 3]))
        gaps[starts[right] - 1] = step
    for leaf in range(count):
        leaves[starts[leaf]] = leaf


@kernel
def _renumber(labels: Indices, number: Indices) -> None:
    seen = 0
    for row in range(len(labels)):
        if number[labels[row]] < 0:
            number[labels[row]] = seen
            seen += 1
        labels[row] = number[labels[row]]


def number_by_appearance(labels: Indices, k: int) -> Indices:
    """Renumber labels in place, in order of first appearance. Returns each old label's new one."""
    number = indices(k, -1)
    _renumber(labels, number)
    number[number < 0] = np.arange(number.max() + 1, k)
    return number


def by_height(merges: Merges) -> Indices:
    """The order of merges by height; equal heights go by their lower row, then their higher one."""
    order = np.argsort(merges.heights)
    equal = np.diff(merges.heights[order]) == 0
    if equal.any():
        tied = np.flatnonzero(np.append(equal, False) | np.append(False, equal))
        a, b, heights = (part[order[tied]] for part in merges)
        pairs = np.minimum(a, b) * (len(order) + 1) + np.maximum(a, b)
        order[tied] = order[tied][np.lexsort((pairs, heights))]
    return order


@dataclass(frozen=True)
class Tree:
    matrix: Matrix

    @classmethod
    def from_merges(cls, merges: Merges, order: Indices) -> "Tree":
        count = len(order) + 1
        matrix = np.empty((count - 1, 4))
        _number_clusters(merges, order, np.arange(count), np.arange(count), matrix)
        return cls(matrix)

    @property
    def heights(self) -> Vector:
        return self.matrix[:, 2]

    @cached_property
    def layout(self) -> tuple[Indices, Indices]:
        """The rows in leaf order, and the merge that joins each to the next."""
        count = len(self.matrix) + 1
        leaves, gaps = indices(count), indices(count - 1)
        _lay_out(self.matrix, indices(2 * count - 1), leaves, gaps)
        return leaves, gaps

    @property
    def has_inversions(self) -> bool:
        return bool((self.heights[1:] < self.heights[:-1] * (1 - TIE_TOLERANCE)).any())

    def cut(self, k: int) -> Indices:
        """Labels after all merges but the last k − 1."""
        leaves, gaps = self.layout
        labels = indices(len(leaves))
        labels[leaves[1:]] = np.cumsum(gaps >= len(leaves) - k)
        number_by_appearance(labels, k)
        return labels

    def clusters_at(self, height: float) -> int:
        """How many clusters are left when merging stops at the first merge above `height`."""
        above = self.heights > height * (1 + TIE_TOLERANCE)
        return len(above) + 1 - int(above.argmax()) if above.any() else 1

    def cuts_a_tie(self, k: int) -> bool:
        if not 1 < k <= len(self.matrix):
            return False
        made, undone = self.heights[-k], self.heights[-k + 1]
        return bool(abs(undone - made) <= TIE_TOLERANCE * undone)
