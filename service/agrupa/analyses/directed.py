"""/analyze with a method or a measure that the caller has settled."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from agrupa.analyses.choices import AnalyzeRequest, Choices, note_missing, note_preparation
from agrupa.analyses.clustering import check_metric, cluster, gap_policy
from agrupa.analyses.fitted import Fitted
from agrupa.analyses.inherited import fit_options, own_options_of
from agrupa.analyses.predecessor import Predecessor
from agrupa.analyses.segments import Segments, completed, guided
from agrupa.analyses.stored_model import OpenModel
from agrupa.context import collect_warnings, pass_on
from agrupa.errors import OptionError
from agrupa.evaluate.balancing import balanced
from agrupa.evaluate.outliers import tiny_clusters
from agrupa.evaluate.selection import checked_range, finding_of, judge_labels
from agrupa.evaluate.structure.finding import MOST_CLUSTERS, Finding
from agrupa.kernels.jit import Indices, indices
from agrupa.methods.base import NOISE, Clustering, Method, distinct_rows
from agrupa.methods.guided import GUIDED
from agrupa.methods.hierarchical import Hierarchical
from agrupa.methods.kmeans import KMeans
from agrupa.methods.kmedoids import KMedoids
from agrupa.methods.registry import METHODS
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measures import find_measure
from agrupa.prepare.pipeline import choose_metric, plan_for, prepare
from agrupa.prepare.scaling import warn_of_spread
from agrupa.prepare.steps import Plan
from agrupa.schemas.clustering import ClusteringOptions, Selection

# Setting outlying rows aside can uncover more, but seldom many times.
_TRIMMINGS = 4


class _Outcome(NamedTuple):
    method: Method[Any]
    clustering: Clustering
    selection: Selection | None
    outliers: Indices


def choose_method(asked: AnalyzeRequest, has_distances: bool) -> tuple[type[Method[Any]], str]:
    """The method that was asked for, or else the one that suits the measure; and why."""
    if asked.linkage and asked.method not in ("auto", Hierarchical.name):
        raise OptionError("`linkage` belongs to `method` hierarchical.", option="linkage")
    if asked.linkage:
        return Hierarchical, "A linkage was given."
    if asked.method != "auto":
        return METHODS[asked.method], "As requested."
    if asked.previous and asked.previous.method in METHODS:
        return METHODS[asked.previous.method], "As in the previous model."
    if not has_distances and (
        asked.metric in ("auto", "cosine") or find_measure(asked.metric, asked.p or 2).is_euclidean
    ):
        return KMeans, "The options settle the distances, and it goes by those."
    return KMedoids, "It works with any distances."


def own_options(asked: AnalyzeRequest, kind: type[Method[Any]]) -> ClusteringOptions:
    """The method's request, from the options that the two share."""
    shared: dict[str, Any] = {}
    for name in ("k", "k_range", "seed", "linkage"):
        value = getattr(asked, name)
        if name in kind.request.model_fields:
            shared[name] = value
        elif value not in (None, "auto"):
            raise OptionError(
                f"{kind.title} finds the number of clusters itself. Leave out `{name}`.", option=name
            )
    if asked.min_size is not None and "min_cluster_size" in kind.request.model_fields:
        raise OptionError("For `method` density, use /density and its `min_cluster_size`.", option="min_size")
    if asked.previous:
        given = {name: value for name, value in shared.items() if value is not None}
        shared |= own_options_of(asked.previous, kind, given)
    return kind.request(**shared)


def _missing_policy(asked: AnalyzeRequest, kind: type[Method[Any]], metric: str) -> str:
    if asked.missing != "auto":
        return asked.missing
    if metric == "haversine":
        return "drop"
    if kind.integrates_gaps or metric == "gower" or (metric == "euclidean" and kind is KMeans):
        return gap_policy(metric)
    return "mean"


def _plan(choices: Choices, dataset: Dataset, kind: type[Method[Any]], own: ClusteringOptions) -> Plan:
    options = choices.asked
    if kind.needs_euclidean(own) and any(feature.is_categorical for feature in dataset.features):
        options = options.model_copy(update={"encode": options.encode or "onehot"})
        choices.settle("encode", options.encode, "Each level becomes a 0/1 column.")
    metric = choose_metric(dataset.features, options, kind.needs_euclidean(own))
    choices.note_metric(metric)
    check_metric(kind, own, metric, options.p)
    plan = replace(
        plan_for(dataset.features, options, metric), missing=_missing_policy(options, kind, metric)
    )
    given = options.model_fields_set
    if plan.measure.is_on_sphere and "scale" not in given:
        # Centring or stretching the columns would change every angle.
        plan = replace(plan, scale="none")
    if plan.scale == "none" and "transform" not in given:
        # The columns are to keep their own units, and a power transform has none.
        plan = replace(plan, transform="none")
    return plan


def _prepared(
    choices: Choices, dataset: Dataset, kind: type[Method[Any]], own: ClusteringOptions
) -> tuple[Dataset, Finding]:
    asked = choices.asked
    choices.note_features(dataset)
    plan = _plan(choices, dataset, kind, own)
    dataset = prepare(dataset, plan)
    warn_of_spread(dataset, plan)
    batch = dataset.in_memory(asked.seed)
    note_missing(choices, batch.observed, plan.missing, kind.integrates_gaps)
    note_preparation(choices, dataset, plan)
    finding = finding_of(batch, asked, asked.least_share(len(batch)))
    if plan.encode and kind.needs_euclidean(own) and asked.encode is None and asked.metric == "auto":
        low, high = checked_range(asked) if asked.k == "auto" else (asked.k, asked.k)
        is_possible = high <= MOST_CLUSTERS and finding.most_clusters(low) >= low
        target = finding.best(low, high) if is_possible else None
        dataset, balance = balanced(dataset, plan, finding, target, asked.seed)
        reason = "Of three balances, it repeats the groups best. To weigh columns yourself, set `encode`."
        choices.note("columns", f"a category counts {balance:g} times a number", reason)
    return dataset, finding


def _without_tiny_clusters(
    batch: Batch, method: Method[Any], clustering: Clustering, least: int
) -> Clustering:
    """Fitted again without the rows that took a cluster too small to use, which are left as noise."""
    core = np.arange(len(batch))
    for _ in range(_TRIMMINGS):
        assert clustering.labels is not None
        assert clustering.k
        sizes = np.bincount(clustering.labels[core], minlength=clustering.k)
        small = np.union1d(tiny_clusters(sizes), np.flatnonzero(sizes < least))
        rest = core[~np.isin(clustering.labels[core], small)]
        if len(rest) == len(core) or len(rest) < len(batch) / 2:
            break
        trimmed = batch.take(rest)
        if distinct_rows(trimmed, clustering.k + 1) <= clustering.k:
            break
        core = rest
        again = method.run(trimmed, clustering.k)
        assert again.labels is not None
        labels = indices(len(batch), NOISE)
        labels[core] = again.labels
        clustering = replace(
            again, labels=labels, medoids=None if again.medoids is None else core[again.medoids]
        )
    return clustering


def _continued(batch: Batch, method: Method[Any], predecessor: Predecessor) -> _Outcome | None:
    """A model that was made of known groups is made of them again, where the method and k allow."""
    model = predecessor.opened.model
    k = predecessor.opened.predictor.k
    stored = fit_options(model)
    is_alike = method.name == model.method and method.options.k == k and stored.guided
    if not is_alike or getattr(method, "linkage", None) != stored.linkage:
        return None
    labels = predecessor.labels(batch)
    counted = labels if batch.weights is None else labels[batch.weights > 0]
    if len(np.unique(counted[counted != NOISE])) < k:
        return None
    follower = GUIDED[method.name](method.options, method.metric)
    clustering, far = guided(batch, follower, labels, least_size=0)
    assert clustering.labels is not None
    return _Outcome(follower, clustering, None, far) if clustering.labels.max() == k - 1 else None


def _fitted_anew(asked: AnalyzeRequest, dataset: Dataset, method: Method[Any], finding: Finding) -> _Outcome:
    batch = dataset.in_memory(asked.seed)
    own = method.options
    with collect_warnings() as warnings:
        clustering, selection = cluster(dataset, method, finding)
    if (
        selection
        and selection.structure == "none"
        and selection.k > checked_range(own)[0]
        and not own.k_range
    ):
        # A criterion such as BIC also adds clusters that only describe one group's shape.
        method = type(method)(own.model_copy(update={"k": 1}), dataset.metric)
        clustering, _ = cluster(dataset, method)
        selection = selection.updated(k=1, reason="k = 1: the table shows no groups.")
    else:
        pass_on(warnings)
    if isinstance(own.k, int) and clustering.tree is None:
        clustering = _without_tiny_clusters(batch, method, clustering, asked.least_size(len(batch)))
    clustering, outliers = completed(batch, clustering)
    return _Outcome(method, clustering, selection, outliers)


def segment_as_directed(
    choices: Choices,
    dataset: Dataset,
    kind: type[Method[Any]],
    own: ClusteringOptions,
    previous: OpenModel | None,
) -> Segments:
    """For an unprepared table, or for precomputed distances."""
    asked = choices.asked
    if dataset.whole is not None and dataset.metric.is_precomputed:
        finding = finding_of(dataset.whole, asked, asked.least_share(dataset.count))
    else:
        dataset, finding = _prepared(choices, dataset, kind, own)
    method = kind(own, dataset.metric)
    outcome = None
    if predecessor := Predecessor.of(previous, dataset, asked.seed):
        method.previous_labels = predecessor.labels
        outcome = _continued(dataset.in_memory(asked.seed), method, predecessor)
    method, clustering, selection, outliers = outcome or _fitted_anew(asked, dataset, method, finding)
    assert clustering.labels is not None
    assert clustering.k
    if selection is None and clustering.k <= MOST_CLUSTERS:
        reason = "it was asked for" if isinstance(own.k, int) else "the method found it"
        selection = judge_labels(
            asked, finding, clustering.labels[finding.sample.positions], clustering.k, reason
        )
    return Segments(
        Fitted.of(dataset, method, clustering, selection, predecessor), np.union1d(outliers, finding.isolated)
    )
