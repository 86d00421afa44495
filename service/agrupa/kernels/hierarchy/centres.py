"""Ward, centroid and median linkage from the clusters' centres, in O(n) memory.

Ward first merges all mutually nearest pairs, round by round and in parallel. When rounds stop paying, and
always for centroid and median, the closest pair is merged one at a time (after Müllner's generic algorithm).
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.hierarchy.boxes import (
    NO_LIMITS,
    Boxes,
    build_boxes,
    empty_slot,
    search,
    search_all,
    spatial_order,
    update_slot,
)
from agrupa.kernels.hierarchy.linkages import WARD, second_share
from agrupa.kernels.hierarchy.tournament import pair_rank, play_all, replay
from agrupa.kernels.hierarchy.tree import Merges, empty_merges
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import scratch_indices
from agrupa.parallel import progress

_FEW = 256


class _Clusters(NamedTuple):
    """By slot. A tag is a cluster's date of birth, so `nearest` holds while that slot's tag equals `seen`."""

    boxes: Boxes
    sizes: Vector
    nearest: Indices
    seen: Vector
    costs: Vector


@inline
def _merge(clusters: _Clusters, linkage: int, a: int, b: int, merges: Merges, done: int) -> None:
    boxes, sizes = clusters.boxes, clusters.sizes
    merges.a[done], merges.b[done] = min(boxes.names[a], boxes.names[b]), max(boxes.names[a], boxes.names[b])
    share = second_share(linkage, sizes[a], sizes[b])
    for column in range(boxes.rows.shape[1]):
        boxes.rows[a, column] += share * (boxes.rows[b, column] - boxes.rows[a, column])
    sizes[a] += sizes[b]
    if linkage == WARD:
        boxes.shares[a] = 0.5 / sizes[a]
    boxes.names[a], boxes.tags[a] = merges.a[done], len(merges.a) + 1 + done
    update_slot(boxes, a)
    empty_slot(boxes, b)
    clusters.costs[b] = np.inf


@inline
def _is_stale(clusters: _Clusters, slot: int) -> bool:
    return bool(clusters.boxes.tags[clusters.nearest[slot]] != clusters.seen[slot])


@kernel
def _merge_mutual(clusters: _Clusters, merges: Merges, done: int) -> int:
    for a in range(len(clusters.sizes)):
        b = clusters.nearest[a]
        if a < b and clusters.nearest[b] == a and not _is_stale(clusters, a) and not _is_stale(clusters, b):
            _merge(clusters, WARD, a, b, merges, done)
            done += 1
    return done


@kernel
def _merge_closest(
    clusters: _Clusters, linkage: int, winners: Indices, rank: Indices, merges: Merges, done: int, until: int
) -> None:
    """Each cluster answers for its pairs with older ones, so a stale cost is still a lower bound.

    That also keeps a growing central cluster from making all the others stale at every merge.
    """
    boxes, nearest, costs = clusters.boxes, clusters.nearest, clusters.costs
    query = scratch_indices(1)
    play_all(winners, costs, rank)
    while done < until:
        a = winners[1]
        if not _is_stale(clusters, a):
            b = nearest[a]
            _merge(clusters, linkage, a, b, merges, done)
            replay(winners, costs, rank, b)
            done += 1
        query[0] = a
        search(boxes, query, np.inf, costs[:0], nearest, costs)
        clusters.seen[a] = boxes.tags[nearest[a]]
        rank[a] = pair_rank(boxes.names[a], boxes.names[nearest[a]])
        replay(winners, costs, rank, a)


@kernel
def _measure(rows: Matrix, sizes: Vector, linkage: int, offsets: Matrix, merges: Merges) -> None:
    """Squared heights, with each centre held as an offset from its first row: large values keep their digits."""
    for step in range(len(merges.a)):
        a, b = merges.a[step], merges.b[step]
        share, square = second_share(linkage, sizes[a], sizes[b]), 0.0
        for column in range(rows.shape[1]):
            gap = (rows[b, column] - rows[a, column]) + (offsets[b, column] - offsets[a, column])
            offsets[a, column] += share * gap
            square += gap * gap
        if linkage == WARD:
            square *= 2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b])
        merges.heights[step] = square
        sizes[a] += sizes[b]


def _index(rows: Matrix, sizes: Vector, linkage: int) -> _Clusters:
    order, count = spatial_order(rows), len(rows)
    shares = 0.5 / sizes[order] if linkage == WARD else np.full(count, 0.5)
    boxes = build_boxes(rows.take(order, axis=0), shares, np.arange(count, dtype=float), order.astype(float))
    return _Clusters(boxes, sizes[order], indices(count), np.full(count, -2.0), np.zeros(count))


def _compact(clusters: _Clusters) -> _Clusters:
    """Rebuild the index over the slots that are still in use."""
    old = clusters.boxes
    live = np.flatnonzero(old.tags >= 0)
    live = live[spatial_order(old.rows.take(live, axis=0))]
    moved = indices(len(old.tags))
    moved[live] = np.arange(len(live))
    boxes = build_boxes(old.rows.take(live, axis=0), old.shares[live], old.tags[live], old.names[live])
    nearest = moved[clusters.nearest[live]]
    return _Clusters(boxes, clusters.sizes[live], nearest, clusters.seen[live], clusters.costs[live])


def _refresh(clusters: _Clusters, reach: float) -> int:
    """Search again for every cluster that is new or whose neighbour has gone."""
    tags = clusters.boxes.tags
    stale = np.flatnonzero((tags[clusters.nearest] != clusters.seen) & (tags[: len(clusters.seen)] >= 0))
    search_all(clusters.boxes, stale, reach, NO_LIMITS, clusters.nearest, clusters.costs)
    clusters.seen[stale] = tags[clusters.nearest[stale]]
    return len(stale)


def merge_centres(rows: Matrix, sizes: Vector, linkage: int) -> Merges:
    """The merges of distinct rows that stand for `sizes` rows each, with squared heights."""
    count, done = len(rows), 0
    merges = empty_merges(count - 1)
    # Subtracting a row that all others are within a factor of two of is exact, and frees digits for centres.
    low, high = np.abs(rows).min(axis=0), np.abs(rows).max(axis=0)
    clusters = _index(rows - np.where(high <= 2 * low, rows[0], 0), sizes, linkage)
    paying = linkage == WARD
    while paying and count - done > _FEW:
        progress("tree", done / count)
        searched = _refresh(clusters, 0.0)
        merged = _merge_mutual(clusters, merges, done) - done
        done += merged
        paying = 32 * merged > searched and 256 * merged > count - done
        if count - done < 0.6 * len(clusters.sizes):
            clusters = _compact(clusters)
    _refresh(clusters, np.inf)
    while done < count - 1:
        progress("tree", done / count)
        slots, names = len(clusters.sizes), clusters.boxes.names.astype(np.int64)
        own, other = names[:slots], names[clusters.nearest]
        # A stale cluster's partner is forgotten, so it must rank first among its ties.
        fresh = clusters.boxes.tags[clusters.nearest] == clusters.seen
        rank = np.where(fresh, (np.minimum(own, other) << 32) + np.maximum(own, other), -1)
        until = count - 1 if slots <= _FEW else min(count - 1, done + slots // 8)
        _merge_closest(clusters, linkage, indices(2 * slots), rank, merges, done, until)
        done = until
        if _FEW < count - done < 0.7 * slots:
            clusters = _compact(clusters)
    _measure(rows, sizes.copy(), linkage, np.zeros_like(rows), merges)
    return merges
