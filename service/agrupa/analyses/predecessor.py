"""The `previous` model of a refit: the labels that it gives the new table, and how the new clusters follow its own."""

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from agrupa.analyses.request import Request
from agrupa.analyses.stored_model import OpenModel, open_model
from agrupa.context import collect_warnings, hold, scope, warn
from agrupa.errors import OptionError, listed
from agrupa.evaluate.drift import LARGE, compared
from agrupa.evaluate.groups import labeller_of
from agrupa.evaluate.numbering import Numbering, succession
from agrupa.kernels.jit import Indices, Vector, indices
from agrupa.kernels.statistics.bins import bin_counts, chosen_bins
from agrupa.methods.base import NOISE, Clustering
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.pipeline import model_features
from agrupa.schemas.clustering import ClusteringOptions
from agrupa.schemas.model import ModelColumn
from agrupa.schemas.segments import Changes
from agrupa.tables.categories import Distinct, distinct_values, folded, match_levels, number_in
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column, Table

# A column has another unit if it is the old one times at least this factor, or over it.
_LEAST_FACTOR = 1.5
_ROWS_FOR_UNITS = 2_000


def open_previous(request: Request[ClusteringOptions]) -> OpenModel | None:
    """The request's `previous` model, if any, set to label rows whatever gaps they have."""
    model = request.options.previous
    if model is None:
        return None
    if request.has("distances"):
        raise OptionError("`previous` needs `data`, not `distances`.", option="previous")
    missing = "nearest" if model.missing == "nearest" or model.metric == "gower" else "mean"
    try:
        opened = open_model(model, "drop" if model.metric == "haversine" else missing)
    except OptionError as error:
        raise OptionError(error.detail, code=error.code, option="previous") from None
    return replace(opened, model=model)


def _distinct(column: Column) -> Distinct:
    if not column.is_categorical:
        return distinct_values(column.values)
    return Distinct(np.nan_to_num(column.values, nan=-1).astype(np.int64), list(column.levels))


def _as_stored(column: Column, stored: ModelColumn, factor: float) -> Vector:
    """A column's cells as a model's column would hold them, with a gap for each that it would refuse."""
    if stored.type != "numeric":
        count = len(column.values)
        with collect_warnings():
            values = match_levels(
                stored.name, _distinct(column), stored.levels, Rows(count), stored.type != "nominal", True
            )
        return values if stored.type == "nominal" else np.where(values < len(stored.levels), values, np.nan)
    values = column.values
    if column.is_categorical:
        values = _distinct(column).mapped(np.array(list(map(number_in, column.levels)), float).tolist())
    values = values * factor
    kind = stored.transform and stored.transform.kind
    if kind in ("log", "log1p"):
        values[values <= 0 if kind == "log" else values < 0] = np.nan
    return values


@dataclass(frozen=True)
class Predecessor:
    """`factors` take the columns whose unit has changed back to the model's."""

    opened: OpenModel
    factors: dict[str, float]

    @classmethod
    def of(cls, opened: OpenModel | None, dataset: Dataset, seed: int) -> "Predecessor | None":
        """For the prepared dataset of the refit."""
        if opened is None:
            return None
        known = {folded(column.name) for column in dataset.columns if column.has_values}
        if known.isdisjoint(folded(column.name) for column in opened.model.columns):
            raise OptionError(
                "The table has none of the columns of `previous`, so their clusters cannot be matched.",
                option="previous",
            )
        with scope():
            factors = cls(opened, {})._changes_of_unit(
                dataset.sample(_ROWS_FOR_UNITS, np.random.default_rng(seed))
            )
        if factors:
            warn(
                "units_changed",
                f"These columns seem to have another unit than in `previous`, so the clusters were matched as if "
                f"they had not: {listed(list(factors))}.",
            )
        return cls(opened, factors)

    def _table(self, batch: Batch) -> Table:
        """The batch's rows with the model's columns. One that the batch lacks is all gaps."""
        model = self.opened.model
        hold(costs.copies(2, len(batch), len(model.columns)))
        by_name = {folded(column.name): column for column in batch.observed.columns if column.has_values}
        columns = []
        for feature, stored in zip(model_features(model), model.columns, strict=True):
            values = np.full(len(batch), np.nan)
            if (own := by_name.get(folded(stored.name))) is not None:
                values = _as_stored(own, stored, self.factors.get(stored.name, 1))
            columns.append(feature.with_values(values))
        return Table.of(columns, Rows(len(batch)))

    def _changes_of_unit(self, sample: Batch) -> dict[str, float]:
        """For the columns that have drifted far, and that a factor takes back to their baseline."""
        baseline = self.opened.baseline
        if baseline is None or not len(baseline.cuts):
            return {}
        table = self._table(sample)
        hold(costs.copies(2, *table.numbers.shape))
        before = np.abs(baseline.cuts).sum(axis=1)
        now = np.abs(chosen_bins(table.numbers)[0]).sum(axis=1)
        factors = np.divide(before, now, out=np.ones(len(baseline.cuts)), where=np.minimum(before, now) > 0)
        expected = baseline.counts[: len(factors)]
        as_sent, _ = compared(expected, bin_counts(table.numbers, baseline.cuts))
        rescaled, _ = compared(expected, bin_counts(table.numbers * factors, baseline.cuts))
        has_changed = (
            (as_sent == LARGE) & (rescaled < LARGE) & (np.maximum(factors, 1 / factors) > _LEAST_FACTOR)
        )
        return {table.numeric_features[place].name: factors[place] for place in np.flatnonzero(has_changed)}

    def _scored(self, batch: Batch) -> tuple[Indices, Indices]:
        """Each row's earlier cluster, or NOISE; and 1 where it is unusual there."""
        labels = indices(len(batch), NOISE)
        are_unusual = indices(len(batch))
        with scope():
            prepared = self.opened.preprocessor.apply(Batch.of(self._table(batch)))
            scored = self.opened.score(prepared)
        labels[prepared.rows.numbers()] = scored.found.labels
        are_unusual[prepared.rows.numbers()] = scored.is_far
        return labels, are_unusual

    def labels(self, batch: Batch) -> Indices:
        """The cluster that the model gives each row of a batch of the refit, or NOISE."""
        return self._scored(batch)[0]

    def shown_labels(self, batch: Batch) -> Indices:
        """The same as callers see them, for each row that was sent."""
        shown: Indices = batch.rows.spread(self.opened.numbering.shown(self.labels(batch)))
        return shown

    def followed_by(self, dataset: Dataset, clustering: Clustering) -> tuple[Clustering, Numbering, Changes]:
        """The refit's clusters in the order of the numbers that they take over, and what has changed."""
        earlier = self.opened.numbering
        label = labeller_of(clustering)
        # Noise comes first on both sides.
        shape = (2, len(earlier.numbers) + 1, (clustering.k or 0) + 1)
        hold(costs.returned(3 * shape[1] * shape[2], "some clusters"))
        hold(costs.copies(6, 0 if dataset.whole is None else dataset.count, 1))

        def count(batch: Batch) -> Indices:
            before, are_unusual = self._scored(batch)
            cells = np.ravel_multi_index((are_unusual, before + 1, label(batch) + 1), shape)
            return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

        usual, unusual = dataset.reduce(count, add, "matching")[:, 1:, 1:]
        found = succession(earlier, usual, unusual)
        table = (usual + unusual)[:, found.order]
        moved = int(table[earlier.numbers[:, None] != found.numbering.numbers].sum())
        changes = Changes(
            previous_labels=None if dataset.whole is None else self.shown_labels(dataset.whole),
            previous_clusters=earlier.numbers,
            table=table,
            moved=moved,
            moved_share=moved / max(int(table.sum()), 1),
            new=found.new,
            split=found.split,
            gone=found.gone,
        )
        return clustering.reordered(found.order), found.numbering, changes
