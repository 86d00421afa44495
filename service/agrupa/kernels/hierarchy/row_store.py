"""Rows of the matrix of distances between clusters, made when needed and updated when read.

Updating a column of a stored matrix misses the cache at every entry, so columns are never updated: a row
replays the merges that it has missed when it is next read. A row can be rebuilt from its cluster's members,
so complete, average and weighted linkage need keep only a bounded number of them.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.hierarchy.linkages import (
    AVERAGE,
    COMPLETE,
    GEOMETRIC_CODES,
    WARD,
    WEIGHTED,
    lance_williams,
    share_of_second,
)
from agrupa.kernels.hierarchy.tree import Merges, empty_merges, record_merge
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    aligned,
    larger,
    load,
    multiply_add,
    padded,
    scratch,
    scratch_indices,
    splat,
    store,
)
from agrupa.parallel import parallel_map, spans

# Above this `pair_work`, computing all rows at once, in parallel tiles, beats one at a time.
_DEAR_PAIR = 1.3
# Two tiles to a task: enough to cover the cost of handing it out, and small enough to share out evenly.
_ROWS_PER_TASK = 2 * TILE_ROWS


class RowStore(NamedTuple):
    """The clusters of n rows, and some of their rows of distances. A cluster's number is its first row's.

    Geometric linkages hold squared distances.
    """

    linkage: int
    # By slot:
    distances: Matrix  # slots × padded n; inf or NaN for a cluster that has gone
    owners: Indices
    replayed: Indices  # how many merges the row reflects
    free_slots: Indices  # a stack
    free_count: Indices  # (1,), so that kernels can change it
    # By cluster:
    slots: Indices  # −1 if its row is not held
    sizes: Vector
    # By row of the table:
    weights: Vector  # its share in its cluster's mean distance
    next_member: Indices  # a linked list of each cluster's members, which ends with −1
    # By merge, for replaying it:
    merges: Merges
    shares: Vector
    merged_sizes: Vector


@inline
def _take_slot(rows: RowStore, spared: int) -> int:
    """A free slot, or else that of the smallest cluster but `spared`, since it is the cheapest to rebuild."""
    if rows.free_count[0] > 0:
        rows.free_count[0] -= 1
        return int(rows.free_slots[rows.free_count[0]])
    evicted = 0
    least_worth = np.inf
    for slot in range(len(rows.owners)):
        # The fraction breaks ties against the row that was read longest ago.
        worth = rows.sizes[rows.owners[slot]] + rows.replayed[slot] / len(rows.sizes)
        if worth < least_worth and rows.owners[slot] != spared:
            evicted = slot
            least_worth = worth
    rows.slots[rows.owners[evicted]] = -1
    return evicted


@inline
def _release_slot(rows: RowStore, cluster: int) -> None:
    rows.free_slots[rows.free_count[0]] = rows.slots[cluster]
    rows.free_count[0] += 1
    rows.slots[cluster] = -1


@inline
def _rebuild(space: Space, rows: RowStore, cluster: int, row: Vector) -> None:
    """Fill `row` with the cluster's distance to every single row: its members' largest, or their mean."""
    tile = scratch(TILE_SIZE)
    members = scratch_indices(TILE_ROWS)
    if rows.next_member[cluster] < 0:
        members[0] = cluster
        fill(space, members[:1], 0, space.targets, row, 0)
        return
    row[:] = 0.0
    member = cluster
    while member >= 0:
        count = 0
        while member >= 0 and count < TILE_ROWS:
            members[count] = member
            member = rows.next_member[member]
            count += 1
        for start in range(0, space.targets, TILE_WIDTH):
            stop = min(start + TILE_WIDTH, space.targets)
            fill(space, members[:count], start, stop, tile, TILE_WIDTH)
            for j in range(start, stop, LANES):
                so_far = load(row, j)
                for i in range(count):
                    distances = load(tile, i * TILE_WIDTH + j - start)
                    if rows.linkage == COMPLETE:
                        so_far = larger(distances, so_far)
                    else:
                        so_far = multiply_add(distances, splat(rows.weights[members[i]]), so_far)
                store(row, j, so_far)


@inline
def _replay_merges(linkage: int, rows: RowStore, row: Vector, size: float, start: int, stop: int) -> None:
    """Apply the merges from `start` to `stop` to the row of a cluster of `size` rows."""
    merges = rows.merges
    # Unsigned indices spare Numba's check for negative ones.
    for step in range(np.uint64(start), np.uint64(stop)):
        a = np.uint64(merges.a[step])
        b = np.uint64(merges.b[step])
        share = rows.shares[step]
        merged_size = rows.merged_sizes[step]
        row[a] = lance_williams(linkage, row[a], row[b], merges.heights[step], share, merged_size, size)
        row[b] = np.inf


@kernel
def update_row(space: Space, rows: RowStore, cluster: int, spared: int, done: int) -> int:
    """Give a cluster's row its distances after `done` merges, and inf for itself. Returns the row's slot.

    Making the row may evict another, but never that of cluster `spared`.
    """
    slot = rows.slots[cluster]
    if slot < 0:
        slot = _take_slot(rows, spared)
        rows.slots[cluster] = slot
        rows.owners[slot] = cluster
        rows.replayed[slot] = 0
        _rebuild(space, rows, cluster, rows.distances[slot])
        if rows.linkage in GEOMETRIC_CODES:
            for j in range(space.targets):
                rows.distances[slot, j] *= rows.distances[slot, j]
    row = rows.distances[slot]
    size = rows.sizes[cluster]
    replayed = rows.replayed[slot]
    # Constant arguments give the common linkages a loop of their own.
    if rows.linkage == COMPLETE:
        _replay_merges(COMPLETE, rows, row, size, replayed, done)
    elif rows.linkage == WARD:
        _replay_merges(WARD, rows, row, size, replayed, done)
    elif rows.linkage in (AVERAGE, WEIGHTED):
        _replay_merges(AVERAGE, rows, row, size, replayed, done)
    else:
        _replay_merges(rows.linkage, rows, row, size, replayed, done)
    rows.replayed[slot] = done
    row[cluster] = np.inf
    row[space.targets :] = np.inf
    return int(slot)


@inline
def _scale_weights(rows: RowStore, cluster: int, factor: float) -> int:
    """Multiply the weights of a cluster's members by `factor`. Returns its last member."""
    member = cluster
    rows.weights[member] *= factor
    while rows.next_member[member] >= 0:
        member = rows.next_member[member]
        rows.weights[member] *= factor
    return member


@kernel
def merge_rows(space: Space, rows: RowStore, a: int, b: int, done: int) -> None:
    """Merge cluster `b` into the lower cluster `a`, as merge number `done`."""
    row_a = rows.distances[update_row(space, rows, a, b, done)]
    row_b = rows.distances[update_row(space, rows, b, a, done)]
    linkage = rows.linkage
    sizes = rows.sizes
    height = row_a[b]
    share = share_of_second(linkage, sizes[a], sizes[b])
    merged_size = sizes[a] + sizes[b]
    for j in range(space.targets):
        row_a[j] = lance_williams(linkage, row_a[j], row_b[j], height, share, merged_size, sizes[j])
    row_a[b] = np.inf
    rows.replayed[rows.slots[a]] = done + 1
    _release_slot(rows, b)

    record_merge(rows.merges, done, a, b, height)
    rows.shares[done] = share
    rows.merged_sizes[done] = merged_size

    sizes[a] = merged_size
    last_of_a = _scale_weights(rows, a, 1 - share)
    _scale_weights(rows, b, share)
    rows.next_member[last_of_a] = b


def _fill_all_rows(space: Space, rows: RowStore) -> None:
    count = space.targets

    def fill_span(span: tuple[int, int]) -> None:
        out = rows.distances[slice(*span)].reshape(-1)
        fill(space, np.arange(*span), 0, count, out, padded(count))
        if rows.linkage in GEOMETRIC_CODES:
            np.square(out, out=out)

    parallel_map(fill_span, spans(count, _ROWS_PER_TASK), count**2 * pair_work(space), "distances")
    rows.slots[:] = np.arange(count)
    rows.free_count[0] = 0


def make_row_store(space: Space, linkage: int, slots: int) -> RowStore:
    """A store with room for `slots` rows of distances, and each row of the space as a cluster."""
    count = space.targets
    rows = RowStore(
        linkage=linkage,
        distances=aligned(slots, padded(count)),
        owners=np.arange(slots),
        replayed=indices(slots),
        free_slots=np.arange(slots - 1, -1, -1),
        free_count=indices(1, slots),
        slots=indices(count, -1),
        sizes=np.ones(count),
        weights=np.ones(count),
        next_member=indices(count, -1),
        merges=empty_merges(count - 1),
        shares=np.empty(count),
        merged_sizes=np.empty(count),
    )
    if slots == count and pair_work(space) > _DEAR_PAIR:
        _fill_all_rows(space, rows)
    return rows
