"""DIANA (Kaufman and Rousseeuw, 1990): quadratic time for each split, and O(n) memory.

A cluster is a run of one array of row numbers, which each split reorders.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import Space, pack_panels, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.hierarchy.tree import WORK_BETWEEN_REPORTS, Merges, empty_merges, record_merge
from agrupa.kernels.jit import Indices, Vector, indices, inline, kernel
from agrupa.kernels.simd import LANES, aligned, larger, load, padded, scratch, store
from agrupa.parallel import progress

# Gains that differ by less than this share of a row's mean distance differ by rounding, and are ties.
_GAIN_TOLERANCE = 1e-13
# Stands in `sums` for a member that has joined the splinter group, so that it never gains again.
_LEFT = -np.inf


class _Workspace(NamedTuple):
    """By member of the cluster that is being split. The distances are padded for whole vectors."""

    sums: Vector  # of the distances to all members
    farthest: Vector  # the largest of those distances
    to_splinter: Vector  # the sum of the distances to the splinter group
    to_leaver: Vector  # the distance to the member that left last
    splinter: Indices


@inline
def _sums_and_diameter(space: Space, members: Indices, sums: Vector, farthest: Vector) -> float:
    """Fill `sums` and `farthest`, and return the largest distance. The space's panels hold the members."""
    tile = scratch(TILE_SIZE)
    count = len(members)
    sums[: count + LANES] = 0.0
    farthest[: count + LANES] = 0.0
    for start in range(0, count, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, count)
        for top in range(0, count, TILE_ROWS):
            chosen = members[top : top + TILE_ROWS]
            fill(space, chosen, start, stop, tile, TILE_WIDTH)
            for i in range(len(chosen)):
                # Russell–Rao puts a row at some distance from itself.
                if start <= top + i < stop:
                    tile[i * TILE_WIDTH + top + i - start] = 0.0
                for j in range(start, stop, LANES):
                    distances = load(tile, i * TILE_WIDTH + j - start)
                    store(sums, j, load(sums, j) + distances)
                    store(farthest, j, larger(distances, load(farthest, j)))
    diameter = 0.0
    for j in range(count):
        diameter = max(diameter, farthest[j])
    return diameter


@inline
def _grow_splinter_group(space: Space, members: Indices, workspace: _Workspace) -> None:
    """Mark members as _LEFT, while one is nearer on average to those that left than to those that stay."""
    sums = workspace.sums
    to_splinter = workspace.to_splinter
    count = len(members)
    to_splinter[:count] = 0.0
    for moved in range(count - 1):
        per_staying = 1 / (count - moved - 1)
        per_moved = 1 / max(moved, 1)
        leaver = -1
        best_gain = 0.0
        for j in range(count):
            gain = (sums[j] - to_splinter[j]) * per_staying - to_splinter[j] * per_moved
            # Ties go to the first row.
            if gain > best_gain + _GAIN_TOLERANCE * abs(sums[j]) * per_staying:
                leaver = j
                best_gain = gain
        if leaver < 0:
            return
        sums[leaver] = _LEFT
        fill(space, members[leaver : leaver + 1], 0, count, workspace.to_leaver, 0)
        for j in range(count):
            to_splinter[j] += workspace.to_leaver[j]


@inline
def _move_splinter_group_last(members: Indices, workspace: _Workspace) -> int:
    """Reorder `members`, keeping the order within each part. Returns how many stay in front."""
    staying = 0
    for j in range(len(members)):
        if workspace.sums[j] == _LEFT:
            workspace.splinter[j - staying] = members[j]
        else:
            members[staying] = members[j]
            staying += 1
    for j in range(staying, len(members)):
        members[j] = workspace.splinter[j - staying]
    return staying


@kernel
def _divide(
    space: Space,
    order: Indices,
    stops: Indices,
    workspace: _Workspace,
    merges: Merges,
    done: int,
    pairs: float,
) -> int:
    """Split clusters depth first, until about `pairs` distances are spent. Returns the splits done in all.

    The cluster that starts at `order[i]` ends at `stops[i]`.
    """
    start = 0
    while done < len(merges.a) and pairs > 0:
        while stops[start] == start + 1:
            start += 1
        members = order[start : stops[start]]
        count = len(members)
        pack_panels(space.rows, members, space.panels)
        diameter = _sums_and_diameter(space, members, workspace.sums, workspace.farthest)
        pairs -= count * count
        if diameter == 0:
            # Equal rows all come apart at once.
            for j in range(count - 1, 0, -1):
                record_merge(merges, done, members[0], members[j], 0.0)
                stops[start + j] = start + j + 1
                done += 1
            stops[start] = start + 1
        else:
            _grow_splinter_group(space, members, workspace)
            staying = _move_splinter_group_last(members, workspace)
            stops[start + staying] = start + count
            stops[start] = start + staying
            record_merge(merges, done, members[0], members[staying], diameter)
            done += 1
    return done


def divide(space: Space) -> Merges:
    """The n − 1 splits as merges, parents before their children. A height is the diameter of what was split."""
    count = space.targets
    # Each cluster in turn is packed into the panels, so they must not be the caller's.
    own_space = space._replace(panels=aligned(*space.panels.shape))
    order = np.arange(count)
    stops = indices(count, count)
    merges = empty_merges(count - 1)
    room = padded(count) + LANES
    workspace = _Workspace(
        sums=aligned(room),
        farthest=aligned(room),
        to_splinter=aligned(room),
        to_leaver=aligned(room),
        splinter=indices(count),
    )
    pairs_between_reports = WORK_BETWEEN_REPORTS / pair_work(space)
    done = 0
    while done < count - 1:
        progress("tree", done / count)
        done = _divide(own_space, order, stops, workspace, merges, done, pairs_between_reports)
    return merges
