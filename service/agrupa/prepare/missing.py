"""Missing cells: refusing them, dropping their rows, or filling them in."""

from dataclasses import dataclass
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from agrupa.context import hold, reserve, warn
from agrupa.errors import TableError, listed
from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.neighbors import nearest
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import Dataset, Summary, level_counts, merge_each
from agrupa.prepare.measures import MEASURES
from agrupa.prepare.metric import Metric
from agrupa.prepare.scaling import Scaling
from agrupa.prepare.steps import Plan, Saved, Step
from agrupa.prepare.weights import with_weights
from agrupa.schemas.model import Model
from agrupa.tables.table import Column, Table
from agrupa.tables.vectors import sent_name

# Each gap looks for a donor among this many rows, which keeps filling linear in the table's size.
_DONORS = 2_000


def features_with_gaps(table: Table) -> list[Column]:
    """The features that have a missing cell."""
    numbers_known = iter(table.summary.size.tolist())
    with_gaps = []
    for column in table.features:
        has_gaps = (
            np.isnan(column.values).any() if column.is_categorical else next(numbers_known) < len(table)
        )
        if has_gaps:
            with_gaps.append(column)
    return with_gaps


def _gaps(columns: list[Column]) -> NDArray[np.bool_]:
    """columns × rows, true for a missing cell."""
    return np.array([np.isnan(column.values) for column in columns])


def without_rows(table: Table, unwanted: NDArray[np.bool_] | np.bool_, reason: str) -> Table:
    """The table less the rows that are flagged. `reason` completes "3 rows were dropped …"."""
    if not unwanted.any():
        return table
    hold(costs.copies(2, len(table), len(table.columns) + 1))
    return table.drop(np.flatnonzero(unwanted), reason)


def _with_zeros(table: Table) -> Table:
    """The table with 0 in the gaps of numeric features, and "absent" in those of binary ones."""
    hold(costs.copies(2, len(table), len(table.columns)))
    columns = [
        column.with_values(np.nan_to_num(column.values))
        if column.role == "feature" and column.type in ("numeric", "binary", "asymmetric")
        else column
        for column in table.columns
    ]
    return Table.of(columns, table.rows)


@dataclass(frozen=True)
class MissingRows(Step):
    """Drops rows with no label. As the `policy` says, drops or refuses those with gaps, or makes the gaps 0."""

    policy: str
    metric_skips_gaps: bool

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self:
        return cls(plan.missing, plan.metric == "gower")

    @property
    def changes_cells(self) -> bool:
        return True

    def apply(self, batch: Batch) -> Batch:
        table = batch.table
        for column in table.columns:
            if column.role == "weight":
                table = with_weights(table, column.values, column.name)
        for column in table.columns:
            if column.role == "label":
                table = without_rows(table, np.isnan(column.values), "for a missing label")
        if table.rows.weights is not None:
            table = self._with_known_weights(table, np.isnan(table.rows.weights))
        if self.policy == "zero" and features_with_gaps(table):
            table = _with_zeros(table)
        if with_gaps := features_with_gaps(table):
            table = self._without_gaps(table, with_gaps)
        return batch if table is batch.table else batch.with_table(table)

    def _with_known_weights(self, table: Table, is_missing: NDArray[np.bool_]) -> Table:
        if is_missing.any() and self.policy != "drop":
            position = int(is_missing.argmax())
            raise TableError(
                f"The weight of {table.rows.describe(position)} is missing. Give it one, or set `missing` to drop.",
                code="missing_value",
                row=table.rows.number(position),
                column=next((column.name for column in table.columns if column.role == "weight"), None),
            )
        return without_rows(table, is_missing, "for a missing weight")

    def _without_gaps(self, table: Table, with_gaps: list[Column]) -> Table:
        if self.policy == "drop":
            return without_rows(table, _gaps(with_gaps).any(axis=0), "for a missing cell")
        if self.policy in ("nearest", "skip"):
            return without_rows(
                table, _gaps(table.features).all(axis=0), "for having no value in any feature"
            )
        if self.policy in ("error", "zero") and not self.metric_skips_gaps:
            column = with_gaps[0]
            choices = "drop, mean or zero" if column.type == "numeric" else "drop or mean"
            row = int(np.isnan(column.values).argmax())
            raise TableError(
                f"Column '{sent_name(column)}' has a missing cell in {table.rows.describe(row)}. "
                f"Set `missing` to {choices}.",
                code="missing_value",
                row=table.rows.number(row),
                column=sent_name(column),
            )
        return table

    def save(self) -> Saved:
        return Saved({"missing": "nearest" if self.policy == "skip" else self.policy})

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self:
        return cls(model.missing, model.metric == "gower")


def account_for_rows(summary: Summary) -> None:
    """Name the rows that were dropped, and refuse a table that has none left."""
    summary.omissions.warn()
    if not summary.count:
        raise TableError("Every row has a missing cell or label, so none is left.", code="missing_value")


def _filled(batch: Batch, table: Table, as_stand_ins: bool) -> Batch:
    """The batch with a filled table in place of its own."""
    stand_ins = _gaps(batch.observed.features).T if as_stand_ins else None
    return batch.with_table(table).but(unfilled=batch.observed, stand_ins=stand_ins)


def filled_from_donors(table: Table) -> Table:
    """Each gap takes the value of the nearest row that has one, by Gower's distance on the other columns."""
    with_gaps = {column.name for column in features_with_gaps(table)}
    if not with_gaps:
        return table
    scaled = Scaling.to_range(table.features, table.summary).scaled(table.numbers)
    points = Coding.of(table.features, None).coded(table, scaled)
    weights = np.array([feature.weight for feature in table.features], float)
    gower = Metric("gower", MEASURES["gower"], weights=weights, asymmetric=(False,) * len(weights))
    columns = []
    for column in table.columns:
        gaps = np.isnan(column.values)
        if column.name in with_gaps and not gaps.all():
            known = np.flatnonzero(~gaps)
            donors = known[evenly_spaced(len(known), _DONORS)]
            # A row with nothing to compare finds -1, which is the last donor.
            found, _ = nearest(gower.space_between(points[gaps], points[donors]), 1, skip_self=False)
            values = column.values.copy()
            values[gaps] = values[donors[found[:, 0]]]
            column = column._replace(values=values)
        columns.append(column)
    return Table.of(columns, table.rows)


@dataclass(frozen=True)
class DonorFill(Step):
    """For training with `missing` nearest. Unlike a mean, a donor puts no row in the space between groups.

    A model keeps no donors: new rows are judged by the cells that they have, so any stand-in will do.
    """

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self | None:
        return cls() if plan.missing == "nearest" else None

    @property
    def changes_cells(self) -> bool:
        return True

    def apply(self, batch: Batch) -> Batch:
        if not features_with_gaps(batch.observed):
            return batch
        shape = len(batch), len(batch.table.columns)
        hold(costs.copies(2, *shape))
        with reserve(costs.copies(4, *shape)):
            return _filled(batch, filled_from_donors(batch.table), as_stand_ins=True)

    def save(self) -> Saved:
        return Saved()

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> None:
        return None


def _weighted_level_counts(dataset: Dataset) -> dict[str, Any]:
    names = [feature.name for feature in dataset.features if feature.is_categorical]

    def count(batch: Batch) -> list[Any]:
        return [
            level_counts(column, batch.weights) for column in batch.table.features if column.is_categorical
        ]

    return dict(zip(names, dataset.reduce(count, merge_each(add), "levels"), strict=True)) if names else {}


@dataclass(frozen=True)
class Fill(Step):
    """Holds each feature's mean or commonest level, or NaN if it has none, and puts it in the gaps if asked to.

    The values are learnt under any `policy`, since /assign may choose another.
    """

    policy: str
    fills: dict[str, float]

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self:
        summary = dataset.summary
        account_for_rows(summary)
        means = summary.moments.mean
        counts_by_name: dict[str, Any] = summary.level_counts
        if dataset.weighing:
            means = dataset.moments_of(lambda batch: batch.table.numbers).mean[0]
            counts_by_name = _weighted_level_counts(dataset)
        if plan.measure.counts_matches:
            # Numbers must stay 0 or 1, or whole codes.
            means = means.round()
        next_mean = iter(means.tolist())
        fills = {}
        for feature in dataset.features:
            if feature.is_categorical:
                counts = counts_by_name[feature.name]
                fills[feature.name] = float(counts.argmax()) if counts.any() else np.nan
            else:
                fills[feature.name] = next(next_mean)
        step = cls(plan.missing, fills)
        step.warn_of_gaps(summary, dataset.features)
        return step

    def warn_of_gaps(self, summary: Summary, features: list[Column]) -> None:
        """Say what becomes of the gaps that a summary of the unfilled rows shows."""
        if not self.changes_cells or not (names := summary.names_with_gaps(features)):
            return
        if self.policy == "mean":
            message = f"Missing cells took the column's mean, or its commonest level, in {listed(names)}."
        else:
            message = "Rows with missing cells were assigned, and measured, by the cells that they have."
        warn("cells_filled", message)

    @property
    def changes_cells(self) -> bool:
        return self.policy in ("mean", "nearest")

    def apply(self, batch: Batch) -> Batch:
        if not self.changes_cells or not (with_gaps := features_with_gaps(batch.table)):
            return batch
        hold(costs.copies(2, len(batch), len(batch.table.columns)))
        filled = {}
        for column in with_gaps:
            if np.isnan(self.fills[column.name]):
                raise TableError(
                    f"Column '{column.name}' has only missing cells. Leave it out with `features`.",
                    code="missing_value",
                    column=column.name,
                )
            values = np.where(np.isnan(column.values), self.fills[column.name], column.values)
            filled[column.name] = column._replace(values=values)
        columns = [filled.get(column.name, column) for column in batch.table.columns]
        return _filled(batch, Table.of(columns, batch.rows), as_stand_ins=self.policy == "nearest")

    def save(self) -> Saved:
        return Saved(by_column={"fill": list(self.fills.values())})

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self:
        fills = {column.name: np.nan if column.fill is None else column.fill for column in model.columns}
        # Gower's distance goes by the cells that a row has anyway.
        skips_gaps = model.missing == "nearest" and model.metric == "gower"
        return cls("skip" if skips_gaps else model.missing, fills)
