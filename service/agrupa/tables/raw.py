"""A table as a reader hands it over: cells, with no types or roles yet."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agrupa.context import Cost, reserve
from agrupa.errors import TableError, TooLargeError
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.tables.lists import lists_of

# Each column costs Python objects and a loop turn, however few rows it has.
MAX_COLUMNS = 50_000
# From here on, a float64 cannot tell an integer from the next.
EXACT_INTEGERS = 2**53
# From here on, Python prints a float with an exponent.
_PRINTED_IN_FULL = 1e16
# A cell that becomes a Python string or a small array on its way into a column.
_MEMORY_PER_CONVERSION = 128

# A float64 array with NaN for a missing cell, or an Arrow array of integers, text, booleans, dates or lists.
Cells = Any


class StoredType(NamedTuple):
    """What a file itself says of a column. The caller's options override it.

    An `id` names the rows. An `index` does so only if no other column does, and is not analysed either.
    An `opaque` column, such as one of structs, cannot be analysed: its cells are text that describes them.
    """

    kind: Literal["id", "index", "nominal", "ordinal", "opaque"]
    # From low to high. None leaves them to be found.
    levels: Sequence[str | int | float | bool] | None = None


@dataclass(frozen=True)
class RawTable:
    """Every row that was sent, in columns of one length."""

    # None if the table has no header.
    names: list[str] | None
    columns: list[Cells]
    # If set, rows × columns, and the columns are views of it.
    matrix: Matrix | None = None
    # The number of the first row: not 0 in a source's later batches.
    first_row: int = 0
    # The places of the empty rows, if the reader knows them. None leaves them to be found.
    empty_rows: Indices | None = None

    # CSV and xlsx only. Such files may hold titles and totals.
    typed_by_hand: bool = False
    line_of: Callable[[int], int] | None = None
    delimiter: str | None = None
    # The decimal mark of any columns that the reader has converted already.
    proven_decimal: str | None = None
    # Workbooks only: all the sheets' names.
    sheets: Sequence[str] = ()

    # By place, for formats that know more of a column than its cells show.
    stored_types: Mapping[int, StoredType] = field(default_factory=dict)
    # Arrow and Parquet only: the types as sent and, by place, the columns that a cast would not bring back.
    schema: Any = None
    originals: Mapping[int, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0


def check_width(count: int, counting: str = "") -> None:
    """Refuse a table of `count` columns, if that is too many. `counting` says how they were counted."""
    if count > MAX_COLUMNS:
        raise TooLargeError(f"The table has {count:,} columns{counting}, and the limit is {MAX_COLUMNS:,}.")


def from_matrix(matrix: Matrix, names: list[str] | None = None) -> RawTable:
    """A table that is a view of a matrix of rows × columns."""
    check_width(matrix.shape[1])
    return RawTable(names, list(matrix.T), matrix)


def as_arrow(cells: Cells) -> Any:
    """Cells as an Arrow array, with null for NaN."""
    return pa.array(cells, mask=np.isnan(cells)) if isinstance(cells, np.ndarray) else cells


def is_text(cells: Cells) -> bool:
    """Whether a column holds strings."""
    return not isinstance(cells, np.ndarray) and pa.types.is_string(cells.type)


def is_empty(cells: Cells) -> NDArray[np.bool_]:
    """For each cell, whether it is null, NaN or blank text."""
    if isinstance(cells, np.ndarray):
        return np.asarray(np.isnan(cells))
    if is_text(cells):
        is_blank = pc.or_(pc.utf8_is_space(cells), pc.equal(pc.binary_length(cells), 0))
        return np.asarray(is_blank.fill_null(True))
    return np.asarray(cells.is_null())


def _text_last(columns: list[Cells]) -> Iterator[Cells]:
    """Text is the slowest to search."""
    yield from (cells for cells in columns if not is_text(cells))
    yield from (cells for cells in columns if is_text(cells))


def find_empty_rows(columns: list[Cells]) -> Indices:
    """The places, in order, of the rows whose every cell is null, NaN or blank text.

    Only one column is read in full. The others are read where a row may still be empty.
    """
    remaining = _text_last(columns)
    first = next(remaining, None)
    if first is None:
        return np.zeros(0, np.int64)
    candidates = np.flatnonzero(is_empty(first))
    while len(candidates) and (cells := next(remaining, None)) is not None:
        candidates = candidates[is_empty(cells.take(candidates))]
    return candidates


def as_text(value: Any) -> str:
    """A cell of any type as a person would have typed it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, float) and value.is_integer() and abs(value) < _PRINTED_IN_FULL:
        return str(int(value))
    return str(value)


def _has_large_integer(values: Sequence[Any], numbers: Vector) -> bool:
    """Whether `numbers`, which are the values as floats, may have lost an integer's last digits."""
    return any(type(values[row]) is int for row in np.flatnonzero(abs(numbers) >= EXACT_INTEGERS).tolist())


def _as_texts(values: Sequence[Any]) -> Cells:
    with reserve(Cost(_MEMORY_PER_CONVERSION * len(values))):
        # Only NaN differs from itself.
        texts = [None if value is None or value != value else as_text(value) for value in values]
        return pa.array(texts, pa.string())


def _with_every_digit(values: Sequence[Any]) -> Cells:
    """Numbers beside an integer that a float cannot hold: as int64 if all fit, and else as text."""
    texts = _as_texts(values)
    try:
        return texts.cast(pa.int64())
    except pa.ArrowInvalid:
        # As text, 1.234 could be read as over a thousand, but 1.2340 cannot.
        return pc.replace_substring_regex(texts, r"\.\d{3}$", r"\00")


def cells_of(values: Sequence[Any], column: str, takes_lists: bool = False) -> Cells:
    """A column from Python values, with None or NaN for a missing one. Mixed types and dicts become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict} and not takes_lists:
        row = next(row for row, value in enumerate(values) if type(value) in (list, dict))
        found = "an object" if isinstance(values[row], dict) else "a list"
        raise TableError(
            f"Row {row} of '{column}' holds {found}. A cell is a number, text, a boolean or null.",
            row=row,
            column=column,
        )
    if kinds & {list, np.ndarray}:
        with reserve(Cost(_MEMORY_PER_CONVERSION * len(values))):
            return lists_of(values)
    if kinds in ({str}, {bool}, {date}, {datetime}):
        return pa.array(values)
    if kinds <= {int, float}:
        with suppress(OverflowError):
            if kinds == {int}:
                return pa.array(values, pa.int64())
            numbers = np.array(values, float)
            if int not in kinds or not _has_large_integer(values, numbers):
                return numbers
        return _with_every_digit(values)
    return _as_texts(values)
