"""Ward, centroid and median linkage from the clusters' centres, in O(n) memory.

Ward first merges all reciprocal nearest neighbours, round by round, searching in parallel. When rounds stop
paying, and always for centroid and median, the closest pair is merged one at a time, after the generic
algorithm of Müllner (2011).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agrupa.kernels.hierarchy.box_search import NO_LIMITS, search, search_all
from agrupa.kernels.hierarchy.boxes import EMPTY, PLAIN_DIVISOR, Boxes, build_boxes, empty_slot, update_slot
from agrupa.kernels.hierarchy.linkages import WARD, share_of_second
from agrupa.kernels.hierarchy.screened_ward import Clusters, merge_by_screen
from agrupa.kernels.hierarchy.spatial_order import spatial_order
from agrupa.kernels.hierarchy.ties import pair_rank, pair_ranks
from agrupa.kernels.hierarchy.tournament import champion, play_all, replay
from agrupa.kernels.hierarchy.tree import Merges, empty_merges
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import scratch_indices
from agrupa.parallel import progress

# The tags that a search skips: only the query's own, or those of all younger clusters too.
_SKIP_SELF = 0.0
_SKIP_YOUNGER = np.inf
# No slot has this tag, not even an empty one, so a cluster that has not searched yet is stale.
_NEVER_SEARCHED = -2.0

# This many clusters are finished in one kernel call: rounds and new indexes would cost more than they save.
_FEW_CLUSTERS = 256
# A round searches for many clusters and scans them all. Rounds go on while there is a merge for this many
# searches, and for this many clusters.
_MAX_SEARCHES_PER_MERGE = 32
_MAX_CLUSTERS_PER_MERGE = 256
# The index is rebuilt when less than this share of its slots is in use, which trades the time to build it
# against searches through empty slots and loose boxes.
_MIN_FILL_IN_ROUNDS = 0.6
_MIN_FILL_ONE_BY_ONE = 0.7
# Merging one by one pauses this often in a full index's worth of merges, to report and to check the fill.
_PAUSES_PER_INDEX = 8


class _Clusters(NamedTuple):
    """The clusters, by slot. In `boxes`, a row is a centre, an id the first row, and a tag the date of birth.

    A merge changes the tags of both its slots. So a cluster is stale, and must search again, once the tag at
    `nearest` differs from `nearest_tags`.
    """

    boxes: Boxes
    sizes: Vector
    nearest: Indices
    nearest_tags: Vector
    costs: Vector  # of a merge with `nearest`


@inline
def _merge(clusters: _Clusters, linkage: int, a: int, b: int, merges: Merges, done: int) -> None:
    """Merge slot `b` into slot `a`, as merge number `done`. Its height is measured at the end."""
    boxes = clusters.boxes
    sizes = clusters.sizes
    merges.a[done] = min(boxes.ids[a], boxes.ids[b])
    merges.b[done] = max(boxes.ids[a], boxes.ids[b])
    share = share_of_second(linkage, sizes[a], sizes[b])
    for column in range(boxes.rows.shape[1]):
        boxes.rows[a, column] += share * (boxes.rows[b, column] - boxes.rows[a, column])
    sizes[a] += sizes[b]
    if linkage == WARD:
        boxes.divisors[a] = PLAIN_DIVISOR / sizes[a]
    boxes.ids[a] = merges.a[done]
    row_count = len(merges.a) + 1
    boxes.tags[a] = row_count + done
    update_slot(boxes, a)
    empty_slot(boxes, b)
    clusters.costs[b] = np.inf


@inline
def _is_stale(clusters: _Clusters, slot: int) -> bool:
    return bool(clusters.boxes.tags[clusters.nearest[slot]] != clusters.nearest_tags[slot])


@kernel
def _merge_reciprocal(clusters: _Clusters, merges: Merges, done: int) -> int:
    """Merge every two clusters that are each other's nearest. Returns the merges done in all."""
    for a in range(len(clusters.sizes)):
        b = clusters.nearest[a]
        if a < b and clusters.nearest[b] == a and not _is_stale(clusters, a) and not _is_stale(clusters, b):
            _merge(clusters, WARD, a, b, merges, done)
            done += 1
    return done


@kernel
def _merge_closest(
    clusters: _Clusters, linkage: int, winners: Indices, ranks: Indices, merges: Merges, done: int, until: int
) -> None:
    """Merge the closest pair, again and again, until there are `until` merges.

    Each cluster answers for its pairs with older ones, so a stale cost is still a lower bound. That also keeps
    a growing central cluster from making all the others stale at every merge.
    """
    boxes = clusters.boxes
    nearest = clusters.nearest
    costs = clusters.costs
    query = scratch_indices(1)
    no_limits = costs[:0]
    play_all(winners, costs, ranks)
    while done < until:
        a = champion(winners)
        if not _is_stale(clusters, a):
            b = nearest[a]
            _merge(clusters, linkage, a, b, merges, done)
            replay(winners, costs, ranks, b)
            done += 1
        query[0] = a
        search(boxes, query, _SKIP_YOUNGER, no_limits, nearest, costs)
        clusters.nearest_tags[a] = boxes.tags[nearest[a]]
        ranks[a] = pair_rank(boxes.ids[a], boxes.ids[nearest[a]])
        replay(winners, costs, ranks, a)


@kernel
def _measure_heights(rows: Matrix, sizes: Vector, linkage: int, offsets: Matrix, merges: Merges) -> None:
    """Write squared heights. Each centre is an offset from its first row, so large values keep their digits."""
    for step in range(len(merges.a)):
        a = merges.a[step]
        b = merges.b[step]
        share = share_of_second(linkage, sizes[a], sizes[b])
        square = 0.0
        for column in range(rows.shape[1]):
            gap = (rows[b, column] - rows[a, column]) + (offsets[b, column] - offsets[a, column])
            offsets[a, column] += share * gap
            square += gap * gap
        if linkage == WARD:
            square *= 2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b])
        merges.heights[step] = square
        sizes[a] += sizes[b]


def _near_origin(rows: Matrix) -> Matrix:
    """The rows less the first, in columns whose magnitudes are within a factor of two.

    There the subtraction is exact, and frees digits for the centres.
    """
    low = rows.min(axis=0)
    high = rows.max(axis=0)
    is_narrow = np.where(low > 0, high <= 2 * low, low >= 2 * high)
    return rows - np.where(is_narrow, rows[0], 0)


def _in_boxes(start: Clusters, linkage: int) -> _Clusters:
    """Ward's cost, 2ab / (a + b) times the square, has the divisors 1/2a and 1/2b."""
    rows, sizes, first_rows = start
    count = len(rows)
    order = spatial_order(rows)
    divisors = PLAIN_DIVISOR / sizes[order] if linkage == WARD else np.full(count, PLAIN_DIVISOR)
    tags = np.arange(count, dtype=float)
    return _Clusters(
        boxes=build_boxes(rows.take(order, axis=0), divisors, tags, ids=first_rows[order].astype(float)),
        sizes=sizes[order],
        nearest=indices(count),
        nearest_tags=np.full(count, _NEVER_SEARCHED),
        costs=np.zeros(count),
    )


def _compact(clusters: _Clusters) -> _Clusters:
    """The same clusters in a new index, without the empty slots."""
    old = clusters.boxes
    live = np.flatnonzero(old.tags != EMPTY)
    live = live[spatial_order(old.rows.take(live, axis=0))]
    new_slots = indices(len(old.tags))
    new_slots[live] = np.arange(len(live))
    return _Clusters(
        boxes=build_boxes(old.rows.take(live, axis=0), old.divisors[live], old.tags[live], old.ids[live]),
        sizes=clusters.sizes[live],
        nearest=new_slots[clusters.nearest[live]],
        nearest_tags=clusters.nearest_tags[live],
        costs=clusters.costs[live],
    )


def _stale_slots(clusters: _Clusters) -> NDArray[np.bool_]:
    """`_is_stale` for every slot."""
    return np.asarray(clusters.boxes.tags[clusters.nearest] != clusters.nearest_tags)


def _refresh(clusters: _Clusters, tag_range: float) -> int:
    """Search again for every cluster that is new or whose neighbour has gone. Returns how many did."""
    tags = clusters.boxes.tags
    is_live = tags[: len(clusters.sizes)] != EMPTY
    queries = np.flatnonzero(_stale_slots(clusters) & is_live)
    search_all(clusters.boxes, queries, tag_range, NO_LIMITS, clusters.nearest, clusters.costs)
    clusters.nearest_tags[queries] = tags[clusters.nearest[queries]]
    return len(queries)


def _tie_ranks(clusters: _Clusters) -> Indices:
    """The rank of each slot's pair with its nearest."""
    ids = clusters.boxes.ids.astype(np.int64)
    ranks = pair_ranks(ids[: len(clusters.sizes)], ids[clusters.nearest])
    # A stale cluster's partner is forgotten, so it must rank first among its ties.
    ranks[_stale_slots(clusters)] = -1
    return ranks


def merge_centres(rows: Matrix, sizes: Vector, linkage: int) -> Merges:
    """The n − 1 merges, in the order found and with squared heights.

    `rows` (n × p) are distinct, and stand for `sizes` (n,) rows each. `linkage` is WARD, CENTROID or MEDIAN.
    """
    count = len(rows)
    merges = empty_merges(count - 1)
    start = Clusters(_near_origin(rows), sizes.copy(), np.arange(count))
    if linkage == WARD:
        start = merge_by_screen(start, merges)
    done = count - len(start.sizes)
    clusters = _in_boxes(start, linkage)
    del start

    rounds_pay = linkage == WARD
    while rounds_pay and count - done > _FEW_CLUSTERS:
        progress("tree", done / count)
        searched = _refresh(clusters, _SKIP_SELF)
        merged = _merge_reciprocal(clusters, merges, done) - done
        done += merged
        left = count - done
        rounds_pay = searched < _MAX_SEARCHES_PER_MERGE * merged and left < _MAX_CLUSTERS_PER_MERGE * merged
        if left < _MIN_FILL_IN_ROUNDS * len(clusters.sizes):
            clusters = _compact(clusters)

    _refresh(clusters, _SKIP_YOUNGER)
    while done < count - 1:
        progress("tree", done / count)
        slots = len(clusters.sizes)
        until = count - 1
        if slots > _FEW_CLUSTERS:
            until = min(until, done + slots // _PAUSES_PER_INDEX)
        _merge_closest(clusters, linkage, indices(2 * slots), _tie_ranks(clusters), merges, done, until)
        done = until
        if _FEW_CLUSTERS < count - done < _MIN_FILL_ONE_BY_ONE * slots:
            clusters = _compact(clusters)

    return with_heights(merges, rows, sizes, linkage)


def with_heights(merges: Merges, rows: Matrix, sizes: Vector, linkage: int) -> Merges:
    """The merges, with their squared heights measured from the rows, however they were found."""
    _measure_heights(rows, sizes.copy(), linkage, np.zeros_like(rows), merges)
    return merges
