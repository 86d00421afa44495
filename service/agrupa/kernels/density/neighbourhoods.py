"""Each row's nearest rows, itself included, unsorted and a few rows at a time.

Candidates gather in a buffer that is cut back to the nearest whenever it fills, so the time for each is constant
however many are wanted. Of equally distant rows, any may be kept.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.formulas import BINARY_KINDS, EUCLIDEAN, GOWER, RUSSELL_RAO, SQUARES
from agrupa.kernels.distances.neighbors import queries_per_task
from agrupa.kernels.distances.space import Space, pair_work, subspace
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.duplicates import first_equal_row
from agrupa.kernels.hierarchy.box_search import FAR, GROUP, group_at, walk_work, walker
from agrupa.kernels.hierarchy.boxes import Boxes
from agrupa.kernels.hierarchy.build import BOX_COPIES, has_few_dimensions
from agrupa.kernels.hierarchy.single import plain_boxes, scan_bytes
from agrupa.kernels.hierarchy.spatial_order import select
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.memory import UNLIMITED, Memory
from agrupa.kernels.simd import LANES, Lanes, first_lane, lanes_at_most, load, scratch, splat, store
from agrupa.parallel import parallel_map, spans

# Up to this many columns, boxes that skip nothing are nearly as fast as tiles, and they skip whole clusters.
_BOX_COLUMNS = 64
# A buffer holds this many times the rows that are wanted.
_ROOM = 2
# On squared distances. A guess that is too low costs a second walk, and one too high more candidates.
_GUESS_MARGIN = 1.15
# A range of tags that holds none, so that a walk skips no row.
_NO_TAGS = -1.0
# Rough nanoseconds for each row that is wanted.
NEIGHBOUR_WORK = 50
# Its place and distance in the buffer, and in the copies that are visited.
_BYTES_PER_NEIGHBOUR = 96


class Index(NamedTuple):
    """Rows arranged for searching. Each has a place, which equal rows share."""

    # With boxes, a place is a slot.
    searched: Boxes | Space
    are_squared: bool  # whether it gives the squares of the measure's distances
    places: Indices  # by row
    # By place: its first row, and how many rows it has.
    rows: Indices
    sizes: Indices


def _first_equal_rows(space: Space) -> Indices:
    """For each row, the first that equals it and is at distance 0 from it."""
    if space.kind == RUSSELL_RAO:
        return np.arange(space.targets)
    if space.kind == GOWER or space.kind in BINARY_KINDS:
        # Gaps and packed bits do not compare as numbers, but the halves of their words do.
        return first_equal_row(space.rows.view(np.uint32).astype(float))
    return first_equal_row(space.rows)


def index_of(space: Space, memory: Memory = UNLIMITED) -> Index:
    """The distinct rows, in boxes where those pay. `memory` is asked for what they and their search take."""
    count, width = space.rows.shape
    are_squared = space.kind == EUCLIDEAN
    if are_squared:
        space = space._replace(kind=SQUARES)
    first = _first_equal_rows(space)
    rows = np.flatnonzero(first == np.arange(count))
    one_copy = len(rows) * space.rows[0].nbytes
    searched: Boxes | Space
    if space.kind == SQUARES and (width <= _BOX_COLUMNS or has_few_dimensions(space)):
        memory.hold(BOX_COPIES * one_copy)
        searched = plain_boxes(space.rows, rows)
        rows = searched.ids[: len(rows)].astype(np.int64)
    else:
        memory.hold(scan_bytes(space) + (0 if len(rows) == count else 2 * one_copy))
        searched = space if len(rows) == count else subspace(space, rows)
    places = indices(count)
    places[rows] = np.arange(len(rows))
    places = places[first]
    return Index(searched, are_squared, places, rows, np.bincount(places))


class _Buffers(NamedTuple):
    """The candidates of some queries. A place is listed once for each of its rows."""

    places: IndexMatrix  # queries × room
    distances: Matrix
    filled: Indices  # by query
    wanted: int
    sizes: Indices  # by place


@kernel
def nearest_first(places: Indices, distances: Vector, count: int) -> float:
    """Move the `count` nearest places to the front, in any order. Returns the distance of the farthest of them."""
    select(distances, places, count)
    farthest = distances[0]
    for i in range(1, count):
        farthest = max(farthest, distances[i])
    return float(farthest)


@inline
def _cut_back(buffers: _Buffers, query: int) -> float:
    filled = buffers.filled[query]
    buffers.filled[query] = buffers.wanted
    return nearest_first(buffers.places[query, :filled], buffers.distances[query, :filled], buffers.wanted)


@inline
def _offer(buffers: _Buffers, query: int, place: int, distance: float, bounds: Vector) -> None:
    """List a place if it is nearer than the query's bound, which falls when the buffer is cut back."""
    for _ in range(buffers.sizes[place]):
        if distance >= bounds[query]:
            break
        filled = buffers.filled[query]
        buffers.places[query, filled] = place
        buffers.distances[query, filled] = distance
        buffers.filled[query] = filled + 1
        if filled + 1 == buffers.places.shape[1]:
            bounds[query] = _cut_back(buffers, query)


@inline
def _offer_leaf(
    boxes: Boxes, at: int, squares: Lanes, query: int, tag_range: float, best: Vector, found: _Buffers, i: int
) -> None:
    hits = lanes_at_most(squares, splat(best[i]))
    if hits:
        values = scratch(LANES)
        store(values, 0, squares)
        while hits:
            lane = first_lane(hits)
            hits &= hits - 1  # clears the lowest bit
            _offer(found, i, at + lane, values[lane], best)


_walk = walker(_offer_leaf)


@inline
def _from_query(buffers: _Buffers, top: int) -> _Buffers:
    return _Buffers(
        buffers.places[top:], buffers.distances[top:], buffers.filled[top:], buffers.wanted, buffers.sizes
    )


@kernel
def _search_boxes(boxes: Boxes, queries: Indices, buffers: _Buffers) -> None:
    """Queries in a row lie close together, so a group first looks only about as far as the last one had to."""
    bounds = scratch(GROUP)
    guess = FAR
    for top in range(0, len(queries), GROUP):
        group, count = group_at(queries, top)
        own = _from_query(buffers, top)
        for bound in (guess, FAR):
            # A query that has enough rows, or is a repeat, gets a bound that nothing meets.
            bounds[:] = -1.0
            is_unfinished = False
            for i in range(count):
                if own.filled[i] < own.wanted:
                    own.filled[i] = 0
                    bounds[i] = bound
                    is_unfinished = True
            if is_unfinished:
                _walk(boxes, group, count, _NO_TAGS, bounds, own)
        guess = 0.0
        for i in range(count):
            guess = max(guess, _GUESS_MARGIN * _cut_back(own, i))


@kernel
def _search_tiles(space: Space, queries: Indices, buffers: _Buffers, bounds: Vector) -> None:
    tile = scratch(TILE_SIZE)
    for start in range(0, space.targets, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, space.targets)
        for top in range(0, len(queries), TILE_ROWS):
            chosen = queries[top : top + TILE_ROWS]
            fill(space, chosen, start, stop, tile, TILE_WIDTH)
            for i in range(len(chosen)):
                at = i * TILE_WIDTH - start
                if start <= chosen[i] < stop:
                    # Under some measures, such as Russell and Rao's, the formula does not give this.
                    tile[at + chosen[i]] = 0.0
                for j in range(start, stop, LANES):
                    hits = lanes_at_most(load(tile, at + j), splat(bounds[top + i]))
                    while hits:
                        target = j + first_lane(hits)
                        hits &= hits - 1
                        if target < stop:
                            _offer(buffers, top + i, target, tile[at + target], bounds)
    for query in range(len(queries)):
        _cut_back(buffers, query)


def buffer_bytes(wanted: int) -> int:
    """An upper bound on the memory of one thread of `visit_neighbourhoods`, and of a visit that makes a few copies."""
    # A task is never shorter than its neighbours alone would make it, nor than the few tiles of a long scan.
    queries = max(queries_per_task(NEIGHBOUR_WORK * wanted), 4 * TILE_ROWS)
    return _BYTES_PER_NEIGHBOUR * queries * wanted


def visit_neighbourhoods(
    index: Index, queries: Indices, wanted: int, visit: Callable[[Indices, IndexMatrix, Matrix], None]
) -> None:
    """Call `visit`, on any thread, with a few of the `queries` (places) at a time.

    It also gets the places of each one's `wanted` nearest rows, and their distances: both queries × wanted.
    """
    searched = index.searched
    query_work = float(NEIGHBOUR_WORK * wanted)
    query_work += (
        walk_work(searched) if isinstance(searched, Boxes) else searched.targets * pair_work(searched)
    )

    def search(span: tuple[int, int]) -> None:
        own = queries[slice(*span)]
        shape = (len(own), _ROOM * wanted)
        buffers = _Buffers(np.empty(shape, np.int64), np.empty(shape), indices(len(own)), wanted, index.sizes)
        if isinstance(searched, Boxes):
            _search_boxes(searched, own, buffers)
        else:
            _search_tiles(searched, own, buffers, np.full(len(own), np.inf))
        visit(own, buffers.places[:, :wanted].copy(), buffers.distances[:, :wanted].copy())

    tasks = spans(len(queries), queries_per_task(query_work))
    parallel_map(search, tasks, len(queries) * query_work, "neighbors")
