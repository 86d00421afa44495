"""Seeds: the rows that k-means and k-medoids start from."""

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.space import Space, make_space
from agrupa.kernels.distances.tiles import TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import LANES, load, padded, scratch, scratch_indices, smaller, splat, store, total

# Candidates for each greedy k-means++ step: one pass of the tile kernel takes four rows at a time.
TRIALS = 4


@inline
def draw(weights: Vector, uniform: float) -> int:
    """An index drawn in proportion to `weights`, which are padded with zeros, by a `uniform` number in [0, 1).

    If rounding takes the draw past the end, it is the last index with any weight.
    """
    sums = splat(0.0)
    for j in range(0, len(weights), LANES):
        sums = sums + load(weights, j)
    remaining = uniform * total(sums)

    # Find the vector first, and then the place in it.
    start = 0
    for j in range(0, len(weights), LANES):
        vector_weight = total(load(weights, j))
        if vector_weight > 0:
            start = j
            if remaining < vector_weight:
                break
            remaining -= vector_weight
    drawn = start
    for j in range(start, start + LANES):
        if weights[j] > 0:
            drawn = j
            remaining -= weights[j]
            if remaining < 0:
                break
    return drawn


@kernel
def _lower_closest(space: Space, seed: Indices, closest: Vector) -> None:
    """Lower each target's entry in `closest` (padded n,) to its distance from the one row in `seed`."""
    tile = scratch(TILE_WIDTH)
    for start in range(0, space.targets, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, space.targets)
        fill(space, seed, start, stop, tile, 0)
        for j in range(start, stop, LANES):
            store(closest, j, smaller(load(tile, j - start), load(closest, j)))


@inline
def _best_candidate(space: Space, candidates: Indices, closest: Vector) -> int:
    """Of TRIALS rows, the one that as a seed would leave the least sum of `closest`."""
    tile = scratch(TILE_SIZE)
    potentials = scratch(TRIALS)
    potentials[:] = 0.0
    for start in range(0, space.targets, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, space.targets)
        fill(space, candidates, start, stop, tile, TILE_WIDTH)
        for i in range(TRIALS):
            sums = splat(0.0)
            for j in range(start, stop, LANES):
                sums = sums + smaller(load(tile, i * TILE_WIDTH + j - start), load(closest, j))
            potentials[i] += total(sums)
    best = 0
    for i in range(1, TRIALS):
        if potentials[i] < potentials[best]:
            best = i
    return int(candidates[best])


@kernel
def choose_greedily(space: Space, uniforms: Matrix, closest: Vector, seeds: Indices) -> None:
    """Write `greedy_seeds` in `seeds` (k,), from random `uniforms` (k × TRIALS). `closest` (padded n,) is room."""
    candidates = scratch_indices(TRIALS)
    closest[: space.targets] = np.inf
    closest[space.targets :] = 0.0
    seeds[0] = int(uniforms[0, 0] * space.targets)
    for step in range(1, len(seeds)):
        _lower_closest(space, seeds[step - 1 : step], closest)
        for i in range(TRIALS):
            candidates[i] = draw(closest, uniforms[step, i])
        seeds[step] = _best_candidate(space, candidates, closest)


def squares_space(rows: Matrix) -> Space:
    """The space of squared Euclidean distances among `rows` (n × p), which is k-means' own."""
    return make_space(SQUARES, rows)


def greedy_seeds(space: Space, k: int, rng: np.random.Generator) -> Indices:
    """k rows (k,) by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Each step draws a few rows in proportion to their distance from the nearest seed, and keeps the one that
    lowers the sum of those distances most.
    """
    seeds = indices(k)
    choose_greedily(space, rng.random((k, TRIALS)), np.empty(padded(space.targets)), seeds)
    return seeds


def greedy_centres(rows: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    """Starting centres (k × p) for k-means on `rows` (n × p), by greedy k-means++."""
    return rows[greedy_seeds(squares_space(rows), k, rng)]


def spread_seeds(space: Space, k: int, apart: float | None, rng: np.random.Generator) -> Indices:
    """Random distinct rows (k,) of a `squares_space`, at least the Euclidean distance `apart`.

    Returns fewer than k if no row is left that is far enough from the others. If `apart` is None, each row
    after the first is the farthest from those before (Gonzalez, 1985).
    """
    closest = np.full(padded(space.targets), np.inf)
    squares = closest[: space.targets]
    seeds = indices(k, int(rng.integers(space.targets)))
    for step in range(1, k):
        _lower_closest(space, seeds[step - 1 : step], closest)
        if apart is None:
            seeds[step] = squares.argmax()
        else:
            allowed = np.flatnonzero((squares > 0) & (np.sqrt(squares) >= apart))
            if len(allowed) == 0:
                return seeds[:step]
            seeds[step] = rng.choice(allowed)
    return seeds
