"""A Recipe: everything learnt from one table that is needed to measure the rows of any other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from agrupa.errors import OptionError, TableError
from agrupa.kernels.distances import formulas as f
from agrupa.kernels.distances.bits import pack_bits
from agrupa.kernels.distances.matrix import first_undefined_pair
from agrupa.kernels.distances.space import Space, make_space
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.linear_algebra import product, triangular_root
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.prepare.coding import Feature, code, coded_names, coded_widths
from agrupa.prepare.measures import Inputs, Measure, find_measure
from agrupa.tables.table import Table

_LARGEST_PREPARED = 1e130


@dataclass(frozen=True)
class Recipe:
    """Rows are coded by `features` and `encode`, moved to `origin`, and multiplied by `transform`."""

    features: Sequence[Feature]
    metric: str
    encode: str | None = None
    p: float = 2.0
    fills: dict[str, float] | None = None
    origin: Vector | None = None
    transform: Matrix | None = None

    @property
    def measure(self) -> Measure:
        return find_measure(self.metric, self.p)

    @cached_property
    def weights(self) -> Vector:
        """One for each coded column."""
        weights = np.array([feature.weight for feature in self.features], float)
        return np.repeat(weights, coded_widths(self.features, self.encode)) if self.encode else weights

    @property
    def coded_names(self) -> list[str]:
        return [name for feature in self.features for name in coded_names(feature, self.encode)]

    def code(self, table: Table) -> Matrix:
        if self.measure.is_binary:
            _require_zeros_and_ones(table, self.metric)
        with np.errstate(over="ignore"):
            return code(table, self.features, self.encode)

    def fitted(
        self, weight_matrix: Any, summary: Callable[[], Moments], scatter: Callable[[], Matrix]
    ) -> "Recipe":
        """With the measure's transform. `summary` and `scatter` describe the coded rows, if it asks."""
        if not self.weights.any():
            raise OptionError("No feature is left that has a `weight` above 0.", option="columns")
        transform = self.measure.transform(Inputs(self.weights, self.p, weight_matrix, scatter))
        if transform.ndim == 1 and (transform == 1).all():
            return self
        origin = summary().mean if self.measure.shift_free else None
        return replace(self, origin=origin, transform=np.ascontiguousarray(transform))

    def embed(self, coded: Matrix, table: Table | None = None) -> Matrix:
        """Coded rows as the kernel takes them. `table` names the rows in messages."""
        rows = coded if self.origin is None else coded - self.origin
        with np.errstate(over="ignore", invalid="ignore"):
            if self.metric == "correlation":
                rows = rows - rows[:, [self.weights.argmax()]]
                rows -= (rows * self.weights).sum(axis=1, keepdims=True) / self.weights.sum()
            if self.transform is not None:
                rows = rows * self.transform if self.transform.ndim == 1 else product(rows, self.transform)
        if self.measure.kind == f.HALF_SQUARES:
            return _unit_rows(rows, self.metric, table)
        untouched = table is not None and rows is table.numbers
        if not untouched and self.measure.is_numeric and not max(rows.max(), -rows.min()) < _LARGEST_PREPARED:
            raise TableError("Scaling and weights make some values too large to compute with. Rescale them.")
        return rows

    def rows(self, table: Table) -> Matrix:
        return self.embed(self.code(table), table)

    def kernel_rows(self, rows: Matrix) -> tuple[Matrix, Vector]:
        """Embedded rows in the kernel's own layout, and its constants."""
        if self.measure.is_binary:
            return pack_bits(rows, self.weights)
        if self.measure.kind == f.GOWER:
            floors = [0.0 if feature.type == "asymmetric" else -np.inf for feature in self.features]
            return rows, np.concatenate([self.weights, floors])
        return rows, np.array([self.p]) if self.measure.kind == f.MINKOWSKI else self.weights

    def space(self, rows: Matrix) -> Space:
        return make_space(self.measure.kind, *self.kernel_rows(rows))

    def may_be_undefined(self, *tables: Matrix) -> bool:
        """Whether some pair of these embedded rows might have no distance."""
        if self.measure.kind == f.BRAY_CURTIS:
            return any(rows.min() < 0 for rows in tables)
        if self.measure.kind != f.GOWER:
            return False
        always = (self.weights > 0) & [feature.type != "asymmetric" for feature in self.features]
        for rows in tables:
            always &= ~np.isnan(rows).any(axis=0)
        return not always.any()

    def refuse_undefined_pairs(self, space: Space, table: Table, other: str | None = None) -> None:
        """`other` says what the targets are, if not the table's own rows."""
        if pair := first_undefined_pair(space, condensed=other is None):
            second = table.rows.describe(pair[1]) if other is None else f"{other} {pair[1]}"
            reason = "they are each other's negative"
            if self.metric == "gower":
                reason = "they have nothing to compare, since each column is missing in one or absent in both"
            raise TableError(
                f"There is no {self.metric} distance between {table.rows.describe(pair[0])} and {second}: "
                f"{reason}. Leave one out, or use another measure.",
                code="undefined_distance",
                row=table.rows.number(pair[0]),
            )


def scatter_of(coded: Matrix) -> Matrix:
    """R with RᵀR the sample covariance."""
    moments = group_moments(coded).group(0)
    return triangular_root((coded - moments.anchor) - moments.offset) / math.sqrt(max(len(coded) - 1, 1))


def _unit_rows(rows: Matrix, metric: str, table: Table | None) -> Matrix:
    largest = np.abs(rows).max(axis=1, keepdims=True)
    usable = (largest > 0) & (largest < np.inf)
    if not usable.all():
        row = int(usable.argmin())
        fault = "all zeros" if metric == "cosine" else "constant"
        raise TableError(
            f"The {metric} distance is undefined for {table.rows.describe(row) if table else f'row {row}'}, which "
            f"is {fault}. Leave it out, or use another measure.",
            code="undefined_distance",
            row=table.rows.number(row) if table else row,
        )
    rows = np.asarray(rows / largest)
    rows /= np.sqrt((rows * rows).sum(axis=1, keepdims=True))
    return rows


def _require_zeros_and_ones(table: Table, metric: str) -> None:
    other = (table.numbers != 0) & (table.numbers != 1)
    if other.any():
        row, place = np.unravel_index(other.argmax(), other.shape)
        name = table.numeric_features[place].name
        raise TableError(
            f"{metric} needs 0/1 columns, but '{name}' has {table.numbers[row, place]:g} in "
            f"{table.rows.describe(int(row))}. Declare it nominal or ordinal, or use gower or braycurtis.",
            row=table.rows.number(row),
            column=name,
        )
