"""Rows of the matrix of distances between clusters, made when needed and updated when read.

Updating a column of a stored matrix misses the cache at every entry, so columns are never updated: a row
replays the merges that it has missed when it is next read. A row can be rebuilt from its cluster's members,
so complete, average and weighted linkage need keep only a bounded number of them. A rebuilt row has every
bit of a kept one, so the tree does not depend on that number, even where distances tie.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.products import fill_pairs, product_norms
from agrupa.kernels.distances.space import Space
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH
from agrupa.kernels.hierarchy.linkages import (
    AVERAGE,
    COMPLETE,
    WARD,
    WEIGHTED,
    lance_williams,
    share_of_second,
)
from agrupa.kernels.hierarchy.members import END, Members, join_members, lone_members, most_waiting, next_rows
from agrupa.kernels.hierarchy.tree import Merges, empty_merges, record_merge
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    aligned,
    highest,
    larger,
    load,
    padded,
    scratch,
    scratch_indices,
    splat,
    store,
)

# A mean is rebuilt from this many members' rows at a time, which share one pass over the table.
_MEMBERS_AT_ONCE = 8
# About this many entries of a row can be read in order for the price of one merge's scattered reads.
_ENTRIES_PER_MISS = 32
# More parts than can wait for their merge in any table.
_MOST_PARTS = 64


class RowStore(NamedTuple):
    """The clusters of n rows, and some of their rows of distances. A cluster's number is its first row's.

    Geometric linkages hold squared distances, and need `fill_all_rows` first.
    """

    linkage: int
    norms: Vector  # for `fill_pairs`
    # By slot:
    distances: Matrix  # slots × padded n; inf or NaN for a cluster that has gone
    owners: Indices
    replayed: Indices  # how many merges the row reflects
    free_slots: Indices  # a stack
    # Each (1,), so that kernels can change it. Memory is touched only as far as the slots have been used.
    free_count: Indices
    used_slots: Indices
    allowed_slots: Indices
    # By cluster:
    slots: Indices  # −1 if its row is not held
    sizes: Vector
    members: Members
    # Rows to rebuild a mean in: those of a few members, and those of the parts that wait for their merge.
    member_rows: Vector  # one after another
    part_rows: Matrix
    # By merge, for replaying it:
    merges: Merges
    shares: Vector
    merged_sizes: Vector
    fetched: Vector  # (1,): written only so that the compiler keeps the reads of `_fetch`


@inline
def _take_slot(rows: RowStore, spared: int) -> int:
    """A free slot, or else that of the smallest cluster but `spared`, since it is the cheapest to rebuild."""
    if rows.free_count[0] > 0:
        rows.free_count[0] -= 1
        return int(rows.free_slots[rows.free_count[0]])
    if rows.used_slots[0] < rows.allowed_slots[0]:
        rows.used_slots[0] += 1
        return int(rows.used_slots[0] - 1)
    evicted = 0
    least_worth = np.inf
    for slot in range(rows.used_slots[0]):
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
def _fetch(rows: RowStore, row: Vector) -> None:
    """Bring a row into the cache in order, which is several times faster than a replay's scattered reads."""
    so_far = splat(0.0)
    for j in range(0, len(row), LANES):
        so_far = larger(load(row, j), so_far)
    rows.fetched[0] = highest(so_far)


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


@inline
def _rebuild_largest(space: Space, rows: RowStore, cluster: int, row: Vector) -> None:
    """Fill `row` with the largest distance from the cluster's members to every single row."""
    tile = scratch(TILE_SIZE)
    members = scratch_indices(TILE_ROWS)
    row[:] = 0.0
    count, node = next_rows(rows.members, rows.members.first[cluster], members)
    while count > 0:
        for start in range(0, space.targets, TILE_WIDTH):
            stop = min(start + TILE_WIDTH, space.targets)
            fill_pairs(space, rows.norms, members[:count], start, stop, tile, TILE_WIDTH)
            for j in range(start, stop, LANES):
                so_far = load(row, j)
                for i in range(count):
                    so_far = larger(load(tile, i * TILE_WIDTH + j - start), so_far)
                store(row, j, so_far)
        count, node = next_rows(rows.members, node, members)


@inline
def _merge_again(rows: RowStore, step: int, row_a: Vector, row_b: Vector, out: Vector) -> None:
    """Write the mean that merge number `step` made of its two clusters' rows."""
    share = rows.shares[step]
    for j in range(len(rows.sizes)):
        out[j] = lance_williams(AVERAGE, row_a[j], row_b[j], 0.0, share, 0.0, 0.0)
    out[rows.merges.b[step]] = np.inf


@inline
def _rebuild_mean(space: Space, rows: RowStore, cluster: int, row: Vector) -> int:
    """Fill `row` as the cluster's last merge left it. Returns how many merges it reflects.

    A plain mean of the members' distances would round differently, so each merge is made again in its turn.
    """
    members = scratch_indices(_MEMBERS_AT_ONCE)
    filled = 0
    taken = 0
    # A stack of parts: each one's cluster, and how many merges its row reflects.
    parts = scratch_indices(_MOST_PARTS)
    replayed = scratch_indices(_MOST_PARTS)
    top = -1
    node = rows.members.first[cluster]
    while node != END:
        if node < space.targets:
            if taken == filled:
                filled, _ = next_rows(rows.members, node, members)
                taken = 0
                for start in range(0, space.targets, TILE_WIDTH):
                    stop = min(start + TILE_WIDTH, space.targets)
                    fill_pairs(
                        space, rows.norms, members[:filled], start, stop, rows.member_rows[start:], len(row)
                    )
            top += 1
            parts[top] = node
            replayed[top] = 0
            own = rows.part_rows[top] if top else row
            for j in range(0, len(row), LANES):
                store(own, j, load(rows.member_rows, taken * len(row) + j))
            taken += 1
        else:
            step = node - space.targets
            second = rows.part_rows[top]
            _replay_merges(AVERAGE, rows, second, 0.0, replayed[top], step)
            top -= 1
            first = rows.part_rows[top] if top else row
            _replay_merges(AVERAGE, rows, first, 0.0, replayed[top], step)
            if parts[top] == rows.merges.a[step]:
                _merge_again(rows, step, first, second, first)
            else:
                _merge_again(rows, step, second, first, first)
            parts[top] = rows.merges.a[step]
            replayed[top] = step + 1
        node = rows.members.following[node]
    return int(replayed[0])


@inline
def _rebuild(space: Space, rows: RowStore, cluster: int, row: Vector) -> int:
    """Make a cluster's row. Returns how many merges it reflects."""
    if rows.sizes[cluster] == 1:
        fill_pairs(space, rows.norms, rows.members.first[cluster : cluster + 1], 0, space.targets, row, 0)
        return 0
    if rows.linkage == COMPLETE:
        _rebuild_largest(space, rows, cluster, row)
        return 0
    return _rebuild_mean(space, rows, cluster, row)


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
        rows.replayed[slot] = _rebuild(space, rows, cluster, rows.distances[slot])
    elif (done - rows.replayed[slot]) * _ENTRIES_PER_MISS > space.targets:
        _fetch(rows, rows.distances[slot])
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

    if sizes[a] >= sizes[b]:
        join_members(rows.members, a, b, done)
    else:
        join_members(rows.members, b, a, done)
    sizes[a] = merged_size


def rebuilding_rows(count: int, linkage: int) -> int:
    """How many rows of distances a store has beside its slots."""
    return _MEMBERS_AT_ONCE + most_waiting(count) if linkage in (AVERAGE, WEIGHTED) else 0


def make_row_store(space: Space, linkage: int, slots: int, allowed: int) -> RowStore:
    """Each row as a cluster. Of the `slots` for rows of distances, `allowed` may be used so far."""
    count = space.targets
    rebuilding = aligned(rebuilding_rows(count, linkage), padded(count))
    return RowStore(
        linkage=linkage,
        norms=product_norms(space),
        distances=aligned(slots, padded(count)),
        owners=np.arange(slots),
        replayed=indices(slots),
        free_slots=indices(slots),
        free_count=indices(1),
        used_slots=indices(1),
        allowed_slots=indices(1, allowed),
        slots=indices(count, -1),
        sizes=np.ones(count),
        members=lone_members(count),
        member_rows=rebuilding[:_MEMBERS_AT_ONCE].reshape(-1),
        part_rows=rebuilding[_MEMBERS_AT_ONCE:],
        merges=empty_merges(count - 1),
        shares=np.empty(count),
        merged_sizes=np.empty(count),
        fetched=np.empty(1),
    )
