"""Fitting mixtures to rows in memory, and comparing them by BIC (Schwarz 1978)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agrupa.errors import TableError
from agrupa.kernels.jit import Indices, Vector
from agrupa.kernels.mixture.em import Observations, Run, row_work
from agrupa.kernels.mixture.model import COVARIANCES, DIAGONAL, FULL, SPHERICAL, TIED
from agrupa.kernels.mixture.search import Search
from agrupa.kernels.mixture.starts import QUICK_START, VIEWS, Starts
from agrupa.parallel import stage
from agrupa.prepare.dataset import sample_of
from agrupa.prepare.weights import Weighing
from agrupa.schemas.mixture import Criterion

# Starts are compared on this many rows, or on this many for each cluster; models on this many.
SEARCH_ROWS = 3_000
ROWS_PER_CLUSTER = 30
COMPARED_ROWS = 50_000
# Iterations that adapt a sample's fit to more rows, before it is compared with others.
_ADAPTING_ITERATIONS = 5
# The ks end for a covariance after this many in a row have not lowered its BIC.
_PATIENCE = 3
# Above this many columns, `auto` leaves out the covariances with a parameter for every pair.
MOST_CORRELATED = 200


class Effort(NamedTuple):
    """As many starts as one pass of each fits in `work` nanoseconds, up to `most`, and one for each view at least."""

    work: float
    most: int


THOROUGH = Effort(1.5e7, 64)
# For each of many ks, and for each of many resamples.
BRISK = Effort(3e6, 24)
HASTY = Effort(2e5, 12)


def start_count(effort: Effort, pass_work: float) -> int:
    """How many starts an effort allows."""
    return int(min(max(effort.work / pass_work, VIEWS), effort.most))


def search_rows(k: int) -> int:
    """The size of the sample on which starts are compared."""
    return max(SEARCH_ROWS, ROWS_PER_CLUSTER * k)


@dataclass(frozen=True)
class Scoring:
    """What turns a run's score into criteria.

    `log_unit` is added to a row's log-likelihood to change its units. `free_levels` is the number of level
    probabilities that are free in one component.
    """

    weighing: Weighing
    log_unit: float
    free_levels: int

    def criterion(self, run: Run) -> Criterion:
        """For a run on the rows that were weighed."""
        k, width = run.parameters.means.shape
        covariance = run.limits.covariance
        pairs = width * (width + 1) // 2
        spreads = {SPHERICAL: k * min(width, 1), DIAGONAL: k * width, TIED: pairs, FULL: k * pairs}
        parameters = k - 1 + k * (width + self.free_levels) + spreads[covariance]
        score = run.score + self.log_unit
        size = self.weighing.effective_size
        return Criterion(
            k=k,
            covariance=COVARIANCES[covariance] if width else None,
            log_likelihood=score * self.weighing.total,
            parameters=parameters,
            bic=float(parameters * np.log(size) - 2 * size * score),
            collapsed=run.collapsed,
        )


def weighing_of(count: int, weights: Vector | None = None) -> Weighing:
    """With no weights, each row has 1."""
    return Weighing(count, count, count) if weights is None else Weighing.of(weights)


def overflow() -> TableError:
    """The refusal of a fit whose likelihood is not a number."""
    return TableError(
        "Some column's values span too many powers of ten for this model. Set `transform` to rank, or `covariance` "
        "to diagonal.",
        option="covariance",
    )


def rank(criterion: Criterion) -> tuple[bool, float]:
    """Lower is better."""
    return criterion.collapsed, criterion.bic


class Fitter:
    """Fits to some rows, which share a sample and its starts. Every row has a weight above 0."""

    def __init__(
        self, observations: Observations, floors: Vector, most_k: int, seed: int, max_iter: int, tol: float
    ) -> None:
        self.observations = observations
        self.floors = floors
        self.seed = seed
        self.max_iter = max_iter
        self.tol = tol
        self.sample = self._sampled(search_rows(most_k))
        self._starts = Starts(self.sample)
        self._labelings: list[Indices] = []
        self._labelings_k = 0
        self._searches: dict[int, Search] = {}

    def _sampled(self, most: int) -> Observations:
        count = len(self.observations.rows)
        if count <= most:
            return self.observations
        return self.observations.take(sample_of(count, most, np.random.default_rng(self.seed)))

    @cached_property
    def compared(self) -> Observations:
        """The rows on which models are compared."""
        return self._sampled(max(COMPARED_ROWS, len(self.sample.rows)))

    def covariances(self, k: int) -> list[int]:
        """Those that differ from each other on these columns, and that the rows can estimate."""
        count = len(self.observations.rows)
        width = len(self.floors)
        kinds = [SPHERICAL, DIAGONAL] if width > 1 else [DIAGONAL]
        if 0 < width <= MOST_CORRELATED and count >= width + k:
            kinds.append(TIED)
        if 1 < width <= MOST_CORRELATED and count >= k * (width + 1):
            kinds.append(FULL)
        return kinds

    def labelings(self, k: int, count: int) -> list[Indices]:
        """The first starts for the sample."""
        if k != self._labelings_k:
            self._labelings = []
            self._labelings_k = k
        for number in range(len(self._labelings), count):
            self._labelings.append(
                self._starts.labels(number, k, np.random.default_rng([self.seed, k, number]))
            )
        return self._labelings[:count]

    def _search(self, covariance: int) -> Search:
        if covariance not in self._searches:
            self._searches[covariance] = Search(self.sample, covariance, self.floors)
        return self._searches[covariance]

    def on_sample(self, k: int, covariance: int, starts: int | Effort) -> Run:
        """The best run from some starts. A single one is left to iterate on all rows, if they are more."""
        if starts == 1 and self.sample is not self.observations:
            return self._search(covariance).run_from(self.labelings(k, 1)[0], k)
        is_thorough = starts == THOROUGH
        if isinstance(starts, Effort):
            depth = len(self.floors) if covariance >= TIED else 1
            work = len(self.sample.rows) * row_work(self.sample.layout, k, depth)
            starts = start_count(starts, work)
        labelings = self.labelings(k, starts if k > 1 else 1)
        search = self._search(covariance)
        run = search.best(labelings, k, self.max_iter, self.tol)
        if not is_thorough or k == 1:
            return run
        return search.improved(run, starts // 2, self.max_iter, self.tol, np.random.default_rng(self.seed))

    def _adapted(self, run: Run, observations: Observations) -> Run:
        if observations is self.sample:
            return run
        run = run.restarted()
        run.advance_on(observations, min(_ADAPTING_ITERATIONS, self.max_iter), self.tol)
        return run

    def compare(
        self, ks: Sequence[int], covariance: int | None, starts: int | Effort, scoring: Scoring
    ) -> list[tuple[Criterion, Run]]:
        """Each model's criterion on the `compared` rows, and its run on the sample."""
        tried = []
        best: dict[int, Criterion] = {}
        for place, k in enumerate(ks):
            for kind in self.covariances(k) if covariance is None else [covariance]:
                if kind in best and k - best[kind].k > _PATIENCE:
                    continue
                with stage("models", place / len(ks)):
                    run = self.on_sample(k, kind, starts)
                    criterion = scoring.criterion(self._adapted(run, self.compared))
                if not np.isfinite(criterion.bic):
                    # A collapse onto values that are almost equal can overflow.
                    continue
                tried.append((criterion, run))
                best[kind] = min(best.get(kind, criterion), criterion, key=rank)
        if not tried:
            raise overflow()
        return tried

    def from_labels(self, observations: Observations, labels: Indices, covariance: int) -> Run:
        """A run on all rows, from the clusters of some."""
        run = self._search(covariance).run_from(labels, int(labels.max()) + 1, observations)
        run.advance_on(self.observations, self.max_iter, self.tol)
        return run

    def on_all(self, run: Run, with_rival: bool) -> Run:
        """A sample's run, taken to the end on all rows. A rival start on those finds groups that the sample missed."""
        observations = self.observations
        if observations is self.sample:
            return run
        k = len(run.parameters.shares)
        if with_rival and k > 1:
            with stage("starts", 1):
                labels = Starts(observations).labels(QUICK_START, k, np.random.default_rng(self.seed))
                rival = self._search(run.limits.covariance).run_from(labels, k, observations)
                adapted = [self._adapted(own, observations) for own in (run, rival)]
            run = max(adapted, key=lambda own: own.merit)
        else:
            run = run.restarted()
        run.advance_on(observations, self.max_iter, self.tol)
        return run
