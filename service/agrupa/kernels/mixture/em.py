"""EM (Dempster, Laird and Rubin 1977): passes over fixed blocks of rows, and the loop around them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector, indices, kernel
from agrupa.kernels.mixture.expectation import TILE, Posterior, Room, add_sums, write_posterior
from agrupa.kernels.mixture.maximisation import maximise
from agrupa.kernels.mixture.model import Layout, Limits, Parameters, Sums
from agrupa.kernels.statistics.moments import for_kernel
from agrupa.parallel import parallel_map, progress, spans

_NO_LABELS = indices(0)
# Rough nanoseconds in one task: enough to dwarf the call, and few enough to cancel promptly.
_TASK_WORK = 2e6
# The sums of at most this many blocks wait to be merged.
BLOCKS_AT_ONCE = 16


def row_work(layout: Layout, k: int, depth: int) -> float:
    """Rough nanoseconds for one row in one pass, with matrices (k, p, `depth`)."""
    return k * (5 + len(layout.numbers) * (1 + depth / 8)) + len(layout.categories) * (3 + k / 4)


@dataclass(frozen=True)
class Observations:
    """`rows` (n, any), what their columns are, and any `weights` (n,)."""

    rows: Matrix
    layout: Layout
    weights: Vector | None = None

    def take(self, positions: Indices) -> "Observations":
        """Only these rows."""
        weights = None if self.weights is None else self.weights[positions]
        return Observations(self.rows[positions], self.layout, weights)

    def work(self, parameters: Parameters) -> float:
        """Rough nanoseconds for one pass."""
        k, _, depth = parameters.roots.shape
        return len(self.rows) * row_work(self.layout, k, depth)

    def _blocks(self, parameters: Parameters) -> list[slice]:
        tiles = 1 + int(len(self.rows) / TILE * _TASK_WORK / self.work(parameters))
        return [slice(*span) for span in spans(len(self.rows), tiles * TILE)]

    def sums(self, parameters: Parameters, labels: Indices = _NO_LABELS) -> Sums:
        """One pass. With `labels` (n,), each row belongs wholly to one component."""
        weights = for_kernel(self.weights)

        def sums_of(block: slice) -> Sums:
            sums = Sums.zeros(parameters)
            room = Room.of(self.layout, parameters)
            add_sums(self.rows[block], weights[block], labels[block], self.layout, parameters, room, sums)
            return sums

        blocks = self._blocks(parameters)
        merged: list[Sums] = []
        for start, stop in spans(len(blocks), BLOCKS_AT_ONCE):
            parts = parallel_map(sums_of, blocks[start:stop], self.work(parameters))
            merged = [reduce(Sums.merge, merged + parts)]
        return merged[0]

    def posterior(self, parameters: Parameters, with_probabilities: bool = False) -> Posterior:
        """What the parameters say of each row."""
        count = len(self.rows)
        probabilities = np.empty((count, len(parameters.shares) if with_probabilities else 0))
        out = Posterior(indices(count), np.empty(count), np.empty(count), probabilities)

        def write(block: slice) -> None:
            own = Posterior(*(part[block] for part in out))  # type: ignore[arg-type]
            write_posterior(self.rows[block], self.layout, parameters, Room.of(self.layout, parameters), own)

        parallel_map(write, self._blocks(parameters), self.work(parameters))
        return out


@kernel
def _iterate(
    rows: Matrix,
    weights: Vector,
    layout: Layout,
    limits: Limits,
    parameters: Parameters,
    room: Room,
    sums: Sums,
    previous: float,
    most: int,
    tol: float,
) -> tuple[int, float, bool, bool]:
    """Up to `most` of `Run.advance`'s iterations. Returns how many, and its `score`, `converged` and `collapsed`."""
    collapsed = False
    for done in range(most):
        sums.sizes[:] = 0.0
        sums.moments[:] = 0.0
        sums.counts[:] = 0.0
        sums.log_likelihood[:] = 0.0
        add_sums(rows, weights, room.gaps[:0], layout, parameters, room, sums)
        collapsed = maximise(sums, layout, limits, 0.0, parameters)
        score = sums.log_likelihood[0] / sums.sizes.sum()
        if abs(score - previous) < tol:
            return done + 1, score, True, collapsed
        previous = score
    return most, previous, False, collapsed


@dataclass
class Run:
    """EM from one start. `score` is the mean log-likelihood of a row before the latest M step."""

    layout: Layout
    limits: Limits
    parameters: Parameters
    score: float = -np.inf
    iterations: int = 0
    converged: bool = False
    collapsed: bool = False

    @property
    def merit(self) -> tuple[bool, float]:
        """Higher is better. A collapsed run's likelihood says nothing, so any other beats it."""
        return not self.collapsed, self.score

    def restarted(self) -> "Run":
        """A copy that starts where this one stands, as for other rows."""
        return Run(self.layout, self.limits, self.parameters.copy())

    def advance(self, one_pass: Callable[[Parameters], Sums], max_iter: int, tol: float) -> None:
        """Iterate until the score changes by less than `tol`, or `max_iter` iterations have been made in all."""
        self.converged = False
        while self.iterations < max_iter and not self.converged:
            progress("iterations", self.iterations / max_iter)
            sums = one_pass(self.parameters)
            self.collapsed = maximise(sums, self.layout, self.limits, 0.0, self.parameters)
            score = float(sums.log_likelihood[0] / sums.sizes.sum())
            self.converged = abs(score - self.score) < tol
            self.score = score
            self.iterations += 1

    def advance_on(self, observations: Observations, max_iter: int, tol: float) -> None:
        """`advance` for rows in memory. On a small table, one call of a kernel makes many iterations."""
        k, width, depth = self.parameters.roots.shape
        at_once = int(_TASK_WORK / (observations.work(self.parameters) + k * width * depth**2))
        if not at_once:
            self.advance(observations.sums, max_iter, tol)
            return
        weights = for_kernel(observations.weights)
        room = Room.of(self.layout, self.parameters)
        sums = Sums.zeros(self.parameters)
        arrays = observations.rows, weights, self.layout, self.limits, self.parameters, room, sums
        self.converged = False
        while self.iterations < max_iter and not self.converged:
            progress("iterations", self.iterations / max_iter)
            most = min(4 * at_once, max_iter - self.iterations)
            done, self.score, self.converged, self.collapsed = _iterate(*arrays, self.score, most, tol)
            self.iterations += done
