"""A table whose columns have types and roles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agrupa.errors import quoted
from agrupa.kernels.jit import Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import peek
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.runtime import parallel_map, spans

Level = str | int | float | bool
# Squares and their sums stay finite below this.
LARGEST_VALUE = 1e100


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

    @property
    def is_categorical(self) -> bool:
        return self.type in ("binary", "asymmetric", "nominal", "ordinal")


@kernel
def _gather(addresses: Indices, strides: Indices, start: int, stop: int, out: Matrix) -> None:
    for top in range(start, stop, 64):
        for column in range(len(addresses)):
            for row in range(top, min(top + 64, stop)):
                out[row, column] = peek(addresses[column] + row * strides[column])


def stack(columns: Sequence[Vector], count: int, out: Matrix | None = None) -> Matrix:
    """Columns of `count` values, however they are strided, as one matrix of rows."""
    assert all(column.dtype == np.float64 and column.shape == (count,) for column in columns)
    out = np.empty((count, len(columns))) if out is None else out
    addresses = np.array([column.__array_interface__["data"][0] for column in columns], np.int64)
    strides = np.array([column.strides[0] for column in columns], np.int64)
    size = max(64, 2**18 // max(len(columns), 1))
    parallel_map(lambda span: _gather(addresses, strides, *span, out), spans(count, size), out.size)
    return out


@dataclass(frozen=True)
class Table:
    """`numbers` holds the numeric features, and their columns are views of it.

    Once rows have been dropped, `kept` gives the input row of each that is left. `ids` stay as they came.
    """

    columns: list[Column]
    numbers: Matrix
    input_rows: int
    ids: Any = None
    kept: Indices | None = None

    @classmethod
    def of(
        cls,
        columns: list[Column],
        input_rows: int,
        ids: Any = None,
        kept: Indices | None = None,
        numbers: Matrix | None = None,
    ) -> "Table":
        places = [i for i, c in enumerate(columns) if c.role == "feature" and c.type == "numeric"]
        if numbers is None:
            numbers = stack([columns[i].values for i in places], input_rows if kept is None else len(kept))
            columns = list(columns)
            for place, values in zip(places, numbers.T, strict=True):
                columns[place] = columns[place]._replace(values=values)
        return cls(columns, numbers, input_rows, ids, kept)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.role == "feature"]

    @cached_property
    def numeric_features(self) -> list[Column]:
        return [column for column in self.features if column.type == "numeric"]

    @cached_property
    def summary(self) -> Moments:
        """The moments of each numeric feature."""
        return group_moments(self.numbers).group(0)

    def take(self, rows: Indices) -> "Table":
        columns = [column._replace(values=column.values[rows]) for column in self.columns]
        return Table.of(columns, self.input_rows, self.ids, self.input_row(rows))

    def input_row(self, row: Any) -> Any:
        return row if self.kept is None else self.kept[row]

    def id_of(self, row: int) -> Any:
        """A row's id or, if there are none, its number in the input."""
        number = int(self.input_row(row))
        if self.ids is None:
            return number
        value = self.ids[number]
        return value.item() if isinstance(value, np.generic) else value

    def name_row(self, row: int) -> str:
        number = f"row {self.input_row(row)}"
        return (
            number if self.ids is None or self.id_of(row) is None else f"{number} ({quoted(self.id_of(row))})"
        )
