"""Mixtures: within a cluster, numbers are Gaussian and categories are independent of all else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Any, Self

import numpy as np

from agrupa.context import Cost, hold, reserve, scope, warn
from agrupa.errors import OptionError
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Indices
from agrupa.kernels.mixture.em import Observations, Run
from agrupa.kernels.mixture.model import COVARIANCES, Parameters, Sums
from agrupa.kernels.mixture.starts import VIEWS
from agrupa.methods import mixture_fitting as fitting
from agrupa.methods.base import (
    Clustering,
    Method,
    OwnChoice,
    Trial,
    check_distinct,
    check_weighted_rows,
    distinct_rows,
)
from agrupa.methods.mixture_figures import Reading, level_probabilities, original_means, weighted_rows
from agrupa.methods.mixture_fitting import Fitter, rank
from agrupa.methods.mixture_predictor import MixturePredictor, points_with_gaps
from agrupa.methods.mixture_request import MixtureRequest, fitting_cost
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, InMemory, merge_each
from agrupa.prepare.measures import Measure
from agrupa.prepare.steps import Plan, Saved, Step
from agrupa.schemas.clustering import ClusteringResponse
from agrupa.schemas.examples import SHOPS
from agrupa.schemas.mixture import Criterion, MixtureFigures
from agrupa.schemas.model import Model
from agrupa.tables.table import Column

# A trial needs only labels, which settle long before the likelihood does.
_TRIAL_ITERATIONS = 50
TRIAL_TOL = 1e-3
# A refit leaves the previous clusters only for this much more log-likelihood in each row.
_FAR_LIKELIER = 0.1


class MixtureResponse(MixtureFigures, ClusteringResponse):
    destination: str | None = None


class _RestoreGaps(Step):
    """For passes over a source, which keep only the points. No model stores it."""

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self:
        return cls()

    def apply(self, batch: Batch) -> Batch:
        return batch.but(points=points_with_gaps(batch))

    def save(self) -> Saved:
        return Saved()

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> None:
        return None


@dataclass(frozen=True)
class _Comparison:
    """The `criteria` of some models, and the `best` one's run on the search's sample."""

    criteria: list[Criterion]
    best: Run


class Mixture(Method[MixtureRequest]):
    """Gaussian mixtures and latent classes are its special cases."""

    name = "mixture"
    title = "A mixture"
    summary = "A mixture model"
    description = (
        "Numeric columns are Gaussian, categorical ones multinomial, and gaps are integrated out. "
        "Chooses k and the covariance by BIC, and gives each row's probabilities."
    )
    example = {"data": SHOPS, "k": 3, "include": ["probabilities"]}
    request = MixtureRequest
    response = MixtureResponse
    predictor = MixturePredictor
    takes_weights = True
    integrates_gaps = True
    needs_table = True
    reads_in_batches = True
    sweep_rows = 2_000

    # Set by `choose_k` or the real fit, for the trials that follow.
    _reading: Reading
    _covariance: int
    _chosen: _Comparison | None = None

    @classmethod
    def takes_metric(cls, options: MixtureRequest, name: str, measure: Measure) -> bool:
        return name in ("euclidean", "gower")

    @classmethod
    def minds_scale(cls, options: MixtureRequest) -> bool:
        return options.covariance == "spherical"

    @classmethod
    def not_euclidean(cls, options: MixtureRequest, metric: str) -> OptionError:
        return OptionError(
            f"A mixture learns each cluster's own shape, so it cannot use {metric}. Leave out `metric`.",
            option="metric",
        )

    def cost(self, batch: Batch, k: int) -> Cost:
        return fitting_cost(self.options, batch, k)

    def settings(self) -> dict[str, Any]:
        asked = self.options.covariance
        return {"covariance": COVARIANCES[self._covariance] if asked == "auto" else asked}

    def _fitter(self, batch: Batch, most_k: int) -> Fitter:
        options = self.options
        observations = weighted_rows(batch, self._reading.layout)
        if len(observations.rows) < most_k:
            raise OptionError(f"Too few rows have a weight above 0 for {most_k:,} clusters.", option="k")
        return Fitter(observations, self._reading.floors, most_k, options.seed, options.max_iter, options.tol)

    def _compare(self, fitter: Fitter, ks: Sequence[int], effort: fitting.Effort) -> _Comparison:
        asked = self.options.covariance
        starts = self.options.n_init or effort
        covariance = None if asked == "auto" else COVARIANCES.index(asked)
        if len(ks) == 1 and covariance is not None:
            comparison = _Comparison([], fitter.on_sample(ks[0], covariance, starts))
        else:
            compared = fitter.compared
            if compared is not fitter.observations:
                warn("sampled", f"`criteria` are for a seeded sample of {len(compared.rows):,} rows.")
            weighing = fitting.weighing_of(len(compared.rows), compared.weights)
            tried = fitter.compare(ks, covariance, starts, replace(self._reading.scoring, weighing=weighing))
            _, best = min(tried, key=lambda outcome: rank(outcome[0]))
            comparison = _Comparison([criterion for criterion, _ in tried], best)
        self._covariance = comparison.best.limits.covariance
        return comparison

    def choose_k(self, dataset: Dataset, low: int, high: int) -> OwnChoice:
        batch = dataset.in_memory(self.options.seed)
        with reserve(self.cost(batch, high)):
            weighted = batch.points if batch.weights is None else batch.points[batch.weights > 0]
            most = min(distinct_rows(Batch.of_points(weighted, batch.metric), high), max(len(batch) - 1, 1))
            if low > most:
                raise OptionError(
                    f"`k_range` starts at {low}, but the distinct rows allow only {most}.", option="k_range"
                )
            self._reading = Reading.of(dataset, batch, self.options.seed)
            self._chosen = self._compare(self._fitter(batch, most), range(low, most + 1), fitting.BRISK)
        return OwnChoice(len(self._chosen.best.parameters.shares), "it has the lowest BIC")

    def _best_run(self, dataset: Dataset, batch: Batch, k: int) -> tuple[Run, list[Criterion]]:
        """The fit to a batch with all of the dataset's rows or a sample, and the criteria that led to it."""
        if self._chosen is None:
            self._reading = Reading.of(dataset, batch, self.options.seed)
        fitter = self._fitter(batch, k)
        comparison = self._chosen or self._compare(fitter, [k], fitting.THOROUGH)
        run = comparison.best
        if self._chosen and not self.options.n_init:
            run = max(run, fitter.on_sample(k, self._covariance, fitting.THOROUGH), key=lambda own: own.merit)
        run = fitter.on_all(run, with_rival=not self.options.n_init)
        if warm := self.warm_start(batch, k):
            hold(costs.copies(2, *batch.points.shape))
            observations = Observations(points_with_gaps(batch), run.layout, batch.weights).take(warm.rows)
            continued = fitter.from_labels(observations, warm.labels, self._covariance)
            # A search gains about as much by chance as there are parameters.
            margin = _FAR_LIKELIER + self._reading.scoring.criterion(run).parameters / len(batch)
            if (not continued.collapsed, continued.score + margin) >= run.merit:
                run = continued
        return run, comparison.criteria

    def _figures(
        self, dataset: Dataset, run: Run, sums: Sums, components: MixturePredictor, criteria: list[Criterion]
    ) -> MixtureFigures:
        """`sums` are those of a pass with the run's final parameters."""
        run.score = float(sums.log_likelihood[0] / sums.sizes.sum())
        final = self._reading.scoring.criterion(run)
        if not np.isfinite(final.bic):
            raise fitting.overflow()
        if not criteria:
            criteria = [final]
        elif dataset.whole is not None and dataset.count <= fitting.COMPARED_ROWS:
            criteria = [final if (c.k, c.covariance) == (final.k, final.covariance) else c for c in criteria]
        if not run.converged:
            warn(
                "not_converged",
                f"The likelihood was still changing after {run.iterations:,} iterations. Raise `max_iter` or `tol`.",
            )
        if run.collapsed:
            warn(
                "collapsed_cluster",
                "A cluster has too few different values to estimate its spread, so `log_likelihood` and `bic` "
                "flatter the fit. Lower `k`, or choose a simpler `covariance`.",
            )
        hold(costs.returned(sum(part.size for part in run.parameters), "some clusters or columns"))
        return MixtureFigures(
            covariance=final.covariance,
            log_likelihood=final.log_likelihood,
            parameters=final.parameters,
            bic=final.bic,
            criteria=criteria,
            shares=run.parameters.shares[np.argsort(components.labels)],
            means=original_means(dataset, components),
            categories=level_probabilities(dataset, components),
            iterations=run.iterations,
            converged=run.converged,
        )

    def fit(self, batch: Batch, k: int | None) -> Clustering:
        assert k
        check_distinct(batch, k)
        check_weighted_rows(batch, k)
        dataset = InMemory(batch)
        run, criteria = self._best_run(dataset, batch, k)
        posterior = MixturePredictor(run.layout, run.parameters, np.arange(k)).posterior(batch, True)
        hold(costs.copies(1, len(batch), k + 1))
        labels = posterior.labels
        components = MixturePredictor(run.layout, run.parameters, number_by_appearance(labels, k))
        memberships = posterior.probabilities.take(np.argsort(components.labels), axis=1)
        sums = weighted_rows(batch, run.layout).sums(run.parameters)
        figures = self._figures(dataset, run, sums, components, criteria)
        if self.options.includes("probabilities"):
            hold(costs.returned(batch.rows.sent * k, "`probabilities`"))
            figures = figures.updated(probabilities=batch.rows.spread(memberships))
        _warn_of_empty(k - 1 - int(labels.max()))
        return Clustering(k, labels, components, figures, memberships)

    def fit_in_batches(self, dataset: Dataset, k: int) -> Clustering:
        sample = dataset.in_memory(self.options.seed, at_least=fitting.search_rows(k))
        if len(sample) == dataset.count:
            whole = self.run(sample, k)
            assert whole.figures
            assert whole.labels is not None
            figures = whole.figures.without("probabilities")
            return Clustering(k, None, whole.predictor, figures, sizes=np.bincount(whole.labels, minlength=k))
        warn(
            "sampled",
            f"The start and the covariance came from a seeded sample of {len(sample):,} rows. The iterations used "
            "all rows.",
        )
        with reserve(self.cost(sample, k)), scope():
            check_distinct(sample, k)
            start, criteria = self._best_run(dataset, sample, k)
            run = start.restarted()
            layout = run.layout
            resident = dataset.then(_RestoreGaps()).for_many_passes()

            def one_pass(parameters: Parameters) -> Sums:
                return resident.reduce(
                    lambda batch: Observations(batch.points, layout, batch.weights).sums(parameters.copy()),
                    Sums.merge,
                    "iterations",
                )

            run.advance(one_pass, self.options.max_iter, self.options.tol)
            sums = one_pass(run.parameters)
        unnumbered = MixturePredictor(layout, run.parameters, np.arange(k))

        def tally(batch: Batch) -> list[object]:
            labels = unnumbered.predict(batch).labels
            sizes = np.bincount(labels, minlength=k)
            return [sizes, np.argsort(number_by_appearance(labels, k))[: np.count_nonzero(sizes)].tolist()]

        sizes, appearances = dataset.reduce(tally, merge_each(add), "summary")
        components = replace(unnumbered, labels=number_by_appearance(np.array(appearances), k))
        _warn_of_empty(k - int(np.count_nonzero(sizes)))
        figures = self._figures(dataset, run, sums, components, criteria)
        return Clustering(k, None, components, figures, sizes=sizes[np.argsort(components.labels)])

    def trial_cost(self, batch: Batch, k: int) -> Cost:
        cost = self.cost(batch, k)
        return cost._replace(work=cost.work / fitting.THOROUGH.most * VIEWS)

    def trial_labels(
        self, batch: Batch, ks: Sequence[int], rng: np.random.Generator, trial: Trial
    ) -> list[Indices]:
        """Trials follow a real fit, and take its covariance."""
        everyone = Observations(batch.points, self._reading.layout)
        weighted = weighted_rows(batch, everyone.layout)
        if not len(weighted.rows):
            weighted = everyone
        seed = int(rng.integers(2**32))
        fitter = Fitter(weighted, self._reading.floors, ks[-1], seed, _TRIAL_ITERATIONS, TRIAL_TOL)
        labelings = []
        for k in ks:
            run = fitter.on_sample(min(k, len(weighted.rows)), self._covariance, fitting.HASTY)
            labels = everyone.posterior(run.parameters).labels
            number_by_appearance(labels, k)
            labelings.append(labels)
        return labelings


def _warn_of_empty(count: int) -> None:
    if count:
        warn(
            "empty_cluster",
            f"The last {count:,} of the clusters are no row's likeliest, so their size is 0. Lower `k`.",
        )
