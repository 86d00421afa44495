"""Methods that make a model of clusters which are known already, for /analyze, which finds them on a sample."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from agrupa.context import Cost, reserve
from agrupa.kernels.jit import Indices
from agrupa.kernels.mixture.em import Observations
from agrupa.kernels.mixture.model import COVARIANCES
from agrupa.kernels.mixture.search import Search
from agrupa.kernels.mixture.starts import QUICK_START, Starts
from agrupa.kernels.partition.iterations import lloyd
from agrupa.kernels.partition.lloyd import start_run
from agrupa.kernels.statistics.moments import group_moments
from agrupa.methods.base import NOISE, Method, Trial
from agrupa.methods.exemplars import choose_exemplars
from agrupa.methods.hierarchical import Hierarchical
from agrupa.methods.kmeans import KMeans, run_memory
from agrupa.methods.mixture import TRIAL_TOL, Mixture
from agrupa.methods.mixture_figures import Reading, weighted_rows
from agrupa.methods.mixture_predictor import MixturePredictor, points_with_gaps
from agrupa.methods.predictors import Predictor, Prototypes
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import InMemory

# No cluster is narrower than this share of a column's variance, so that new rows are not held to a chance tie.
_LEAST_VARIANCE = 1e-4
# A resample's fit has settled by then, or never will.
_RESAMPLE_ITERATIONS = 15


class Guided(Method[Any]):
    """A method that takes its clusters from labels."""

    @abstractmethod
    def model_of(self, batch: Batch, labels: Indices) -> Predictor:
        """For `labels` (n,) with no cluster empty. Rows that are NOISE count for nothing."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"guided": True}


def _counted(batch: Batch, labels: Indices) -> Indices:
    is_counted = labels != NOISE
    return np.flatnonzero(is_counted if batch.weights is None else is_counted & (batch.weights > 0))


class GuidedKMeans(Guided, KMeans):
    """Lloyd's iterations from the clusters' means."""

    def model_of(self, batch: Batch, labels: Indices) -> Prototypes:
        rows = _counted(batch, labels)
        k = int(labels.max()) + 1
        width = batch.points.shape[1]
        # A copy of the rows that count, beside a run from given centres.
        memory = costs.copies(1, len(rows), width + 2).memory + run_memory(len(rows), width, k)
        with reserve(self.trial_cost(batch, k)._replace(memory=memory)):
            points = batch.points[rows]
            weights = None if batch.weights is None else batch.weights[rows]
            means = group_moments(points, labels[rows], k, weights).mean
            return Prototypes(
                lloyd(start_run(points, means, weights), self.options.max_iter).centres, np.arange(k)
            )


class GuidedGenie(Guided, Hierarchical):
    """Exemplars of the clusters. A row joins the nearest, as it would in a tree."""

    def model_of(self, batch: Batch, labels: Indices) -> Predictor:
        rows = np.flatnonzero(labels != NOISE)
        members = Batch.of_points(batch.points[rows], batch.metric)
        exemplars = choose_exemplars(members, labels[rows], int(labels.max()) + 1)
        assert exemplars
        return exemplars


class GuidedMixture(Guided, Mixture):
    """One M step. Further iterations would drift from the groups to whatever raises the likelihood."""

    _model: MixturePredictor

    def trial_cost(self, batch: Batch, k: int) -> Cost:
        count, width = batch.points.shape
        depth = 1 if self.options.covariance == "diagonal" else width
        cells = count * (12 * width + 30) + 40 * k * width * (depth + 1)
        return Cost(costs.FLOAT_BYTES * cells, _RESAMPLE_ITERATIONS * count * k * width * (1 + depth / 8))

    def _search(self, observations: Observations) -> Search:
        return Search(observations, COVARIANCES.index(self.options.covariance), self._reading.floors)

    def model_of(self, batch: Batch, labels: Indices) -> MixturePredictor:
        rows = _counted(batch, labels)
        k = int(labels.max()) + 1
        cost = self.trial_cost(Batch.of_points(batch.points[: 2 * self.trial_rows]), k)
        # The rows that count are copied, after all rows if those have gaps to restore.
        copied = len(rows) if batch.stand_ins is None else len(rows) + len(batch)
        with reserve(cost.plus(costs.copies(1, copied, batch.points.shape[1] + 4))):
            reading = Reading.of(InMemory(batch), batch, self.options.seed)
            observations = Observations(points_with_gaps(batch), reading.layout, batch.weights).take(rows)
            variances = group_moments(observations.rows).variance[0, reading.layout.numbers]
            self._reading = replace(reading, floors=np.maximum(reading.floors, _LEAST_VARIANCE * variances))
            parameters = self._search(observations).run_from(labels[rows], k).parameters
        self._model = MixturePredictor(reading.layout, parameters, np.arange(k))
        return self._model

    def trial_labels(
        self, batch: Batch, ks: Sequence[int], rng: np.random.Generator, trial: Trial
    ) -> list[Indices]:
        """The likelier of two fits to a resample: from the model's own clusters, and from a fresh start."""
        (k,) = ks
        everyone = Observations(batch.points, self._reading.layout)
        weighted = weighted_rows(batch, everyone.layout)
        if not len(weighted.rows):
            weighted = everyone
        search = self._search(weighted)
        starts = [
            weighted.posterior(self._model.parameters).labels,
            Starts(weighted).labels(QUICK_START, k, rng),
        ]
        runs = [search.run_from(labels, k) for labels in starts]
        for run in runs:
            run.advance_on(weighted, _RESAMPLE_ITERATIONS, TRIAL_TOL)
        return [everyone.posterior(max(runs, key=lambda run: run.merit).parameters).labels]


GUIDED: dict[str, type[Guided]] = {kind.name: kind for kind in (GuidedKMeans, GuidedGenie, GuidedMixture)}
