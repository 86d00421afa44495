"""A request made of Python values, and its response as a model."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from agrupa.analyses.catalogue import CATALOGUE
from agrupa.context import Cost, hold
from agrupa.errors import OptionError, TableError, listed, quoted
from agrupa.job import Job
from agrupa.operations.handler import answer
from agrupa.schemas import media
from agrupa.schemas.base import Answer
from agrupa.tables.arrow.arrow_input import cells_from_arrow, from_arrow
from agrupa.tables.json.json_input import read_list, read_table
from agrupa.tables.json.json_pandas import with_index
from agrupa.tables.lists import is_list_type
from agrupa.tables.raw import EXACT_INTEGERS, RawTable, from_matrix

_CELLS = {int, float, str, bool, type(None)}
# The JSON, and the Python objects that are read from it.
_MEMORY_PER_RESPONSE_BYTE = 3


class _Collected(io.BytesIO):
    def start(self, headers: dict[str, str]) -> None:
        pass

    def write(self, data: Any) -> int:
        """No client takes the response away as it is written, so all of it is claimed."""
        hold(Cost(_MEMORY_PER_RESPONSE_BYTE * len(data), 0, "The command line writes to a file as it goes."))
        return super().write(data)


def _series(value: Any) -> Any:
    """A column of a data frame in Arrow, which knows each library's mark for a missing cell; or else a list."""
    try:
        return pa.array(value)
    except (pa.ArrowException, OverflowError):
        if not hasattr(value, "isna"):
            raise
    # Only pandas holds cells that Arrow cannot, such as a large id beside a float.
    return [None if is_missing else _cell(cell) for cell, is_missing in zip(value, value.isna(), strict=True)]


def _plain(value: Any) -> Any:
    """Lists, dicts and scalars of Python's own, as JSON would give."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(value) if _CELLS.issuperset(map(type, value)) else [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist()) if value.dtype == object else value.tolist()
    if hasattr(value, "__array__"):
        cells = _series(value)
        return cells if isinstance(cells, list) else cells.to_pylist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_numeric_array(value: Any) -> bool:
    if type(value) is not np.ndarray or value.ndim not in (1, 2) or not value.size:
        return False
    # Large integers may be ids, whose digits a float would lose.
    return value.dtype.kind == "f" or (value.dtype.kind in "iu" and np.abs(value).max() < EXACT_INTEGERS)


def _floats(array: Any) -> Any:
    """As the kernels take it: the array itself, where it already is so. They never write to it."""
    return np.require(array, np.float64, ["C", "A", "W"])


def _is_frame(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") and len(getattr(value, "shape", (0, 0))) == 2


def _cell(value: Any) -> Any:
    """A vector stays an array, so that its numbers never become Python objects."""
    if type(value) in _CELLS:
        return value
    return value if _is_numeric_array(value) and value.ndim == 1 else _plain(value)


def _line(value: Any) -> Any:
    """A row, a record or a list of a column's cells."""
    if isinstance(value, Mapping):
        return {str(name): _cell(cell) for name, cell in value.items()}
    if isinstance(value, list | tuple) and not _CELLS.issuperset(map(type, value)):
        return list(map(_cell, value))
    return _plain(value)


def _is_beyond_arrow(series: Any) -> bool:
    """Whether a column has lists or large integers, which our own reader takes even beside other cells."""
    return any(
        isinstance(cell, list | tuple | np.ndarray) or (isinstance(cell, int) and abs(cell) >= EXACT_INTEGERS)
        for cell in series
    )


def _with_its_index(table: RawTable, index: Any) -> RawTable:
    labels = _line(index.tolist())
    if index.name is None and labels == list(range(len(labels))):
        return table
    return with_index(table, read_list(labels, "index", takes_lists=True))


def _column(name: str, value: Any) -> Any:
    """A column of a dict or a data frame. A matrix is a column of vectors."""
    if _is_numeric_array(value) and value.ndim == 2:
        return list(value)
    if isinstance(value, np.ndarray) or not hasattr(value, "__array__"):
        return _line(list(value) if isinstance(value, np.ndarray) and value.dtype == object else value)
    array = _series(value)
    if isinstance(array, list):
        return array
    if pa.types.is_duration(array.type) or pa.types.is_decimal(array.type):
        return cells_from_arrow(name, array).tolist()
    return cells_from_arrow(name, array) if is_list_type(array.type) else array.to_pylist()


def _table(value: Any, option: str) -> Any:
    """A table in a form that the readers take."""
    if _is_numeric_array(value):
        return from_matrix(_floats(value).reshape(len(value), -1))
    if isinstance(value, Mapping):
        return {str(name): _column(str(name), column) for name, column in value.items()}
    if not _is_frame(value):
        has_rows = isinstance(value, list | tuple) and not _CELLS.issuperset(map(type, value))
        return list(map(_line, value)) if has_rows else _plain(value)
    try:
        return from_arrow(pa.table(value))
    except (pa.ArrowException, OverflowError, ValueError) as error:
        columns = dict(value.items()) if hasattr(value, "items") else {}
        if any(map(_is_beyond_arrow, columns.values())):
            return _with_its_index(read_table(_table(columns, option), option), value.index)
        raise TableError(f"The data frame cannot be read: {error}", option=option) from None


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {}
    for name, value in options.items():
        if name in ("data", "against"):
            given[name] = _table(value, name)
        elif name in ("distances", "linkage_matrix") and (_is_frame(value) or _is_numeric_array(value)):
            given[name] = _floats(value)
        else:
            given[name] = _plain(value)
    return given


def respond(name: str, table: Any, options: dict[str, Any]) -> Answer:
    """An endpoint's response. It is read back from the JSON, so it is exactly what a caller over HTTP gets."""
    if name not in CATALOGUE:
        raise OptionError(f"There is no endpoint {quoted(name)}. Use one of {listed(list(CATALOGUE), 20)}.")
    if table is not None and "data" in options:
        raise OptionError("`data` is given twice.", option="data")
    sink = _Collected()
    if isinstance(table, str | os.PathLike):
        answer(Job(name, media.UNLABELLED), Path(table).read_bytes, sink, _given(options))
    else:
        answer(
            Job(name), lambda: b"{}", sink, _given(options if table is None else {"data": table} | options)
        )
    return CATALOGUE[name].response.model_validate_json(sink.getvalue())
