"""Vectors: a column of lists of one length, which a Table holds as one numeric column for each part."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import OptionError, TableError, quoted
from agrupa.kernels.jit import Indices, Matrix
from agrupa.parallel import parallel_map, spans
from agrupa.schemas.table import ColumnSpec
from agrupa.tables.cells import Parsed
from agrupa.tables.column_types import carried, left_out_as_empty
from agrupa.tables.lists import as_floats, decoded, holds_lists, is_list_type, is_mixed, is_number_type
from agrupa.tables.raw import Cells, check_width, is_empty
from agrupa.tables.rows import Rows
from agrupa.tables.table import LARGEST_VALUE, Column

# 2 MiB of output for a task: enough to hide the cost of a call, and done in a millisecond.
_TASK_CELLS = 2**18
# Each part is a few Python objects, as any column is.
_MEMORY_PER_PART = 2_000
_ADVICE = "Send fewer rows or shorter vectors."
_RULE = "A vector is a flat list of numbers, of one length in every row."


def sent_name(column: Column) -> str:
    """The name that callers know a column by: for a part, its vector's."""
    return column.name if column.part_of is None else column.part_of


def as_callers_see(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """The columns in groups: a vector's parts together, and any other column alone."""
    for vector, run in groupby(columns, lambda column: column.part_of):
        if vector is None:
            yield from ([column] for column in run)
        else:
            yield list(run)


def sent_names(columns: Sequence[Column]) -> list[str]:
    """The columns' names, with one for each vector."""
    return [sent_name(group[0]) for group in as_callers_see(columns)]


def _fault(name: str, rows: Rows, position: int, found: str, rule: str = _RULE) -> TableError:
    return TableError(
        f"Column '{name}' has {found} in {rows.describe(position)}. {rule}",
        code="not_a_vector",
        row=rows.number(position),
        column=name,
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _mostly_lists(values: list[Any]) -> bool:
    return 2 * sum(isinstance(value, list) for value in values) > len(values) - values.count(None)


def _is_meant_as_vector(cells: Cells) -> bool:
    """For a column that holds lists: false if they are of something else than numbers, as tags are."""
    if not is_mixed(cells):
        kind = cells.type
        while is_list_type(kind):
            kind = kind.value_type
        return is_number_type(kind)
    values = decoded(cells)
    if not _mostly_lists(values):
        # A stray list among single values is a fault to be named.
        return True
    entries = [entry for value in values if isinstance(value, list) for entry in value if entry is not None]
    return 2 * sum(_is_number(entry) or isinstance(entry, list) for entry in entries) >= len(entries)


def _entry_in_words(entry: Any) -> str:
    return "a list inside a list" if isinstance(entry, list) else f"{quoted(entry)} in a list"


def _mixed_fault(name: str, cells: Cells, rows: Rows) -> TableError:
    """The first cell of a mixed column that keeps it from being a vector."""
    values = decoded(cells)
    is_of_lists = _mostly_lists(values)
    for position, value in enumerate(values):
        if isinstance(value, list) and not is_of_lists:
            return _fault(name, rows, position, "a list", "Make all its cells lists, or none.")
        if is_of_lists and value is not None:
            if not isinstance(value, list):
                return _fault(name, rows, position, f"{quoted(value)}, which is no list,")
            for entry in value:
                if entry is not None and not _is_number(entry):
                    return _fault(name, rows, position, _entry_in_words(entry))
                if entry is not None and abs(entry) > LARGEST_VALUE:
                    return _fault(name, rows, position, "a number that is larger than 1e100")
    return TableError(f"Column '{name}' is no vector. {_RULE}", code="not_a_vector", column=name)


def _lists_of_numbers(name: str, cells: Cells, rows: Rows) -> Any:
    """The cells as Arrow lists, whose entries are all numbers or null."""
    if is_mixed(cells):
        raise _mixed_fault(name, cells, rows)
    if holds_lists(cells):
        if is_number_type(cells.type.value_type):
            return cells
        is_filled = np.asarray(pc.list_value_length(cells).fill_null(0)) > 0
        if not is_filled.any():
            return cells
        position = int(is_filled.argmax())
        raise _fault(name, rows, position, _entry_in_words(cells[position].as_py()[0]))
    is_missing = is_empty(cells)
    if not is_missing.all():
        position = int(is_missing.argmin())
        raise _fault(name, rows, position, f"{quoted(cells[position])}, which is no list,")
    return pa.nulls(len(cells), pa.list_(pa.float64()))


def _common_length(name: str, lists: Any, present: Indices, rows: Rows, wanted: int | None) -> int:
    lengths = np.asarray(pc.list_value_length(lists).drop_null())
    if not lengths.all():
        raise _fault(name, rows, present[lengths.argmin()], "an empty list", "Use null for a missing vector.")
    if wanted is not None:
        length = wanted
        rule = f"It must have {wanted:,}, as in the table that it is measured against."
    elif len(lengths):
        length = int(lengths[0])
        rule = f"A vector has one length, and {rows.describe(present[0])} has {length:,}."
    else:
        raise TableError(
            f"Column '{name}' has only missing cells. Leave it out with `features`.", column=name
        )
    is_odd = lengths != length
    if is_odd.any():
        odd = int(is_odd.argmax())
        raise _fault(name, rows, present[odd], f"a list of length {lengths[odd]:,}", rule)
    return length


def _as_matrix(lists: Any, present: Indices, length: int) -> Matrix:
    """rows × length, in one copy. A null, whether a list or an entry, becomes NaN."""
    matrix = np.empty((len(lists), length))

    def copy(span: tuple[int, int]) -> None:
        start, stop = span
        entries = lists[start:stop].flatten()
        if not pa.types.is_floating(entries.type):
            entries = as_floats(entries)
        values = entries.to_numpy(zero_copy_only=False).reshape(-1, length)
        if len(values) == stop - start:
            matrix[start:stop] = values
        else:
            first, last = np.searchsorted(present, span)
            matrix[start:stop] = np.nan
            matrix[present[first:last]] = values

    if len(present):
        parallel_map(copy, spans(len(lists), max(1, _TASK_CELLS // length)), matrix.size)
    else:
        matrix.fill(np.nan)
    return matrix


class Vectors:
    """Reads the vectors of one table, which was sent with `width` columns."""

    def __init__(self, rows: Rows, width: int) -> None:
        self._rows = rows
        self._width = width
        # Each is rows × length, and its parts' values are views of it.
        self.matrices: list[Matrix] = []

    def _read(self, parsed: Parsed, wanted_length: int | None) -> Matrix:
        lists = _lists_of_numbers(parsed.name, parsed.cells, self._rows)
        present = np.flatnonzero(np.asarray(lists.is_valid()))
        length = _common_length(parsed.name, lists, present, self._rows, wanted_length)
        self._width += length - 1
        check_width(self._width, f", counting each part of '{parsed.name}'")
        cells = len(lists) * length
        context.hold(Cost(8 * cells + _MEMORY_PER_PART * length, 3 * cells, _ADVICE))
        self.matrices.append(_as_matrix(lists, present, length))
        return self.matrices[-1]

    def typed(self, parsed: Parsed, spec: ColumnSpec | None, is_wanted: bool | None) -> list[Column]:
        """A column that holds lists or is declared a vector, as the features name[0], name[1] and so on.

        It is only carried if `features` leaves it out, or if nothing asks for it and its lists are not numbers.
        """
        name = parsed.name
        if is_wanted is False:
            return [carried(parsed, "text")]
        if spec and (spec.levels or spec.type not in (None, "vector")):
            refuse_lists(parsed, self._rows, "columns")
            raise OptionError(
                f"Column '{name}' is a vector, so it takes no `levels`.", column=name, option="columns"
            )
        if not is_wanted and not (spec and spec.type):
            if parsed.cells.null_count == len(parsed.cells):
                return [left_out_as_empty(parsed)]
            if not _is_meant_as_vector(parsed.cells):
                return [carried(parsed, "text")]
        return [
            Column(f"{name}[{place}]", "numeric", "feature", values, part_of=name)
            for place, values in enumerate(self._read(parsed, None).T)
        ]

    def parts_like(self, parsed: Parsed, parts: list[Column], option: str) -> list[Column]:
        """A column as the `parts` that an earlier table had. `option` is where those came from."""
        if any(part.type != "numeric" for part in parts):
            raise OptionError(
                f"`{option}` has a part of '{parsed.name}' that is not numeric.",
                column=parsed.name,
                option=option,
            )
        return list(map(Column.with_values, parts, self._read(parsed, len(parts)).T))

    def as_numbers(self, columns: list[Column]) -> Matrix | None:
        """The table's `numbers`, if one vector is all of them. Otherwise, claims the memory to join them."""
        if not self.matrices:
            return None
        count = sum(column.role == "feature" and column.type == "numeric" for column in columns)
        if count == self.matrices[0].shape[1]:
            return self.matrices[0]
        cells = sum(matrix.size for matrix in self.matrices)
        context.hold(Cost(8 * cells, 3 * cells, _ADVICE))
        return None


def refuse_lists(parsed: Parsed, rows: Rows, option: str) -> None:
    """Refuse a column that holds lists, where `option` gives it a use that needs single values."""
    cells = parsed.cells
    if not holds_lists(cells):
        return
    if is_mixed(cells):
        position = next((at for at, value in enumerate(decoded(cells)) if isinstance(value, list)), 0)
    else:
        position = int(is_empty(cells).argmin()) if len(cells) else 0
    where = f" in {rows.describe(position)}" if len(cells) else ""
    raise TableError(
        f"Column '{parsed.name}' has a list{where}, but `{option}` needs single values there.",
        row=rows.number(position) if len(cells) else None,
        column=parsed.name,
        option=option,
    )


def check_part_names(columns: list[Column]) -> None:
    """Refuse a table in which another column has the name of a vector's part."""
    seen: dict[str, Column] = {}
    for column in columns:
        if (other := seen.setdefault(column.name, column)) is not column:
            vector = column.part_of or other.part_of
            raise TableError(
                f"Column '{column.name}' has the name of a part of the vector '{vector}'. Rename one.",
                column=column.name,
            )
