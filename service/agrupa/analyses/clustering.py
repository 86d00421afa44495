"""The one path of every clustering endpoint: prepare, choose k, fit, evaluate and answer."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from agrupa.analyses.given_distances import read_distances, read_measurements
from agrupa.analyses.opening import measured
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result, Subject
from agrupa.analyses.row_table import (
    clusters_and_widths,
    delivered,
    membership_columns,
    predicted_memberships,
    row_table,
)
from agrupa.analyses.table_answer import table_answer
from agrupa.context import Notice, collect_warnings, hold, pass_on, warn, warn_undefined
from agrupa.errors import OptionError, TableError
from agrupa.evaluate.groups import Groups, labeller_of
from agrupa.evaluate.outliers import warn_of_tiny_clusters
from agrupa.evaluate.profiles import TypicalRow, profiles, rows_at, typical_rows
from agrupa.evaluate.quality import quality, wanted_figures
from agrupa.evaluate.selection import checked_range, choose_k, finding_of, judge_own_choice, sweep_end
from agrupa.evaluate.stability import stability
from agrupa.evaluate.structure.finding import Finding
from agrupa.evaluate.sweep import sweep_entries
from agrupa.methods.base import NOISE, Clustering, Method, OwnChoice, SoftPredictor
from agrupa.methods.registry import METHODS
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measures import find_measure
from agrupa.prepare.pipeline import choose_metric
from agrupa.prepare.screening import screened
from agrupa.schemas.clustering import (
    ClusteringOptions,
    ClusteringResponse,
    Clusters,
    Profile,
    Selection,
    SweepEntry,
)
from agrupa.schemas.measure import MeasureUsed
from agrupa.schemas.model import VERSION, Model


def check_request(kind: type[Method[Any]], options: ClusteringOptions, is_precomputed: bool) -> None:
    """Refuse what the method cannot do, before any table is read."""
    if is_precomputed and kind.needs_table:
        raise OptionError(
            f"{kind.title} needs `data`. For precomputed `distances`, use /kmedoids.", option="distances"
        )
    checked_range(options)
    kind.requested_k(options)


def check_weights(kind: type[Method[Any]], request: Request[ClusteringOptions]) -> None:
    """Refuse row weights that the method would ignore."""
    option = "weights" if request.has("weights") else "weight_column"
    if (request.has("weights") or request.options.weight_column is not None) and not kind.takes_weights:
        able = ", ".join(f"/{name}" for name, method in METHODS.items() if method.takes_weights)
        raise OptionError(
            f"{kind.title} cannot take row weights. Leave out `{option}`, or use {able}.", option=option
        )


def check_metric(kind: type[Method[Any]], options: ClusteringOptions, metric: str, p: float | None) -> None:
    """Refuse a measure that the method cannot use."""
    if not kind.takes_metric(options, metric, find_measure(metric, p or 2)):
        raise kind.not_euclidean(options, metric)


def gap_policy(metric: str) -> str:
    """The plan's `missing` for a method that `integrates_gaps`: gaps stay, or their stand-ins are marked."""
    return "skip" if metric == "gower" else "nearest"


def has_distances(batch: Batch, figures: str) -> bool:
    """Whether every two rows have a distance, which a likelihood does not need. If not, the `figures` are null."""
    try:
        if batch.metric.may_be_undefined(batch.points):
            _ = batch.space
    except TableError:
        warn_undefined(figures, "some two rows have no cell to compare")
        return False
    return True


def _own_choice(dataset: Dataset, method: Method[Any]) -> OwnChoice | None:
    """Without a `k_range`, the range grows while the method chooses a k near its top."""
    low, high = checked_range(method.options)
    top = sweep_end(method.options, 1)
    while (own := method.choose_k(dataset, low, top)) and top < high and own.k >= top - 1:
        top = min(3 * top, high)
    return own


def cluster(
    dataset: Dataset, method: Method[Any], finding: Finding | None = None
) -> tuple[Clustering, Selection | None]:
    """The method's clustering of a prepared dataset, and how its k was chosen, if it was."""
    k = method.requested_k(method.options)
    seed = method.options.seed
    if k != "auto":
        return method.fit_in_batches(dataset, k or 1) if dataset.whole is None else method.run(
            dataset.whole, k
        ), None
    batch = dataset.in_memory(seed)

    @cache
    def fit_in_memory(k: int) -> tuple[Clustering, list[Notice]]:
        # Only the fit that is kept gives its warnings.
        with collect_warnings() as warnings:
            return method.run(batch, k), warnings

    if len(batch) < dataset.count:
        warn("sampled", f"k was chosen on a seeded sample of {len(batch):,} of the source's rows.")
    selection = None
    if own := _own_choice(dataset, method):
        k = own.k
        if has_distances(batch, "`selection`"):
            selection = judge_own_choice(batch, method, finding or finding_of(batch, method.options), *own)
    else:
        finding = finding or finding_of(batch, method.options)
        selection = choose_k(batch, method, finding, lambda k: np.asarray(fit_in_memory(k)[0].labels))
        k = selection.k
    if dataset.whole is None:
        return method.fit_in_batches(dataset, k), selection
    clustering, warnings = fit_in_memory(k)
    pass_on(warnings)
    return clustering, selection


def _model(dataset: Dataset, method: Method[Any], clustering: Clustering) -> Model | None:
    if clustering.predictor is None or dataset.metric.is_precomputed:
        return None
    fields = dataset.preprocessor.save(dataset.columns) | clustering.predictor.save()
    numbers = sum(value.size for value in fields.values() if isinstance(value, np.ndarray))
    hold(costs.returned(numbers, "some clusters"))
    return Model(version=VERSION, method=method.name, **fields)


def _surest_rows(dataset: Dataset, groups: Groups, clustering: Clustering) -> list[TypicalRow]:
    """Each cluster's likeliest member. Unlike a medoid, it needs no distance between every two rows."""
    if dataset.whole is None or clustering.memberships is None:
        return [TypicalRow()] * groups.k
    is_member = clustering.labels == np.arange(groups.k)[:, None]
    rows = rows_at(dataset.whole, np.where(is_member, clustering.memberships.T, 0).argmax(axis=1))
    return [row if size else TypicalRow() for row, size in zip(rows, groups.sizes, strict=True)]


def _profiles(dataset: Dataset, groups: Groups, clustering: Clustering, only_observed: bool) -> list[Profile]:
    if clustering.medoids is not None and dataset.whole is not None:
        return profiles(groups, rows_at(dataset.whole, clustering.medoids), only_observed)
    if isinstance(clustering.predictor, SoftPredictor) and not dataset.metric.is_euclidean:
        return profiles(groups, _surest_rows(dataset, groups, clustering), only_observed)
    return profiles(groups, typical_rows(groups), only_observed)


@dataclass(frozen=True)
class Fitted:
    """A clustering, with all that led to it."""

    dataset: Dataset
    method: Method[Any]
    clustering: Clustering
    selection: Selection | None
    groups: Groups | None

    @classmethod
    def of(
        cls, dataset: Dataset, method: Method[Any], clustering: Clustering, selection: Selection | None
    ) -> "Fitted":
        """With the clusters as groups."""
        return cls(dataset, method, clustering, selection, Groups.of_clustering(dataset, clustering))

    def _clusters(self, include: Collection[str], only_observed: bool) -> Clusters:
        dataset = self.dataset
        clustering = self.clustering
        groups = self.groups
        if clustering.k is None:
            if needy := sorted({"stability", "profiles"}.intersection(include)):
                raise OptionError(f"`{needy[0]}` needs clusters: give `k` or `height`.", option="include")
            return Clusters(labels=None, k=None, sizes=None)
        labels = noise = certainty = firmness = described = None
        if dataset.whole is not None and clustering.labels is not None:
            labels = dataset.whole.rows.spread(clustering.labels)
            if self.method.finds_noise:
                noise = int(np.count_nonzero(clustering.labels == NOISE))
            if clustering.memberships is not None:
                hold(costs.returned(dataset.whole.rows.sent, "some rows"))
                certainty = dataset.whole.rows.spread(clustering.memberships.max(axis=1))
            if groups and "stability" in include:
                firmness = stability(dataset.whole, clustering.labels, clustering.k, self.method)
        if groups:
            warn_of_tiny_clusters(groups)
        if "profiles" in include:
            described = _profiles(dataset, groups, clustering, only_observed) if groups else []
        return Clusters(
            labels=labels,
            k=clustering.k,
            sizes=groups.sizes if groups else [],
            weighted_sizes=groups.weighted_sizes if groups else None,
            noise=noise,
            certainty=certainty,
            selection=self.selection,
            stability=firmness,
            profiles=described,
            model=_model(dataset, self.method, clustering),
        ).sparse("model")

    def answer(self, options: ClusteringOptions, only_observed: bool = False) -> ClusteringResponse:
        """The fields that all methods share. With `only_observed`, profiles leave out cells that were filled in."""
        dataset = self.dataset
        tree = self.clustering.tree
        wanted = wanted_figures(
            options.quality, dataset.count, self.clustering.k is not None, tree is not None
        )
        is_optional = wanted and options.quality is None and self.method.integrates_gaps
        if is_optional and dataset.whole is not None and not has_distances(dataset.whole, "`silhouette`"):
            wanted = ()
        return ClusteringResponse.joined(
            table_answer(dataset, options),
            MeasureUsed.of(dataset.metric.name),
            quality(dataset, wanted, self.groups, tree, options.seed),
            self._clusters(options.include, only_observed),
        )

    def _subject(self, answer: ClusteringResponse) -> Subject:
        whole = self.dataset.whole
        assert whole is not None, "plots load a source"

        def sweep() -> list[SweepEntry]:
            if self.selection:
                return self.selection.sweep
            return sweep_entries(whole, self.method, sweep_end(self.method.options, self.clustering.k or 0))

        clustering = self.clustering
        takes_k = clustering.tree is not None or self.method.requested_k(self.method.options) is not None
        return Subject(
            whole,
            self.groups,
            clustering.tree,
            clustering.cut_height,
            answer.silhouette,
            answer.profiles,
            sweep if takes_k else None,
        )

    def result(self, request: Request[ClusteringOptions], answer: ClusteringResponse) -> Result:
        """The answer, with its table and its plots."""
        with_probabilities = request.options.includes("probabilities")
        memberships = self.clustering.memberships
        predictor = self.clustering.predictor
        label = labeller_of(self.clustering) if self.dataset.whole is None else None
        in_memory = clusters_and_widths(answer.labels, answer.silhouette)

        def by_row(batch: Batch) -> dict[str, Any]:
            columns = {"cluster": batch.rows.spread(label(batch))} if label else in_memory(batch)
            soft = predicted_memberships(predictor, batch) if label else memberships
            return columns if soft is None else columns | membership_columns(batch, soft, with_probabilities)

        table = row_table(request, self.dataset, by_row, self.clustering.k or 0)
        in_table = ("ids", "labels", "certainty", "probabilities")
        return Result(delivered(request, answer, table), table, in_table, lambda: self._subject(answer))


def cluster_with(kind: type[Method[Any]], request: Request[ClusteringOptions]) -> Result:
    """A method's own endpoint."""
    options = request.options
    check_request(kind, options, request.has("distances"))
    check_weights(kind, request)
    keeps_gaps = kind.integrates_gaps and options.missing not in ("error", "drop", "mean", "zero")
    if request.has("distances"):
        dataset = read_distances(request)
    else:
        dataset = read_measurements(request)
        metric = choose_metric(dataset.features, options, kind.needs_euclidean(options))
        check_metric(kind, options, metric, options.p)
        if options.k == "auto":
            dataset = screened(dataset, options)
        planned = options
        if keeps_gaps:
            planned = options.model_copy(update={"missing": gap_policy(metric)})
        with collect_warnings() as warnings:
            dataset = measured(dataset, planned, metric)
        pass_on([own for own in warnings if own.code != "scale_dominance" or kind.minds_scale(options)])
    method = kind(options, dataset.metric)
    fitted = Fitted.of(dataset, method, *cluster(dataset, method))
    answer = fitted.answer(options, only_observed=keeps_gaps)
    return fitted.result(request, kind.response.joined(answer, fitted.clustering.figures))
