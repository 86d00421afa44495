"""Each row's nearest targets under any measure, with no matrix."""

import numpy as np

from agrupa.kernels.distances.formulas import EUCLIDEAN, HALF_SQUARES, SQUARES
from agrupa.kernels.distances.neighbour_lists import insert_neighbour
from agrupa.kernels.distances.screen import Screen, lists_for, screen_if_it_pays, search_screen
from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import (
    LANES,
    counting,
    first_lane,
    if_equal,
    lanes_at_most,
    larger,
    load,
    padded,
    scratch,
    splat,
    store,
)
from agrupa.parallel import parallel_map, spans

# Rough nanoseconds for a query, apart from its distances.
_QUERY_WORK = 20
# A task takes this many tiles of queries, which use each run of panels while it is in cache. It takes fewer
# if it would be too long to cancel promptly, and more if it would be too short to repay its call.
_TASK_TILES = 4
_LONGEST_TASK_WORK = 32_000_000
_SHORTEST_TASK_WORK = 480_000
# The measures that a screen serves, and each row's divisor under them.
_DIVISORS = {EUCLIDEAN: 0.5, SQUARES: 0.5, HALF_SQUARES: 1.0}


@kernel
def _search(
    space: Space,
    queries: Indices,
    row_groups: Vector,
    target_groups: Vector,
    floors: Vector,
    found: IndexMatrix,
    distances: Matrix,
) -> None:
    """One task of `search_outside`."""
    tile = scratch(TILE_SIZE)
    strips = (space.targets + TILE_WIDTH - 1) // TILE_WIDTH
    home = min(queries[0] // TILE_WIDTH, strips - 1)
    for row in queries:
        found[row, :] = -1
        distances[row, :] = np.inf
    for visit in range(strips):
        # From the queries' own strip down to the first, then upwards: sorted rows settle early.
        strip = home - visit if visit <= home else visit
        start = strip * TILE_WIDTH
        stop = min(start + TILE_WIDTH, space.targets)
        for top in range(0, len(queries), TILE_ROWS):
            chosen = queries[top : top + TILE_ROWS]
            fill(space, chosen, start, stop, tile, TILE_WIDTH)
            for i in range(len(chosen)):
                row = chosen[i]
                at = i * TILE_WIDTH - start
                worst = splat(distances[row, -1])
                own_group = splat(row_groups[row])
                for j in range(start, stop, LANES):
                    # NaN is never at most anything, which rules out the row's own group.
                    values = if_equal(load(target_groups, j), own_group, splat(np.nan), load(tile, at + j))
                    hits = lanes_at_most(values, worst)
                    if not hits:
                        continue
                    if len(floors) > 0:
                        values = larger(larger(splat(floors[row]), load(floors, j)), values)
                        store(tile, at + j, values)
                        hits = lanes_at_most(values, worst)
                    # A tie with the worst neighbour loses, unless its target is the lower.
                    later = lanes_at_most(splat(found[row, -1]), splat(j) + counting())
                    tied = lanes_at_most(worst, values)
                    hits &= ~(later & tied)
                    while hits:
                        target = j + first_lane(hits)
                        hits &= hits - 1  # Clears the lowest bit.
                        if target < stop:
                            insert_neighbour(found[row], distances[row], target, tile[at + target])
                    worst = splat(distances[row, -1])


def queries_per_task(query_work: float) -> int:
    """How many queries of this many nanoseconds make one task."""
    tile_work = TILE_ROWS * query_work
    tiles = min(_TASK_TILES, int(_LONGEST_TASK_WORK / tile_work))
    return TILE_ROWS * max(1, tiles, int(_SHORTEST_TASK_WORK / tile_work))


def screen_for(space: Space, neighbours: int) -> Screen | None:
    """A screen for searches of a space's rows among themselves, if one is faster than tiles."""
    if space.kind not in _DIVISORS:
        return None
    return screen_if_it_pays(space.rows, np.full(space.targets, _DIVISORS[space.kind]), neighbours)


def search_outside(
    space: Space,
    queries: Indices,
    groups: Vector | None,
    found: IndexMatrix,
    distances: Matrix,
    floors: Vector | None = None,
) -> None:
    """Fill the queries' rows of `found` and `distances` (n, count) with their nearest targets, nearest first.

    Targets in the query's own group, by `groups` (n,), are left out. Ties go to the lower target. A place that
    no target fills holds -1 and infinity. With `floors` (n,), a distance is at least the floors of its two rows.
    """
    # NaN equals no group, so it leaves no target out.
    target_groups = np.full(padded(space.targets), np.nan)
    if groups is None:
        row_groups = np.zeros(len(space.rows))
    else:
        row_groups = groups
        target_groups[: len(groups)] = groups
    padded_floors = np.zeros(0) if floors is None else np.append(floors, np.zeros(LANES))

    def search(span: tuple[int, int]) -> None:
        _search(space, queries[slice(*span)], row_groups, target_groups, padded_floors, found, distances)

    query_work = space.targets * pair_work(space) + _QUERY_WORK
    tasks = spans(len(queries), queries_per_task(query_work))
    parallel_map(search, tasks, len(queries) * query_work, "neighbors")


def nearest(space: Space, count: int, skip_self: bool) -> tuple[IndexMatrix, Matrix]:
    """The `count` nearest targets of every row, nearest first, and their distances: both (n, count)."""
    rows = np.arange(len(space.rows))
    found = np.empty((len(rows), count), np.int64)
    distances = np.empty((len(rows), count))
    # A row skips itself by being a group of its own.
    groups = rows.astype(float)
    if skip_self and (screen := screen_for(space, count)):
        search_screen(screen, lists_for(groups, found, distances), rows)
        return found, np.sqrt(distances, out=distances) if space.kind == EUCLIDEAN else distances
    search_outside(space, rows, groups if skip_self else None, found, distances)
    return found, distances


def nearest_target(space: Space) -> tuple[Indices, Vector]:
    """Each row's nearest target and its distance: both (n,)."""
    if space.kind == EUCLIDEAN:
        # Decided on squares, as k-means decides: their roots could round to a tie.
        targets, squares = nearest_target(space._replace(kind=SQUARES))
        return targets, np.sqrt(squares)
    found, distances = nearest(space, 1, skip_self=False)
    return found.reshape(-1), distances.reshape(-1)
