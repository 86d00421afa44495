"""/analyze: a clustering for which the service makes every choice, and says why."""

from dataclasses import replace
from typing import Any

import numpy as np

from agrupa.analyses.choices import AnalyzeRequest, Choice, Choices, MethodName, choose_method, prepared
from agrupa.analyses.clustering import Fitted, check_request, check_weights, cluster
from agrupa.analyses.given_distances import read_distances
from agrupa.analyses.opening import read_dataset
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.summary import summary
from agrupa.context import collect_warnings, pass_on, reserve
from agrupa.errors import OptionError
from agrupa.evaluate.anova import anova_tables
from agrupa.evaluate.groups import Groups, all_numbers, telling_columns
from agrupa.evaluate.selection import checked_range
from agrupa.kernels.distances.neighbors import nearest_target
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Matrix, indices
from agrupa.methods.base import NOISE, Clustering, Method
from agrupa.methods.exemplars import Exemplars
from agrupa.methods.hierarchical import Linkage
from agrupa.methods.predictors import Prototypes
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.transforms import Transforming
from agrupa.schemas.anova import AnovaTables
from agrupa.schemas.base import Answer, Array
from agrupa.schemas.clustering import ClusteringOptions, ClusteringResponse

# Up to here, a pass over all pairs takes a second or two.
SILHOUETTE_ROWS = 100_000
_ALPHA = 0.05


class Analysis(Answer):
    method: MethodName
    summary: str
    """The verdict in plain words."""
    choices: list[Choice]
    anova: AnovaTables | None
    """On the columns that were clustered, its p-values only rank them: any split of noise is significant."""
    report: str | None = None
    linkage: Linkage | None = None
    medoids: Array[int] | None = None


class AnalyzeResponse(Analysis, ClusteringResponse):
    pass


def _by_known_cells(batch: Batch, clustering: Clustering) -> Clustering:
    """With the rows that had gaps labelled as /assign will label them."""
    prototypes = clustering.predictor
    if batch.stand_ins is None or clustering.labels is None or not isinstance(prototypes, Prototypes):
        return clustering
    labels = clustering.labels.copy()
    positions, by_known = prototypes.by_known_cells(batch)
    labels[positions] = by_known.labels
    numbers = number_by_appearance(labels, prototypes.k)
    predictor = replace(prototypes, labels=numbers[prototypes.labels])
    return replace(clustering, labels=labels, predictor=predictor, sizes=None)


def _without_noise(batch: Batch, clustering: Clustering) -> Clustering:
    """With each row of noise in its nearest cluster, or with one cluster where there was only noise."""
    if clustering.labels is None or clustering.labels.min() != NOISE:
        return clustering
    if not clustering.k:
        only = None if batch.metric.is_precomputed else Exemplars(Prototypes(batch.points[:1], indices(1)))
        return replace(clustering, k=1, labels=indices(len(batch)), predictor=only)
    labels = clustering.labels.copy()
    noise = np.flatnonzero(labels == NOISE)
    members = np.flatnonzero(labels != NOISE)
    predictor = clustering.predictor
    with reserve(costs.copies(4, len(batch), batch.points.shape[1])):
        if isinstance(predictor, Exemplars):
            predictor = Exemplars(predictor.members)
            labels[noise] = predictor.predict(batch.bare(noise)).labels
        else:
            nearest, _ = nearest_target(
                batch.metric.space_between(batch.points[noise], batch.points[members])
            )
            labels[noise] = labels[members[nearest]]
    return replace(clustering, labels=labels, predictor=predictor)


def _anova(groups: Groups | None) -> AnovaTables | None:
    """On every column that can be tested, in original units."""
    if groups is None or not 1 < groups.k < groups.dataset.count or not groups.sizes.all():
        return None
    columns = telling_columns(groups.dataset.columns)

    def numbers(batch: Batch) -> Matrix:
        return all_numbers(batch.table)

    return anova_tables(groups, columns, numbers, numbers, _ALPHA) if columns else None


def _own_options(asked: AnalyzeRequest, kind: type[Method[Any]]) -> ClusteringOptions:
    """The method's request, from the options that the two share."""
    shared = {}
    for name in ("k", "k_range", "seed", "linkage"):
        value = getattr(asked, name)
        if name in kind.request.model_fields:
            shared[name] = value
        elif value not in (None, "auto"):
            raise OptionError(
                f"{kind.title} finds the number of clusters itself. Leave out `{name}`.", option=name
            )
    return kind.request(**shared)


def _fitted(
    choices: Choices, dataset: Dataset, kind: type[Method[Any]], own: ClusteringOptions, is_prepared: bool
) -> Fitted:
    if not is_prepared:
        dataset = prepared(choices, dataset, kind, own)
    method = kind(own, dataset.metric)
    clustering, selection = cluster(dataset, method)
    if (
        selection
        and selection.structure == "none"
        and selection.k > checked_range(own)[0]
        and not own.k_range
    ):
        # A criterion such as BIC also adds clusters that only describe one group's shape.
        method = kind(own.model_copy(update={"k": 1}), dataset.metric)
        clustering, _ = cluster(dataset, method)
        selection = selection.updated(
            k=1, reason="k = 1: the clusters are no more distinct than in reference data."
        )
    batch = dataset.in_memory(own.seed)
    return Fitted.of(dataset, method, _without_noise(batch, _by_known_cells(batch, clustering)), selection)


def _may_hide_groups(asked: AnalyzeRequest, fitted: Fitted) -> bool:
    """Whether no groups were found after the default transform. A long tail can itself be a group."""
    was_chosen = "transform" not in asked.model_fields_set and fitted.dataset.preprocessor.find(Transforming)
    return bool(was_chosen and fitted.selection and fitted.selection.structure == "none")


def analyze(request: Request[AnalyzeRequest]) -> Result:
    """Choose the method, the preparation and k, cluster, and describe the clusters."""
    asked = request.options
    choices = Choices(asked)
    has_distances = request.has("distances")
    kind = choose_method(choices, has_distances)
    own = _own_options(asked, kind)
    check_request(kind, own, has_distances)
    check_weights(kind, request)
    dataset = read_distances(request) if has_distances else read_dataset(request)
    with collect_warnings() as warnings:
        fitted = _fitted(choices, dataset, kind, own, has_distances)
    if _may_hide_groups(asked, fitted):
        plain = Choices(asked.model_copy(update={"transform": "none"}))
        choose_method(plain, has_distances)
        with collect_warnings() as plain_warnings:
            untransformed = _fitted(plain, dataset, kind, own, has_distances)
        if untransformed.selection and untransformed.selection.structure != "none":
            plain.note("transform", "none", "Groups show only while the skewed columns keep their own scale.")
            choices = plain
            fitted = untransformed
            warnings = plain_warnings
    pass_on(warnings)
    dataset = fitted.dataset
    clustering = fitted.clustering
    selection = fitted.selection
    choices.settle("k", clustering.k, selection.reason if selection else "The method found it.")

    options = asked.model_copy(update={"include": [*asked.include, "stability", "profiles"]})
    if options.quality is None and dataset.count <= SILHOUETTE_ROWS:
        options.quality = [] if clustering.k == 1 else ["silhouette"]
    shared = fitted.answer(options, only_observed=True).updated(selection=selection).without("noise")
    analysis = Analysis(
        method=kind.name,
        summary=summary(shared, was_requested=isinstance(asked.k, int)),
        choices=choices.made,
        anova=_anova(fitted.groups),
        linkage=getattr(clustering.figures, "linkage", None),
        medoids=getattr(clustering.figures, "medoids", None),
    )
    return fitted.result(request, AnalyzeResponse.joined(shared, analysis.sparse()))
