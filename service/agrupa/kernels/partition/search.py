"""The search for the lowest WCSS: breathing, and more thorough moves on small tables."""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.space import Space
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.partition.breathing import breathe
from agrupa.kernels.partition.lloyd import Run, advance, restart, start_run
from agrupa.kernels.partition.nearest_centres import measure_block
from agrupa.kernels.partition.seeds import TRIALS, choose_greedily, draw, greedy_seeds, squares_space
from agrupa.kernels.simd import padded
from agrupa.parallel import progress

SMALL_TABLE = 2_000
_RESTARTS = 16
_WORK_ON_SWAPS = 6e7


class _Trial(NamedTuple):
    """A run, with room to measure it, and the best centres so far. `costs` is padded for `draw`."""

    run: Run
    costs: Vector
    second: Vector
    best: Matrix


@inline
def _square(row: Vector, centre: Vector) -> float:
    square = 0.0
    for column in range(len(row)):
        square += (row[column] - centre[column]) ** 2
    return square


@inline
def _copy_row(source: Vector, out: Vector) -> None:
    for column in range(len(source)):
        out[column] = source[column]


@inline
def _move_single_rows(trial: _Trial) -> int:
    """Hartigan's step: move any row whose leaving saves more than its joining costs, centres following."""
    run, sizes, moved = trial.run, trial.run.totals[:, -1], 0
    smallest = np.inf
    for size in sizes:
        smallest = min(smallest, size)
    for row in range(len(run.rows)):
        own, values = run.labels[row], run.rows[row]
        if sizes[own] < 2 or trial.second[row] * smallest * (sizes[own] - 1) >= (
            trial.costs[row] * sizes[own] * (smallest + 1)
        ):
            continue
        target, least = own, _square(values, run.centres[own]) * sizes[own] / (sizes[own] - 1) * (1 - 1e-9)
        for other in range(len(sizes)):
            cost = _square(values, run.centres[other]) * sizes[other] / (sizes[other] + 1)
            if other != own and cost < least:
                target, least = other, cost
        if target != own:
            for cluster, change in ((own, -1.0), (target, 1.0)):
                sizes[cluster] += change
                for column in range(len(values)):
                    run.centres[cluster, column] += (
                        change * (values[column] - run.centres[cluster, column]) / sizes[cluster]
                    )
            moved += 1
    return moved


@kernel
def _settle(trial: _Trial, to_beat: float) -> float:
    """Take the run's centres to a local optimum, and keep them if they beat a WCSS. Returns theirs."""
    run, wcss = trial.run, 0.0
    for _ in range(30):
        restart(run)
        advance(run, 100, False, 0, 0.0)
        measure_block(run.rows, run.centres, run.panels, run.labels, trial.costs, trial.second)
        wcss = 0.0
        for cost in trial.costs:
            wcss += cost
        if not _move_single_rows(trial):
            break
    if wcss < to_beat:
        for cluster in range(len(run.centres)):
            _copy_row(run.centres[cluster], trial.best[cluster])
    return wcss


@kernel
def _try_restarts(space: Space, trial: _Trial, chances: Matrix, seeds: Indices) -> tuple[float, bool]:
    """Returns the best WCSS, and whether so many starts reached it that the search can end."""
    best, agreeing, k = np.inf, 0, len(seeds)
    enough = min(k + 3, 12)
    for start in range(0, len(chances), k):
        choose_greedily(space, chances[start : start + k], trial.costs, seeds)
        for cluster in range(k):
            _copy_row(space.rows[seeds[cluster]], trial.run.centres[cluster])
        wcss = _settle(trial, best)
        agreeing = 1 if wcss < best * (1 - 1e-9) else agreeing + (wcss <= best * (1 + 1e-9))
        best = min(best, wcss)
        if agreeing == enough:
            break
    return best, agreeing == enough


@kernel
def _try_swaps(trial: _Trial, chances: Matrix, current: Matrix, best: float) -> None:
    """Random swap: move one centre to a badly served row, and settle.

    Slightly worse optima are accepted too, less so towards the end, to get out of deep ones.
    """
    run, k, wcss = trial.run, len(current), best
    for step in range(len(chances)):
        for cluster in range(k):
            _copy_row(current[cluster], run.centres[cluster])
        _copy_row(run.rows[draw(trial.costs, chances[step, 0])], run.centres[int(chances[step, 1] * k)])
        outcome = _settle(trial, best)
        best = min(best, outcome)
        if outcome < wcss * (1 + 0.1 / k * chances[step, 2] * (1 - step / len(chances))):
            wcss = outcome
            for cluster in range(k):
                _copy_row(run.centres[cluster], current[cluster])


def _restarts(space: Space, k: int, count: int, rng: np.random.Generator) -> tuple[_Trial, float, bool]:
    rows = space.rows
    trial = _Trial(
        start_run(rows, rows[:k]), np.zeros(padded(len(rows))), np.empty(len(rows)), rows[:k].copy()
    )
    return trial, *_try_restarts(
        space._replace(kind=SQUARES), trial, rng.random((count * k, TRIALS)), indices(k)
    )


def best_of_restarts(space: Space, k: int, count: int, rng: np.random.Generator) -> Matrix:
    return _restarts(space, k, count, rng)[0].best


def _search_small(rows: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    trial, wcss, is_easy = _restarts(squares_space(rows), k, _RESTARTS, rng)
    if not is_easy and wcss > 0:
        progress("search", 0.2)
        trial.run.centres[:] = breathe(rows, trial.best, 5, rng)
        wcss = min(wcss, _settle(trial, wcss))
        each = len(rows) * (150 + k * (rows.shape[1] + 2) / 2 + 10 * rows.shape[1])
        _try_swaps(trial, rng.random((min(40 * k, int(_WORK_ON_SWAPS / each)), 3)), trial.best.copy(), wcss)
    return trial.best


def quick_centres(rows: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    """One greedy start, and breathing."""
    return breathe(rows, rows[greedy_seeds(squares_space(rows), k, rng)], 5, rng)


def search_centres(rows: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    """Centres near the best optimum, for Lloyd to finish. There must be k distinct rows."""
    if k == 1:
        return rows[:1]
    if len(rows) <= SMALL_TABLE and len(rows) * k * rows.shape[1] < 2e7:
        return _search_small(rows, k, rng)
    enough = max(10_000, 200 * k)
    if len(rows) < 2 * enough:
        return quick_centres(rows, k, rng)
    # Most of the search needs only a sample. Breathing on all rows then finds what the sample missed.
    sample = rows.take(np.sort(rng.integers(len(rows), size=enough)), axis=0)
    if count_distinct(sample, k) < k:
        return quick_centres(rows, k, rng)
    return breathe(rows, quick_centres(sample, k, rng), 3, rng)
