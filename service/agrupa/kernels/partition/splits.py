"""What splitting each cluster in two would gain.

Splitting the clusters with the largest error, as plain breathing does, misses a small group that sits in a
large one's cluster. So each cluster is also cut near its farthest row, not only through its middle.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.partition.prototypes import sorted_by_cluster
from agrupa.kernels.simd import LANES, load, multiply_add, splat, total
from agrupa.parallel import parallel_map, spans

# A split only has to be ranked and to start Lloyd's algorithm, so 2-means need not converge.
_ITERATIONS = 3
# Where the first cut falls, as a share of the way from the centre to a seed row. Towards the farthest row, a
# lower share takes in more of the cluster's bulk, and a higher one less of that row's own group.
_OUTER_CUT = 0.35
_MIDDLE_CUT = 0.0
# How clusters are shared among threads: the table's values for one task, and rough nanoseconds for a value.
_VALUES_PER_TASK = 50_000
_VALUE_WORK = 5


class Splits(NamedTuple):
    """The best split found for each of k clusters."""

    gains: Vector  # (k,): the fall in the within-cluster sum of squares; 0 if there is no split
    halves: Cube  # k × 2 × p: the centres of the two parts, where there is a gain


@inline
def _project(row: Vector, centre: Vector, direction: Vector) -> float:
    """(row − centre) · direction"""
    whole = len(row) // LANES * LANES
    sums = splat(0.0)
    for column in range(0, whole, LANES):
        sums = multiply_add(load(row, column) - load(centre, column), load(direction, column), sums)
    projection = total(sums) if whole > 0 else 0.0
    # Unsigned indices spare Numba's check for negative ones.
    for column in range(np.uint64(whole), np.uint64(len(row))):
        projection += (row[column] - centre[column]) * direction[column]
    return projection


@inline
def _two_means(
    rows: Matrix, members: Indices, centre: Vector, seed: int, cut: float, means: Matrix, direction: Vector
) -> float:
    """Cut a cluster at `cut` of the way to the `seed` row, and iterate. Returns the gain, or 0 if a side empties.

    Leaves the two means, less the centre, in `means` (2 × p). `direction` (p,) is room to work in.
    """
    for column in range(len(centre)):
        direction[column] = rows[seed, column] - centre[column]
    border = cut * _project(rows[seed], centre, direction)
    gain = 0.0
    for _ in range(_ITERATIONS):
        means[:] = 0.0
        far_count = 0
        for member in members:
            row = rows[member]
            # A number, not a branch: which side a row falls on cannot be predicted.
            side = 1 if _project(row, centre, direction) > border else 0
            far_count += side
            sums = means[side]
            for column in range(len(row)):
                sums[column] += row[column] - centre[column]
        near_count = len(members) - far_count
        if near_count == 0 or far_count == 0:
            return 0.0

        # The next border is halfway between the two means.
        border = 0.0
        square = 0.0
        for column in range(len(centre)):
            near = means[0, column] / near_count
            far = means[1, column] / far_count
            means[0, column] = near
            means[1, column] = far
            direction[column] = far - near
            border += (far - near) * (far + near) / 2
            square += (far - near) ** 2
        gain = square * (far_count * near_count / len(members))
    return gain


@kernel
def _split_clusters(
    rows: Matrix,
    order: Indices,
    bounds: Indices,
    squares: Vector,
    centres: Matrix,
    uniforms: Vector,
    means: Matrix,
    direction: Vector,
    splits: Splits,
) -> None:
    """Write the better of two splits for each of `centres`: towards its farthest row, and a random one."""
    for cluster in range(len(centres)):
        members = order[bounds[cluster] : bounds[cluster + 1]]
        if len(members) < 2:
            continue
        centre = centres[cluster]
        farthest = members[0]
        for member in members:
            if squares[member] > squares[farthest]:
                farthest = member
        random_member = members[int(uniforms[cluster] * len(members))]
        for seed, cut in ((farthest, _OUTER_CUT), (random_member, _MIDDLE_CUT)):
            gain = _two_means(rows, members, centre, seed, cut, means, direction)
            if gain > splits.gains[cluster]:
                splits.gains[cluster] = gain
                for side, column in np.ndindex(2, len(centre)):
                    splits.halves[cluster, side, column] = centre[column] + means[side, column]


def best_splits(
    rows: Matrix, labels: Indices, squares: Vector, centres: Matrix, rng: np.random.Generator
) -> Splits:
    """A split of each cluster. `squares` (n,) are the rows' squared distances to their `centres` (k × p)."""
    k, width = centres.shape
    order, bounds = sorted_by_cluster(labels, k)
    uniforms = rng.random(len(centres))
    splits = Splits(gains=np.zeros(k), halves=np.empty((k, 2, width)))

    def split_span(span: tuple[int, int]) -> None:
        start, stop = span
        some = slice(start, stop)
        means = np.empty((2, width))
        direction = np.empty(width)
        out = Splits(splits.gains[some], splits.halves[some])
        _split_clusters(
            rows, order, bounds[start:], squares, centres[some], uniforms[some], means, direction, out
        )

    clusters_per_task = max(1, k * _VALUES_PER_TASK // rows.size)
    parallel_map(split_span, spans(k, clusters_per_task), _VALUE_WORK * rows.size)
    return splits
