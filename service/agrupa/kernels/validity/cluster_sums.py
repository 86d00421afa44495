"""Each row's summed distance to each cluster, from one pass over the pairs and in O(n) memory.

Rows are sorted by cluster and cut into segments, at both cluster and block boundaries. A task takes two
blocks and owns the sums between their segments and rows, so threads never add to the same cell.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.products import fill_pairs, product_norms
from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, consecutive
from agrupa.kernels.jit import Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    Lanes,
    counting,
    if_less,
    larger,
    load,
    scratch,
    scratch_indices,
    smaller,
    splat,
    store,
    total,
)
from agrupa.parallel import parallel_map

# The rows are cut into about this many blocks. More give threads more tasks to share, but each adds a row of
# sums. The cuts set the order of additions, so other values here would change the last bits of the results.
_BLOCKS = 16
# A small table gets fewer blocks, so that a task repays its call. With wide rows a quarter of the rows do
# that, and spare pairs: those within one block are computed twice.
_LEAST_BLOCK_ROWS = 2 * TILE_WIDTH
_LEAST_WIDE_BLOCK_ROWS = TILE_WIDTH // 2
# The `pair_work` from which rows count as wide: about 128 columns.
_WIDE_PAIR = 4.2
# A batch of clusters has up to 32 MiB of sums. Pairs that span two batches are computed twice, so on a long
# table a batch keeps some clusters regardless.
_BATCH_CELLS = 2**22
_LEAST_CLUSTERS_PER_BATCH = 32

# In place of a task's `mirror`, where its distances are used one way only.
_NO_MIRROR = -1


class _Segments(NamedTuple):
    """Segment s is the rows from `bounds[s]` to `bounds[s + 1]`. `labels` is (n,) and `sums` (segments, n)."""

    bounds: Indices
    labels: Indices
    sums: Matrix
    extremes: bool


class _Task(NamedTuple):
    """The segments from `first` to `last` against the rows from `left` to `right`.

    If those rows are in segments too, `mirror` is the first of them, and each distance is added both ways.
    """

    first: int
    last: int
    left: int
    right: int
    mirror: int


@inline
def _between(values: Lanes, first: int, start: int, stop: int) -> Lanes:
    """The values of the targets from `first` on, with 0 for those outside [start, stop)."""
    targets = splat(first) + counting()
    zero = splat(0.0)
    before_stop = if_less(targets, splat(stop), values, zero)
    return if_less(targets, splat(start), zero, before_stop)


@inline
def _sum_of(tile: Vector, at: int, start: int, stop: int) -> float:
    """The sum of tile[at + start : at + stop], in whole vectors of which the first and last are masked."""
    first = start // LANES * LANES
    last = (stop - 1) // LANES * LANES
    so_far = _between(load(tile, at + first), first, start, stop)
    for j in range(first + LANES, last, LANES):
        so_far = so_far + load(tile, at + j)
    if last > first:
        so_far = so_far + _between(load(tile, at + last), last, start, stop)
    return total(so_far)


@inline
def _add_columns(tile: Vector, height: int, width: int, sums: Vector) -> None:
    """Add each column of a tile to its place in `sums`."""
    for j in range(0, width, LANES):
        so_far = load(sums, j)
        for i in range(height):
            so_far = so_far + load(tile, i * TILE_WIDTH + j)
        store(sums, j, so_far)


@inline
def _widen_ranges(tile: Vector, height: int, width: int, low: Vector, high: Vector) -> None:
    """Take each column of a tile into its range, from `low` to `high`."""
    for j in range(0, width, LANES):
        least = load(low, j)
        greatest = load(high, j)
        for i in range(height):
            values = load(tile, i * TILE_WIDTH + j)
            least = smaller(values, least)
            greatest = larger(values, greatest)
        store(low, j, least)
        store(high, j, greatest)


@kernel
def _sum_block(
    space: Space,
    norms: Vector,
    segments: _Segments,
    first: int,
    last: int,
    left: int,
    right: int,
    mirror: int,
) -> tuple[float, float]:
    """Add the distances of one `_Task` to `segments.sums`, in strips of one tile's width.

    With `extremes`, returns the largest distance within a cluster and the smallest between two.
    """
    tile = scratch(TILE_SIZE)
    buffer = scratch_indices(TILE_ROWS)
    # From one segment to each target in the strip: the sum of the distances, and their range.
    sums = scratch(TILE_WIDTH)
    low = scratch(TILE_WIDTH)
    high = scratch(TILE_WIDTH)
    bounds = segments.bounds
    widest = 0.0
    narrowest = np.inf
    for start in range(left // LANES * LANES, right, TILE_WIDTH):
        # A strip starts on a whole panel, so the task's own targets may begin a little later.
        begin = max(start, left)
        stop = min(start + TILE_WIDTH, right)
        while mirror != _NO_MIRROR and bounds[mirror + 1] <= begin:
            mirror += 1
        for segment in range(first, last):
            sums[:] = 0.0
            low[:] = np.inf
            high[:] = 0.0
            for top in range(bounds[segment], bounds[segment + 1], TILE_ROWS):
                height = consecutive(buffer, top, bounds[segment + 1])
                fill_pairs(space, norms, buffer[:height], start, stop, tile, TILE_WIDTH)
                # Russell–Rao puts a row at some distance from itself.
                for row in range(max(top, start), min(top + height, stop)):
                    tile[(row - top) * TILE_WIDTH + row - start] = 0.0
                _add_columns(tile, height, stop - start, sums)
                if segments.extremes:
                    _widen_ranges(tile, height, stop - start, low, high)
                # The way back: from each segment in the strip to the tile's rows.
                other = mirror
                while other != _NO_MIRROR and bounds[other] < stop:
                    other_start = max(bounds[other], begin)
                    other_stop = min(bounds[other + 1], stop)
                    for i in range(height):
                        at = i * TILE_WIDTH - start
                        segments.sums[other, top + i] += _sum_of(tile, at, other_start, other_stop)
                    other += 1
            for j in range(begin, stop):
                segments.sums[segment, j] = sums[j - start]
            if segments.extremes:
                cluster = segments.labels[bounds[segment]]
                for j in range(begin, stop):
                    if segments.labels[j] == cluster:
                        widest = max(widest, high[j - start])
                    else:
                        narrowest = min(narrowest, low[j - start])
    return widest, narrowest


class ClusterSums(NamedTuple):
    """`sums` (clusters, n) is each row's summed distance to each of the clusters from `first` on.

    The other two are the extreme distances from those clusters' rows, or 0 and infinity if not asked for.
    """

    first: int
    sums: Matrix
    widest_within: float
    narrowest_between: float


def _tasks(cuts: list[int], batch_cuts: list[int], segment_at: dict[int, int]) -> list[_Task]:
    """A task for each block of the batch against each block of the table, and one for two of the batch."""
    tasks = []
    for top, bottom in pairwise(batch_cuts):
        for left, right in pairwise(cuts):
            in_batch = batch_cuts[0] <= left < batch_cuts[-1]
            if in_batch and left < top:
                # The earlier block's task mirrors this one.
                continue
            mirror = segment_at[left] if in_batch and left > top else _NO_MIRROR
            tasks.append(_Task(segment_at[top], segment_at[bottom], left, right, mirror))
    return tasks


def _block_rows(space: Space) -> int:
    even = space.targets / _BLOCKS
    if pair_work(space) > _WIDE_PAIR:
        return math.ceil(even / _LEAST_WIDE_BLOCK_ROWS) * _LEAST_WIDE_BLOCK_ROWS
    return max(_LEAST_BLOCK_ROWS, math.ceil(even / TILE_WIDTH) * TILE_WIDTH)


def _sum_batch(
    space: Space, norms: Vector, labels: Indices, first: int, edges: list[int], extremes: bool, room: Matrix
) -> ClusterSums:
    """The sums for the clusters from `first` on, whose rows lie between consecutive `edges`, written in `room`."""
    count = space.targets
    # Blocks are also cut at the batch's ends, so that each is wholly inside it or outside.
    cuts = sorted({*range(0, count, _block_rows(space)), edges[0], edges[-1], count})
    batch_cuts = [cut for cut in cuts if edges[0] <= cut <= edges[-1]]
    bounds = sorted({*edges, *batch_cuts})
    segment_at = {bound: segment for segment, bound in enumerate(bounds)}
    sums = room[: len(bounds) - 1]
    sums.fill(0)
    segments = _Segments(np.array(bounds), labels, sums, extremes)

    tasks = _tasks(cuts, batch_cuts, segment_at)
    work = (edges[-1] - edges[0]) * count * pair_work(space) / 2
    found = parallel_map(lambda task: _sum_block(space, norms, segments, *task), tasks, work, "silhouette")

    if len(bounds) > len(edges):
        # Some cluster was cut into several segments. No cluster's row lies after its first segment's.
        for cluster, (top, end) in enumerate(pairwise(edges)):
            sums[cluster] = sums[segment_at[top] : segment_at[end]].sum(axis=0)
    widest, narrowest = zip(*found, strict=True)
    return ClusterSums(first, sums[: len(edges) - 1], max(widest), min(narrowest))


def _clusters_at_once(count: int) -> int:
    return max(_LEAST_CLUSTERS_PER_BATCH, _BATCH_CELLS // count)


def sums_held(count: int, k: int) -> int:
    """How many sums `cluster_sums` holds for each of `count` rows in k clusters."""
    blocks = min(_BLOCKS, math.ceil(count / _LEAST_WIDE_BLOCK_ROWS))
    # Each cut between two blocks can add a segment.
    return min(_clusters_at_once(count), k) + blocks - 1


def cluster_sums(space: Space, labels: Indices, extremes: bool = False) -> Iterator[ClusterSums]:
    """The sums for one batch of clusters after another, which bounds their memory. Each overwrites the last.

    The rows are sorted by their `labels` (n,), which count from 0 and skip no number.
    """
    starts = np.append(0, np.cumsum(np.bincount(labels)))
    k = len(starts) - 1
    at_once = _clusters_at_once(space.targets)
    room = np.empty((sums_held(space.targets, k), space.targets))
    norms = product_norms(space)
    for first in range(0, k, at_once):
        edges = starts[first : first + at_once + 1].tolist()
        yield _sum_batch(space, norms, labels, first, edges, extremes, room)
