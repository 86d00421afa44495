"""DIANA (Kaufman and Rousseeuw, 1990): a split takes a row of distances for each row that leaves.

A cluster is a run of one array of row numbers, which each split reorders. Its parts inherit their sums of
distances, so peeling off an outlier needs no pass over all pairs. Memory is O(n).
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import Space, pack_panels, pair_work
from agrupa.kernels.distances.tiles import fill
from agrupa.kernels.hierarchy.tree import WORK_BETWEEN_REPORTS, Merges, empty_merges, record_merge
from agrupa.kernels.jit import Indices, Vector, indices, inline, kernel
from agrupa.kernels.simd import LANES, aligned, load, padded, scratch_indices, splat, store, total
from agrupa.parallel import progress

# Gains that differ by less than this share of a row's mean distance differ by rounding, and are ties.
_GAIN_TOLERANCE = 1e-13
# Stands in `sums` for a member that has joined the splinter group, so that it never gains again.
_LEFT = -np.inf
# A sum that has shrunk to this share of itself has lost two bits to cancellation, and is added up afresh.
_LEAST_REMAINDER = 0.25
# Sums are added up for this many members at a time, which share one pass over the cluster.
_MEMBERS_AT_ONCE = 4


class _Workspace(NamedTuple):
    """The sums that go from a cluster to its parts, and room for one split."""

    # By row:
    row_sums: Vector  # of its distances to the rest of its cluster
    fresh_sums: Vector  # what that was when it was last added up
    # By member of the cluster that is being split:
    sums: Vector
    to_splinter: Vector  # the sum of the distances to the splinter group
    farthest: Vector  # the largest of those distances
    listed: Indices
    distances: Vector  # a few members' rows, one after another and padded for whole vectors


@inline
def _gather_sums(space: Space, members: Indices, workspace: _Workspace) -> int:
    """Fill `sums`, and return how many were added up afresh. The space's panels hold the members."""
    count = len(members)
    distances = workspace.distances
    stride = len(distances) // _MEMBERS_AT_ONCE
    chosen = scratch_indices(_MEMBERS_AT_ONCE)
    stale = 0
    for j in range(count):
        workspace.sums[j] = workspace.row_sums[members[j]]
        if workspace.sums[j] < _LEAST_REMAINDER * workspace.fresh_sums[members[j]]:
            workspace.listed[stale] = j
            stale += 1
    for top in range(0, stale, _MEMBERS_AT_ONCE):
        places = workspace.listed[top : min(top + _MEMBERS_AT_ONCE, stale)]
        for i in range(len(places)):
            chosen[i] = members[places[i]]
        fill(space, chosen[: len(places)], 0, count, distances, stride)
        for i in range(len(places)):
            at = i * stride
            # Russell–Rao puts a row at some distance from itself, and spare lanes repeat the last member.
            distances[at + places[i]] = 0.0
            store(distances, at + count, splat(0.0))
            so_far = splat(0.0)
            for j in range(0, count, LANES):
                so_far = so_far + load(distances, at + j)
            workspace.sums[places[i]] = total(so_far)
            workspace.fresh_sums[chosen[i]] = total(so_far)
    return stale


@inline
def _grow_splinter_group(space: Space, members: Indices, workspace: _Workspace) -> float:
    """Mark members as _LEFT, while one is nearer on average to those that left than to those that stay.

    Returns the largest distance from one that left to any member.
    """
    sums = workspace.sums
    to_splinter = workspace.to_splinter
    to_leaver = workspace.distances
    farthest = workspace.farthest
    count = len(members)
    to_splinter[:count] = 0.0
    farthest[:count] = 0.0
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
            break
        sums[leaver] = _LEFT
        fill(space, members[leaver : leaver + 1], 0, count, to_leaver, 0)
        to_leaver[leaver] = 0.0
        for j in range(count):
            to_splinter[j] += to_leaver[j]
            farthest[j] = max(farthest[j], to_leaver[j])
    reach = 0.0
    for j in range(count):
        reach = max(reach, farthest[j])
    return reach


@inline
def _move_splinter_group_last(members: Indices, workspace: _Workspace) -> int:
    """Reorder `members`, keeping the order within each part, and give each its sum there. Returns how many stay."""
    staying = 0
    for j in range(len(members)):
        row = members[j]
        if workspace.sums[j] == _LEFT:
            workspace.row_sums[row] = workspace.to_splinter[j]
            workspace.fresh_sums[row] = workspace.to_splinter[j]
            workspace.listed[j - staying] = row
        else:
            workspace.row_sums[row] = workspace.sums[j] - workspace.to_splinter[j]
            members[staying] = row
            staying += 1
    for j in range(staying, len(members)):
        members[j] = workspace.listed[j - staying]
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

    The cluster that starts at `order[i]` ends at `stops[i]`. A split's height is its splinter group's reach.
    """
    start = 0
    while done < len(merges.a) and pairs > 0:
        while stops[start] == start + 1:
            start += 1
        members = order[start : stops[start]]
        count = len(members)
        pack_panels(space.rows, members, space.panels)
        pairs -= count * _gather_sums(space, members, workspace)
        reach = _grow_splinter_group(space, members, workspace)
        if reach == 0:
            # Equal rows all come apart at once.
            for j in range(count - 1, 0, -1):
                record_merge(merges, done, members[0], members[j], 0.0)
                stops[start + j] = start + j + 1
                done += 1
            stops[start] = start + 1
        else:
            staying = _move_splinter_group_last(members, workspace)
            # A row of distances for each that left, and about as much again to pack the panels.
            pairs -= count * (count - staying + 1)
            stops[start + staying] = start + count
            stops[start] = start + staying
            record_merge(merges, done, members[0], members[staying], reach)
            done += 1
    return done


@kernel
def _raise_to_diameters(splits: Merges, diameters: Vector) -> None:
    """A cluster's widest pair has a row in its splinter group, or else lies in the part that stayed.

    `diameters` (n,) starts as zeros. It goes by a cluster's first row, which is also the first of one part.
    """
    for step in range(len(splits.a) - 1, -1, -1):
        a = splits.a[step]
        b = splits.b[step]
        splits.heights[step] = max(splits.heights[step], diameters[a], diameters[b])
        diameters[min(a, b)] = splits.heights[step]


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
        row_sums=np.zeros(count),
        fresh_sums=np.full(count, np.inf),
        sums=aligned(count),
        to_splinter=aligned(count),
        farthest=aligned(count),
        listed=indices(count),
        distances=aligned(_MEMBERS_AT_ONCE * room),
    )
    pairs_between_reports = WORK_BETWEEN_REPORTS / pair_work(space)
    done = 0
    while done < count - 1:
        progress("tree", done / count)
        done = _divide(own_space, order, stops, workspace, merges, done, pairs_between_reports)
    _raise_to_diameters(merges, np.zeros(count))
    return merges
