"""Each row's summed distance to each cluster, from one pass over the pairs and in O(n) memory.

Rows are sorted by cluster and cut into segments, at both cluster and block boundaries. A task takes two
blocks and owns the sums between their segments and rows, so threads never add to the same cell.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS, TILE_SIZE, TILE_WIDTH, consecutive, fill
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

_BLOCKS = 16


class _Segments(NamedTuple):
    """Segment s is the rows from `bounds[s]` to `bounds[s + 1]`; `sums` is segments × rows."""

    bounds: Indices
    labels: Indices
    sums: Matrix
    extremes: bool


@inline
def _between(values: Lanes, first: int, start: int, stop: int) -> Lanes:
    places, zero = splat(first) + counting(), splat(0.0)
    return if_less(places, splat(start), zero, if_less(places, splat(stop), values, zero))


@inline
def _sum_of(tile: Vector, at: int, start: int, stop: int) -> float:
    first, last = start // LANES * LANES, (stop - 1) // LANES * LANES
    so_far = _between(load(tile, at + first), first, start, stop)
    for j in range(first + LANES, last, LANES):
        so_far = so_far + load(tile, at + j)
    if last > first:
        so_far = so_far + _between(load(tile, at + last), last, start, stop)
    return total(so_far)


@kernel
def _sum_block(
    space: Space, segments: _Segments, first: int, last: int, left: int, right: int, mirror: int
) -> tuple[float, float]:
    """Segments `first` to `last` against rows `left` to `right`; and back, if those begin at segment `mirror`.

    With `extremes`, returns the largest distance within a cluster and the smallest between two.
    """
    tile, buffer = scratch(TILE_SIZE), scratch_indices(TILE_ROWS)
    sums, low, high = scratch(TILE_WIDTH), scratch(TILE_WIDTH), scratch(TILE_WIDTH)
    bounds, widest, narrowest = segments.bounds, 0.0, np.inf
    for start in range(left // LANES * LANES, right, TILE_WIDTH):
        begin, stop = max(start, left), min(start + TILE_WIDTH, right)
        while mirror >= 0 and bounds[mirror + 1] <= begin:
            mirror += 1
        for segment in range(first, last):
            sums[:], low[:], high[:] = 0.0, np.inf, 0.0
            for top in range(bounds[segment], bounds[segment + 1], TILE_ROWS):
                count = consecutive(buffer, top, bounds[segment + 1])
                fill(space, buffer[:count], start, stop, tile, TILE_WIDTH)
                for row in range(max(top, start), min(top + count, stop)):
                    tile[(row - top) * TILE_WIDTH + row - start] = 0.0
                for j in range(0, stop - start, LANES):
                    so_far = load(sums, j)
                    for i in range(count):
                        so_far = so_far + load(tile, i * TILE_WIDTH + j)
                    store(sums, j, so_far)
                    if segments.extremes:
                        least, most = load(low, j), load(high, j)
                        for i in range(count):
                            values = load(tile, i * TILE_WIDTH + j)
                            least, most = smaller(values, least), larger(values, most)
                        store(low, j, least)
                        store(high, j, most)
                other = mirror
                while other >= 0 and bounds[other] < stop:
                    a, b = max(bounds[other], begin), min(bounds[other + 1], stop)
                    for i in range(count):
                        segments.sums[other, top + i] += _sum_of(tile, i * TILE_WIDTH - start, a, b)
                    other += 1
            for j in range(begin, stop):
                segments.sums[segment, j] = sums[j - start]
                if segments.extremes and segments.labels[j] == segments.labels[bounds[segment]]:
                    widest = max(widest, high[j - start])
                elif segments.extremes:
                    narrowest = min(narrowest, low[j - start])
    return widest, narrowest


class ClusterSums(NamedTuple):
    """`sums` is clusters × rows, for the clusters from `first` on."""

    first: int
    sums: Matrix
    widest_within: float
    narrowest_between: float


def cluster_sums(space: Space, labels: Indices, extremes: bool = False) -> Iterator[ClusterSums]:
    """For rows sorted by label, a bounded number of clusters at a time."""
    count = space.targets
    size = max(2, -(-count // (_BLOCKS * TILE_WIDTH))) * TILE_WIDTH
    starts = np.append(0, np.cumsum(np.bincount(labels)))
    at_once = max(32, 2**22 // count)
    for first in range(0, len(starts) - 1, at_once):
        edges = starts[first : first + at_once + 1].tolist()
        cuts = sorted({*range(0, count, size), edges[0], edges[-1], count})
        inside = [cut for cut in cuts if edges[0] <= cut <= edges[-1]]
        bounds = sorted({*edges, *inside})
        segment_at = {bound: segment for segment, bound in enumerate(bounds)}
        segments = _Segments(np.array(bounds), labels, np.zeros((len(bounds) - 1, count)), extremes)
        tasks = [
            (
                segment_at[top],
                segment_at[bottom],
                left,
                right,
                segment_at[left] if top < left < edges[-1] else -1,
            )
            for top, bottom in pairwise(inside)
            for left, right in pairwise(cuts)
            if not edges[0] <= left < top
        ]
        found = parallel_map(
            lambda task, segments=segments: _sum_block(space, segments, *task),  # type: ignore[misc]
            tasks,
            (edges[-1] - edges[0]) * count * pair_work(space) / 2,
            "silhouette",
        )
        sums = segments.sums
        if len(bounds) > len(edges):
            sums = np.array([sums[segment_at[a] : segment_at[b]].sum(axis=0) for a, b in pairwise(edges)])
        yield ClusterSums(first, sums, max(pair[0] for pair in found), min(pair[1] for pair in found))
