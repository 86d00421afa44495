"""A finished clustering, and the answer that describes it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agrupa.analyses.predecessor import Predecessor
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result, Subject
from agrupa.analyses.row_table import (
    clusters_and_widths,
    delivered,
    membership_columns,
    name_column,
    predicted_memberships,
    row_table,
)
from agrupa.analyses.stored_model import check_names, model_of
from agrupa.analyses.table_answer import table_answer
from agrupa.context import hold, warn_undefined
from agrupa.errors import OptionError, TableError
from agrupa.evaluate.groups import Groups, labeller_of
from agrupa.evaluate.numbering import Numbering
from agrupa.evaluate.outliers import warn_of_tiny_clusters
from agrupa.evaluate.profiles import TypicalRow, profiles, rows_at, typical_rows
from agrupa.evaluate.quality import quality, wanted_figures
from agrupa.evaluate.rules import rules
from agrupa.evaluate.selection import sweep_end
from agrupa.evaluate.stability import stability
from agrupa.evaluate.sweep import sweep_entries
from agrupa.methods.base import NOISE, Clustering, Method, SoftPredictor
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.schemas.clustering import (
    ClusteringOptions,
    ClusteringResponse,
    Clusters,
    Profile,
    Selection,
    SweepEntry,
)
from agrupa.schemas.measure import MeasureUsed
from agrupa.schemas.segments import Changes


def has_distances(batch: Batch, figures: str) -> bool:
    """Whether every two rows have a distance, which a likelihood does not need. If not, the `figures` are null."""
    try:
        if batch.metric.may_be_undefined(batch.points):
            _ = batch.space
    except TableError:
        warn_undefined(figures, "some two rows have no cell to compare")
        return False
    return True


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
    numbering: Numbering
    # In a refit.
    predecessor: Predecessor | None = None
    changes: Changes | None = None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        method: Method[Any],
        clustering: Clustering,
        selection: Selection | None,
        predecessor: Predecessor | None = None,
    ) -> "Fitted":
        """With the clusters as groups, under the numbers and names of any `predecessor`."""
        numbering = Numbering(np.arange(clustering.k or 0))
        changes = None
        if predecessor and clustering.k is not None:
            clustering, numbering, changes = predecessor.followed_by(dataset, clustering)
        groups = Groups.of_clustering(dataset, clustering, numbering.numbers.tolist())
        return cls(dataset, method, clustering, selection, groups, numbering, predecessor, changes)

    def named(self, names: list[str | None] | None) -> "Fitted":
        """With the caller's names, if there are any."""
        if names is None:
            return self
        check_names(names, self.clustering.k or 0, "names")
        return replace(self, numbering=self.numbering._replace(names=names))

    def _named(self, entries: list[Any]) -> list[Any]:
        """Profiles or rules, with their clusters' names."""
        if self.numbering.names is None:
            return entries
        return [entry.updated(name=name) for entry, name in zip(entries, self.numbering.names, strict=True)]

    def _clusters(self, include: Collection[str], only_observed: bool) -> Clusters:
        dataset = self.dataset
        clustering = self.clustering
        groups = self.groups
        if clustering.k is None:
            if needy := sorted({"stability", "profiles", "rules"}.intersection(include)):
                raise OptionError(f"`{needy[0]}` needs clusters: give `k` or `height`.", option="include")
            return Clusters(labels=None, k=None, sizes=None)
        labels = noise = certainty = firmness = described = in_rules = None
        if dataset.whole is not None and clustering.labels is not None:
            labels = dataset.whole.rows.spread(self.numbering.shown(clustering.labels))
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
            described = self._named(_profiles(dataset, groups, clustering, only_observed)) if groups else []
        if groups and "rules" in include:
            in_rules = rules(groups, self.method.options.seed)
            in_rules = in_rules.updated(by_cluster=self._named(in_rules.by_cluster))
        return Clusters(
            labels=labels,
            k=clustering.k,
            clusters=self.numbering.numbers if self.changes else None,
            names=self.numbering.names,
            sizes=groups.sizes if groups else [],
            weighted_sizes=groups.weighted_sizes if groups else None,
            noise=noise,
            certainty=certainty,
            selection=self.selection,
            stability=firmness,
            profiles=described,
            rules=in_rules,
            changes=self.changes,
            model=model_of(dataset, self.method, clustering, groups, self.numbering),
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
        label = labeller_of(self.clustering) if self.clustering.k is not None else None
        is_source = self.dataset.whole is None
        numbering = self.numbering
        predecessor = self.predecessor
        in_memory = clusters_and_widths(answer.labels, answer.silhouette)

        def by_row(batch: Batch) -> dict[str, Any]:
            if label is None:
                return in_memory(batch)
            labels = label(batch)
            columns = (
                {"cluster": batch.rows.spread(numbering.shown(labels))} if is_source else in_memory(batch)
            )
            soft = predicted_memberships(predictor, batch) if is_source else memberships
            if soft is not None:
                columns |= membership_columns(batch, soft, numbering, with_probabilities)
            if predecessor:
                columns["previous_cluster"] = predecessor.shown_labels(batch)
            return columns | name_column(batch, labels, numbering)

        table = row_table(request, self.dataset, by_row, numbering)
        in_table = ("ids", "labels", "certainty", "probabilities")
        return Result(delivered(request, answer, table), table, in_table, lambda: self._subject(answer))
