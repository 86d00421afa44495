"""What pandas notes of a data frame in a schema's metadata: its index, and which columns were categorical."""

from contextlib import suppress
from typing import Annotated, Any, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

# What pandas calls the column of an index that has no name.
UNNAMED_INDEX = "__index_level_0__"
# Such a range's values, and its length, fit 64 bits.
_Bound = Annotated[int, Field(gt=-(2**62), lt=2**62)]


class _RangeIndex(BaseModel):
    name: str | int | None = None
    start: _Bound
    stop: _Bound
    step: _Bound


class _Column(BaseModel):
    field_name: str | None = None
    pandas_type: str | None = None
    metadata: dict[str, Any] | None = None


class _Index(BaseModel):
    index_columns: list[str | _RangeIndex] = []


class _Columns(BaseModel):
    columns: list[_Column] = []


_Notes = TypeVar("_Notes", _Index, _Columns)


def _read(notes: type[_Notes], schema: Any) -> _Notes:
    """A table is whole without these notes, so ones that cannot be read are passed over."""
    with suppress(ValidationError):
        return notes.model_validate_json((schema.metadata or {}).get(b"pandas", b"{}"))
    return notes()


def index_columns(schema: Any) -> list[str]:
    """The columns that hold the levels of the frame's index."""
    names = set(schema.names)
    return [name for name in _read(_Index, schema).index_columns if isinstance(name, str) and name in names]


def categorical_columns(schema: Any) -> dict[str, bool]:
    """For each column that was categorical, whether it was ordered."""
    return {
        column.field_name: bool((column.metadata or {}).get("ordered"))
        for column in _read(_Columns, schema).columns
        if column.field_name and column.pandas_type == "categorical"
    }


def range_index(schema: Any, rows: int) -> dict[str, range]:
    """A RangeIndex, which has no column, by a name that is free for one. It is stale unless it has `rows`."""
    for index in _read(_Index, schema).index_columns:
        if isinstance(index, _RangeIndex) and index.step:
            values = range(index.start, index.stop, index.step)
            names = [UNNAMED_INDEX] if index.name is None else [str(index.name), UNNAMED_INDEX]
            free = [name for name in names if name not in schema.names]
            if free and len(values) == rows:
                return {free[0]: values}
    return {}


def only_counts_rows(name: str, values: range) -> bool:
    """Whether a RangeIndex is the one that every frame has by default."""
    return name == UNNAMED_INDEX and values == range(len(values))


def range_column(values: range) -> Any:
    """A range as an Arrow array."""
    return pa.array(values.start + values.step * np.arange(len(values)))
