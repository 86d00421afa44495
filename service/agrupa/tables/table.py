"""A table whose columns have types and roles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.stacking import stack
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.tables.rows import Rows

Level = str | int | float | bool
# Squares and their sums stay finite below this.
LARGEST_VALUE = 1e100
NO_VALUES = np.zeros(0)


class Column(NamedTuple):
    """`values` are numbers, or positions in `levels`; NaN is a missing cell.

    Types are the API's five, and `text` and `date` for columns that are only carried along.
    """

    name: str
    type: str
    role: str
    values: Vector
    levels: Sequence[Level] = ()
    weight: float = 1.0
    # The transform that `columns` asks for.
    transform: str | None = None
    # A `vector` column is held as numeric columns, emb[0], emb[1] and so on, each `part_of` emb.
    part_of: str | None = None
    # The codes that were read as missing cells.
    missing_values: Sequence[Level] = ()

    @property
    def is_categorical(self) -> bool:
        """Whether `values` are positions in `levels`."""
        return self.type in ("binary", "asymmetric", "nominal", "ordinal")

    @property
    def has_values(self) -> bool:
        """False for ids, free text and dates, which are only listed."""
        return self.type not in ("text", "date")

    @property
    def is_numeric_feature(self) -> bool:
        """Whether it is one of a table's `numbers`."""
        return self.role == "feature" and self.type == "numeric"

    def with_values(self, values: Vector) -> "Column":
        """The column with other cells. On a wide table, `_replace` would take as long as copying them."""
        return Column._make((*self[:3], values, *self[4:]))

    def header(self) -> "Column":
        """The column with no cells."""
        return self.with_values(NO_VALUES)


@dataclass(frozen=True)
class Table:
    """Typed columns, for the rows that are kept.

    `numbers` is rows × numeric features, and those features' `values` are views of it.
    """

    columns: list[Column]
    numbers: Matrix
    rows: Rows

    @classmethod
    def of(cls, columns: list[Column], rows: Rows) -> "Table":
        """A table of these columns, with the numeric features copied into one matrix."""
        places = [i for i, c in enumerate(columns) if c.is_numeric_feature]
        numbers = stack([columns[place].values for place in places], len(rows))
        columns = list(columns)
        for place, values in zip(places, numbers.T, strict=True):
            columns[place] = columns[place].with_values(values)
        return cls(columns, numbers, rows)

    @classmethod
    def bare(cls, rows: Rows) -> "Table":
        """Rows with no columns."""
        return cls([], np.empty((len(rows), 0)), rows)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def features(self) -> list[Column]:
        """The columns that are analysed."""
        return [column for column in self.columns if column.role == "feature"]

    @cached_property
    def numeric_features(self) -> list[Column]:
        """The columns of `numbers`."""
        return [column for column in self.features if column.type == "numeric"]

    @cached_property
    def summary(self) -> Moments:
        """The moments of each numeric feature."""
        return group_moments(self.numbers).group(0)

    def _subset(self, positions: Indices, rows: Rows) -> "Table":
        return Table.of([column.with_values(column.values[positions]) for column in self.columns], rows)

    def take(self, positions: Indices) -> "Table":
        """Only these rows, as for a sample."""
        return self._subset(positions, self.rows.take(positions))

    def drop(self, positions: Indices, reason: str) -> "Table":
        """Without these rows, which a warning will name."""
        if not len(positions):
            return self
        return self._subset(np.delete(np.arange(len(self)), positions), self.rows.drop(positions, reason))
