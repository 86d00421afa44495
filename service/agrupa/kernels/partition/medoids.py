"""k-medoids by FasterPAM's swaps (Schubert and Rousseeuw, 2021), on tiles: no distance matrix is kept."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.neighbors import nearest_target
from agrupa.kernels.distances.space import Space, pair_work, subspace, toward
from agrupa.kernels.distances.tiles import TILE_ROWS, consecutive, fill
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.partition.seeds import greedy_seeds
from agrupa.kernels.simd import LANES, aligned, load, padded, scratch, scratch_indices, smaller, splat, store
from agrupa.parallel import parallel_map, progress

# Above this many rows, swaps are searched on samples.
EXACT_ROWS = 20_000
SAMPLE_ROWS = 10_000
SAMPLES = 3
# Candidates that are weighed together; the best of them is swapped in at once.
_BATCH = 64
_TILE = TILE_ROWS * _BATCH


class _State(NamedTuple):
    """`to_medoids` is k × n. The other arrays give each row's nearest medoid and its two least distances."""

    medoids: Indices
    to_medoids: Matrix
    labels: Indices
    first: Vector
    second: Vector


@kernel
def _place(space: Space, state: _State, slots: Indices) -> float:
    """Take in new medoids at `slots`. Returns the total distance."""
    for slot in slots:
        fill(space, state.medoids[slot : slot + 1], 0, space.targets, state.to_medoids[slot], 0)
        state.to_medoids[slot, state.medoids[slot]] = 0.0
    labels, first, second = state.labels, state.first, state.second
    first[:], second[:] = np.inf, np.inf
    for slot in range(len(state.medoids)):
        for row in range(space.targets):
            distance = state.to_medoids[slot, row]
            labels[row] = slot if distance < first[row] else labels[row]
            first[row], second[row] = min(distance, first[row]), min(max(distance, first[row]), second[row])
    total = 0.0
    for distance in first:
        total += distance
    return total


@inline
def _is_medoid(state: _State, row: int) -> bool:
    found = False
    for medoid in state.medoids:
        found |= medoid == row
    return found


@kernel
def _best_swap(space: Space, state: _State, start: int, losses: Matrix) -> tuple[float, int, int]:
    """Among a batch of candidates: the lowest change in the total, with its candidate and the slot it takes."""
    tile, buffer, shared = scratch(_TILE), scratch_indices(TILE_ROWS), scratch(_BATCH)
    stop = min(start + _BATCH, space.targets)
    losses[:], shared[:] = 0.0, 0.0
    for top in range(0, space.targets, TILE_ROWS):
        chosen = buffer[: consecutive(buffer, top, space.targets)]
        fill(space, chosen, start, stop, tile, _BATCH)
        for row in range(max(top, start), min(top + TILE_ROWS, stop)):
            tile[(row - top) * _BATCH + row - start] = 0.0
        for j in range(0, stop - start, LANES):
            gain = load(shared, j)
            for i in range(len(chosen)):
                distances, first = load(tile, i * _BATCH + j), splat(state.first[top + i])
                staying, at = smaller(distances, first), state.labels[top + i] * _BATCH + j
                gain = gain + (staying - first)
                store(
                    losses,
                    at,
                    load(losses, at) + (smaller(distances, splat(state.second[top + i])) - staying),
                )
            store(shared, j, gain)
    best = (0.0, -1, -1)
    for slot in range(len(losses)):
        for candidate in range(start, stop):
            change = shared[candidate - start] + losses[slot, candidate - start]
            if change < best[0] and not _is_medoid(state, candidate):
                best = (change, candidate, slot)
    return best


def _swap_until_settled(space: Space, medoids: Indices) -> tuple[float, Indices]:
    count, k = space.targets, len(medoids)
    state = _State(
        medoids.copy(), aligned(k, padded(count)), indices(count), np.empty(count), np.empty(count)
    )
    total = _place(space, state, np.arange(k))
    batches, position, quiet, stride = -(-count // _BATCH), 0, 0, 2
    while quiet < batches:
        progress("swaps", quiet / batches)
        starts = [(position + i) % batches * _BATCH for i in range(min(stride, batches - quiet))]
        change, candidate, slot = min(
            parallel_map(
                lambda start: _best_swap(space, state, start, aligned(k, _BATCH)),
                starts,
                len(starts) * _BATCH * count * pair_work(space),
            )
        )
        position += len(starts)
        if change < -1e-12 * total:
            state.medoids[slot] = candidate
            total, quiet, stride = _place(space, state, np.array([slot])), 0, 2
        else:
            quiet, stride = quiet + len(starts), min(2 * stride, 16)
    return total, state.medoids


@dataclass(frozen=True)
class Medoids:
    """Medoids are in row order, and a row that is equally near two goes to the first."""

    medoids: Indices
    labels: Indices
    distances: Vector


def assign_to_medoids(space: Space, medoids: Indices) -> Medoids:
    medoids = np.sort(medoids)
    labels, distances = nearest_target(toward(space, space.rows[medoids]))
    labels[medoids], distances[medoids] = np.arange(len(medoids)), 0
    return Medoids(medoids, labels, distances)


def default_restarts(space: Space) -> int:
    return int(np.clip(2e7 / (space.targets**2 * pair_work(space)), 1, 30))


def _distinct_start(seeds: Indices, count: int) -> Indices:
    """Seeding repeats a row once all the others are at distance 0 from some seed."""
    distinct = np.unique(seeds)
    if len(distinct) == len(seeds):
        return seeds
    return np.concatenate([distinct, np.delete(np.arange(count), distinct)[: len(seeds) - len(distinct)]])


def needs_samples(count: int, k: int) -> bool:
    """Whether swaps are searched on samples, not on all `count` rows."""
    return count > EXACT_ROWS and 2 * k < SAMPLE_ROWS


def find_medoids(space: Space, k: int, restarts: int | None, rng: np.random.Generator) -> Medoids:
    if needs_samples(space.targets, k):
        return _from_samples(space, k, restarts or SAMPLES, rng)
    # Greedy starts resemble each other, so every other one is plain random.
    starts = [
        rng.choice(space.targets, k, replace=False)
        if attempt % 2
        else _distinct_start(greedy_seeds(space, k, rng), space.targets)
        for attempt in range(restarts or default_restarts(space))
    ]
    work = len(starts) * space.targets**2 * pair_work(space) / 20
    outcomes = parallel_map(lambda start: _swap_until_settled(space, start), starts, work, "restarts")
    return assign_to_medoids(space, min(outcomes, key=lambda outcome: outcome[0])[1])


def _from_samples(space: Space, k: int, samples: int, rng: np.random.Generator) -> Medoids:
    """Each sample holds the best medoids so far and starts from them. All rows decide which is best."""
    best = assign_to_medoids(space, _distinct_start(greedy_seeds(space, k, rng), space.targets))
    for _ in range(samples):
        sample = np.union1d(rng.choice(space.targets, SAMPLE_ROWS, replace=False), best.medoids)
        medoids = _swap_until_settled(subspace(space, sample), np.searchsorted(sample, best.medoids))[1]
        best = min(best, assign_to_medoids(space, sample[medoids]), key=lambda found: found.distances.sum())
    return best
