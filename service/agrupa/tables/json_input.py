"""JSON bodies. Arrays of numbers go from the parser's tape to NumPy, with no Python floats between."""

import json
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import simdjson

from agrupa import context, parallel
from agrupa.context import Cost
from agrupa.errors import OptionError, TableError, TooLargeError, UnreadableError
from agrupa.kernels.jit import Matrix
from agrupa.tables.json_cells import keep_their_digits, sorted_columns
from agrupa.tables.json_lists import Unpacked, has_list_cells
from agrupa.tables.raw import Cells, RawTable, cells_of, check_width, from_matrix

# Far deeper than any option goes, and far short of Python's recursion limit.
MAX_NESTING = 32
# No endpoint has this many options, so a body with more is a table in the wrong place.
_MOST_OPTIONS = 100
# Above this many bytes, it pays to keep a table's cells from becoming Python objects.
_LARGE_TEXT = 2**16
# Bytes are counted in pieces that fit the processor's cache.
_PIECE_BYTES = 2**18
# The memory that parsing takes for each value, and how much of it the claim for each byte of the body covers.
_MEMORY_PER_VALUE = 48
_COVERED_PER_BYTE = 5
_USE_ARROW = "Send an Arrow stream."

# What a reading step takes for each byte of the text...
_PYTHON_PARSING = Cost(25, 30, "Send strict JSON, or an Arrow stream.")
_TEXT_TO_OBJECTS = Cost(25, 20, _USE_ARROW)
_SORTING_CELLS = Cost(6, 3, _USE_ARROW)
# ...or for each cell.
_CELL_TO_OBJECT = Cost(100, 100, _USE_ARROW)
_RECORDS_TO_COLUMNS = Cost(16, 50, "Send fewer columns.")

_TABLE_FIELDS = ("data", "against")
_Lists: Any = list | simdjson.Array
_Objects: Any = dict | simdjson.Object


def _hold(each: Cost, count: int) -> None:
    context.hold(Cost(count * each.memory, count * each.work, each.advice))


def _too_deep() -> TooLargeError:
    return TooLargeError(f"The JSON is nested more than {MAX_NESTING} levels deep.", code="too_deep")


def _check_nesting(value: Any) -> Any:
    """The value itself, unless it is nested too deeply."""
    level = [value]
    for _ in range(MAX_NESTING):
        level = [item for item in level if isinstance(item, list | dict)]
        if not level:
            return value
        level = list(chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level))
    raise _too_deep()


def plain(value: Any) -> Any:
    """A parsed value as Python objects."""
    if isinstance(value, simdjson.Array):
        return value.as_list()
    return value.as_dict() if isinstance(value, simdjson.Object) else value


def _count(data: Any, byte: bytes) -> int:
    if len(data) <= _LARGE_TEXT:
        return bytes(data).count(byte)
    values = np.frombuffer(data, np.uint8)
    pieces = (values[start:stop] for start, stop in parallel.spans(len(values), _PIECE_BYTES))
    return sum(int(np.count_nonzero(piece == ord(byte))) for piece in pieces)


def _keys(mapping: Any) -> list[str]:
    keys = list(mapping)
    if any("\0" in key for key in keys):
        raise TableError("A name in the JSON holds the character NUL. Remove it.")
    return keys


def _list_count(value: Any, is_cell: bool = False) -> int:
    """The opening brackets in a value's text, if its arrays are flat or are rows of flat arrays."""
    if isinstance(value, simdjson.Array):
        has_rows = not is_cell and len(value) > 0 and isinstance(value[0], simdjson.Array)
        return 1 + len(value) if has_rows else 1
    if isinstance(value, simdjson.Object) and not is_cell:
        check_width(len(value))
        return sum(key.count("[") + _list_count(value[key], is_cell=True) for key in _keys(value))
    return 0


def parse_document(data: Any, what: str) -> Any:
    """The JSON in `data`: simdjson's lazy view of it, or else Python objects. Errors call it `what`."""
    if len(data) > _LARGE_TEXT:
        # Short cells, such as 0 and 1, take far more memory than the size of their text suggests.
        uncovered = _MEMORY_PER_VALUE * _count(data, b",") - _COVERED_PER_BYTE * len(data)
        context.hold(Cost(max(uncovered, 0), 0, _USE_ARROW))
    try:
        return simdjson.Parser().parse(data)
    except (ValueError, RuntimeError):
        pass
    # Python's parser says where the fault is, and takes what Python clients write: NaN, and huge integers.
    _hold(_PYTHON_PARSING, len(data))
    try:
        document = json.loads(bytes(data))
        # It also takes lone surrogates, which no response could hold.
        json.dumps(document, ensure_ascii=False).encode()
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        reason = "it is not valid Unicode" if isinstance(error, UnicodeError) else error
        raise UnreadableError(f"{what} is not valid JSON: {reason}.") from None
    return document


def parse_request(
    data: Any, bulk_fields: tuple[str, ...], what: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The small fields as Python objects, and the bulk ones still unread."""
    document = parse_document(data, what)
    if not isinstance(document, _Objects):
        raise OptionError(f'{what} must be a JSON object, such as {{"data": [[1, 2], [3, 4]]}}.')
    keys = _keys(document)
    if len(keys) > _MOST_OPTIONS:
        raise OptionError(f"{what} has {len(keys):,} options. A table belongs under `data`.", option="data")
    if len(set(keys)) < len(keys):
        twice = next(key for key in keys if keys.count(key) > 1)
        raise OptionError(f"`{twice}` is given twice.", option=twice)
    bulk = {key: document[key] for key in keys if key in bulk_fields}
    small = {key: _check_nesting(plain(document[key])) for key in keys if key not in bulk}
    # simdjson flattens nested arrays in silence, so it is trusted only if every bracket is accounted for.
    counts = {key: _list_count(value) for key, value in bulk.items()}
    if isinstance(document, simdjson.Object):
        brackets = _count(data, b"[") - json.dumps(small).count("[")
        unpacked = {} if brackets == sum(counts.values()) else _unpack_lists(bulk, len(data))
        counts |= {key: found.brackets for key, found in unpacked.items()}
        is_trusted = brackets == sum(counts.values())
        for key, value in bulk.items():
            is_large_table = key in _TABLE_FIELDS and len(data) > _LARGE_TEXT
            if is_trusted and key in unpacked:
                bulk[key] = unpacked[key].table
            elif is_large_table and (table := _read_large(data, keys.index(key), value, is_trusted)):
                bulk[key] = table
            elif not is_trusted:
                _hold(_TEXT_TO_OBJECTS, len(data))
                bulk[key] = plain(value)
    return small, {key: value for key, value in bulk.items() if value is not None}


def _unpack_lists(bulk: dict[str, Any], size: int) -> dict[str, Unpacked]:
    """The tables that have lists in their cells, in a text of `size` bytes."""
    keys = [key for key in _TABLE_FIELDS if has_list_cells(bulk.get(key))]
    if keys:
        _hold(_SORTING_CELLS, size)
    return {key: Unpacked(bulk[key]) for key in keys}


def _read_large(data: Any, member: int, value: Any, is_trusted: bool) -> RawTable | None:
    """A regular table, with no Python floats. For any other, the general reader will find what is odd."""
    if not isinstance(value, simdjson.Array | simdjson.Object) or not len(value):
        return None
    if is_trusted and (table := _read_plain(value)):
        return table
    _hold(_SORTING_CELLS, len(data))
    named = value if isinstance(value, simdjson.Object) else value[0]
    names = list(named) if isinstance(named, simdjson.Object) else None
    if isinstance(named, _Lists | _Objects):
        check_width(len(named))
    columns = sorted_columns(data, member, value)
    return RawTable(names, columns) if columns else None


def _read_plain(value: Any) -> RawTable | None:
    """A regular table of numbers with no nulls, whose columns may also be all text; or else None."""
    if isinstance(value, simdjson.Object):
        return _plain_columns(value)
    if isinstance(value[0], simdjson.Array):
        return _plain_rows(value)
    column = _flat_numbers(value)
    return None if column is None else RawTable(None, [column])


def _plain_columns(table: Any) -> RawTable | None:
    names = list(table)
    columns = []
    for name in names:
        if (cells := _plain_column(table[name])) is None:
            return None
        columns.append(cells)
    return RawTable(names, columns) if len(set(map(len, columns))) == 1 else None


def _plain_rows(rows: Any) -> RawTable | None:
    width = len(rows[0])
    numbers = _numbers(rows)
    if numbers is None or not width or numbers.size != len(rows) * width:
        return None
    try:
        is_regular = set(map(len, rows)) == {width}
    except TypeError:
        # A bare number stands among the rows.
        return None
    return from_matrix(numbers.reshape(-1, width)) if is_regular else None


def _plain_column(value: Any) -> Cells | None:
    if isinstance(value, simdjson.Array) and len(value) and isinstance(value[0], str):
        texts = _objects(value, len(value))
        return cells_of(texts, "") if set(map(type, texts)) == {str} else None
    return _flat_numbers(value)


def _flat_numbers(value: Any) -> Any:
    """The numbers in an array, or None if it holds anything else, even arrays of numbers."""
    numbers = _numbers(value)
    if numbers is None or isinstance(value[0], _Lists) or len(numbers) != len(value):
        return None
    return numbers


def _numbers(value: Any) -> Any:
    """All the numbers in an array, flattened, or None if it holds anything else."""
    if not isinstance(value, simdjson.Array) or not len(value):
        return None
    try:
        numbers = np.frombuffer(value.as_buffer(of_type="d"))
    except (TypeError, ValueError, RuntimeError):
        return None
    return numbers if keep_their_digits(numbers) else None


def read_list(value: Any, name: str, takes_lists: bool = False) -> Cells:
    """A parsed list as the cells of one column, which errors call `name`. Arrow lists are cells already."""
    if isinstance(value, pa.Array):
        return value
    if not isinstance(value, _Lists):
        raise TableError(f"'{name}' must be a list of cells.", column=name)
    numbers = _flat_numbers(value)
    return cells_of(_objects(value, len(value)), name, takes_lists) if numbers is None else numbers


def _objects(value: Any, count: int) -> Any:
    """As `plain`, with the memory claimed for `count` objects."""
    _hold(_CELL_TO_OBJECT, count)
    return plain(value)


def _require_all(items: Any, kind: Any, option: str) -> None:
    if not all(map(isinstance, items, repeat(kind))):
        row = next(row for row, item in enumerate(items) if not isinstance(item, kind))
        raise TableError(f"Row {row} of `{option}` has another shape than row 0.", row=row, option=option)


def _read_rows(rows: Any, option: str) -> RawTable:
    width = len(rows[0])
    check_width(width)
    _require_all(rows, type(rows[0]), option)
    if set(map(len, rows)) != {width}:
        row = next(row for row, cells in enumerate(rows) if len(cells) != width)
        length = len(rows[row])
        raise TableError(
            f"Row {row} of `{option}` has {length} cells, but row 0 has {width}. Use null for a missing cell.",
            row=row,
            option=option,
        )
    count = len(rows) * width
    cells = np.fromiter(chain.from_iterable(_objects(rows, count)), object, count)
    columns = cells.reshape(len(rows), width).T
    return RawTable(
        None, [cells_of(own.tolist(), f"x{place}", takes_lists=True) for place, own in enumerate(columns)]
    )


def _read_records(records: Any, option: str) -> RawTable:
    # A key and a value for each cell, and as much again for the record itself.
    objects_per_record = 2 * (len(records[0]) + 1)
    records = _objects(records, len(records) * objects_per_record)
    _require_all(records, dict, option)
    names = list(dict.fromkeys(chain.from_iterable(records)))
    check_width(len(names))
    _hold(_RECORDS_TO_COLUMNS, len(names) * len(records))
    columns = [cells_of(list(map(dict.get, records, repeat(name))), name, takes_lists=True) for name in names]
    return RawTable(names, columns)


def _read_columns(table: Any, option: str) -> RawTable:
    names = list(table)
    check_width(len(names))
    columns = [read_list(table[name], name, takes_lists=True) for name in names]
    for name, cells in zip(names, columns, strict=True):
        if len(cells) != len(columns[0]):
            raise TableError(
                f"Column '{name}' has {len(cells)} rows, but '{names[0]}' has {len(columns[0])}.",
                column=name,
                option=option,
            )
    return RawTable(names, columns)


def read_table(value: Any, option: str) -> RawTable:
    """The table in a bulk field that `parse_request` returned, whatever its shape."""
    if isinstance(value, RawTable):
        return value
    if isinstance(value, simdjson.Array) and len(value) and (table := _read_plain(value)):
        return table
    if isinstance(value, _Objects):
        return _read_columns(value, option)
    if not isinstance(value, _Lists):
        raise TableError(
            f"`{option}` must be a list of rows, a list of records, an object of columns or a flat list.",
            option=option,
        )
    if len(value) and isinstance(value[0], _Lists):
        return _read_rows(value, option)
    if len(value) and isinstance(value[0], _Objects):
        return _read_records(value, option)
    return RawTable(None, [read_list(value, "x0")])


def read_numbers(value: Any, option: str) -> Matrix:
    """A flat list of numbers as a vector, or a list of rows of them as a matrix, with NaN for null."""
    if not isinstance(value, _Lists) or not len(value) or isinstance(value[0], _Objects):
        raise TableError(f"`{option}` must be a list of numbers, or of rows of numbers.", option=option)
    raw = read_table(value, option)
    if raw.matrix is not None:
        return raw.matrix
    are_numbers = [isinstance(cells, np.ndarray) or cells.type == "int64" for cells in raw.columns]
    if not are_numbers or not all(are_numbers):
        raise TableError(f"`{option}` must hold only numbers.", option=option)
    columns = [np.asarray(cells, float) for cells in raw.columns]
    return np.column_stack(columns) if isinstance(value[0], _Lists) else columns[0]
