"""k-medoids by FasterPAM's swaps (Schubert and Rousseeuw, 2021), on tiles: no distance matrix is kept."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.neighbors import nearest_target
from agrupa.kernels.distances.space import Space, pair_work, subspace, toward
from agrupa.kernels.distances.tiles import TILE_ROWS, consecutive, fill
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.partition.seeds import greedy_seeds
from agrupa.kernels.simd import (
    LANES,
    aligned,
    load,
    multiply_add,
    padded,
    scratch,
    scratch_indices,
    smaller,
    splat,
    store,
)
from agrupa.kernels.statistics.moments import NO_WEIGHTS, weight_of
from agrupa.parallel import parallel_map, progress

# A pass over all swaps takes quadratic time. Above EXACT_ROWS, they are searched on SAMPLES samples of
# SAMPLE_ROWS, which bounds the time and may miss the best medoids.
EXACT_ROWS = 20_000
SAMPLE_ROWS = 10_000
SAMPLES = 3

# Candidates that are weighed together, in one pass over the rows.
_BATCH = 64
_TILE_SIZE = TILE_ROWS * _BATCH
# Batches that are weighed in parallel before the best swap among them is made. Few let swaps come early, and
# many keep threads busy, so the number doubles while no swap helps.
_MIN_BATCHES = 2
_MAX_BATCHES = 16
# A swap must save this share of the total. Less could be rounding, and could cycle for ever.
_MIN_SAVING = 1e-12

# By default there are as many restarts as passes over all pairs fit in this many rough nanoseconds, up to a cap.
_RESTART_WORK = 2e7
_MAX_RESTARTS = 30
# Restarts count for this much less than their pairs, so that small tables, where they are mostly Python and
# hold the GIL, stay on one thread.
_RESTART_DISCOUNT = 20


class _State(NamedTuple):
    """k medoids, and how they serve n rows. A cluster is a place in `medoids`."""

    weights: Vector  # (n,), or NO_WEIGHTS
    medoids: Indices  # (k,)
    to_medoids: Matrix  # k × padded n
    labels: Indices  # (n,)
    first: Vector  # (n,): the distance to the nearest medoid
    second: Vector  # (n,): the distance to the next


@kernel
def _reassign(space: Space, state: _State, changed: Indices) -> float:
    """Update the state for new medoids in the `changed` clusters. Returns the total distance."""
    for cluster in changed:
        fill(space, state.medoids[cluster : cluster + 1], 0, space.targets, state.to_medoids[cluster], 0)
        # Russell–Rao puts a row at some distance from itself.
        state.to_medoids[cluster, state.medoids[cluster]] = 0.0
    state.first[:] = np.inf
    state.second[:] = np.inf
    for cluster in range(len(state.medoids)):
        # With no branch, the loop can be vectorised.
        for row in range(space.targets):
            distance = state.to_medoids[cluster, row]
            first = state.first[row]
            second = state.second[row]
            state.labels[row] = cluster if distance < first else state.labels[row]
            state.first[row] = min(distance, first)
            state.second[row] = min(max(distance, first), second)
    total = 0.0
    for row in range(space.targets):
        total += weight_of(state.weights, row) * state.first[row]
    return total


@inline
def _weigh_candidates(
    space: Space, state: _State, start: int, stop: int, adding: Vector, removing: Matrix
) -> None:
    """Write how the total distance would change, for the candidates from `start` to `stop`.

    `adding` (_BATCH,) is for making a candidate one more medoid, and `removing` (k × _BATCH) for then taking
    away each of the others.
    """
    tile = scratch(_TILE_SIZE)
    buffer = scratch_indices(TILE_ROWS)
    adding[:] = 0.0
    removing[:] = 0.0
    for top in range(0, space.targets, TILE_ROWS):
        chosen = buffer[: consecutive(buffer, top, space.targets)]
        fill(space, chosen, start, stop, tile, _BATCH)
        # A candidate is at distance 0 from itself, under Russell–Rao too.
        for row in range(max(top, start), min(top + TILE_ROWS, stop)):
            tile[(row - top) * _BATCH + row - start] = 0.0
        for j in range(0, stop - start, LANES):
            change = load(adding, j)
            for i in range(len(chosen)):
                row = top + i
                to_candidates = load(tile, i * _BATCH + j)
                first = splat(state.first[row])
                with_own_medoid = smaller(to_candidates, first)
                without_it = smaller(to_candidates, splat(state.second[row]))
                weight = splat(weight_of(state.weights, row))
                change = multiply_add(with_own_medoid - first, weight, change)
                at = state.labels[row] * _BATCH + j
                store(removing, at, multiply_add(without_it - with_own_medoid, weight, load(removing, at)))
            store(adding, j, change)


@kernel
def _best_swap(space: Space, state: _State, start: int, removing: Matrix) -> tuple[float, int, int]:
    """In the batch from `start`: the lowest change in the total, its candidate and the cluster that it takes.

    If no swap helps, that is (0, −1, −1). `removing` (k × _BATCH) is room to work in.
    """
    stop = min(start + _BATCH, space.targets)
    adding = scratch(_BATCH)
    _weigh_candidates(space, state, start, stop, adding, removing)
    best_change = 0.0
    best_candidate = -1
    best_cluster = -1
    for cluster in range(len(removing)):
        for candidate in range(start, stop):
            change = adding[candidate - start] + removing[cluster, candidate - start]
            if change < best_change and candidate not in state.medoids:
                best_change = change
                best_candidate = candidate
                best_cluster = cluster
    return best_change, best_candidate, best_cluster


class _Optimum(NamedTuple):
    total: float
    medoids: Indices


def _swap_until_settled(space: Space, weights: Vector, medoids: Indices) -> _Optimum:
    """Go round the batches of candidates, swapping, until a whole turn finds no swap that helps."""
    count = space.targets
    k = len(medoids)
    state = _State(
        weights=weights,
        medoids=medoids.copy(),
        to_medoids=aligned(k, padded(count)),
        labels=indices(count),
        first=np.empty(count),
        second=np.empty(count),
    )
    total = _reassign(space, state, np.arange(k))

    def best_swap(batch: int) -> tuple[float, int, int]:
        return _best_swap(space, state, batch * _BATCH, aligned(k, _BATCH))

    batch_count = math.ceil(count / _BATCH)
    next_batch = 0
    since_last_swap = 0
    at_once = _MIN_BATCHES
    while since_last_swap < batch_count:
        progress("swaps", since_last_swap / batch_count)
        at_once = min(at_once, batch_count - since_last_swap)
        batches = [(next_batch + i) % batch_count for i in range(at_once)]
        next_batch += at_once
        work = at_once * _BATCH * count * pair_work(space)
        change, candidate, cluster = min(parallel_map(best_swap, batches, work))
        if change < -_MIN_SAVING * total:
            state.medoids[cluster] = candidate
            total = _reassign(space, state, np.array([cluster]))
            since_last_swap = 0
            at_once = _MIN_BATCHES
        else:
            since_last_swap += at_once
            at_once = min(2 * at_once, _MAX_BATCHES)
    return _Optimum(total, state.medoids)


@dataclass(frozen=True)
class Medoids:
    """The medoids' rows (k,), in row order, and each row's label (n,) and distance to its medoid (n,).

    A row that is equally near two medoids goes to the first.
    """

    medoids: Indices
    labels: Indices
    distances: Vector

    def total(self, weights: Vector) -> float:
        """The sum of the distances, each times its row's weight."""
        return float((self.distances * weights if len(weights) else self.distances).sum())


def assign_to_medoids(space: Space, medoids: Indices) -> Medoids:
    """The clustering around the rows `medoids` (k,). Each is in its own cluster, even if two are equal."""
    medoids = np.sort(medoids)
    labels, distances = nearest_target(toward(space, space.rows[medoids]))
    labels[medoids] = np.arange(len(medoids))
    distances[medoids] = 0
    return Medoids(medoids, labels, distances)


def default_restarts(space: Space) -> int:
    """How many starts are tried if the caller does not say: many on a small table, and one on a large one."""
    pass_work = space.targets**2 * pair_work(space)
    return int(np.clip(_RESTART_WORK / pass_work, 1, _MAX_RESTARTS))


def needs_samples(count: int, k: int) -> bool:
    """Whether swaps are searched on samples, not on all `count` rows. A sample must be mostly non-medoids."""
    return count > EXACT_ROWS and 2 * k < SAMPLE_ROWS


def _greedy_start(space: Space, k: int, rng: np.random.Generator) -> Indices:
    """k different rows, by greedy k-means++."""
    seeds = greedy_seeds(space, k, rng)
    distinct = np.unique(seeds)
    if len(distinct) == k:
        return seeds
    # Seeding repeats a row once all the others are at distance 0 from some seed.
    unused = np.delete(np.arange(space.targets), distinct)
    return np.concatenate([distinct, unused[: k - len(distinct)]])


def _from_all_rows(space: Space, weights: Vector, k: int, restarts: int, rng: np.random.Generator) -> Medoids:
    starts = []
    for attempt in range(restarts):
        # Greedy starts resemble each other, so every other one is plain random.
        if attempt % 2 == 0:
            starts.append(_greedy_start(space, k, rng))
        else:
            starts.append(rng.choice(space.targets, k, replace=False))
    work = restarts * space.targets**2 * pair_work(space) / _RESTART_DISCOUNT
    optima = parallel_map(lambda start: _swap_until_settled(space, weights, start), starts, work, "restarts")
    best = min(optima, key=lambda optimum: optimum.total)
    return assign_to_medoids(space, best.medoids)


def _from_samples(
    space: Space, weights: Vector, start: Indices, samples: int, rng: np.random.Generator
) -> Medoids:
    """After CLARA (Kaufman and Rousseeuw, 1990).

    Each sample holds the best medoids so far and starts from them. All rows decide which medoids are best.
    """
    best = assign_to_medoids(space, start)
    for _ in range(samples):
        sample = np.union1d(rng.choice(space.targets, SAMPLE_ROWS, replace=False), best.medoids)
        own_weights = weights[sample] if len(weights) else weights
        optimum = _swap_until_settled(
            subspace(space, sample), own_weights, np.searchsorted(sample, best.medoids)
        )
        found = assign_to_medoids(space, sample[optimum.medoids])
        if found.total(weights) < best.total(weights):
            best = found
    return best


def find_medoids(
    space: Space,
    k: int,
    restarts: int | None,
    rng: np.random.Generator,
    weights: Vector = NO_WEIGHTS,
    start: Indices | None = None,
) -> Medoids:
    """The k medoids with the least total distance found, in `restarts` starts or, on a large table, samples.

    A row of weight 0 is never a medoid, so k rows must have more. With k rows to `start` from, there is no other.
    """
    if not weights.all():
        counted = np.flatnonzero(weights)
        start = None if start is None else np.searchsorted(counted, start)
        found = find_medoids(subspace(space, counted), k, restarts, rng, weights[counted], start)
        return assign_to_medoids(space, counted[found.medoids])
    if needs_samples(space.targets, k):
        start = _greedy_start(space, k, rng) if start is None else start
        return _from_samples(space, weights, start, restarts or SAMPLES, rng)
    if start is not None:
        return assign_to_medoids(space, _swap_until_settled(space, weights, start).medoids)
    return _from_all_rows(space, weights, k, restarts or default_restarts(space), rng)
