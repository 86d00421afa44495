"""JSON requests, and the tables and lists in them, whatever their shape."""

from codecs import BOM_UTF8
from itertools import chain, repeat
from operator import countOf, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.context import Cost, hold
from agrupa.errors import OptionError, TableError, UnreadableError
from agrupa.kernels.jit import Bytes, Matrix
from agrupa.schemas.table import MODEL_OPTIONS
from agrupa.tables.json import json_pandas
from agrupa.tables.json.json_scanner import OPEN_OBJECT
from agrupa.tables.json.json_text import USE_ARROW, Span, members_of, parse, read_bulk, span_at
from agrupa.tables.lists import is_mixed
from agrupa.tables.raw import Cells, RawTable, StoredType, cells_of, check_width, is_text

# What errors call a request's main text, the only one that may be a bare table.
BODY = "The body"
# No endpoint has this many options, so a body with more is a table in the wrong place.
_MOST_OPTIONS = 100
# A Python value on its way into a column: the references to it, and its place in an array.
_MEMORY_PER_CELL = 24


def _bulk(span: Span) -> Any:
    """A bulk field. The lists in an object are its columns, but for the rows of pandas' layouts."""
    members = members_of(span.text)
    if members is None:
        return read_bulk(span, has_rows=True)
    rows_key = "data" if json_pandas.is_layout(members) else None
    return {
        key: parse(member.text) if rows_key and key == "columns" else read_bulk(member, key == rows_key)
        for key, member in members.items()
    }


def _is_bare_frame(members: dict[str, Span], options: tuple[str, ...]) -> bool:
    """Whether a body is pandas' default layout: an object for each column.

    A column may be named like one of the `options`, if it holds single values and some other is not.
    """
    return all(
        member.depth and member.text[0] == OPEN_OBJECT and (member.depth == 1 or key not in options)
        for key, member in members.items()
    ) and any(key not in options for key in members)


def _fields(text: Bytes, bulk_fields: tuple[str, ...], what: str) -> dict[str, Any]:
    members = members_of(text)
    if members is None:
        # Whatever follows the value must be validated with it.
        value = read_bulk(span_at(text, 0)._replace(text=text), has_rows=True)
        if what == BODY and _has_rows(value):
            return {"data": value}
        raise OptionError(f'{what} must be a JSON object, such as {{"data": [[1, 2], [3, 4]]}}.')
    if what == BODY and _is_bare_frame(members, bulk_fields + MODEL_OPTIONS):
        return {"data": {key: parse(member.text) for key, member in members.items()}}
    if len(members) > _MOST_OPTIONS:
        raise OptionError(
            f"{what} has {len(members):,} options. A table belongs under `data`.", option="data"
        )
    fields = {key: _bulk(span) if key in bulk_fields else parse(span.text) for key, span in members.items()}
    for layout in json_pandas.LAYOUTS:
        # `columns` and `data` alone are an ordinary request.
        if layout <= fields.keys() and layout & {"index", "schema"} and _has_rows(fields["data"]):
            fields["data"] = {key: fields.pop(key) for key in layout}
    return fields


def parse_request(
    data: Any, bulk_fields: tuple[str, ...], what: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The small fields as Python objects, and the bulk ones for the readers below. Errors call it `what`."""
    text = np.frombuffer(data, np.uint8)[len(BOM_UTF8) if data[:3] == BOM_UTF8 else 0 :]
    try:
        fields = _fields(text, bulk_fields, what)
    except ValueError:
        try:
            # Only the whole text gives the fault's line and column.
            parse(text)
        except ValueError as error:
            raise UnreadableError(f"{what} is not valid JSON: {error}.") from None
        raise
    bulk = {key: fields.pop(key) for key in bulk_fields if key in fields}
    return fields, {key: value for key, value in bulk.items() if value is not None}


def read_list(value: Any, name: str, takes_lists: bool = False) -> Cells:
    """A list as the cells of one column, which errors call `name`."""
    if isinstance(value, np.ndarray | pa.Array):
        return value
    if not isinstance(value, list):
        raise TableError(f"'{name}' must be a list of cells.", column=name)
    return cells_of(value, name, takes_lists)


def _hold_cells(row_count: int, width: int) -> None:
    check_width(width)
    hold(Cost(_MEMORY_PER_CELL * row_count * width, 100 * row_count * width, USE_ARROW))


def _of_columns(names: list[str] | None, lists: Any, option: str) -> RawTable:
    """A table from a list, or cells, for each column. A column that is mostly objects is opaque."""
    columns: list[Cells] = []
    stored = {}
    for place, values in enumerate(lists):
        name = names[place] if names else f"x{place}"
        cells = read_list(values, name, takes_lists=True)
        if names and columns and len(cells) != len(columns[0]):
            raise TableError(
                f"Column '{name}' has {len(cells)} rows, but '{names[0]}' has {len(columns[0])}.",
                column=name,
                option=option,
            )
        # A stray object among numbers is left to be named as a fault.
        may_hold_objects = is_text(cells) or is_mixed(cells)
        if may_hold_objects and 2 * countOf(map(type, values), dict) > len(cells) - cells.null_count:
            stored[place] = StoredType("opaque")
            cells = cells.storage if is_mixed(cells) else cells
        columns.append(cells)
    return RawTable(names, columns, stored_types=stored)


def _has_rows(value: Any) -> bool:
    return isinstance(value, RawTable) or (
        type(value) is list and bool(value) and type(value[0]) in (list, dict)
    )


def _of_rows(rows: Any, option: str) -> RawTable:
    """A table from lists or records."""
    first = rows[0]
    if set(map(type, rows)) != {type(first)}:
        row = next(row for row, cells in enumerate(rows) if type(cells) is not type(first))
        raise TableError(f"Row {row} of `{option}` has another shape than row 0.", row=row, option=option)
    if isinstance(first, dict):
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        _hold_cells(len(rows), len(names))
        return _of_columns(names, (list(map(dict.get, rows, repeat(name))) for name in names), option)
    if set(map(len, rows)) != {len(first)}:
        row = next(row for row, cells in enumerate(rows) if len(cells) != len(first))
        raise TableError(
            f"Row {row} of `{option}` has {len(rows[row])} cells, but row 0 has {len(first)}. Use null for a "
            "missing cell.",
            row=row,
            option=option,
        )
    _hold_cells(len(rows), len(first))
    return _of_columns(None, (list(map(itemgetter(place), rows)) for place in range(len(first))), option)


def _of_object(value: dict[str, Any], option: str, orient: str | None) -> RawTable:
    """A table from an object of columns, or from one of pandas' layouts."""
    if json_pandas.is_layout(value) and _has_rows(value["data"]):
        table = read_table(value["data"], option)
        if "schema" in value:
            return json_pandas.from_table(table, value["schema"], option)
        index = read_list(value["index"], "index", takes_lists=True) if "index" in value else None
        return json_pandas.from_split(table, value["columns"], index, option)
    columns = value.values()
    if not columns or not all(isinstance(column, dict) for column in columns):
        check_width(len(value))
        return _of_columns(list(value), columns, option)
    keys = list(dict.fromkeys(chain.from_iterable(columns)))
    if (orient or json_pandas.orient_of(value, keys)) == "index":
        table = _of_rows(list(columns), option)
        return json_pandas.with_index(table, pa.array(list(value), pa.string()))
    _hold_cells(len(keys), len(value) + 1)
    table = _of_columns(list(value), (list(map(column.get, keys)) for column in columns), option)
    return json_pandas.with_index(table, pa.array(keys, pa.string()))


def read_table(value: Any, option: str, orient: str | None = None) -> RawTable:
    """The table in a bulk field that `parse_request` returned, whatever its shape."""
    if isinstance(value, RawTable):
        is_unread = any(isinstance(column, list) for column in value.columns)
        return _of_columns(value.names, value.columns, option) if is_unread else value
    if isinstance(value, dict):
        return _of_object(value, option, orient)
    if not isinstance(value, list | np.ndarray):
        raise TableError(
            f"`{option}` must be a list of rows, a list of records, an object of columns or a flat list.",
            option=option,
        )
    return _of_rows(value, option) if _has_rows(value) else RawTable(None, [read_list(value, "x0")])


def read_numbers(value: Any, option: str) -> Matrix:
    """A flat list of numbers as a vector, or a list of rows of them as a matrix, with NaN for null."""
    if isinstance(value, np.ndarray):
        return value
    raw = read_table(value, option) if isinstance(value, list | RawTable) else None
    if not raw or raw.names is not None:
        raise TableError(f"`{option}` must be a list of numbers, or of rows of numbers.", option=option)
    if raw.matrix is not None:
        return raw.matrix
    if not all(isinstance(cells, np.ndarray) or cells.type == "int64" for cells in raw.columns):
        raise TableError(f"`{option}` must hold only numbers.", option=option)
    columns = [np.asarray(cells, float) for cells in raw.columns]
    return np.column_stack(columns) if _has_rows(value) else columns[0]
