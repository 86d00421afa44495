"""DIANA (Kaufman and Rousseeuw): quadratic time for each split, and O(n) memory."""

import numpy as np

from agrupa.kernels.distances.space import Space, pack_panels, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.hierarchy.tree import Merges, empty_merges
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import LANES, aligned, larger, load, padded, scratch, store
from agrupa.parallel import progress


@inline
def _sums_and_diameter(space: Space, members: Indices, sums: Vector, farthest: Vector) -> float:
    tile, count = scratch(TILE_SIZE), len(members)
    sums[: count + LANES] = 0.0
    farthest[: count + LANES] = 0.0
    for start in range(0, count, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, count)
        for top in range(0, count, TILE_ROWS):
            chosen = members[top : top + TILE_ROWS]
            fill(space, chosen, start, stop, tile, TILE_WIDTH)
            for i in range(len(chosen)):
                if start <= top + i < stop:
                    tile[i * TILE_WIDTH + top + i - start] = 0.0
                for j in range(start, stop, LANES):
                    values = load(tile, i * TILE_WIDTH + j - start)
                    store(sums, j, load(sums, j) + values)
                    store(farthest, j, larger(values, load(farthest, j)))
    diameter = 0.0
    for j in range(count):
        diameter = max(diameter, farthest[j])
    return diameter


@inline
def _splinter(space: Space, members: Indices, sums: Vector, to_splinter: Vector, row: Vector) -> None:
    """Move rows out while one is nearer, on average, to those that left. Their sums become -inf."""
    count = len(members)
    to_splinter[:count] = 0.0
    for moved in range(count - 1):
        leaving, most = -1, 0.0
        per_staying, per_moved = 1 / (count - moved - 1), 1 / max(moved, 1)
        for j in range(count):
            gain = (sums[j] - to_splinter[j]) * per_staying - to_splinter[j] * per_moved
            # Gains within rounding of each other are ties, which go to the first row.
            if gain > most + 1e-13 * abs(sums[j]) * per_staying:
                leaving, most = j, gain
        if leaving < 0:
            return
        sums[leaving] = -np.inf
        fill(space, members[leaving : leaving + 1], 0, count, row, 0)
        for j in range(count):
            to_splinter[j] += row[j]


@kernel
def _divide(
    space: Space, order: Indices, stops: Indices, work: Matrix, merges: Merges, done: int, budget: float
) -> int:
    """Split runs of `order` depth first. `stops[i]` ends the run that starts at i. Returns the splits made."""
    start = 0
    while done < len(merges.a) and budget > 0:
        while stops[start] == start + 1:
            start += 1
        members = order[start : stops[start]]
        count, sums, moved = len(members), work[0], work[1]
        pack_panels(space.rows, members, space.panels)
        diameter = _sums_and_diameter(space, members, sums, work[1])
        budget -= count * count
        if diameter == 0:
            for j in range(count - 1, 0, -1):
                merges.a[done], merges.b[done], stops[start + j] = members[0], members[j], start + j + 1
                done += 1
            stops[start] = start + 1
            continue
        _splinter(space, members, sums, work[1], work[2])
        staying = 0
        for j in range(count):
            if sums[j] == -np.inf:
                moved[j - staying] = members[j]
            else:
                members[staying] = members[j]
                staying += 1
        for j in range(staying, count):
            members[j] = moved[j - staying]
        stops[start + staying], stops[start] = start + count, start + staying
        merges.a[done], merges.b[done], merges.heights[done] = members[0], members[staying], diameter
        done += 1
    return done


def divide(space: Space) -> Merges:
    """The splits as merges, parents before their children. A height is the diameter of what was split."""
    count, done = space.targets, 0
    own = space._replace(panels=aligned(*space.panels.shape))
    order, stops, merges = np.arange(count), indices(count, count), empty_merges(count - 1)
    work = aligned(3, padded(count) + LANES)
    while done < count - 1:
        progress("tree", done / count)
        done = _divide(own, order, stops, work, merges, done, 3e7 / pair_work(space))
    return merges
