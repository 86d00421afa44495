"""Starting centres for k-means."""

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.space import Space, make_space
from agrupa.kernels.distances.tiles import TILE_SIZE, TILE_WIDTH, fill
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import LANES, load, padded, scratch, scratch_indices, smaller, splat, store, total

# Candidates for each greedy k-means++ step: one pass of the tile kernel takes four rows at a time.
TRIALS = 4


@inline
def draw(weights: Vector, share: float) -> int:
    """The place where the running sum of `weights`, padded with zeros, passes `share` of their total."""
    so_far = splat(0.0)
    for j in range(0, len(weights), LANES):
        so_far = so_far + load(weights, j)
    left, start = share * total(so_far), 0
    for j in range(0, len(weights), LANES):
        part = total(load(weights, j))
        if part > 0:
            start = j
            if left < part:
                break
            left -= part
    place = start
    for j in range(start, start + LANES):
        if weights[j] > 0:
            place, left = j, left - weights[j]
            if left < 0:
                break
    return place


@kernel
def come_closer(space: Space, seed: Indices, closest: Vector) -> None:
    """Lower each target's entry in `closest` to its distance from the one row in `seed`."""
    tile = scratch(TILE_WIDTH)
    for start in range(0, space.targets, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, space.targets)
        fill(space, seed, start, stop, tile, 0)
        for j in range(start, stop, LANES):
            store(closest, j, smaller(load(tile, j - start), load(closest, j)))


@kernel
def choose_greedily(space: Space, chances: Matrix, closest: Vector, seeds: Indices) -> None:
    """Greedy k-means++: draw rows in proportion to their cost, and keep the one that lowers it most."""
    tile, trials, costs = scratch(TILE_SIZE), scratch_indices(TRIALS), scratch(TRIALS)
    closest[: space.targets], closest[space.targets :] = np.inf, 0.0
    seeds[0] = int(chances[0, 0] * space.targets)
    for step in range(1, len(seeds)):
        come_closer(space, seeds[step - 1 : step], closest)
        for i in range(TRIALS):
            trials[i], costs[i] = draw(closest, chances[step, i]), 0.0
        for start in range(0, space.targets, TILE_WIDTH):
            stop = min(start + TILE_WIDTH, space.targets)
            fill(space, trials, start, stop, tile, TILE_WIDTH)
            for i in range(TRIALS):
                cost = splat(0.0)
                for j in range(start, stop, LANES):
                    cost = cost + smaller(load(tile, i * TILE_WIDTH + j - start), load(closest, j))
                costs[i] += total(cost)
        best = 0
        for i in range(1, TRIALS):
            best = i if costs[i] < costs[best] else best
        seeds[step] = trials[best]


def squares_space(rows: Matrix) -> Space:
    return make_space(SQUARES, rows)


def greedy_seeds(space: Space, k: int, rng: np.random.Generator) -> Indices:
    seeds = indices(k)
    choose_greedily(space, rng.random((k, TRIALS)), np.empty(padded(space.targets)), seeds)
    return seeds


def spread_seeds(space: Space, k: int, apart: float | None, rng: np.random.Generator) -> Indices:
    """Random distinct rows at least `apart`; with None, each the farthest from those before.

    Returns fewer than k if no row is left that is far enough from the others.
    """
    closest = np.full(padded(space.targets), np.inf)
    squares, seeds = closest[: space.targets], indices(k, int(rng.integers(space.targets)))
    for step in range(1, k):
        come_closer(space, seeds[step - 1 : step], closest)
        if apart is None:
            seeds[step] = squares.argmax()
        elif len(allowed := np.flatnonzero((squares > 0) & (np.sqrt(squares) >= apart))):
            seeds[step] = rng.choice(allowed)
        else:
            return seeds[:step]
    return seeds
