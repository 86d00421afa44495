"""A finished tree in SciPy's linkage format: building it from merges, ordering and cutting it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agrupa.kernels.hierarchy.ties import pair_ranks
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel

# Heights this close, relatively, differ by rounding alone.
TIE_TOLERANCE = 1e-12
# Rough nanoseconds that a kernel may spend on a tree before it returns, to report progress or be cancelled.
WORK_BETWEEN_REPORTS = 3e7

# The columns of a linkage matrix.
_LEFT, _RIGHT, _HEIGHT, _SIZE = range(4)


class Merges(NamedTuple):
    """Merge i joins the cluster that holds row `a[i]` to the one that holds row `b[i]`. All are (n − 1,)."""

    a: Indices
    b: Indices
    heights: Vector


def empty_merges(count: int) -> Merges:
    """Room for `count` merges, all zero."""
    return Merges(indices(count), indices(count), np.zeros(count))


@inline
def record_merge(merges: Merges, step: int, a: int, b: int, height: float) -> None:
    """Write merge number `step`."""
    merges.a[step] = a
    merges.b[step] = b
    merges.heights[step] = height


@inline
def find_root(parent: Indices, item: int) -> int:
    """The root of an item's set in a union–find forest. Halves the path on the way."""
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@inline
def node_size(matrix: Matrix, node: int) -> int:
    """The number of rows under a node of a linkage matrix."""
    count = len(matrix) + 1
    if node < count:
        return 1
    return int(matrix[node - count, _SIZE])


@kernel
def _write_linkage(merges: Merges, order: Indices, parent: Indices, nodes: Indices, matrix: Matrix) -> None:
    """Fill `matrix`. `parent` is a union–find forest of the rows, and `nodes` has each root's node in the tree."""
    count = len(parent)
    for step in range(count - 1):
        merge = order[step]
        a = find_root(parent, merges.a[merge])
        b = find_root(parent, merges.b[merge])
        size_a = node_size(matrix, nodes[a])
        size_b = node_size(matrix, nodes[b])
        matrix[step, _LEFT] = min(nodes[a], nodes[b])
        matrix[step, _RIGHT] = max(nodes[a], nodes[b])
        matrix[step, _HEIGHT] = merges.heights[merge]
        matrix[step, _SIZE] = size_a + size_b
        # The smaller set goes under the larger, which keeps paths short.
        if size_a < size_b:
            a, b = b, a
        parent[b] = a
        nodes[a] = count + step


@kernel
def _lay_out(matrix: Matrix, starts: Indices, leaves: Indices, gaps: Indices) -> None:
    """From the root down, give each node its first place in leaf order. Fills what `Tree.layout` returns."""
    count = len(leaves)
    for step in range(count - 2, -1, -1):
        left = int(matrix[step, _LEFT])
        right = int(matrix[step, _RIGHT])
        starts[left] = starts[count + step]
        starts[right] = starts[left] + node_size(matrix, left)
        gaps[starts[right] - 1] = step
    for leaf in range(count):
        leaves[starts[leaf]] = leaf


@kernel
def _renumber(labels: Indices, new_labels: Indices) -> None:
    seen = 0
    for row in range(len(labels)):
        if new_labels[labels[row]] < 0:
            new_labels[labels[row]] = seen
            seen += 1
        labels[row] = new_labels[labels[row]]


def number_by_appearance(labels: Indices, k: int) -> Indices:
    """Renumber `labels` (n,) in place, in order of first appearance. Returns each old label's new one (k,).

    Labels that no row has get the last numbers.
    """
    new_labels = indices(k, -1)
    _renumber(labels, new_labels)
    new_labels[new_labels < 0] = np.arange(new_labels.max() + 1, k)
    return new_labels


def by_height(merges: Merges) -> Indices:
    """The order (n − 1,) of merges by height. Equal heights go by their lower row, then their higher one."""
    order = np.argsort(merges.heights)
    equals_next = np.diff(merges.heights[order]) == 0
    # Only the ties pay for a sort on two keys.
    if equals_next.any():
        places = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
        tied = order[places]
        ranks = pair_ranks(merges.a[tied], merges.b[tied])
        order[places] = tied[np.lexsort((ranks, merges.heights[tied]))]
    return order


@dataclass(frozen=True)
class Tree:
    """A dendrogram of n rows. `matrix` is (n − 1) × 4: each merge's two nodes, its height and its size.

    Nodes below n are rows, and merge i makes node n + i.
    """

    matrix: Matrix

    @classmethod
    def from_merges(cls, merges: Merges, order: Indices) -> "Tree":
        """The tree that makes `merges` in the given `order` (n − 1,)."""
        count = len(order) + 1
        matrix = np.empty((count - 1, 4))
        _write_linkage(merges, order, np.arange(count), np.arange(count), matrix)
        return cls(matrix)

    @property
    def heights(self) -> Vector:
        """The height of each merge (n − 1,)."""
        return self.matrix[:, _HEIGHT]

    @cached_property
    def layout(self) -> tuple[Indices, Indices]:
        """The rows in leaf order (n,), and the merge that joins each to the next (n − 1,)."""
        count = len(self.matrix) + 1
        leaves = indices(count)
        gaps = indices(count - 1)
        _lay_out(self.matrix, indices(2 * count - 1), leaves, gaps)
        return leaves, gaps

    @property
    def has_inversions(self) -> bool:
        """Whether some merge is lower than the one before it, beyond rounding."""
        return bool((self.heights[1:] < self.heights[:-1] * (1 - TIE_TOLERANCE)).any())

    def cut(self, k: int) -> Indices:
        """The labels (n,) after all merges but the last k − 1, numbered in order of first appearance."""
        leaves, gaps = self.layout
        # In leaf order, a new cluster starts at each gap whose merge is undone.
        is_undone = gaps >= len(leaves) - k
        labels = indices(len(leaves))
        labels[leaves[1:]] = np.cumsum(is_undone)
        number_by_appearance(labels, k)
        return labels

    def clusters_at(self, height: float) -> int:
        """How many clusters are left when merging stops at the first merge above `height`."""
        is_above = self.heights > height * (1 + TIE_TOLERANCE)
        if not is_above.any():
            return 1
        merges_made = int(is_above.argmax())
        return len(self.matrix) + 1 - merges_made

    def cuts_a_tie(self, k: int) -> bool:
        """Whether a cut into k clusters falls between two merges of the same height."""
        if not 1 < k <= len(self.matrix):
            return False
        last_made = self.heights[-k]
        first_undone = self.heights[-k + 1]
        return bool(abs(first_undone - last_made) <= TIE_TOLERANCE * first_undone)
