"""Each row's nearest targets under any measure, with no matrix."""

import numpy as np

from agrupa.kernels.distances.formulas import EUCLIDEAN, SQUARES
from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    counting,
    first_lane,
    if_equal,
    lanes_at_most,
    load,
    padded,
    scratch,
    splat,
)
from agrupa.parallel import parallel_map, spans


@inline
def _insert(found: Indices, distances: Vector, target: int, distance: float) -> None:
    place = len(found)
    while place > 0 and (distance, target) < (distances[place - 1], found[place - 1]):
        if place < len(found):
            found[place], distances[place] = found[place - 1], distances[place - 1]
        place -= 1
    if place < len(found):
        found[place], distances[place] = target, distance


@kernel
def _search(
    space: Space, queries: Indices, own: Vector, groups: Vector, found: IndexMatrix, distances: Matrix
) -> None:
    """Ties go to the lower target. Tiles are visited outwards from the queries: sorted rows settle early."""
    tile, tiles = scratch(TILE_SIZE), (space.targets + TILE_WIDTH - 1) // TILE_WIDTH
    home = min(queries[0] // TILE_WIDTH, tiles - 1)
    for row in queries:
        found[row, :] = -1
        distances[row, :] = np.inf
    for visit in range(tiles):
        start = (home - visit if visit <= home else visit) * TILE_WIDTH
        stop = min(start + TILE_WIDTH, space.targets)
        for top in range(0, len(queries), TILE_ROWS):
            chosen = queries[top : top + TILE_ROWS]
            fill(space, chosen, start, stop, tile, TILE_WIDTH)
            for i in range(len(chosen)):
                row, at = chosen[i], i * TILE_WIDTH - start
                worst, mine = splat(distances[row, -1]), splat(own[row])
                for j in range(start, stop, LANES):
                    values = if_equal(load(groups, j), mine, splat(np.nan), load(tile, at + j))
                    hits = lanes_at_most(values, worst)
                    if hits:
                        later = lanes_at_most(splat(found[row, -1]), splat(j) + counting())
                        hits &= ~(later & lanes_at_most(worst, values))
                        while hits:
                            target = j + first_lane(hits)
                            hits &= hits - 1
                            if target < stop:
                                _insert(found[row], distances[row], target, tile[at + target])
                        worst = splat(distances[row, -1])


def search_outside(
    space: Space, queries: Indices, groups: Vector | None, found: IndexMatrix, distances: Matrix
) -> None:
    """Fill the queries' rows of `found` and `distances` with the nearest targets outside their own group."""
    target_groups = np.full(padded(space.targets), np.nan)
    if groups is not None:
        target_groups[: len(groups)] = groups
    own = np.zeros(len(space.rows)) if groups is None else groups
    each = space.targets * pair_work(space) + 20
    parallel_map(
        lambda span: _search(space, queries[span[0] : span[1]], own, target_groups, found, distances),
        spans(len(queries), TILE_ROWS * max(1, min(4, int(2e6 / each)), int(3e4 / each))),
        len(queries) * each,
        "neighbors",
    )


def nearest(space: Space, count: int, skip_self: bool) -> tuple[IndexMatrix, Matrix]:
    """The `count` nearest targets of every row, nearest first, and their distances."""
    rows = np.arange(len(space.rows))
    found, distances = np.empty((len(rows), count), np.int64), np.empty((len(rows), count))
    search_outside(space, rows, rows.astype(float) if skip_self else None, found, distances)
    return found, distances


def nearest_target(space: Space) -> tuple[Indices, Vector]:
    """Decided on squares, as k-means decides: their roots could round to a tie."""
    is_rooted = space.kind == EUCLIDEAN
    found, distances = nearest(space._replace(kind=SQUARES) if is_rooted else space, 1, skip_self=False)
    return found.reshape(-1), (np.sqrt(distances) if is_rooted else distances).reshape(-1)
