"""Linkages that need cluster-to-cluster distances, on rows of the matrix that are made when needed.

Updating a column of a stored matrix misses the cache at every entry, so columns are never updated: a row
replays the merges that it has missed when it is next read. A row can be rebuilt from its cluster's members,
so complete, average and weighted linkage keep only a bounded number of them.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.neighbors import nearest
from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.hierarchy.linkages import (
    AVERAGE,
    CENTROID,
    COMPLETE,
    WARD,
    WEIGHTED,
    second_share,
    to_merged,
)
from agrupa.kernels.hierarchy.tournament import pair_rank, play_all, replay
from agrupa.kernels.hierarchy.tree import Merges, empty_merges
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    aligned,
    counting,
    if_equal,
    if_less,
    larger,
    load,
    lowest,
    multiply_add,
    padded,
    scratch,
    scratch_indices,
    smaller,
    splat,
    store,
)
from agrupa.parallel import parallel_map, progress, spans

# Fixed, not taken from the free memory: a rebuilt row rounds differently from a kept one.
_STORE_BYTES = 2 * 2**30
# Above this cost of a pair, computing all rows at once, in parallel tiles, beats one at a time.
_DEAR_PAIR = 1.3


class _Rows(NamedTuple):
    """A cluster goes by its first row. `slot` finds its row in `store`, where `synced` counts its replays."""

    linkage: int
    store: Matrix
    slot: Indices
    owner: Indices
    synced: Indices
    free: Indices  # a stack; its last entry is its height
    sizes: Vector
    weights: Vector
    next_member: Indices
    merges: Merges
    shares: Vector
    merged_sizes: Vector


@inline
def _take_slot(rows: _Rows, spare: int) -> int:
    """A free slot, or that of the smallest cluster, which is the cheapest to rebuild."""
    if rows.free[-1]:
        rows.free[-1] -= 1
        return int(rows.free[rows.free[-1]])
    victim, least = 0, np.inf
    for slot in range(len(rows.owner)):
        worth = rows.sizes[rows.owner[slot]] + rows.synced[slot] / len(rows.sizes)
        if worth < least and rows.owner[slot] != spare:
            victim, least = slot, worth
    rows.slot[rows.owner[victim]] = -1
    return victim


@inline
def _rebuild(space: Space, rows: _Rows, cluster: int, row: Vector) -> None:
    """The cluster's distance to every single row."""
    tile, buffer = scratch(TILE_SIZE), scratch_indices(TILE_ROWS)
    if rows.next_member[cluster] < 0:
        buffer[0] = cluster
        fill(space, buffer[:1], 0, space.targets, row, 0)
        return
    row[:] = 0.0
    while cluster >= 0:
        count = 0
        while cluster >= 0 and count < TILE_ROWS:
            buffer[count], cluster = cluster, rows.next_member[cluster]
            count += 1
        for start in range(0, space.targets, TILE_WIDTH):
            stop = min(start + TILE_WIDTH, space.targets)
            fill(space, buffer[:count], start, stop, tile, TILE_WIDTH)
            for j in range(start, stop, LANES):
                so_far = load(row, j)
                for i in range(count):
                    values = load(tile, i * TILE_WIDTH + j - start)
                    if rows.linkage == COMPLETE:
                        so_far = larger(values, so_far)
                    else:
                        so_far = multiply_add(values, splat(rows.weights[buffer[i]]), so_far)
                store(row, j, so_far)


@inline
def _catch_up(linkage: int, rows: _Rows, row: Vector, size: float, first: int, last: int) -> None:
    a, b, heights = rows.merges
    for step in range(np.uint64(first), np.uint64(last)):
        kept, gone = np.uint64(a[step]), np.uint64(b[step])
        share, merged_size = rows.shares[step], rows.merged_sizes[step]
        row[kept] = to_merged(linkage, row[kept], row[gone], heights[step], share, merged_size, size)
        row[gone] = np.inf


@kernel
def _current_row(space: Space, rows: _Rows, cluster: int, spare: int, done: int) -> int:
    """Bring a cluster's row up to date, without evicting that of `spare`. Returns its slot."""
    slot = rows.slot[cluster]
    if slot < 0:
        slot = rows.slot[cluster] = _take_slot(rows, spare)
        rows.owner[slot], rows.synced[slot] = cluster, 0
        _rebuild(space, rows, cluster, rows.store[slot])
        if rows.linkage >= WARD:
            for j in range(space.targets):
                rows.store[slot, j] *= rows.store[slot, j]
    row, size, first = rows.store[slot], rows.sizes[cluster], rows.synced[slot]
    # Constant arguments give the common linkages a loop of their own.
    if rows.linkage == COMPLETE:
        _catch_up(COMPLETE, rows, row, size, first, done)
    elif rows.linkage == WARD:
        _catch_up(WARD, rows, row, size, first, done)
    elif rows.linkage in (AVERAGE, WEIGHTED):
        _catch_up(AVERAGE, rows, row, size, first, done)
    else:
        _catch_up(rows.linkage, rows, row, size, first, done)
    rows.synced[slot] = done
    row[cluster] = np.inf
    row[space.targets :] = np.inf
    return int(slot)


@inline
def _closest(row: Vector, born: Vector, before: float) -> tuple[float, int]:
    """The least entry and its first place, among clusters born before a date. Gone ones are inf or NaN."""
    least, place = splat(np.inf), splat(0.0)
    for j in range(0, len(row), LANES):
        values = load(row, j)
        if len(born):
            values = if_less(load(born, j), splat(before), values, splat(np.inf))
        place = if_less(values, least, splat(j), place)
        least = smaller(values, least)
    distance = lowest(least)
    return distance, int(lowest(if_equal(least, splat(distance), place + counting(), splat(np.inf))))


@kernel
def _merge(space: Space, rows: _Rows, a: int, b: int, done: int) -> None:
    """Merge cluster `b` into the lower cluster `a`."""
    kept = rows.store[_current_row(space, rows, a, b, done)]
    gone = rows.store[_current_row(space, rows, b, a, done)]
    between, sizes, linkage = kept[b], rows.sizes, rows.linkage
    share, merged_size = second_share(linkage, sizes[a], sizes[b]), sizes[a] + sizes[b]
    for j in range(space.targets):
        kept[j] = to_merged(linkage, kept[j], gone[j], between, share, merged_size, sizes[j])
    kept[b] = np.inf
    rows.merges.a[done], rows.merges.b[done], rows.merges.heights[done] = a, b, between
    rows.shares[done], rows.merged_sizes[done], sizes[a] = share, merged_size, merged_size
    rows.synced[rows.slot[a]] = done + 1
    rows.free[rows.free[-1]], rows.slot[b] = rows.slot[b], -1
    rows.free[-1] += 1
    member, factor = a, 1 - share
    while member >= 0:
        rows.weights[member] *= factor
        if rows.next_member[member] < 0 and b >= 0:
            rows.next_member[member], factor, b = b, share, -1
        member = rows.next_member[member]


@kernel
def _follow_chain(space: Space, rows: _Rows, chain: Indices, links: Vector, done: int, until: int) -> None:
    """The nearest-neighbour chain. Its length is kept in the last entry of `chain`."""
    length = chain[-1]
    while done < until:
        length = max(length, 1)
        tip = chain[length - 1]
        row = rows.store[_current_row(space, rows, tip, chain[max(length - 2, 0)], done)]
        distance, other = _closest(row, links[:0], 0.0)
        # The two rows of a pair may differ by rounding, so only a strictly better link extends the chain.
        extends = length == 1 or (distance, other) < (links[length - 1], chain[length - 2])
        for earlier in chain[: length - 1]:
            extends &= other != earlier
        if extends:
            chain[length], links[length] = other, distance
            length += 1
        else:
            other = chain[length - 2]
            _merge(space, rows, min(tip, other), max(tip, other), done)
            done, length = done + 1, length - 2
    chain[-1] = length


class _Queue(NamedTuple):
    winners: Indices
    costs: Vector
    rank: Indices
    nearest: Indices
    born: Vector
    seen: Vector


@kernel
def _merge_closest(space: Space, rows: _Rows, queue: _Queue, done: int, until: int) -> None:
    """The closest pair first, for linkages with inversions. Each cluster answers for the older ones."""
    winners, costs, rank, partner, born, seen = queue
    play_all(winners, costs, rank)
    while done < until:
        a = winners[1]
        if born[partner[a]] == seen[a]:
            a, b = min(a, partner[a]), max(a, partner[a])
            _merge(space, rows, a, b, done)
            done += 1
            born[a], born[b], costs[b] = space.targets + done, np.inf, np.inf
            replay(winners, costs, rank, b)
        costs[a], partner[a] = _closest(rows.store[_current_row(space, rows, a, a, done)], born, born[a])
        seen[a], rank[a] = born[partner[a]], pair_rank(a, partner[a])
        replay(winners, costs, rank, a)


def stored_rows(count: int, linkage: int) -> int:
    """How many rows of the matrix may be held."""
    return count if linkage >= WARD else min(count, max(16, _STORE_BYTES // (8 * padded(count))))


def _make_rows(space: Space, linkage: int) -> _Rows:
    count = space.targets
    slots = stored_rows(count, linkage)
    free = np.append(np.arange(slots)[::-1], slots)
    places = aligned(slots, padded(count)), indices(count, -1), np.arange(slots), indices(slots), free
    members = np.ones(count), np.ones(count), indices(count, -1)
    rows = _Rows(linkage, *places, *members, empty_merges(count - 1), np.empty(count), np.empty(count))
    if slots == count and pair_work(space) > _DEAR_PAIR:

        def make(span: tuple[int, int]) -> None:
            out = rows.store[span[0] : span[1]].reshape(-1)
            fill(space, np.arange(*span), 0, count, out, padded(count))
            if linkage >= WARD:
                np.square(out, out=out)

        parallel_map(make, spans(count, 2 * TILE_ROWS), count**2 * pair_work(space), "distances")
        rows.slot[:], free[-1] = np.arange(count), 0
    return rows


def merge_by_rows(space: Space, linkage: int) -> Merges:
    """The merges in the order found. Ward, centroid and median square the distances and the heights."""
    count, rows = space.targets, _make_rows(space, linkage)
    steps = spans(count - 1, max(1, int(3e7 / (count * (1 + pair_work(space))))))
    if linkage < CENTROID:
        chain, links = indices(count + 1), np.zeros(count)
        for done, until in steps:
            progress("tree", done / count)
            _follow_chain(space, rows, chain, links, done, until)
        return rows.merges
    found, distances = nearest(space, 1, skip_self=True)
    partner = found.reshape(-1)
    own, born = np.arange(count), np.arange(padded(count), dtype=float)
    rank = (np.minimum(own, partner) << 32) + np.maximum(own, partner)
    queue = _Queue(indices(2 * count), distances.reshape(-1) ** 2, rank, partner, born, born[partner])
    for done, until in steps:
        progress("tree", done / count)
        _merge_closest(space, rows, queue, done, until)
    return rows.merges
