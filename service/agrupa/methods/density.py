"""Density-based clustering: HDBSCAN, and DBSCAN where a radius is given."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from agrupa.context import Cost, current, hold, warn
from agrupa.errors import SEND_LESS, OptionError
from agrupa.kernels.density.dbscan import within_eps
from agrupa.kernels.density.hdbscan import excess_of_mass
from agrupa.kernels.density.neighbourhoods import NEIGHBOUR_WORK, buffer_bytes, index_of
from agrupa.kernels.density.reachability import listed_neighbours, reachability
from agrupa.kernels.hierarchy.build import BOX_COPIES
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Indices, indices
from agrupa.kernels.memory import Memory
from agrupa.methods.base import NOISE, Clustering, Method, Trial
from agrupa.methods.exemplars import Exemplars, choose_exemplars
from agrupa.methods.hierarchical import tree_cost
from agrupa.methods.job_memory import job_memory
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.metric import Metric
from agrupa.schemas.base import Answer, Array
from agrupa.schemas.clustering import ClusteringOptions, ClusteringResponse, Extra
from agrupa.schemas.examples import SHOPS

# scikit-learn's default for both `min_cluster_size` and `min_samples`.
_USUAL_COUNT = 5


class DensityRequest(ClusteringOptions):
    # The method finds the number of clusters, so these are no options of its own.
    k: ClassVar[None] = None  # type: ignore[misc]
    k_range: ClassVar[None] = None  # type: ignore[misc]
    screen_categories: ClassVar[bool] = False  # type: ignore[misc]

    min_cluster_size: int | None = Field(default=None, ge=2, lt=2**31)
    """HDBSCAN's smallest cluster. By default the square root of the number of rows, and at least 5."""
    min_samples: int | None = Field(default=None, ge=1, lt=2**31)
    """How many rows, itself included, make a row's neighbourhood dense. More gives more noise. By default
    `min_cluster_size` if that is given, and else 5."""
    eps: float | None = Field(default=None, gt=0)
    """Run DBSCAN with this radius, in the measure's own units, after any scaling."""
    include: list[Literal[Extra]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""


class DensityFigures(Answer):
    algorithm: Literal["hdbscan", "dbscan"]
    min_samples: int
    min_cluster_size: int | None = None
    eps: float | None = None
    strength: Array[float | None] | None = None
    """HDBSCAN: how firmly each row belongs to its cluster, from 0 for noise to 1; scikit-learn's `probabilities_`."""
    core_rows: Array[int] | None = None
    """DBSCAN: the rows with `min_samples` rows within `eps`."""


class DensityResponse(DensityFigures, ClusteringResponse):
    pass


class _Counts(NamedTuple):
    """The two parameters that count rows. DBSCAN ignores the first."""

    min_cluster_size: int
    min_samples: int


def _number_clusters(labels: Indices) -> int:
    """Renumber the clusters in place, in order of first appearance. Returns how many there are."""
    is_member = labels != NOISE
    members = labels[is_member]
    if not len(members):
        return 0
    number_by_appearance(members, int(members.max()) + 1)
    labels[is_member] = members
    return int(members.max()) + 1


def _labels_and_core(batch: Batch, eps: float, min_samples: int, memory: Memory) -> tuple[Indices, Indices]:
    """DBSCAN's labels, and the positions of its core rows."""
    index = index_of(batch.space, memory)
    reach = reachability(index, min_samples)
    return within_eps(index, reach, eps, min_samples), np.flatnonzero(reach.cores <= eps)


class Density(Method[DensityRequest]):
    """HDBSCAN (Campello, Moulavi and Sander 2013) and DBSCAN (Ester, Kriegel, Sander and Xu 1996)."""

    name = "density"
    title = "Density clustering"
    summary = "Clusters of any shape, and noise"
    description = (
        "HDBSCAN or, with `eps`, DBSCAN, under any measure. It finds the number of clusters itself. "
        "Rows in no dense region are noise, with the label −1."
    )
    example = {"data": SHOPS, "scale": "zscore", "min_cluster_size": 4}
    request = DensityRequest
    response = DensityResponse
    predictor = Exemplars
    finds_noise = True
    # Thin shapes fall apart in small resamples.
    trial_rows = 2_500

    def __init__(self, options: DensityRequest, metric: Metric) -> None:
        super().__init__(options, metric)
        # Of the table that was fitted, which resamples are scaled from.
        self._row_count = 0
        self._core_share = 0.0

    @classmethod
    def requested_k(cls, options: DensityRequest) -> None:
        if options.eps is not None and options.min_cluster_size is not None:
            raise OptionError(
                "`min_cluster_size` is for HDBSCAN, and `eps` for DBSCAN. Give only one.",
                option="min_cluster_size",
            )

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in ("min_cluster_size", "min_samples", "eps")}

    def _counts(self, count: int) -> _Counts:
        """As given, or else the defaults for a table of `count` rows."""
        options = self.options
        size = options.min_cluster_size or max(_USUAL_COUNT, round(count**0.5))
        # Were it to follow the default size, it would blur thin clusters, and take longer for every row.
        samples = options.min_cluster_size or _USUAL_COUNT
        if options.eps is None and options.min_cluster_size is None:
            samples = min(samples, count)
        return _Counts(size, options.min_samples or samples)

    def cost(self, batch: Batch, k: int) -> Cost:
        # The search claims its own memory. This is for the labels, and the figures that go with them.
        return costs.copies(3, len(batch), 1)

    def trial_cost(self, batch: Batch, k: int) -> Cost:
        # A resample is small, so its index is claimed ahead, at its largest.
        return self._search_cost(batch).plus(costs.copies(BOX_COPIES, *batch.points.shape))

    def _search_cost(self, batch: Batch) -> Cost:
        count = len(batch)
        samples = min(self._counts(count).min_samples, count)
        lists = costs.copies(2, count, listed_neighbours(samples))
        buffers = Cost(current().most_threads * buffer_bytes(samples), NEIGHBOUR_WORK * samples * count)
        return tree_cost(batch.space, "single")._replace(advice=SEND_LESS).plus(lists).plus(buffers)

    def _hdbscan(self, batch: Batch, counts: _Counts) -> Clustering:
        count = len(batch)
        if counts.min_samples > count:
            option = "min_samples" if self.options.min_samples else "min_cluster_size"
            raise OptionError(
                f"`{option}` is {counts.min_samples:,}, but the table has only {count:,} rows.", option=option
            )
        with job_memory(self._search_cost(batch)) as memory:
            labels, strengths, heights = excess_of_mass(
                reachability(index_of(batch.space, memory), counts.min_samples).tree, counts.min_cluster_size
            )
        k = _number_clusters(labels)
        # A new row may lie as far from a cluster as its loosest member does. Noise fills the last entry.
        radii = np.zeros(k + 1)
        np.maximum.at(radii, labels, heights)
        figures = DensityFigures(
            algorithm="hdbscan",
            min_samples=counts.min_samples,
            min_cluster_size=counts.min_cluster_size,
            strength=batch.rows.spread(strengths),
        )
        return Clustering(k, labels, choose_exemplars(batch, labels, k, radii[:k]), figures)

    def _dbscan(self, batch: Batch, eps: float, min_samples: int) -> Clustering:
        labels = indices(len(batch), NOISE)
        core = indices(0)
        if min_samples <= len(batch):
            with job_memory(self._search_cost(batch)) as memory:
                labels, core = _labels_and_core(batch, eps, min_samples, memory)
        self._core_share = len(core) / len(batch)
        k = _number_clusters(labels)
        figures = DensityFigures(
            algorithm="dbscan", min_samples=min_samples, eps=eps, core_rows=batch.rows.numbers()[core]
        )
        return Clustering(k, labels, choose_exemplars(batch, labels, k, np.full(k, eps), core), figures)

    def fit(self, batch: Batch, k: int | None) -> Clustering:
        self._row_count = len(batch)
        counts = self._counts(len(batch))
        if self.options.eps is None:
            clustering = self._hdbscan(batch, counts)
            advice = "The rows may be one group or none; or try a lower `min_cluster_size` or `min_samples`."
        else:
            clustering = self._dbscan(batch, self.options.eps, counts.min_samples)
            advice = "Try a higher `eps` or a lower `min_samples`."
        hold(costs.returned(batch.rows.sent, "some rows"))
        if clustering.k == 0:
            warn("all_noise", f"No cluster was found, so every row is noise and there is no model. {advice}")
        return clustering

    def trial_labels(
        self, batch: Batch, ks: Sequence[int], rng: np.random.Generator, trial: Trial
    ) -> list[Indices]:
        """The labels of a resample of the fitted table, with the parameters scaled to its fewer rows."""
        if trial != "resample":
            raise OptionError("The elbow plot needs a clustering method that takes `k`.", option="plots")
        share = len(batch) / self._row_count
        size, samples = self._counts(self._row_count)
        # Only a row's neighbours thin out, not the row itself. Very few would let chance gaps split clusters.
        scaled = 1 + round(share * (samples - 1))
        samples = min(max(scaled, min(samples, _USUAL_COUNT)), len(batch))
        index = index_of(batch.space)
        reach = reachability(index, samples)
        if self.options.eps is None:
            labels = excess_of_mass(reach.tree, max(2, round(share * size))).labels
        else:
            # Where `min_samples` cannot fall far enough, the radius grows until as many of the rows are core.
            eps = max(self.options.eps, float(np.quantile(reach.cores, self._core_share)))
            labels = within_eps(index, reach, eps, samples)
        _number_clusters(labels)
        return [labels for _ in ks]
