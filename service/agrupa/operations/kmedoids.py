"""/kmedoids"""

from typing import Any

import numpy as np

from agrupa.compute.hierarchy.tree import number_by_appearance
from agrupa.compute.jit import Indices
from agrupa.compute.partition.medoids import default_restarts, find_medoids
from agrupa.errors import OptionError
from agrupa.formats.request import Request
from agrupa.formats.result import Result
from agrupa.operations import costs
from agrupa.operations.clustering import check_k, clustering_result
from agrupa.operations.kmeans import check_distinct
from agrupa.operations.opening import open_study
from agrupa.operations.study import Study
from agrupa.schemas.kmedoids import KMedoidsRequest


def cluster_by_medoids(
    study: Study, k: int, restarts: int | None, seed: int
) -> tuple[Indices, Indices, dict[str, Any]]:
    """The labels, each cluster's medoid among the kept rows, and the response's own fields."""
    check_k(k, len(study.table))
    if study.recipe:
        check_distinct(np.nan_to_num(study.rows, nan=-1.0) if study.metric == "gower" else study.rows, k)
    costs.kmedoids(study.space, k, restarts or default_restarts(study.space))
    found = find_medoids(study.space, k, restarts, np.random.default_rng(seed))
    medoids = found.medoids[np.argsort(number_by_appearance(found.labels, k))]
    return (
        found.labels,
        medoids,
        {"medoids": study.table.input_row(medoids), "total_distance": found.distances.sum()},
    )


def kmedoids(request: Request[KMedoidsRequest]) -> Result:
    options = request.options
    if options.k is None:
        raise OptionError("Give `k`, the number of clusters.", option="k")
    study = open_study(request)
    labels, medoids, own = cluster_by_medoids(study, options.k, options.n_init, options.seed)
    return clustering_result(study, options, options.include, labels, len(medoids), own)
