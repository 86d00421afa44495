"""JSON bodies. Arrays of numbers go from the parser's tape to NumPy, with no Python floats between."""

import json
from itertools import chain, repeat, takewhile
from typing import Any

import numpy as np
import simdjson

from agrupa import context, parallel
from agrupa.context import Cost
from agrupa.errors import OptionError, TableError, TooLargeError, UnreadableError
from agrupa.kernels.jit import Matrix
from agrupa.tables.json_cells import keep_their_digits, sorted_columns
from agrupa.tables.raw import Cells, RawTable, cells_of, check_width, from_matrix

MAX_NESTING = 32
_LARGE_TEXT = 2**16
_Lists: Any = list | simdjson.Array
_Objects: Any = dict | simdjson.Object


def _too_deep() -> TooLargeError:
    return TooLargeError(f"The JSON is nested more than {MAX_NESTING} levels deep.", code="too_deep")


def _check_nesting(value: Any) -> Any:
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
    values = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(values[a:b] == ord(byte))) for a, b in parallel.spans(len(values), 2**18))


def _keys(mapping: Any) -> list[str]:
    keys = list(mapping)
    if any("\0" in key for key in keys):
        raise TableError("A name in the JSON holds the character NUL. Remove it.")
    return keys


def _list_count(value: Any, is_cell: bool = False) -> int:
    """The opening brackets in a value's text, if its arrays are flat or are rows of flat arrays."""
    if isinstance(value, simdjson.Array):
        return 1 + (len(value) if len(value) and isinstance(value[0], simdjson.Array) else 0)
    if isinstance(value, simdjson.Object) and not is_cell:
        check_width(len(value))
        return sum(key.count("[") + _list_count(value[key], True) for key in _keys(value))
    return 0


def parse_document(data: Any, what: str) -> Any:
    if len(data) > _LARGE_TEXT:
        # Short cells, such as 0 and 1, take far more memory than the size of their text suggests.
        context.hold(Cost(max(48 * _count(data, b",") - 5 * len(data), 0), 0, "Send an Arrow stream."))
    try:
        return simdjson.Parser().parse(data)
    except (ValueError, RuntimeError):
        pass
    # Python's parser says where the fault is, and takes what Python clients write: NaN, and huge integers.
    context.hold(Cost(25 * len(data), 30 * len(data), "Send strict JSON, or an Arrow stream."))
    try:
        document = json.loads(bytes(data))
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
    if len(keys) > 100:
        raise OptionError(f"{what} has {len(keys):,} options. A table belongs under `data`.", option="data")
    if len(set(keys)) < len(keys):
        twice = next(key for key in keys if keys.count(key) > 1)
        raise OptionError(f"`{twice}` is given twice.", option=twice)
    bulk = {key: document[key] for key in keys if key in bulk_fields}
    small = {key: _check_nesting(plain(document[key])) for key in keys if key not in bulk}
    # simdjson flattens nested arrays in silence, so it is trusted only if every bracket is accounted for.
    expected = json.dumps(small).count("[") + sum(map(_list_count, bulk.values()))
    if isinstance(document, simdjson.Object):
        is_trusted = _count(data, b"[") == expected
        for key, value in bulk.items():
            is_large_table = key in ("data", "against") and len(data) > _LARGE_TEXT
            if is_large_table and (table := _read_large(data, keys.index(key), value, is_trusted)):
                bulk[key] = table
            elif not is_trusted:
                context.hold(Cost(25 * len(data), 20 * len(data), "Send an Arrow stream."))
                bulk[key] = plain(value)
    return small, {key: value for key, value in bulk.items() if value is not None}


def _read_large(data: Any, member: int, value: Any, is_trusted: bool) -> RawTable | None:
    """A regular table, with no Python floats. For any other, the general reader will find what is odd."""
    if not isinstance(value, simdjson.Array | simdjson.Object) or not len(value):
        return None
    if is_trusted and (table := _read_plain(value)):
        return table
    context.hold(Cost(6 * len(data), 3 * len(data), "Send an Arrow stream."))
    named = value if isinstance(value, simdjson.Object) else value[0]
    names = list(named) if isinstance(named, simdjson.Object) else None
    check_width(len(named) if isinstance(named, _Lists | _Objects) else 1)
    columns = sorted_columns(data, member, value)
    return RawTable(names, columns) if columns else None


def _read_plain(value: Any) -> RawTable | None:
    if isinstance(value, simdjson.Object):
        names = list(value)
        columns: list[Cells] = list(
            takewhile(lambda cells: cells is not None, (_plain_column(value[name]) for name in names))
        )
        is_regular = len(columns) == len(names) and len(set(map(len, columns))) == 1
        return RawTable(names, columns) if is_regular else None
    if not isinstance(value[0], simdjson.Array):
        return None if (column := _flat_numbers(value)) is None else RawTable(None, [column])
    width, numbers = len(value[0]), _numbers(value)
    if numbers is None or not width or numbers.size != len(value) * width:
        return None
    try:
        return from_matrix(numbers.reshape(-1, width)) if set(map(len, value)) == {width} else None
    except TypeError:
        return None


def _plain_column(value: Any) -> Cells | None:
    if isinstance(value, simdjson.Array) and len(value) and isinstance(value[0], str):
        texts = _objects(value, len(value))
        return cells_of(texts, "") if set(map(type, texts)) == {str} else None
    return _flat_numbers(value)


def _flat_numbers(value: Any) -> Any:
    numbers = _numbers(value)
    return None if numbers is None or isinstance(value[0], _Lists) or len(numbers) != len(value) else numbers


def _numbers(value: Any) -> Any:
    """All the numbers in an array, flattened, or None if it holds anything else."""
    if not isinstance(value, simdjson.Array) or not len(value):
        return None
    try:
        numbers = np.frombuffer(value.as_buffer(of_type="d"))
    except (TypeError, ValueError, RuntimeError):
        return None
    return numbers if keep_their_digits(numbers) else None


def read_list(value: Any, name: str) -> Cells:
    if not isinstance(value, _Lists):
        raise TableError(f"'{name}' must be a list of cells.", column=name)
    numbers = _flat_numbers(value)
    return cells_of(_objects(value, len(value)), name) if numbers is None else numbers


def _objects(value: Any, cells: int) -> Any:
    context.hold(Cost(100 * cells, 100 * cells, "Send an Arrow stream."))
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
        row, length = next((row, len(cells)) for row, cells in enumerate(rows) if len(cells) != width)
        raise TableError(
            f"Row {row} of `{option}` has {length} cells, but row 0 has {width}. Use null for a missing cell.",
            row=row,
            option=option,
        )
    columns = np.empty((len(rows), width), object)
    columns.reshape(-1)[:] = np.fromiter(
        chain.from_iterable(_objects(rows, columns.size)), object, columns.size
    )
    return RawTable(None, [cells_of(cells.tolist(), f"x{place}") for place, cells in enumerate(columns.T)])


def _read_records(records: Any, option: str) -> RawTable:
    records = _objects(records, len(records) * (2 * len(records[0]) + 2))
    _require_all(records, dict, option)
    names = list(dict.fromkeys(chain.from_iterable(records)))
    check_width(len(names))
    cells = len(names) * len(records)
    context.hold(Cost(16 * cells, 50 * cells, "Send fewer columns."))
    return RawTable(names, [cells_of(list(map(dict.get, records, repeat(name))), name) for name in names])


def _read_columns(table: Any, option: str) -> RawTable:
    names = list(table)
    check_width(len(names))
    columns = [read_list(table[name], name) for name in names]
    for name, cells in zip(names, columns, strict=True):
        if len(cells) != len(columns[0]):
            raise TableError(
                f"Column '{name}' has {len(cells)} rows, but '{names[0]}' has {len(columns[0])}.",
                column=name,
                option=option,
            )
    return RawTable(names, columns)


def read_table(value: Any, option: str) -> RawTable:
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
    """A flat list or a list of rows that holds only numbers, with NaN for null."""
    if not isinstance(value, _Lists) or not len(value) or isinstance(value[0], _Objects):
        raise TableError(f"`{option}` must be a list of numbers, or of rows of numbers.", option=option)
    raw = read_table(value, option)
    if raw.matrix is not None:
        return raw.matrix
    if not raw.columns or not all(isinstance(c, np.ndarray) or c.type == "int64" for c in raw.columns):
        raise TableError(f"`{option}` must hold only numbers.", option=option)
    columns = [np.asarray(cells, float) for cells in raw.columns]
    return np.column_stack(columns) if isinstance(value[0], _Lists) else columns[0]
