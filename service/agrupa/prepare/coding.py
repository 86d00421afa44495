"""Coding categories: from a table's features to one matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from agrupa.context import Cost, hold, reserve
from agrupa.errors import TooLargeError
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.stacking import stack
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.steps import Plan, Saved, Step
from agrupa.prepare.stored import require
from agrupa.schemas.model import Model
from agrupa.tables.raw import MAX_COLUMNS
from agrupa.tables.table import Column, Table


def _coded_names(feature: Column, encode: str | None) -> list[str]:
    if encode is None or feature.type not in ("nominal", "ordinal"):
        return [feature.name]
    if feature.type == "ordinal":
        return [f"{feature.name}>={level}" for level in feature.levels[1:]]
    levels = feature.levels[:-1] if encode == "dummy" else feature.levels
    return [f"{feature.name}={level}" for level in levels]


@dataclass(frozen=True)
class Coding(Step):
    """Categories become indicators or, with no `encode`, stay as Gower's distance compares them.

    Each feature becomes `widths` coded columns, which have `names`; `is_numeric` marks those that hold numbers.
    """

    encode: str | None
    widths: list[int]
    names: list[str]
    is_numeric: NDArray[np.bool_]

    @classmethod
    def of(cls, features: list[Column], encode: str | None) -> Self:
        """The coding of these features. Raises if it would be too wide."""
        if encode:
            # Each indicator's name spells its column's out, in up to four bytes a character.
            characters = sum(len(feature.name) * len(feature.levels) for feature in features)
            hold(Cost(4 * characters, 0, "Use shorter column names."))
        names = [_coded_names(feature, encode) for feature in features]
        widths = [len(own) for own in names]
        if sum(widths) > max(MAX_COLUMNS, len(features)):
            widest = features[int(np.argmax(widths))]
            raise TooLargeError(
                f"Coding would make {sum(widths):,} columns, and the limit is {MAX_COLUMNS:,}. Column "
                f"'{widest.name}' has {len(widest.levels):,} levels: leave it out, or use `metric` gower.",
                column=widest.name,
            )
        is_numeric = np.array([feature.type == "numeric" for feature in features], bool).repeat(widths)
        return cls(encode, widths, [name for own in names for name in own], is_numeric)

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self:
        return cls.of(dataset.features, plan.encode)

    @property
    def coded_names(self) -> list[str]:
        return self.names

    def weights(self, features: list[Column]) -> Vector:
        """The weight of each coded column."""
        return np.array([feature.weight for feature in features], float).repeat(self.widths)

    def coded(self, table: Table, numbers: Matrix) -> Matrix:
        """rows × coded columns, with `numbers` for the numeric features, scaled or not."""
        if len(table.numeric_features) == len(table.features):
            return numbers
        next_numbers = iter(numbers.T)
        parts: list[Vector] = []
        for column, width in zip(table.features, self.widths, strict=True):
            levels = np.arange(width)[:, None]
            if column.type == "numeric":
                parts.append(next(next_numbers))
            elif self.encode and column.type == "ordinal":
                parts.extend((column.values > levels).astype(float))
            elif self.encode and column.type == "nominal":
                parts.extend((column.values == levels).astype(float))
            elif column.type == "ordinal":
                parts.append(column.values / max(len(column.levels) - 1, 1))
            else:
                parts.append(column.values)
        return stack(parts, len(table))

    def apply(self, batch: Batch) -> Batch:
        if len(batch.table.numeric_features) == len(batch.table.features):
            return batch
        shape = len(batch), len(self.names)
        hold(costs.copies(1.2, *shape))
        with reserve(costs.copies(1.2, *shape)):
            batch = batch.with_coded(self.coded(batch.table, batch.coded))
        if batch.stand_ins is None:
            return batch
        return batch.but(stand_ins=np.repeat(batch.stand_ins, self.widths, axis=1))

    def save(self) -> Saved:
        return Saved({"encode": self.encode})

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self:
        has_indicators = model.metric != "gower" and any(feature.is_categorical for feature in features)
        require((model.encode is not None) == has_indicators, "`encode` does not fit")
        return cls.of(features, model.encode)
