"""What splitting each cluster in two would gain.

Splitting the clusters with the largest error, as plain breathing does, misses a small group that sits in a
large one's cluster. So each cluster is also cut near its farthest row, not only through its middle.
"""

import numpy as np

from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.partition.prototypes import sorted_by_cluster
from agrupa.kernels.simd import LANES, load, multiply_add, splat, total
from agrupa.parallel import parallel_map, spans

_ITERATIONS = 3


@inline
def _along(row: Vector, centre: Vector, direction: Vector) -> float:
    whole, so_far = len(row) // LANES * LANES, splat(0.0)
    for column in range(0, whole, LANES):
        so_far = multiply_add(load(row, column) - load(centre, column), load(direction, column), so_far)
    length = total(so_far) if whole else 0.0
    for column in range(np.uint64(whole), np.uint64(len(row))):
        length += (row[column] - centre[column]) * direction[column]
    return length


@inline
def _two_means(
    rows: Matrix, members: Indices, centre: Vector, seed: int, reach: float, work: Matrix
) -> float:
    """Cut at `reach` of the way to the seed row, and iterate. Leaves the two means, less the centre, in `work`."""
    direction, gain = work[2], 0.0
    for column in range(len(centre)):
        direction[column] = rows[seed, column] - centre[column]
    border = reach * _along(rows[seed], centre, direction)
    for _ in range(_ITERATIONS):
        work[:2], beyond = 0.0, 0
        for member in members:
            row = rows[member]
            side = int(_along(row, centre, direction) > border)
            sums, beyond = work[side], beyond + side
            for column in range(len(row)):
                sums[column] += row[column] - centre[column]
        if beyond in (0, len(members)):
            return 0.0
        border = gain = 0.0
        for column in range(len(centre)):
            near, far = work[0, column] / (len(members) - beyond), work[1, column] / beyond
            work[0, column], work[1, column], direction[column] = near, far, far - near
            border, gain = border + (far - near) * (far + near) / 2, gain + (far - near) ** 2
        gain *= beyond * (len(members) - beyond) / len(members)
    return gain


@kernel
def _split(
    rows: Matrix,
    order: Indices,
    ends: Indices,
    costs: Vector,
    centres: Matrix,
    chances: Vector,
    work: Matrix,
    gains: Vector,
    halves: Cube,
) -> None:
    for cluster in range(len(centres)):
        members, centre = order[ends[cluster] : ends[cluster + 1]], centres[cluster]
        if len(members) < 2:
            continue
        farthest = members[0]
        for member in members:
            farthest = member if costs[member] > costs[farthest] else farthest
        for seed, reach in (
            (farthest, 0.35),
            (members[int(chances[cluster] * len(members))], 0.0),
        ):
            gain = _two_means(rows, members, centre, seed, reach, work)
            if gain > gains[cluster]:
                gains[cluster] = gain
                for side, column in np.ndindex(2, len(centre)):
                    halves[cluster, side, column] = centre[column] + work[side, column]


def best_splits(
    rows: Matrix, labels: Indices, costs: Vector, centres: Matrix, rng: np.random.Generator
) -> tuple[Vector, Cube]:
    """Each cluster's gain in WCSS, and the centres of its two parts. `costs` are the rows' squared distances."""
    k, width = centres.shape
    (order, ends), chances = sorted_by_cluster(labels, k), rng.random(len(centres))
    gains: Vector = np.zeros(k)
    halves = np.empty((k, 2, width))

    def split(span: tuple[int, int]) -> None:
        some, work = slice(*span), np.empty((3, width))
        _split(
            rows, order, ends[span[0] :], costs, centres[some], chances[some], work, gains[some], halves[some]
        )

    parallel_map(split, spans(k, max(1, k * 50_000 // rows.size)), 5 * rows.size)
    return gains, halves
