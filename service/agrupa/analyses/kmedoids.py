"""/kmedoids"""

from functools import cache

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.clustering import Clustering, check_k, clustering_result
from agrupa.analyses.kmeans import check_distinct
from agrupa.analyses.opening import open_study
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study
from agrupa.context import warn
from agrupa.errors import OptionError
from agrupa.evaluate.methods import Method
from agrupa.evaluate.selection import checked_range, choose_k
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.partition.medoids import (
    EXACT_ROWS,
    SAMPLE_ROWS,
    SAMPLES,
    Medoids,
    default_restarts,
    find_medoids,
    needs_samples,
)
from agrupa.methods.models import Prototypes
from agrupa.operations.request import Request
from agrupa.schemas.clustering import ClusteringOptions
from agrupa.schemas.kmedoids import KMedoidsRequest

_METHOD = Method("kmedoids")


def cluster_by_medoids(study: Study, options: ClusteringOptions, restarts: int | None) -> Clustering:
    @cache
    def fit(k: int) -> Medoids:
        check_k(k, len(study.table))
        if study.recipe:
            check_distinct(np.nan_to_num(study.rows, nan=-1.0) if study.metric == "gower" else study.rows, k)
        costs.kmedoids(study.space, k, restarts or default_restarts(study.space))
        if needs_samples(len(study.table), k):
            warn(
                "sampled",
                f"The table has more than {EXACT_ROWS:,} rows, so medoids were chosen on "
                f"{restarts or SAMPLES} samples of "
                f"{SAMPLE_ROWS:,}. Every row was then assigned to its nearest medoid.",
            )
        return find_medoids(study.space, k, restarts, np.random.default_rng(options.seed))

    fields = (
        {"selection": choose_k(study, options, _METHOD, labels_at=lambda k: fit(k).labels)}
        if options.k == "auto"
        else {}
    )
    k = options.k if isinstance(options.k, int) else fields["selection"]["k"]
    found = fit(k)
    numbers = number_by_appearance(found.labels, k)
    medoids = found.medoids[np.argsort(numbers)]
    prototypes = Prototypes("kmedoids", study.rows[found.medoids], numbers) if study.recipe else None
    own = {"medoids": study.table.rows.number(medoids), "total_distance": found.distances.sum()}
    return Clustering(_METHOD, found.labels, k, prototypes, medoids, fields=own | fields)


def kmedoids(request: Request[KMedoidsRequest]) -> Result:
    options = request.options
    if options.k is None:
        raise OptionError('Give `k`: the number of clusters, or "auto".', option="k")
    checked_range(options)
    study = open_study(request)
    return clustering_result(
        study, cluster_by_medoids(study, options, options.n_init), options, options.include
    )
