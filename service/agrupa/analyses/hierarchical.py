"""/hierarchical"""

from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.clustering import Clustering, check_k, clustering_result
from agrupa.analyses.opening import open_study
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study
from agrupa.context import warn
from agrupa.errors import OptionError, TableError
from agrupa.evaluate.methods import Method
from agrupa.evaluate.selection import checked_range, choose_k
from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.hierarchy.linkages import GEOMETRIC
from agrupa.kernels.hierarchy.steps import reduced_matrices
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.partition.prototypes import central_rows
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity.cophenetic import cophenetic_distances
from agrupa.methods.models import Prototypes
from agrupa.operations.request import Request
from agrupa.prepare.measures import find_measure
from agrupa.schemas.hierarchical import HierarchicalRequest

MAX_STEP_ROWS = 100


def _schedule(study: Study, tree: Tree, linkage: str) -> list[dict[str, Any]]:
    count = len(study.table)
    names = [study.table.rows.id_of(row) for row in range(count)] + [
        f"step {step}" for step in range(1, count)
    ]
    power = 1 if study.space.kind == SQUARES else 2
    return [
        {
            "step": step,
            "left": names[int(left)],
            "right": names[int(right)],
            "height": height,
            "size": int(size),
        }
        | ({"sse_increase": height**power / 2} if linkage == "ward" else {})
        for step, (left, right, height, size) in enumerate(tree.matrix.tolist(), 1)
    ]


def _steps(study: Study, tree: Tree, linkage: str) -> list[dict[str, Any]]:
    names = [study.table.rows.id_of(row) for row in range(len(study.table))]
    return [
        {"step": step, "clusters": [[names[row] for row in rows] for rows in clusters], "matrix": matrix}
        for step, (clusters, matrix) in enumerate(reduced_matrices(study.space, tree, linkage), 1)
    ]


def _check_request(study: Study, options: HierarchicalRequest, linkage: str) -> None:
    count = len(study.table)
    if count < 2:
        raise TableError("A tree needs at least 2 rows.", option="data")
    if isinstance(options.k, int):
        check_k(options.k, count)
    if "steps" in options.include and (count > MAX_STEP_ROWS or linkage == "divisive"):
        raise OptionError(
            f"`steps` is for merging linkages on up to {MAX_STEP_ROWS} rows. Ask for `schedule`.",
            option="include",
        )
    for name, numbers in (
        ("cophenetic_distances", count**2 / 2),
        ("schedule", 12 * count),
        ("steps", count**3 / 3),
    ):
        if name in options.include:
            costs.returned(numbers, f"`{name}`")
    costs.tree(study.space, linkage)


def check_measure(metric: str, p: float | None, linkage: str | None) -> None:
    if linkage in GEOMETRIC and not find_measure(metric, p or 2).is_euclidean:
        raise OptionError(
            f"{linkage} linkage needs a Euclidean measure, and {metric} is not one. Use `linkage` average or "
            "complete; or `metric` euclidean, with `encode` for any categories.",
            option="linkage",
        )


def _cut(study: Study, clustering: Clustering, tree: Tree, k: int) -> None:
    """A tree has no rule for new rows, so its model takes each cluster's centroid or medoid."""
    clustering.k, clustering.labels = k, tree.cut(k)
    if study.is_euclidean:
        centres = group_moments(study.rows, clustering.labels, k).mean
        clustering.prototypes = Prototypes("hierarchical", centres, np.arange(k))
    elif study.recipe:
        clustering.medoids = central_rows(study.space, clustering.labels, k)
        clustering.prototypes = Prototypes("hierarchical", study.rows[clustering.medoids], np.arange(k))


def cluster_by_tree(study: Study, options: HierarchicalRequest) -> Clustering:
    linkage = options.linkage or ("ward" if study.is_euclidean else "average")
    _check_request(study, options, linkage)
    if linkage in GEOMETRIC and study.recipe is None:
        warn("assumed_euclidean", f"{linkage} linkage took the given distances to be Euclidean, not squared.")
    tree = build_tree(study.space, linkage)
    if tree.has_inversions:
        warn(
            "inversions",
            f"Some merges are lower than earlier ones, as {linkage} linkage allows. Cuts go by merge order.",
        )
    fields: dict[str, Any] = {"linkage": linkage, "linkage_matrix": tree.matrix, "leaf_order": tree.layout[0]}
    clustering = Clustering(Method(linkage), tree=tree, fields=fields)
    if options.height is not None:
        _cut(study, clustering, tree, tree.clusters_at(options.height))
    elif options.k:
        if options.k == "auto":
            fields["selection"] = choose_k(study, options, clustering.method, tree, tree.cut)
        k = options.k if isinstance(options.k, int) else fields["selection"]["k"]
        _cut(study, clustering, tree, k)
        if tree.cuts_a_tie(k):
            warn(
                "ambiguous_cut",
                f"The cut into {k} clusters falls between merges of equal height, so other cuts are as valid.",
            )
    if "schedule" in options.include:
        fields["schedule"] = _schedule(study, tree, linkage)
    if "steps" in options.include:
        fields["steps"] = _steps(study, tree, linkage)
    if "cophenetic_distances" in options.include:
        fields["cophenetic_distances"] = cophenetic_distances(tree)
    return clustering


def hierarchical(request: Request[HierarchicalRequest]) -> Result:
    options = request.options
    if options.k is not None and options.height is not None:
        raise OptionError("Cut by `k` or by `height`, not both.", option="height")
    checked_range(options)
    study = open_study(
        request,
        needs_euclidean=options.linkage in GEOMETRIC,
        check=lambda metric: check_measure(metric, options.p, options.linkage),
    )
    return clustering_result(study, cluster_by_tree(study, options), options, options.include)
