"""Arrow's extension types: a name and parameters that say what a column's plain storage stands for."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError

from agrupa.tables.raw import Cells

# From an Arrow array to its cells.
Conversion = Callable[[Any], Cells]

# A field keeps an extension that this process does not know under these keys of its metadata.
NAME_KEY = b"ARROW:extension:name"
_PARAMETERS_KEY = b"ARROW:extension:metadata"
# Arrow has no name for Parquet's INTERVAL, which it reads as 12 bytes.
PARQUET_INTERVAL = "agrupa.parquet_interval"
# These hold documents or foreign values, whatever their storage.
_OPAQUE = ("arrow.json", "arrow.opaque")

_SECONDS_PER_DAY = 86_400
# As `extract(epoch from …)` counts an interval in DuckDB and PostgreSQL.
_DAYS_PER_MONTH = 30
_DAYS_PER_YEAR = 365.25
_ARROW_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("fraction", "<i8")])
_PARQUET_INTERVAL = np.dtype([("months", "<u4"), ("days", "<u4"), ("fraction", "<u4")])

_UUID_BYTES = 16
# The places, among a UUID's 32 digits, that a dash comes before.
_UUID_DASHES = (8, 12, 16, 20)

# For pandas' usual frequencies: where period 0 starts, and a period's length in that start's unit.
_PERIODS = {
    "Y-DEC": (np.datetime64("1970"), 1),
    "A-DEC": (np.datetime64("1970"), 1),
    "Q-DEC": (np.datetime64("1970-01"), 3),
    "M": (np.datetime64("1970-01"), 1),
    "W-SUN": (np.datetime64("1969-12-22"), 7),
    "D": (np.datetime64("1970-01-01"), 1),
    "h": (np.datetime64(0, "s"), 3_600),
    "min": (np.datetime64(0, "s"), 60),
    "s": (np.datetime64(0, "s"), 1),
}
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


class Extension(NamedTuple):
    """`name` is empty for a plain type. `storage` is the type of the values, under any encoding."""

    name: str
    parameters: bytes
    storage: Any


class _PandasParameters(BaseModel):
    freq: str = ""
    closed: str = ""


def extension_of(field: Any) -> Extension:
    """A field's extension, the same whether or not some library has registered it in this process."""
    metadata = field.metadata or {}
    name = metadata.get(NAME_KEY, b"").decode(errors="replace")
    parameters = metadata.get(_PARAMETERS_KEY, b"")
    kind = field.type
    while isinstance(kind, pa.BaseExtensionType | pa.DictionaryType | pa.RunEndEncodedType):
        if isinstance(kind, pa.BaseExtensionType):
            name = kind.extension_name
            parameters = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
            kind = kind.storage_type
        else:
            kind = kind.value_type
    return Extension(name, parameters, kind)


def _records(array: Any, layout: Any) -> Any:
    """The values of an array of fixed width, as a NumPy view. Those under a null mean nothing."""
    return np.frombuffer(array.buffers()[1] or b"", layout, len(array), array.offset * layout.itemsize)


def _interval_seconds(layout: Any, fractions_per_second: float, array: Any) -> Cells:
    parts = _records(array, layout)
    months = np.fmod(parts["months"], 12)
    years = (parts["months"] - months) / 12
    days = _DAYS_PER_YEAR * years + _DAYS_PER_MONTH * months + parts["days"]
    seconds = _SECONDS_PER_DAY * days + parts["fraction"] / fractions_per_second
    return np.where(array.is_null(), np.nan, seconds)


def arrow_interval_seconds(array: Any) -> Cells:
    """Intervals of months, days and nanoseconds, as seconds."""
    return _interval_seconds(_ARROW_INTERVAL, 1e9, array)


def _uuid_texts(array: Any) -> Cells:
    hexadecimal = _records(array, np.dtype(("V", _UUID_BYTES))).tobytes().hex().encode()
    digits = np.frombuffer(hexadecimal, np.uint8).reshape(len(array), 2 * _UUID_BYTES)
    dashed = np.insert(digits, _UUID_DASHES, ord("-"), axis=1)
    texts = dashed.view(f"S{dashed.shape[1]}").ravel()
    return pa.array(texts, pa.binary(), mask=np.asarray(array.is_null())).cast(pa.string())


def _period_starts(origin: Any, length: int, array: Any) -> Cells:
    starts = origin + length * array.fill_null(0).to_numpy()
    days_or_finer = np.promote_types(starts.dtype, "datetime64[D]")
    return pa.array(starts.astype(days_or_finer), mask=np.asarray(array.is_null()))


def _range_texts(brackets: str, array: Any) -> Cells:
    """Such as (18, 35], as `pandas.cut` names its bins."""
    left, right = (ends.cast(pa.string()) for ends in array.flatten())
    return pc.binary_join_element_wise(brackets[0], left, ", ", right, brackets[1], "")


def _pandas_conversion(extension: Extension) -> Conversion | None:
    storage = extension.storage
    with suppress(ValidationError, KeyError):
        parameters = _PandasParameters.model_validate_json(extension.parameters)
        if extension.name == "pandas.period" and storage == pa.int64():
            return partial(_period_starts, *_PERIODS[parameters.freq])
        if extension.name == "pandas.interval" and pa.types.is_struct(storage) and storage.num_fields == 2:
            return partial(_range_texts, _BRACKETS[parameters.closed])
    return None


def extension_conversion(extension: Extension, as_stored: Conversion | None) -> Conversion | None:
    """How a type becomes cells, or None if it cannot. As in Arrow, an unknown extension is read `as_stored`."""
    if extension.name in _OPAQUE:
        return None
    if extension.name in ("pandas.period", "pandas.interval"):
        return _pandas_conversion(extension)
    if extension.name == "arrow.uuid" and extension.storage == pa.binary(_UUID_BYTES):
        return _uuid_texts
    if extension.name == "arrow.bool8" and extension.storage == pa.int8():
        return lambda array: array.cast(pa.bool_())
    if extension.name == PARQUET_INTERVAL and extension.storage == pa.binary(_PARQUET_INTERVAL.itemsize):
        return partial(_interval_seconds, _PARQUET_INTERVAL, 1e3)
    return as_stored
