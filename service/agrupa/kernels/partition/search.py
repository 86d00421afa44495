"""The search for the lowest within-cluster sum of squares (WCSS).

Every table gets breathing. Small ones also get restarts, single-row moves (Hartigan and Wong, 1979) and random
swaps (Fränti, 2018). The counts here trade time against the chance of a lower WCSS.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.pair import squared_distance
from agrupa.kernels.distances.space import Space
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.memory import UNLIMITED, Memory
from agrupa.kernels.partition.breathing import breathe
from agrupa.kernels.partition.lloyd import Run, advance, restart, start_run
from agrupa.kernels.partition.nearest_centres import measure_block
from agrupa.kernels.partition.product_filter import ProductFilter
from agrupa.kernels.partition.seeds import TRIALS, choose_greedily, draw, greedy_seeds, squares_space
from agrupa.kernels.simd import padded
from agrupa.parallel import progress

# The thorough search makes many fits on one thread, so it is limited in rows and in n · k · p.
SMALL_TABLE = 2_000
_SMALL_PROBLEM = 2e7
# Sums of squares that differ by less than this share count as equal.
_TOLERANCE = 1e-9

# Caps on settling one start: turns of Lloyd's algorithm and single-row moves, and iterations in a turn.
_MAX_TURNS = 30
_MAX_ITERATIONS = 100

_RESTARTS = 16
# The search ends early if k + _EXTRA_AGREEING starts, or _MAX_AGREEING, reach the best WCSS. More clusters have
# more local optima, and so need more starts to agree.
_EXTRA_AGREEING = 3
_MAX_AGREEING = 12

# Random swaps number this many for each cluster, or as many as fit in this many rough nanoseconds.
_SWAPS_PER_CLUSTER = 40
_WORK_ON_SWAPS = 6e7
# The first swaps may raise the WCSS by up to this share of a mean cluster's.
_MAX_SETBACK = 0.1
# A swap's three random numbers: for the row to move to, the centre to move, and the setback to accept.
_SWAP_DRAWS = 3
# What a progress report counts the restarts as.
_PROGRESS_AFTER_RESTARTS = 0.2

# The centres that a breath adds at first. Centres from a sample need fewer, and all rows make each breath dear.
_DEPTH = 5
_DEPTH_AFTER_SAMPLE = 3
# A sample has this many rows, or more if that leaves a mean cluster too few to place its centre.
_MIN_SAMPLE = 10_000
SAMPLE_PER_CLUSTER = 200


class _Search(NamedTuple):
    """A run, with room to measure it, and the best centres so far."""

    run: Run
    first: Vector  # each row's squared distance to its centre, padded with zeros for `draw`
    second: Vector  # (n,): the same to the next nearest centre
    best_centres: Matrix  # k × p


@inline
def _copy_row(source: Vector, out: Vector) -> None:
    """Assigning to a slice may allocate, which kernels cannot."""
    for column in range(len(source)):
        out[column] = source[column]


@inline
def _copy_centres(source: Matrix, out: Matrix) -> None:
    for cluster in range(len(source)):
        _copy_row(source[cluster], out[cluster])


@inline
def _shift_centre(centre: Vector, values: Vector, change: float, new_size: float) -> None:
    """Update a mean for a row that has joined (`change` is 1) or left (−1)."""
    for column in range(len(values)):
        centre[column] += change * (values[column] - centre[column]) / new_size


@inline
def _move_single_rows(search: _Search) -> int:
    """Move every row whose leaving saves more than its joining costs, centres following. Returns how many.

    At a squared distance d from the centre of m rows, leaving saves d · m / (m − 1), and joining costs
    d · m / (m + 1).
    """
    run = search.run
    sizes = run.totals[:, -1]
    smallest = np.inf
    for size in sizes:
        smallest = min(smallest, size)
    moved = 0
    for row in range(len(run.rows)):
        own = run.labels[row]
        if sizes[own] < 2:
            continue
        # Most rows would not move even if their next nearest cluster were the smallest.
        if search.second[row] * smallest * (sizes[own] - 1) >= search.first[row] * sizes[own] * (
            smallest + 1
        ):
            continue
        values = run.rows[row]
        saving = squared_distance(values, run.centres[own]) * sizes[own] / (sizes[own] - 1)
        target = own
        least_cost = saving * (1 - _TOLERANCE)
        for other in range(len(sizes)):
            cost = squared_distance(values, run.centres[other]) * sizes[other] / (sizes[other] + 1)
            if other != own and cost < least_cost:
                target = other
                least_cost = cost
        if target != own:
            sizes[own] -= 1
            _shift_centre(run.centres[own], values, -1.0, sizes[own])
            sizes[target] += 1
            _shift_centre(run.centres[target], values, 1.0, sizes[target])
            moved += 1
    return moved


@kernel
def _settle(search: _Search, best_wcss: float) -> float:
    """Take the run's centres to a local optimum, and keep them if they beat `best_wcss`. Returns their WCSS."""
    run = search.run
    wcss = 0.0
    for _ in range(_MAX_TURNS):
        restart(run)
        advance(run, _MAX_ITERATIONS, False, 0, 0.0)
        measure_block(run.rows, run.centres, run.panels, run.labels, search.first, search.second)
        wcss = 0.0
        for square in search.first:
            wcss += square
        if _move_single_rows(search) == 0:
            break
    if wcss < best_wcss:
        _copy_centres(run.centres, search.best_centres)
    return wcss


@kernel
def _try_restarts(space: Space, search: _Search, uniforms: Matrix, seeds: Indices) -> tuple[float, bool]:
    """Settle greedy starts. Returns the best WCSS, and whether so many reached it that the search can end.

    `uniforms` has k rows of TRIALS random numbers for each start, and `seeds` (k,) is room to work in.
    """
    k = len(seeds)
    enough = min(k + _EXTRA_AGREEING, _MAX_AGREEING)
    best_wcss = np.inf
    agreeing = 0
    for start in range(0, len(uniforms), k):
        choose_greedily(space, uniforms[start : start + k], search.first, seeds)
        for cluster in range(k):
            _copy_row(space.rows[seeds[cluster]], search.run.centres[cluster])
        wcss = _settle(search, best_wcss)
        if wcss < best_wcss * (1 - _TOLERANCE):
            agreeing = 1
        elif wcss <= best_wcss * (1 + _TOLERANCE):
            agreeing += 1
        best_wcss = min(best_wcss, wcss)
        if agreeing == enough:
            break
    return best_wcss, agreeing == enough


@kernel
def _try_swaps(search: _Search, uniforms: Matrix, current: Matrix, best_wcss: float) -> None:
    """For each row of `uniforms`, move one of the `current` centres to a badly served row, and settle.

    Slightly worse optima are accepted too, less so towards the end, to get out of deep ones.
    """
    run = search.run
    k = len(current)
    current_wcss = best_wcss
    for step in range(len(uniforms)):
        row = draw(search.first, uniforms[step, 0])
        cluster = int(uniforms[step, 1] * k)
        _copy_centres(current, run.centres)
        _copy_row(run.rows[row], run.centres[cluster])
        wcss = _settle(search, best_wcss)
        best_wcss = min(best_wcss, wcss)
        setback = _MAX_SETBACK / k * uniforms[step, 2] * (1 - step / len(uniforms))
        if wcss < current_wcss * (1 + setback):
            current_wcss = wcss
            _copy_centres(run.centres, current)


def _search_by_restarts(
    space: Space, k: int, count: int, rng: np.random.Generator
) -> tuple[_Search, float, bool]:
    """A new search after up to `count` starts, and what `_try_restarts` returns."""
    rows = space.rows
    # The first k rows only give the centres their shape.
    search = _Search(
        run=start_run(rows, rows[:k]),
        first=np.zeros(padded(len(rows))),
        second=np.empty(len(rows)),
        best_centres=rows[:k].copy(),
    )
    uniforms = rng.random((count * k, TRIALS))
    wcss, starts_agree = _try_restarts(space._replace(kind=SQUARES), search, uniforms, indices(k))
    return search, wcss, starts_agree


def best_of_restarts(space: Space, k: int, count: int, rng: np.random.Generator) -> Matrix:
    """The best centres (k × p) of up to `count` greedy starts, each taken to a local optimum."""
    search, _, _ = _search_by_restarts(space, k, count, rng)
    return search.best_centres


def _swap_work(rows: Matrix, k: int) -> float:
    """Roughly the nanoseconds that settling one swap takes: for a row, a fixed part, its distances and its sums."""
    count, width = rows.shape
    return float(count * (150 + k * (width + 2) / 2 + 10 * width))


def _search_thoroughly(rows: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    """Restarts and, unless they agree, breathing and then random swaps."""
    search, wcss, starts_agree = _search_by_restarts(squares_space(rows), k, _RESTARTS, rng)
    if not starts_agree and wcss > 0:
        progress("search", _PROGRESS_AFTER_RESTARTS)
        search.run.centres[:] = breathe(ProductFilter(rows), search.best_centres, _DEPTH, rng)
        wcss = min(wcss, _settle(search, wcss))
        swaps = min(_SWAPS_PER_CLUSTER * k, int(_WORK_ON_SWAPS / _swap_work(rows, k)))
        _try_swaps(search, rng.random((swaps, _SWAP_DRAWS)), search.best_centres.copy(), wcss)
    return search.best_centres


def quick_centres(rows: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    """Centres (k × p) from one greedy start, and breathing."""
    product = ProductFilter(rows)
    seeds = greedy_seeds(squares_space(product.outline(k)), k, rng)
    return breathe(product, rows[seeds], _DEPTH, rng)


def seeded_rows(count: int, k: int) -> int:
    """How many of `count` rows the search starts on: a sample, unless that would be most of them."""
    sample_size = max(_MIN_SAMPLE, SAMPLE_PER_CLUSTER * k)
    return count if count < 2 * sample_size else sample_size


def search_centres(rows: Matrix, k: int, rng: np.random.Generator, memory: Memory = UNLIMITED) -> Matrix:
    """Centres (k × p) near the best optimum, for Lloyd to finish. `rows` (n × p) must have k distinct ones."""
    count, width = rows.shape
    if k == 1:
        return rows[:1]
    if count <= SMALL_TABLE and count * k * width < _SMALL_PROBLEM:
        return _search_thoroughly(rows, k, rng)
    sample_size = seeded_rows(count, k)
    if sample_size == count:
        return quick_centres(rows, k, rng)
    # Most of the search needs only a sample. Breathing on all rows then finds what the sample missed.
    sample = rows.take(np.sort(rng.integers(count, size=sample_size)), axis=0)
    if count_distinct(sample, k) < k:
        # Seeding lays out the rows that it draws from.
        memory.hold(rows.nbytes)
        return quick_centres(rows, k, rng)
    return breathe(ProductFilter(rows), quick_centres(sample, k, rng), _DEPTH_AFTER_SAMPLE, rng)
