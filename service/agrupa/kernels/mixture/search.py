"""The search for the likeliest mixture: many short runs, then the best to the end (Biernacki et al. 2003)."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector, indices
from agrupa.kernels.mixture.em import Observations, Run
from agrupa.kernels.mixture.maximisation import LEAST_RESIDUAL, maximise
from agrupa.kernels.mixture.model import SPHERICAL, TIED, Limits, Parameters
from agrupa.kernels.mixture.starts import nearby_centre
from agrupa.kernels.statistics.moments import group_moments
from agrupa.parallel import parallel_map

# A floor above this share of a column's variance is the grain of its values, on which a real group may rest.
_COARSE = 0.01
# A start gives each level this many rows in every component: EM never revives a probability of 0.
_START_PRIOR = 0.5
# Each round goes on to this many iterations in all, and then keeps this many of its runs.
_ROUNDS = ((12, 8), (40, 3))
# Rounds of changes to the best run end after this many, or after this many in a row without a gain.
_MOST_SHAKES = 16
_FRUITLESS_SHAKES = 3
# A change gives up to this share of the rows a random label.
_MOST_SHAKEN = 0.5
# Enough to rank runs.
_ROUGH_TOL = 1e-4
# Enough for the means and covariances of one group with gaps to settle roughly.
_SETTLING_ITERATIONS = 3


def _shaken(labels: Indices, k: int, numbers: Matrix, rng: np.random.Generator) -> Indices:
    """Other labels nearby: some at random, or two groups merged and one cut in two (as in Ueda et al. 2000)."""
    labels = labels.copy()
    if rng.integers(2):
        moved = rng.random(len(labels)) < rng.uniform(0, _MOST_SHAKEN)
        labels[moved] = rng.integers(k, size=np.count_nonzero(moved))
        return labels
    freed, kept = rng.choice(k, 2, replace=False)
    labels[labels == freed] = kept
    members = np.flatnonzero(labels == rng.choice(labels))
    values = numbers[members, rng.integers(numbers.shape[1])]
    labels[members[values > rng.choice(values)]] = freed
    return labels


class Search:
    """For one kind of covariance on some rows, all of which have a weight above 0."""

    def __init__(self, observations: Observations, covariance: int, floors: Vector) -> None:
        self.observations = observations
        layout = observations.layout
        width = len(floors)
        if covariance == SPHERICAL and width:
            floors = np.full(width, floors.mean())
        self.limits = Limits(covariance, floors, indices(width))
        self.one_group = Parameters.blank(layout, 1, covariance >= TIED)
        numbers = np.ascontiguousarray(observations.rows[:, layout.numbers])
        if width:
            moments = group_moments(numbers)
            variances = np.maximum(moments.variance[0], floors)
            self.one_group.means[:] = np.nan_to_num(moments.mean)
            self.one_group.roots[:] /= np.sqrt(variances)[:, None]
            self.one_group.precisions[:] /= variances[:, None]
            Run(layout, self.limits, self.one_group).advance_on(
                observations, _SETTLING_ITERATIONS, _ROUGH_TOL
            )
            self.limits.may_rest[:] = self._may_rest(variances)
        self._centre = nearby_centre(self.one_group.means[0], numbers)

    def _may_rest(self, variances: Vector) -> Indices:
        """The columns that are coarse, or that other columns decide in the whole table as well."""
        root = self.one_group.roots[0]
        count = len(self.observations.rows)
        floors = np.maximum(self.limits.floors, LEAST_RESIDUAL * variances)
        if root.shape[1] == 1:
            variances = root[:, 0] ** -2
        elif count > 2 * len(root):
            # With fewer rows, columns decide each other by chance.
            variances = np.diag(root) ** -2
        return (floors >= _COARSE * variances).astype(np.int64)

    def run_from(self, labels: Indices, k: int, observations: Observations | None = None) -> Run:
        """A run that starts with the parameters of the labelled groups, of its own rows or of others."""
        observations = observations or self.observations
        parameters = Parameters.blank(observations.layout, k, self.limits.covariance >= TIED)
        parameters.means[:] = self._centre
        parameters.roots[:] = self.one_group.roots
        parameters.precisions[:] = self.one_group.precisions
        sums = observations.sums(parameters, labels)
        prior = _START_PRIOR * sums.sizes.sum() / len(labels)
        maximise(sums, observations.layout, self.limits, prior, parameters)
        return Run(observations.layout, self.limits, parameters)

    def best(self, starts: Sequence[Indices], k: int, max_iter: int, tol: float) -> Run:
        """The likeliest run that has not collapsed, if there is one. No run exceeds `max_iter` iterations."""
        work = len(starts) * k * self.observations.work(self.one_group)
        by_merit = attrgetter("merit")

        def advanced(runs: list[Run], most: int, tol: float) -> list[Run]:
            parallel_map(lambda run: run.advance_on(self.observations, most, tol), runs, 10 * work, "starts")
            return sorted(runs, key=by_merit, reverse=True)

        runs = parallel_map(lambda labels: self.run_from(labels, k), starts, work)
        for most, kept in _ROUNDS:
            if len(runs) > 1:
                # Where there are many starts, more of them go on.
                kept = max(kept, kept * len(starts) // 24)
                runs = advanced(runs, min(most, max_iter - 1), max(tol, _ROUGH_TOL))[:kept]
        return advanced(runs, max_iter, tol)[0]

    def improved(self, run: Run, tries: int, max_iter: int, tol: float, rng: np.random.Generator) -> Run:
        """The run, or a likelier one found by rounds of `tries` starts near the best so far."""
        k = len(run.parameters.shares)
        fruitless = 0
        for _ in range(_MOST_SHAKES):
            labels = self.observations.posterior(run.parameters).labels
            starts = [_shaken(labels, k, self.observations.rows, rng) for _ in range(tries)]
            rival = self.best(starts, k, max_iter, tol)
            has_gained = rival.merit > (not run.collapsed, run.score + _ROUGH_TOL)
            fruitless = 0 if has_gained else fruitless + 1
            if has_gained:
                run = rival
            if fruitless == _FRUITLESS_SHAKES:
                break
        return run
