"""Genie (Gagolewski, Bartoszuk and Cena 2016): single linkage that keeps the clusters' sizes from drifting apart.

Clusters merge along the shortest unused edge of the minimum spanning tree. While the Gini index of their sizes
is above a threshold, only the edges of the smallest clusters count. It takes O(n log n) steps.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.hierarchy.tree import Merges, Tree, find_root
from agrupa.kernels.jit import IndexMatrix, Indices, Vector, indices, inline, kernel
from agrupa.parallel import progress, spans

# The threshold that the paper recommends.
USUAL_GINI = 0.3
# Some milliseconds of merging, between reports of progress.
_STEPS_BETWEEN_REPORTS = 50_000


class _Clusters(NamedTuple):
    """The clusters so far."""

    parent: Indices  # (n,): a union–find forest of the rows
    sizes: Indices  # (n,): by root
    with_size: Indices  # (n + 1,): how many clusters have each size
    by_size: IndexMatrix  # 2n × 2: a Fenwick tree over sizes, of the clusters and of their rows
    top: Indices  # (1,): its highest node so far, a power of two. Sizes stay small for long, and so do its paths
    unused: Indices  # (n,): a union–find forest in which an edge's root is the first unused edge from it on


@inline
def _tally(clusters: _Clusters, size: int, change: int) -> None:
    """Count `change` more clusters of a size."""
    clusters.with_size[size] += change
    node = size
    while node <= clusters.top[0]:
        clusters.by_size[node, 0] += change
        clusters.by_size[node, 1] += change * size
        node += node & -node


@inline
def _differences_from(clusters: _Clusters, size: int, k: int) -> int:
    """Σ |s − size| over the sizes s of all k clusters."""
    no_larger = 0
    their_rows = 0
    node = size
    while node > 0:
        no_larger += clusters.by_size[node, 0]
        their_rows += clusters.by_size[node, 1]
        node -= node & -node
    other_rows = len(clusters.parent) - their_rows
    return (no_larger * size - their_rows) + (other_rows - (k - no_larger) * size)


@inline
def _merge(clusters: _Clusters, first: int, second: int, k: int) -> int:
    """Merge two rows' clusters, of k. Returns the change in Σ |sᵢ − sⱼ| over all pairs of clusters."""
    a = find_root(clusters.parent, first)
    b = find_root(clusters.parent, second)
    if clusters.sizes[a] < clusters.sizes[b]:
        a, b = b, a
    larger = clusters.sizes[a]
    smaller = clusters.sizes[b]
    merged = larger + smaller
    if merged > clusters.top[0]:
        clusters.top[0] *= 2
        clusters.by_size[clusters.top[0], 0] = k
        clusters.by_size[clusters.top[0], 1] = len(clusters.parent)
    # Each sum takes in the two old clusters, whose own pair is to be lost once and not twice.
    lost = (
        _differences_from(clusters, larger, k) + _differences_from(clusters, smaller, k) - (larger - smaller)
    )
    gained = _differences_from(clusters, merged, k) - merged
    _tally(clusters, larger, -1)
    _tally(clusters, smaller, -1)
    _tally(clusters, merged, 1)
    clusters.parent[b] = a
    clusters.sizes[a] = merged
    return int(gained - lost)


@inline
def _smaller_end(clusters: _Clusters, edges: Merges, edge: int) -> int:
    """The size of the smaller cluster that an edge joins."""
    size_a = clusters.sizes[find_root(clusters.parent, edges.a[edge])]
    size_b = clusters.sizes[find_root(clusters.parent, edges.b[edge])]
    return int(min(size_a, size_b))


@kernel
def _choose_edges(
    clusters: _Clusters, edges: Merges, gini: float, start: int, stop: int, differences: int, order: Indices
) -> int:
    """Fill `order` from `start` to `stop`. Takes and returns Σ |sᵢ − sⱼ| over all pairs of clusters."""
    count = len(clusters.parent)
    if start == 0:
        _tally(clusters, 1, count)
    smallest = 1
    # Merges make no new cluster of the smallest size, so the scan for their edges goes back only when that grows.
    scanned = 0
    for step in range(start, stop):
        k = count - step
        if differences / ((k - 1) * count) <= gini:
            edge = find_root(clusters.unused, 0)
        else:
            while clusters.with_size[smallest] == 0:
                smallest += 1
                scanned = 0
            edge = find_root(clusters.unused, scanned)
            while _smaller_end(clusters, edges, edge) > smallest:
                edge = find_root(clusters.unused, edge + 1)
            scanned = edge
        order[step] = edge
        clusters.unused[edge] = edge + 1
        differences += _merge(clusters, edges.a[edge], edges.b[edge], k)
    return differences


@kernel
def _lower_early_merges(heights: Vector, order: Indices) -> None:
    """Put each merge that was made out of turn just below the next, so that cuts by height follow the order."""
    for step in range(len(order) - 2, -1, -1):
        following = heights[order[step + 1]]
        if heights[order[step]] > following:
            heights[order[step]] = np.nextafter(following, 0.0)


def genie_tree(edges: Merges, gini: float) -> Tree:
    """The tree from the sorted edges of a minimum spanning tree.

    A merge's height is the shortest distance between any two clusters at that step, so heights never fall.
    """
    count = len(edges.a) + 1
    clusters = _Clusters(
        parent=np.arange(count),
        sizes=indices(count, 1),
        with_size=indices(count + 1),
        by_size=np.zeros((2 * count, 2), np.int64),
        top=indices(1, 1),
        unused=np.arange(count),
    )
    order = indices(count - 1)
    differences = 0
    for start, stop in spans(count - 1, _STEPS_BETWEEN_REPORTS):
        progress("merging", start / count)
        differences = _choose_edges(clusters, edges, gini, start, stop, differences, order)
    heights = edges.heights.copy()
    _lower_early_merges(heights, order)
    return Tree.from_merges(edges._replace(heights=heights), order)
