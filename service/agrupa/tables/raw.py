"""A table as a reader hands it over: cells, with no types or roles yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.errors import TableError, TooLargeError
from agrupa.kernels.jit import Indices, Matrix

MAX_COLUMNS = 50_000

# A float64 array with NaN for a missing cell, or an Arrow array of integers, text, booleans or dates.
Cells = Any


@dataclass(frozen=True)
class RawTable:
    """`names` is None if the source has none. If `matrix` is set, the columns are views of it."""

    names: list[str] | None
    columns: list[Cells]
    matrix: Matrix | None = None
    typed_by_hand: bool = False
    delimiter: str | None = None
    # The decimal mark of any columns that the reader has converted already.
    proven_decimal: str | None = None

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def take(self, rows: Indices) -> "RawTable":
        return replace(self, columns=[cells.take(rows) for cells in self.columns], matrix=None)


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TooLargeError(f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def from_matrix(matrix: Matrix, names: list[str] | None = None) -> RawTable:
    check_width(matrix.shape[1])
    return RawTable(names, list(matrix.T), matrix)


def as_text(value: Any) -> str:
    """A cell of any type as a person would have typed it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def cells_of(values: Sequence[Any], column: str) -> Cells:
    """Python values, with None for a missing one. Only a column of mixed types is visited cell by cell."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        row = next(row for row, value in enumerate(values) if isinstance(value, list | dict))
        raise TableError(
            f"Row {row} of '{column}' holds a list or an object. A cell is a number, text, a boolean or null.",
            row=row,
            column=column,
        )
    try:
        if kinds in ({int}, {str}, {bool}, {date}, {datetime}):
            return pa.array(values)
        if kinds <= {int, float}:
            return np.array(values, float)
    except OverflowError:
        pass
    return pa.array([None if value is None else as_text(value) for value in values], pa.string())
