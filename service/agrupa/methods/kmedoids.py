"""k-medoids: clusters around real rows, under any measure."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field

from agrupa.context import Cost, current, warn
from agrupa.kernels.distances.space import pair_work
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Indices
from agrupa.kernels.partition import medoids
from agrupa.kernels.partition.prototypes import central_rows
from agrupa.kernels.statistics.moments import for_kernel
from agrupa.methods.base import (
    Clustering,
    Method,
    Trial,
    check_distinct,
    check_row_count,
    check_weighted_rows,
)
from agrupa.methods.predictors import Prototypes
from agrupa.prepare.batch import Batch
from agrupa.schemas.base import Answer, Array
from agrupa.schemas.clustering import ClusteringOptions, ClusteringResponse, Extra
from agrupa.schemas.examples import MIXED_SHOPS

# Below this many rows, restarts are so cheap that the sweep makes five, not two.
_FEW_ROWS = 500
# A label and a distance under the best medoids, their rival's and the last ones', and as much to seed them.
_BYTES_PER_ROW = 64
# A refit swaps the previous clusters' medoids only for a total distance below this share of theirs.
_FAR_BETTER = 0.95


class KMedoidsRequest(ClusteringOptions):
    n_init: int | None = Field(default=None, ge=1, le=1_000)
    """Restarts: by default 30 on small tables, down to 1 on large ones. Above 20,000 rows, samples."""
    include: list[Literal[Extra]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""


class KMedoidsFigures(Answer):
    medoids: Array[int]
    """The input row at the centre of each cluster."""
    total_distance: float
    """From every row to its medoid, times any weight."""

    def reordered(self, order: Indices) -> Self:
        return self.updated(medoids=np.asarray(self.medoids)[order])


class KMedoidsResponse(KMedoidsFigures, ClusteringResponse):
    pass


def _cost(batch: Batch, k: int, restarts: int) -> Cost:
    space = batch.space
    searched = medoids.EXACT_ROWS if medoids.needs_samples(len(batch), k) else len(batch)
    # A running search holds each row's distance to every medoid; about three passes over the pairs settle it.
    searching = min(restarts, current().most_threads) * searched * (8 * k + 100)
    work = 3 * searched**2 * pair_work(space) + 5 * k * k * searched + 3e5 * k
    # A sample is copied and laid out, and so are the rows with a weight above 0, unless all have one.
    copied = medoids.SAMPLE_ROWS + k if searched < len(batch) else 0
    if batch.weights is not None and not batch.weights.all():
        copied += len(batch)
    memory = searching + 2 * copied * space.rows[0].nbytes + _BYTES_PER_ROW * len(batch)
    return Cost(memory, restarts * work, "Lower `k`, or use /kmeans.")


class KMedoids(Method[KMedoidsRequest]):
    """PAM (Kaufman and Rousseeuw 1990), with FasterPAM's swaps."""

    name = "kmedoids"
    title = "k-medoids"
    summary = "A k-medoids clustering"
    description = (
        "PAM's clusters around real rows, under any measure. "
        "Above 20,000 rows it works from samples, and says so."
    )
    example = {"data": MIXED_SHOPS, "k": 3}
    request = KMedoidsRequest
    response = KMedoidsResponse
    takes_weights = True
    # Its time is quadratic in the rows.
    sweep_rows = 3_000
    trial_rows = 600

    def cost(self, batch: Batch, k: int) -> Cost:
        return _cost(batch, min(k, len(batch)), self.options.n_init or medoids.default_restarts(batch.space))

    def fit(self, batch: Batch, k: int | None) -> Clustering:
        assert k
        check_row_count(k, len(batch))
        check_distinct(batch, k)
        check_weighted_rows(batch, k)
        weights = for_kernel(batch.weights)
        restarts = self.options.n_init
        if medoids.needs_samples(len(batch), k):
            warn(
                "sampled",
                f"The table has more than {medoids.EXACT_ROWS:,} rows, so medoids were chosen on "
                f"{restarts or medoids.SAMPLES} samples of {medoids.SAMPLE_ROWS:,}. Every row was then assigned "
                "to its nearest medoid.",
            )
        start = None
        if warm := self.warm_start(batch, k):
            start = warm.rows[central_rows(batch.bare(warm.rows).space, warm.labels, k)]
        rng = np.random.default_rng(self.options.seed)
        found = medoids.find_medoids(batch.space, k, restarts, rng, weights, start)
        if start is not None:
            continued = medoids.assign_to_medoids(batch.space, start)
            found = found if found.total(weights) < _FAR_BETTER * continued.total(weights) else continued
        # The model settles ties, so that it repeats the labels.
        labels = (
            Prototypes(batch.points[found.medoids], np.arange(k)).predict(batch.but(stand_ins=None)).labels
        )
        labels[found.medoids] = np.arange(k)
        numbers = number_by_appearance(labels, k)
        by_cluster = found.medoids[np.argsort(numbers)]
        figures = KMedoidsFigures(medoids=batch.rows.number(by_cluster), total_distance=found.total(weights))
        predictor = Prototypes(batch.points[found.medoids], numbers)
        return Clustering(k, labels, predictor, figures, medoids=by_cluster)

    def trial_cost(self, batch: Batch, k: int) -> Cost:
        return _cost(batch, k, restarts=1)

    def trial_labels(
        self, batch: Batch, ks: Sequence[int], rng: np.random.Generator, trial: Trial
    ) -> list[Indices]:
        restarts = 1
        if trial == "sweep":
            restarts = 5 if len(batch) < _FEW_ROWS else 2
        most = count_distinct(batch.space.rows, ks[-1])
        weights = for_kernel(batch.weights)
        if len(weights):
            most = max(1, min(most, int(np.count_nonzero(weights))))
        labelings = []
        for k in ks:
            if min(k, most) == 1:
                labelings.append(np.zeros(len(batch), np.int64))
            else:
                labelings.append(
                    medoids.find_medoids(batch.space, min(k, most), restarts, rng, weights).labels
                )
        return labelings
