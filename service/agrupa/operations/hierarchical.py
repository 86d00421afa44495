"""/hierarchical"""

from typing import Any

from agrupa.compute.distances.formulas import SQUARES
from agrupa.compute.distances.measures import find_measure
from agrupa.compute.hierarchy.build import build_tree
from agrupa.compute.hierarchy.linkages import GEOMETRIC
from agrupa.compute.hierarchy.steps import reduced_matrices
from agrupa.compute.hierarchy.tree import Tree
from agrupa.compute.validity.cophenetic import cophenetic_distances
from agrupa.errors import OptionError, TableError, warn
from agrupa.formats.request import Request
from agrupa.formats.result import Result
from agrupa.operations import costs
from agrupa.operations.clustering import check_k, clustering_result
from agrupa.operations.opening import open_study
from agrupa.operations.study import Study
from agrupa.schemas.hierarchical import HierarchicalRequest

MAX_STEP_ROWS = 100


def _schedule(study: Study, tree: Tree, linkage: str) -> list[dict[str, Any]]:
    count = len(study.table)
    names = [study.table.id_of(row) for row in range(count)] + [f"step {step}" for step in range(1, count)]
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
    names = [study.table.id_of(row) for row in range(len(study.table))]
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


def hierarchical(request: Request[HierarchicalRequest]) -> Result:
    options = request.options
    if options.k is not None and options.height is not None:
        raise OptionError("Cut by `k` or by `height`, not both.", option="height")

    def check_measure(metric: str) -> None:
        if options.linkage in GEOMETRIC and not find_measure(metric, options.p or 2).is_euclidean:
            raise OptionError(
                f"{options.linkage} linkage needs a Euclidean measure, and {metric} is not one. Use `linkage` "
                "average or complete; or `metric` euclidean, with `encode` for any categories.",
                option="linkage",
            )

    study = open_study(request, needs_euclidean=options.linkage in GEOMETRIC, check=check_measure)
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

    own: dict[str, Any] = {"linkage": linkage, "linkage_matrix": tree.matrix, "leaf_order": tree.layout[0]}
    k = options.k if options.height is None else tree.clusters_at(options.height)
    if k and options.height is None and tree.cuts_a_tie(k):
        warn(
            "ambiguous_cut",
            f"The cut into {k} clusters falls between merges of equal height, so other cuts are as valid.",
        )
    if "schedule" in options.include:
        own["schedule"] = _schedule(study, tree, linkage)
    if "steps" in options.include:
        own["steps"] = _steps(study, tree, linkage)
    if "cophenetic_distances" in options.include:
        own["cophenetic_distances"] = cophenetic_distances(tree)
    return clustering_result(study, options, options.include, tree.cut(k) if k else None, k, own, tree)
