"""k-means: Lloyd's iterations from a given start, from restarts, or from a search for the lowest WCSS."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from agrupa.context import Cost, collect_warnings, current, hold, scope, warn
from agrupa.errors import OptionError
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices, Matrix, Vector, indices
from agrupa.kernels.partition.batched_lloyd import BatchedFit, batched_lloyd, with_far_groups
from agrupa.kernels.partition.iterations import lloyd
from agrupa.kernels.partition.lloyd import Run, start_run
from agrupa.kernels.partition.nearest_centres import block_count, nearest_centres, row_work
from agrupa.kernels.partition.product_filter import pays
from agrupa.kernels.partition.search import SAMPLE_PER_CLUSTER, SMALL_TABLE, quick_centres, seeded_rows
from agrupa.kernels.partition.sweep import careful_labelings
from agrupa.kernels.statistics.moments import group_moments
from agrupa.methods.base import Clustering, Method, Trial, check_distinct, check_weighted_rows
from agrupa.methods.kmeans_figures import KMeansFigures, Totals, clustering_of
from agrupa.methods.kmeans_starts import Starter, repeated_rows, stand_in_count, starter, weighted_starter
from agrupa.methods.predictors import Prototypes
from agrupa.parallel import parallel_map
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.measures import Measure
from agrupa.prepare.pipeline import points_from_original_units
from agrupa.schemas.clustering import ClusteringOptions, ClusteringResponse, Extra
from agrupa.schemas.examples import SHOPS
from agrupa.schemas.table import DestinationOptions, Number, RowNumber

_SEEDED = ("k-means++", "random", "spread")
# As scikit-learn makes for random starts.
_DEFAULT_RESTARTS = 10
# With weights, each search sees them rounded in another way. On a small table that can change the optimum.
_WEIGHTED_SEARCHES = 4
# A refit leaves the previous clusters only for a WCSS below this share of theirs.
_FAR_BETTER = 0.9
# For each row, a run holds five numbers. Seeding and breathing hold two more, and drawing by weight as many.
_RUN_BYTES_PER_ROW = 40
_SEEDING_BYTES_PER_ROW = 16
# Centres are held some thirty times over: in runs, splits and sketches, and as the moments of the figures.
_BYTES_PER_CENTRE_VALUE = 244


class KMeansRequest(DestinationOptions, ClusteringOptions):
    init: (
        Literal["k-means++", "random", "spread", "hierarchical"] | list[list[Number]] | list[Number] | None
    ) = None
    """How to start, or centroids in original units. Left out, the service searches for the lowest WCSS."""
    init_rows: list[RowNumber] | None = Field(default=None, min_length=1)
    """Input rows to start from."""
    n_init: int | None = Field(default=None, ge=1, le=10_000)
    """Restarts: 10 by default for k-means++, random and spread; 4 for the search on a small table with
    weights; else 1."""
    min_seed_distance: float | None = Field(default=None, ge=0)
    """For `spread`, in scaled units. Left out, each seed is the row farthest from those before."""
    max_iter: int = Field(default=300, ge=1, le=1_000_000)
    tol: float = Field(default=0, ge=0, le=1e30)
    """Stop once the centroids' squared moves sum to less than this share of the mean column variance."""
    include: list[Literal[Extra, "steps"]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""

    @property
    def given_start(self) -> list[Any] | None:
        """The rows or centroids to start from, if there are any."""
        return self.init_rows or (self.init if isinstance(self.init, list) else None)


class KMeansResponse(KMeansFigures, ClusteringResponse):
    destination: str | None = None


def _small_shift(dataset: Dataset, tol: float) -> float:
    """The summed squared move of the centres below which to stop, as in scikit-learn."""
    if not tol:
        return 0.0
    moments = dataset.moments_of(lambda batch: batch.points)
    return tol * float(moments.squares.mean()) / float(moments.size[0, 0])


def run_memory(count: int, width: int, k: int) -> float:
    """Lloyd's iterations hold a few numbers for each row, sums for each block, and on wide tables a float32 copy."""
    is_filtered = pays(count, width, k)
    singles = 4 * count * width if is_filtered else 0
    sums = costs.FLOAT_BYTES * block_count(count, width, k, is_filtered)
    return _RUN_BYTES_PER_ROW * count + (sums + _BYTES_PER_CENTRE_VALUE) * k * (width + 1) + singles


class KMeans(Method[KMeansRequest]):
    """Lloyd (1982), exactly: from the same start, its labels and iterations are scikit-learn's."""

    name = "kmeans"
    title = "k-means"
    summary = "A k-means clustering"
    description = (
        "With no `init`, searches for the lowest WCSS. "
        "With given centroids or rows, makes one plain Lloyd run. With `metric` cosine, it is spherical k-means."
    )
    example = {"data": SHOPS, "k": 3, "scale": "zscore"}
    request = KMeansRequest
    response = KMeansResponse
    needs_table = True
    reads_in_batches = True
    takes_weights = True

    @classmethod
    def requested_k(cls, options: KMeansRequest) -> int | Literal["auto"] | None:
        given = options.given_start
        if options.init_rows and options.init is not None:
            raise OptionError("Give `init` or `init_rows`, not both.", option="init_rows")
        if options.min_seed_distance is not None and options.init != "spread":
            raise OptionError("`min_seed_distance` belongs to `init` spread.", option="min_seed_distance")
        if given is None:
            return super().requested_k(options)
        if not given or options.k not in (None, len(given)):
            raise OptionError(
                f"`k` is {options.k}, but {len(given)} starting centroids were given.", option="k"
            )
        return len(given)

    @classmethod
    def needs_euclidean(cls, options: KMeansRequest) -> bool:
        return True

    @classmethod
    def takes_metric(cls, options: KMeansRequest, name: str, measure: Measure) -> bool:
        return measure.is_euclidean or name == "cosine"

    def _runs(self, batch: Batch) -> int:
        options = self.options
        if options.given_start or options.init == "hierarchical":
            return 1
        if options.n_init:
            return options.n_init
        if options.init in _SEEDED:
            return _DEFAULT_RESTARTS
        return _WEIGHTED_SEARCHES if batch.weights is not None and len(batch) <= SMALL_TABLE else 1

    def _memory(self, batch: Batch, k: int) -> float:
        count = len(batch)
        width: int = batch.points.shape[1]
        row_bytes = costs.FLOAT_BYTES * width
        each_run = run_memory(count, width, k)
        if self.options.given_start:
            return each_run
        each_run += _SEEDING_BYTES_PER_ROW * count
        # Seeding lays out the rows that it draws from: all of them, or the search's own copy of a sample.
        seeded = count if self.options.init else seeded_rows(count, k)
        laid_out = row_bytes * (count if seeded == count else 2 * seeded)
        at_once = min(self._runs(batch), current().most_threads)
        if batch.weights is not None:
            # Each run draws repeated rows of its own.
            each_run += stand_in_count(count) * (row_bytes + _SEEDING_BYTES_PER_ROW)
        if batch.weights is None and self.options.init:
            return at_once * each_run + laid_out
        return at_once * (each_run + laid_out)

    def cost(self, batch: Batch, k: int) -> Cost:
        count, width = batch.points.shape
        k = min(k, count)
        # The search is worth about ten runs, and a run about fifteen passes.
        runs = self._runs(batch)
        if not self.options.given_start and self.options.init not in _SEEDED:
            runs *= 10
        work = runs * (30_000 + 15 * count * row_work(width, k))
        return Cost(self._memory(batch, k), work, "Lower `k`, or send fewer rows.")

    def _given_centres(self, dataset: Dataset) -> Matrix:
        if self.options.init_rows:
            return dataset.points_of(self.options.init_rows, "init_rows")
        width = len(dataset.preprocessor.step(Coding).names)
        rows = [row if isinstance(row, list) else [row] for row in self.options.given_start or ()]
        if {len(row) for row in rows} != {width}:
            raise OptionError(
                f"Each centroid in `init` needs {width} numbers: one for each feature.", option="init"
            )
        return points_from_original_units(dataset.preprocessor, np.array(rows, float))

    @property
    def _on_sphere(self) -> bool:
        return self.metric.name == "cosine"

    def _starter(self, batch: Batch, k: int) -> Starter:
        options = self.options
        assert not isinstance(options.init, list)
        if batch.weights is None:
            return starter(batch.points, k, options.init, options.min_seed_distance)
        return weighted_starter(batch.points, batch.weights, k, options.init, options.min_seed_distance)

    def _new_run(self, batch: Batch, centres: Matrix) -> Run:
        return start_run(batch.points, centres, batch.weights, self._on_sphere)

    def _best_start(self, batch: Batch, k: int, small_shift: float) -> Matrix:
        """Only the starts are kept, and the best is run again: that bounds the memory of many restarts."""
        if self.options.given_start:
            return self._given_centres(InMemory(batch))
        points = batch.points
        start = self._starter(batch, k)

        def start_of(run: int) -> Matrix:
            return start(np.random.default_rng([self.options.seed, run]))

        def wcss_and_start(centres: Matrix) -> tuple[float, Matrix]:
            labels = lloyd(self._new_run(batch, centres), self.options.max_iter, small_shift).labels
            return float(group_moments(points, labels, k, batch.weights).squares.sum()), centres

        runs = self._runs(batch)
        warm = None if self.options.init else self.warm_start(batch, k)
        if runs == 1 and warm is None:
            return start_of(0)
        tried = parallel_map(
            lambda run: wcss_and_start(start_of(run)), range(runs), runs * points.size * k, "restarts"
        )
        least, best = min(tried, key=lambda outcome: outcome[0])
        if warm is None:
            return best
        # The rows that do not count form a last group.
        labels = indices(len(batch), k)
        labels[warm.rows] = warm.labels
        means = group_moments(points, labels, k + 1, batch.weights).mean[:k]
        if self._on_sphere:
            means /= np.maximum(np.linalg.norm(means, axis=1, keepdims=True), np.finfo(float).tiny)
        warm_wcss, _ = wcss_and_start(means)
        return best if least < _FAR_BETTER * warm_wcss else means

    def fit(self, batch: Batch, k: int | None) -> Clustering:
        assert k
        check_distinct(batch, k)
        check_weighted_rows(batch, k)
        small_shift = _small_shift(InMemory(batch), self.options.tol)
        steps: list[Totals] = []

        def record(run: Run) -> None:
            hold(costs.returned(2 * run.centres.size, "`steps`"))
            steps.append(Totals.of(batch, run.labels, run.labels, k))

        start = self._best_start(batch, k, small_shift)
        watch = record if self.options.includes("steps") else None
        fit = lloyd(self._new_run(batch, start), self.options.max_iter, small_shift, watch)
        totals = Totals.of(batch, fit.labels, fit.members, k)
        clustering = clustering_of(
            fit.centres, totals, fit.iterations, fit.converged, bool(self.options.given_start), steps
        )
        assert isinstance(clustering.predictor, Prototypes)
        labels = fit.labels if self.options.given_start else clustering.predictor.labels[fit.labels]
        return replace(clustering, labels=labels)

    def _batched_fit(self, dataset: Dataset, start: Matrix, looks_for_far_groups: bool) -> BatchedFit | None:
        small_shift = _small_shift(dataset, self.options.tol)
        resident = dataset.for_many_passes()

        def reduce(task: Callable[[Matrix, Vector | None], Any], merge: Callable[[Any, Any], Any]) -> Any:
            return resident.reduce(lambda batch: task(batch.points, batch.weights), merge, "seeding")

        if looks_for_far_groups:
            start = with_far_groups(reduce, start, np.random.default_rng(self.options.seed))
        return batched_lloyd(reduce, start, self.options.max_iter, small_shift, self._on_sphere)

    def _iterate_in_batches(self, dataset: Dataset, start: Matrix, looks_for_far_groups: bool) -> Clustering:
        k = len(start)
        with scope():
            fit = self._batched_fit(dataset, start, looks_for_far_groups)
        if fit is None:
            raise OptionError(f"`k` is {k:,}, but the source has fewer distinct rows.", option="k")

        def totals_of(batch: Batch) -> Totals:
            labels, _, _ = nearest_centres(batch.points, fit.centres)
            members = labels
            if not np.array_equal(fit.centres, fit.previous):
                members, _, _ = nearest_centres(batch.points, fit.previous)
            return Totals.of(batch, labels, members, k)

        totals = dataset.reduce(totals_of, Totals.merge, "summary")
        return clustering_of(fit.centres, totals, fit.iterations, fit.settled, bool(self.options.given_start))

    def fit_in_batches(self, dataset: Dataset, k: int) -> Clustering:
        if self.options.given_start:
            return self._iterate_in_batches(dataset, self._given_centres(dataset), looks_for_far_groups=False)
        sample = dataset.in_memory(self.options.seed, at_least=SAMPLE_PER_CLUSTER * k)
        if len(sample) == dataset.count:
            return replace(self.run(sample, k), labels=None)
        warn(
            "sampled",
            f"The start came from a seeded sample of {len(sample):,} rows. The iterations used all rows.",
        )
        with collect_warnings():
            start = self.run(sample, k).predictor
        assert isinstance(start, Prototypes)
        return self._iterate_in_batches(dataset, start.points, looks_for_far_groups=self.options.init is None)

    def trial_cost(self, batch: Batch, k: int) -> Cost:
        count, width = batch.points.shape
        return Cost(costs.FLOAT_BYTES * count * (3 * width + 20), 30 * count * row_work(width, k))

    def _weighted_trial(self, batch: Batch, weights: Vector, k: int, rng: np.random.Generator) -> Indices:
        k = min(k, count_distinct(batch.points[weights > 0], k)) if weights.any() else 1
        if k == 1:
            return np.zeros(len(batch), np.int64)
        start = quick_centres(repeated_rows(batch.points, weights, k, rng), k, rng)
        return lloyd(self._new_run(batch, start), self.options.max_iter).labels

    def trial_labels(
        self, batch: Batch, ks: Sequence[int], rng: np.random.Generator, trial: Trial
    ) -> list[Indices]:
        if batch.weights is not None:
            return [self._weighted_trial(batch, batch.weights, k, rng) for k in ks]
        return careful_labelings(batch.space, ks, rng)
