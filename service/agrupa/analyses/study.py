"""A table that is ready to be measured: where every endpoint starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.errors import OptionError
from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.prepare import missing as gaps
from agrupa.prepare.recipe import Recipe
from agrupa.tables.table import Column, Table


@dataclass
class Study:
    """With precomputed distances there is no recipe, and the table has no features."""

    table: Table
    recipe: Recipe | None = None
    labels: Column | None = None
    given_space: Space | None = None
    _coded: Matrix | None = field(default=None, repr=False)

    @property
    def metric(self) -> str:
        return self.recipe.metric if self.recipe else "precomputed"

    @property
    def is_euclidean(self) -> bool:
        return self.recipe is not None and self.recipe.measure.is_euclidean

    @property
    def fitted(self) -> Recipe:
        assert self.recipe, "precomputed distances have no recipe"
        return self.recipe

    @property
    def coded(self) -> Matrix:
        """The table as it is analysed: scaled and coded."""
        if self._coded is None:
            self._coded = self.fitted.code(self.table)
        return self._coded

    @cached_property
    def rows(self) -> Matrix:
        return self.fitted.embed(self.coded, self.table)

    @cached_property
    def space(self) -> Space:
        if self.given_space:
            return self.given_space
        costs.copies(1, len(self.rows) + 16, self.rows.shape[1])
        space = self.fitted.space(self.rows)
        if self.fitted.may_be_undefined(self.rows):
            costs.pass_over_pairs(space, per_row=8 * min(len(self.rows), 2**20 // len(self.rows) + 32))
            self.fitted.refuse_undefined_pairs(space, self.table)
        return space

    def space_of(self, rows: Indices) -> Space:
        """Some rows among themselves, in that order, without laying out all the others if it can be helped."""
        if self.is_euclidean and len(rows) < len(self.table):
            return self.fitted.space(self.rows.take(rows, axis=0))
        return subspace(self.space, rows)

    @property
    def points(self) -> Matrix | None:
        """The rows as coordinates, where means and sums of squares make sense."""
        if self.recipe is None or (
            self.metric == "gower"
            and (
                len(self.table.numeric_features) < len(self.table.features)
                or gaps.features_with_gaps(self.table)
            )
        ):
            return None
        return self.rows if self.is_euclidean else self.coded

    @property
    def label_codes(self) -> Indices:
        assert self.labels
        return self.labels.values.astype(np.int64)

    def positions(self, input_rows: list[int], option: str) -> Indices:
        """Where the given input rows are among the kept ones."""
        kept = self.table.rows.number(np.arange(len(self.table)))
        places = np.searchsorted(kept, input_rows).clip(max=len(kept) - 1)
        if (absent := kept[places] != input_rows).any():
            row = input_rows[absent.argmax()]
            fault = (
                "was dropped"
                if row < self.table.rows.sent
                else f"is past the last, {self.table.rows.sent - 1}"
            )
            raise OptionError(f"`{option}` names row {row}, which {fault}.", option=option, row=row)
        return places

    def by_input_row(self, values: Any) -> Any:
        """Values of the kept rows, spread over all input rows, with null for the dropped."""
        if self.table.rows.kept is None:
            return values
        shape = (self.table.rows.sent, *values.shape[1:])
        empty = {"f": np.nan, "O": None}
        out = (
            np.full(shape, empty[values.dtype.kind])
            if values.ndim == 1 and values.dtype.kind in empty
            else np.ma.masked_all(shape, values.dtype)
        )
        out[self.table.rows.kept] = values
        return out

    @property
    def row_ids(self) -> Any:
        return np.arange(self.table.rows.sent) if self.table.rows.ids is None else self.table.rows.ids

    def answer(self, include: Any = ()) -> dict[str, Any]:
        """The fields of every response."""
        fields = describe_table(self.table)
        for name in ("scaled", "coded"):
            if name in include:
                if not self.recipe:
                    raise OptionError(f"`{name}` needs `data`, not `distances`.", option="include")
                costs.returned(self.coded.size, f"`{name}`")
                fields |= {name: self.coded, "coded_columns": self.recipe.coded_names}
        return fields


def describe_table(table: Table) -> dict[str, Any]:
    columns = [
        {"name": c.name, "type": c.type, "role": c.role} | ({"levels": c.levels} if c.levels else {})
        for c in table.columns
    ]
    fields = {"n": len(table), "ids": table.rows.ids, "columns": columns}
    return fields if table.rows.kept is None else fields | {"kept_rows": table.rows.kept}


@dataclass(frozen=True)
class Subject:
    """What plots may show. `clusters` names the labels; `sweep` makes a sweep over k, if one is needed."""

    study: Study
    labels: Indices | None = None
    clusters: Sequence[Any] = ()
    tree: Tree | None = None
    height: float | None = None
    sweep: Callable[[], dict[str, Any]] | None = None
