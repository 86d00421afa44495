"""/analyze"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from agrupa.analyses import costs, hierarchical, kmeans
from agrupa.analyses.anova import anova_tables
from agrupa.analyses.balancing import balanced
from agrupa.analyses.clustering import Clustering, clustering_result
from agrupa.analyses.fitting import choose_encoding, choose_metric, screened, study_table, warn_of_columns
from agrupa.analyses.gappy import relabel_gappy_rows, without_empty_rows
from agrupa.analyses.kmedoids import cluster_by_medoids
from agrupa.analyses.opening import open_study, read_table
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study
from agrupa.analyses.summary import summary
from agrupa.context import warn
from agrupa.errors import OptionError, listed
from agrupa.evaluate.selection import checked_range
from agrupa.kernels.hierarchy.linkages import GEOMETRIC
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Indices
from agrupa.kernels.stacking import stack
from agrupa.operations.request import Request
from agrupa.prepare import missing as gaps
from agrupa.prepare.donors import filled_from_donors
from agrupa.prepare.measures import find_measure
from agrupa.schemas.analyze import AnalyzeRequest
from agrupa.schemas.hierarchical import HierarchicalRequest
from agrupa.schemas.kmeans import KMeansRequest
from agrupa.tables.table import Table

SILHOUETTE_ROWS = 100_000


@dataclass
class _Plan:
    """The options as they have been settled so far, and why."""

    asked: AnalyzeRequest
    options: AnalyzeRequest
    choices: list[dict[str, str]] = field(default_factory=list)

    def settle(self, option: str, value: Any, reason: str) -> None:
        was_given = option in self.asked.model_fields_set and getattr(self.asked, option) == value
        self.choices.append(
            {"option": option, "value": str(value), "reason": "As requested." if was_given else reason}
        )
        self.options = self.options.model_copy(update={option: value})


def _settle_method(plan: _Plan, has_data: bool) -> None:
    asked = plan.asked
    if asked.linkage and asked.method not in ("auto", "hierarchical"):
        raise OptionError("`linkage` belongs to `method` hierarchical.", option="linkage")
    if asked.method != "auto" or asked.linkage:
        plan.settle("method", "hierarchical" if asked.linkage else asked.method, "A linkage was given.")
    elif has_data and (asked.metric == "auto" or find_measure(asked.metric, asked.p or 2).is_euclidean):
        plan.settle(
            "method", "kmeans", "It suits numbers and, with categories coded and weighted, mixed tables."
        )
    else:
        plan.settle("method", "kmedoids", "It works with any distances.")


def _settle_gaps(plan: _Plan, table: Table, metric: str) -> Table:
    """Returns the table with its gaps still in it, less any rows that have nothing else."""
    names = listed([column.name for column in gaps.features_with_gaps(table)])
    found = f"Cells are missing in {names}." if names else "No cell is missing."
    if plan.asked.missing != "auto":
        plan.settle("missing", plan.asked.missing, "")
        return table
    if metric == "gower":
        plan.settle("missing", "auto", f"{found} Gower's distance skips gaps pair by pair.")
    elif metric == "euclidean" and plan.options.method == "kmeans":
        how = (
            "A gap takes the value of the most similar row, and its row is labelled by the cells that it has."
        )
        plan.settle("missing", "auto", f"{found} {how}" if names else found)
        plan.options = plan.options.model_copy(update={"missing": "nearest"})
        if names:
            warn("cells_filled", f"{found} {how}")
    else:
        plan.settle("missing", "mean", f"{found} A gap takes the column's mean, or its commonest level.")
        return table
    return without_empty_rows(table)


def _study(request: Request[AnalyzeRequest], plan: _Plan) -> tuple[Study, Table]:
    """The study, and the table to describe."""
    table = read_table(request)
    table = screened(table, plan.options) if plan.options.k != 1 else table
    aside = [
        c.name for c in table.columns if c.role == "describe" and (c.is_categorical or c.type == "numeric")
    ]
    only_describing = f" These only describe the clusters: {listed(aside)}." if aside else ""
    features = {"option": "features", "value": ", ".join(column.name for column in table.features)}
    plan.choices.append(
        features | {"reason": f"Ids, dates and free text are not clustered.{only_describing}"}
    )
    needs_euclidean = plan.options.method == "kmeans" or plan.options.linkage in GEOMETRIC
    is_mixed = len(table.numeric_features) < len(table.features)
    balances = is_mixed and needs_euclidean and plan.options.encode is None and plan.options.metric == "auto"
    if is_mixed and needs_euclidean:
        plan.settle("encode", plan.options.encode or "onehot", "Each level becomes a 0/1 column.")
    metric = choose_metric(table, plan.options, needs_euclidean)
    plan.settle(
        "metric",
        metric,
        "It compares mixed columns." if metric == "gower" else "All coded columns are numbers.",
    )
    if plan.options.method == "kmeans":
        kmeans.check_measure(metric, plan.options.p)
    hierarchical.check_measure(metric, plan.options.p, plan.options.linkage)
    plan.settle("scale", plan.options.scale, "Every numeric column then has the same say.")
    table = _settle_gaps(plan, table, metric)
    options, encode = plan.options, choose_encoding(table, plan.options, metric)

    def fit(table: Table) -> Study:
        return study_table(table, options, metric, encode, None, options.p or 2, options.weight_matrix)

    study = fit(filled_from_donors(table) if str(options.missing) == "nearest" else table)
    warn_of_columns(study.fitted, study.table.summary, options.scale, options.weight_matrix)
    if balances:
        high = checked_range(options)[1]
        study, balance = balanced(
            study,
            fit,
            range(1, high + 1) if options.k == "auto" else range(options.k, options.k + 1),
            options.seed,
        )
        reason = "Of three balances, it gave the likeliest clusters. To weigh columns yourself, set `encode`."
        plan.choices.append(
            {"option": "columns", "value": f"a category counts {balance:g} times a number", "reason": reason}
        )
    return study, table if len(table) == len(study.table) else study.table


def _cluster(study: Study, options: AnalyzeRequest) -> Clustering:
    shared = {name: getattr(options, name) for name in ("k", "k_range", "seed")}
    if options.method == "kmeans":
        return kmeans.cluster_by_means(study, KMeansRequest(**shared))
    if options.method == "kmedoids":
        return cluster_by_medoids(study, options, None)
    return hierarchical.cluster_by_tree(study, HierarchicalRequest(**shared, linkage=options.linkage))


def _anova(study: Study, labels: Indices, k: int) -> dict[str, Any] | None:
    """On every column that can be tested, in original units."""
    columns = [
        c._replace(role="feature") for c in study.table.columns if c.is_categorical or c.type == "numeric"
    ]
    if not columns or not 1 < k < len(labels) or not np.bincount(labels, minlength=k).all():
        return None
    costs.by_group(study.table, k)
    numbers = stack([column.values for column in columns if column.type == "numeric"], len(labels))
    return anova_tables(columns, numbers, numbers, labels, list(range(k)), 0.05)


def analyze(request: Request[AnalyzeRequest]) -> Result:
    plan = _Plan(request.options, request.options)
    checked_range(plan.options)
    _settle_method(plan, not request.has("distances"))
    if plan.options.method == "kmeans":
        kmeans.refuse_distances(request)
    if request.has("distances"):
        study = open_study(request)
        described = study.table
    else:
        study, described = _study(request, plan)
    options = plan.options
    clustering = _cluster(study, options)
    labels, k, prototypes = clustering.labels, clustering.k, clustering.prototypes
    assert labels is not None
    assert k
    if str(options.missing) == "nearest" and prototypes:
        relabel_gappy_rows(described, study.fitted, prototypes, labels)
        clustering.prototypes = replace(prototypes, labels=number_by_appearance(labels, k)[prototypes.labels])
    own = clustering.fields
    clustering.fields = {"selection": None} | {
        name: own[name] for name in ("selection", "linkage", "medoids") if name in own
    }
    plan.settle("k", k, own["selection"]["reason"] if "selection" in own else "")
    if options.quality is None and len(labels) <= SILHOUETTE_ROWS:
        options = options.model_copy(update={"quality": ["silhouette"] * (k > 1)})
    missing = "error" if options.missing == "auto" else options.missing
    result = clustering_result(
        study, clustering, options, [*options.include, "stability", "profiles"], described, missing
    )
    result.fields |= {"method": options.method, "choices": plan.choices, "anova": _anova(study, labels, k)}
    result.fields["summary"] = summary(result.fields)
    return result
