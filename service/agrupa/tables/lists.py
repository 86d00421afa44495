"""Cells that are lists, as readers hand them over. Whether they make a vector is settled later.

Such a column is an Arrow array of lists or, if no Arrow type holds all its cells, of JSON texts.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def is_list_type(kind: Any) -> bool:
    """Whether an Arrow type is one of its kinds of list. A map is not."""
    return type(kind) in _LIST_TYPES


def is_number_type(kind: Any) -> bool:
    """Whether an Arrow type holds numbers, or nothing but nulls."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)


def as_floats(numbers: Any) -> Any:
    """Arrow numbers as the nearest float64. Arrow rounds a decimal rightly only by way of its digits."""
    if pa.types.is_decimal(numbers.type):
        numbers = numbers.cast(pa.large_string())
    return numbers.cast(pa.float64(), safe=False)


def is_mixed(cells: Any) -> bool:
    """Whether a column is of JSON texts, which `decoded` turns back into its cells."""
    return not isinstance(cells, np.ndarray) and isinstance(cells.type, pa.JsonType)


def decoded(cells: Any) -> list[Any]:
    """A mixed column's cells as Python values."""
    return [None if text is None else json.loads(text) for text in cells.storage.to_pylist()]


def holds_lists(cells: Any) -> bool:
    """Whether some of a column's cells are lists."""
    return not isinstance(cells, np.ndarray) and (is_list_type(cells.type) or is_mixed(cells))


def cell_count(array: Any) -> int:
    """The cells of an Arrow column, where each entry of a list counts as one."""
    if not is_list_type(array.type):
        return len(array)
    return max(len(array), int(pc.sum(pc.list_value_length(array)).as_py() or 0))


def _encodable(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _with_all_digits(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    return orjson.Fragment(str(value)) if isinstance(value, Decimal) else _encodable(value)


def _of_numbers(cells: list[Any]) -> Any:
    flat = np.concatenate([np.asarray(cell, float) for cell in cells if cell is not None])
    offsets = np.cumsum([0, *(0 if cell is None else len(cell) for cell in cells)])
    return pa.LargeListArray.from_arrays(offsets, flat, mask=pa.array([cell is None for cell in cells]))


def lists_of(values: Sequence[Any]) -> Any:
    """A column from Python values, some of which are lists or flat arrays of numbers. None or NaN is missing."""
    # Only NaN differs from itself.
    cells = [None if isinstance(value, float) and value != value else value for value in values]
    shapes = set(map(type, cells)) - {type(None)}
    kinds = set(map(type, chain.from_iterable(cell for cell in cells if type(cell) is list))) - {type(None)}
    if shapes <= {list, np.ndarray}:
        # Whole numbers may be ids, whose digits a float would lose.
        if kinds in ({int}, {str}, {bool}):
            with suppress(OverflowError, pa.ArrowException):
                if shapes == {list}:
                    return pa.array(cells)
                if kinds == {int}:
                    return pa.array(cells, pa.large_list(pa.int64()))
        if kinds <= {int, float}:
            with suppress(OverflowError):
                return _of_numbers(cells)
    texts = [
        None if cell is None else json.dumps(cell, default=_encodable, ensure_ascii=False) for cell in cells
    ]
    return pa.array(texts, pa.json_())


def as_json_text(cells: Any) -> Any:
    """A column of lists, structs or maps as one of strings, such as [1.5,null]. Bytes are in hexadecimal."""
    if is_mixed(cells):
        return cells.storage
    # As arrays, floats keep their own precision and never become Python objects.
    are_floats = is_list_type(cells.type) and pa.types.is_floating(cells.type.value_type)
    if are_floats and not isinstance(cells.type, pa.ListViewType | pa.LargeListViewType):
        lists = cells.to_numpy(zero_copy_only=False)
    else:
        lists = cells.to_pylist()
    texts = [
        None if cell is None else orjson.dumps(cell, _with_all_digits, orjson.OPT_SERIALIZE_NUMPY)
        for cell in lists
    ]
    return pa.array(texts, pa.string())
