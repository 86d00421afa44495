"""What a clustering method is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from agrupa.context import Cost, collect_warnings, reserve, scope
from agrupa.errors import OptionError
from agrupa.kernels.density.hdbscan import NOISE as NOISE
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.methods.predictors import Predictor, Prototypes
from agrupa.methods.warm_start import WarmStart, warm_start
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measures import Measure
from agrupa.prepare.metric import Metric
from agrupa.schemas.base import Answer
from agrupa.schemas.clustering import ClusteringOptions, ClusteringResponse

# Why a small table is being clustered: for the sweep over k, or as a resample.
Trial = Literal["sweep", "resample"]
Own = TypeVar("Own", bound=ClusteringOptions)


@dataclass(frozen=True)
class Clustering:
    """What a fit found. Arrays go by the positions of the rows that were clustered."""

    # None for a tree that is not cut.
    k: int | None
    # From 0 to k − 1, or NOISE. None where the rows are not in memory: the predictor then gives them.
    labels: Indices | None
    predictor: Predictor | None = None
    # The response's fields that are the method's own.
    figures: Answer | None = None
    # rows × k: the probability of each cluster.
    memberships: Matrix | None = None
    # The row that stands for each cluster, if the method has chosen one.
    medoids: Indices | None = None
    tree: Tree | None = None
    cut_height: float | None = None
    # Each cluster's number of rows, where there are no `labels` to count.
    sizes: Indices | None = None

    def reordered(self, order: Indices) -> "Clustering":
        """With the cluster `order[0]` first, and so on."""
        numbers = np.argsort(order)
        return replace(
            self,
            labels=None if self.labels is None else np.append(numbers, NOISE)[self.labels],
            predictor=self.predictor and self.predictor.renumbered(numbers),
            figures=self.figures and self.figures.reordered(order),
            memberships=None if self.memberships is None else self.memberships[:, order],
            medoids=None if self.medoids is None else self.medoids[order],
            sizes=None if self.sizes is None else self.sizes[order],
        )


class OwnChoice(NamedTuple):
    """A k that a method chose by its own criterion. `reason` completes "k = 3: …"."""

    k: int
    reason: str


class SoftPredictor(Predictor):
    """One that also gives probabilities."""

    @abstractmethod
    def memberships(self, batch: Batch) -> Matrix:
        """rows × k: the probability of each cluster, for at least one row."""


class Method(ABC, Generic[Own]):
    """One request's use of a method. A subclass must give the first block of attributes, `cost` and `fit`."""

    # Its endpoint, and its name in sentences.
    name: ClassVar[str]
    title: ClassVar[str]
    # For the API's documents: a line, a few more, and a request that works.
    summary: ClassVar[str]
    description: ClassVar[str]
    example: ClassVar[dict[str, Any]]
    request: ClassVar[type[ClusteringOptions]]
    response: ClassVar[type[ClusteringResponse]]

    predictor: ClassVar[type[Predictor]] = Prototypes
    # Whether it may leave rows in no cluster.
    finds_noise: ClassVar[bool] = False
    # Whether its fits heed `Batch.weights`. If not, it refuses them.
    takes_weights: ClassVar[bool] = False
    # Whether it fits and labels rows by the cells that they have, under `missing` auto.
    integrates_gaps: ClassVar[bool] = False
    # Whether it refuses precomputed distances, and whether it has `fit_in_batches`.
    needs_table: ClassVar[bool] = False
    reads_in_batches: ClassVar[bool] = False
    # The most rows in a sweep over k, and half the most in each of the many resamples: a fraction of a second in all.
    sweep_rows: ClassVar[int] = 10_000
    trial_rows: ClassVar[int] = 1_000

    def __init__(self, options: Own, metric: Metric) -> None:
        self.options = options
        self.metric = metric
        # In a refit: the labels that the previous model gives a batch.
        self.previous_labels: Callable[[Batch], Indices] | None = None

    def warm_start(self, batch: Batch, k: int) -> WarmStart | None:
        """In a refit, k clusters of the batch's rows for `fit` to start from."""
        return None if self.previous_labels is None else warm_start(batch, self.previous_labels(batch), k)

    def settings(self) -> dict[str, Any]:
        """After a fit: the fields of `FitOptions` that are its own."""
        return {}

    @classmethod
    def requested_k(cls, options: Own) -> int | Literal["auto"] | None:
        """The number of clusters that the options ask for. Raises if they contradict each other."""
        if options.k is None:
            raise OptionError('Give `k`: the number of clusters, or "auto".', option="k")
        return options.k

    @classmethod
    def needs_euclidean(cls, options: Own) -> bool:
        """Whether it works on means and sums of squares."""
        return False

    @classmethod
    def minds_scale(cls, options: Own) -> bool:
        """Whether a column with a far larger spread decides its clusters."""
        return True

    @classmethod
    def takes_metric(cls, options: Own, name: str, measure: Measure) -> bool:
        """Whether it can work under a measure."""
        return measure.is_euclidean or not cls.needs_euclidean(options)

    @classmethod
    def not_euclidean(cls, options: Own, metric: str) -> OptionError:
        """The refusal of a measure that it does not take."""
        way = "For categories, set `encode` to onehot, or use" if metric == "gower" else "Use"
        return OptionError(
            f"{cls.title} needs a Euclidean measure on numbers, and {metric} is not one. {way} /kmedoids, which "
            "takes any measure.",
            option="metric",
        )

    @abstractmethod
    def cost(self, batch: Batch, k: int) -> Cost:
        """What `fit` takes while it runs."""

    @abstractmethod
    def fit(self, batch: Batch, k: int | None) -> Clustering:
        """Cluster the batch's points. In a trial the batch has no table."""

    def choose_k(self, dataset: Dataset, low: int, high: int) -> OwnChoice | None:
        """For `k` auto, a k in this range, if the method has a criterion of its own. The fit with that k follows."""
        return None

    def fit_in_batches(self, dataset: Dataset, k: int) -> Clustering:
        """Cluster a dataset that is not in memory, if the method `reads_in_batches`."""
        raise OptionError(f"{self.title} needs all rows in memory.", option="source")

    def run(self, batch: Batch, k: int | None) -> Clustering:
        """`fit`, with its cost reserved."""
        with reserve(self.cost(batch, k or 1)):
            return self.fit(batch, k)

    def trial_cost(self, batch: Batch, k: int) -> Cost:
        """What `trial_labels` takes for each k, up to this one."""
        return self.cost(batch, k)

    def trial_labels(
        self, batch: Batch, ks: Sequence[int], rng: np.random.Generator, trial: Trial
    ) -> list[Indices]:
        """Labels for each of the rising `ks`, or for as many clusters as there are distinct rows.

        This makes the real fit each time. A method overrides it only to share work between the ks, or to search
        less hard, since one request runs hundreds of trials.
        """
        most = count_distinct(batch.space.rows, ks[-1])
        with collect_warnings(), scope():
            fits = [self.fit(batch, min(k, most)) for k in ks]
        return [np.asarray(fit.labels) for fit in fits]

    def tree(self, batch: Batch) -> Tree | None:
        """The tree of all rows, if the method's clusterings are the cuts of one."""
        return None


def check_row_count(k: int, count: int) -> None:
    """Refuse more clusters than rows."""
    if k > count:
        raise OptionError(f"`k` is {k:,}, but the table has only {count:,} rows.", option="k")


def distinct_rows(batch: Batch, enough: int) -> int:
    """How many different points there are, or `enough` if there are more."""
    if batch.metric.name != "gower":
        return count_distinct(batch.points, enough)
    # Gower's points lie from 0 up, and its gaps count as equal. Finding those takes a few masks beside the copy.
    with reserve(costs.copies(1.5, *batch.points.shape)._replace(work=0)):
        return count_distinct(np.nan_to_num(batch.points, nan=-1.0), enough)


def check_distinct(batch: Batch, k: int) -> None:
    """Refuse more clusters than different points."""
    distinct = distinct_rows(batch, k)
    if distinct < k:
        raise OptionError(f"`k` is {k:,}, but the table has only {distinct:,} distinct rows.", option="k")


def check_weighted_rows(batch: Batch, k: int) -> None:
    """Refuse more clusters than different points with a weight above 0."""
    if batch.weights is None or batch.weights.all():
        return
    with reserve(costs.copies(2, *batch.points.shape)):
        distinct = distinct_rows(Batch.of_points(batch.points[batch.weights > 0], batch.metric), k)
    if distinct < k:
        raise OptionError(
            f"`k` is {k:,}, but only {distinct:,} distinct rows have a weight above 0.", option="k"
        )
