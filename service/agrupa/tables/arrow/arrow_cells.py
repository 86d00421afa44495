"""An Arrow column of any type, as the few kinds of cells that a raw table has."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.errors import TableError
from agrupa.tables.arrow.arrow_extensions import (
    Conversion,
    arrow_interval_seconds,
    extension_conversion,
    extension_of,
)
from agrupa.tables.limits import admit_unpacked
from agrupa.tables.lists import as_floats, is_list_type, is_number_type
from agrupa.tables.raw import Cells, as_arrow, is_text
from agrupa.tables.text_sizes import decoded_size, entries_of, is_text_type, is_view_type

_FLOAT = pa.float64()
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Holds every decimal that has no fraction.
_WHOLE_DECIMAL = pa.decimal256(76, 0)
_MONTH_DAY_NANO = pa.month_day_nano_interval()


def _numbers(array: Any) -> Cells:
    return as_floats(array).to_numpy(zero_copy_only=False)


def _decimals(array: Any) -> Cells:
    """Whole ones may be ids, so they keep their digits: beyond 64 bits, as text."""
    try:
        whole = array.cast(_WHOLE_DECIMAL)
    except pa.ArrowInvalid:
        return _numbers(array)
    with suppress(pa.ArrowInvalid):
        return whole.cast(pa.int64())
    return whole.cast(pa.string())


def _seconds(array: Any) -> Cells:
    return array.cast(pa.int64()).to_numpy(zero_copy_only=False) / _TICKS_PER_SECOND[array.type.unit]


def _texts(array: Any) -> Cells:
    return array.cast(pa.string())


def _moments(array: Any) -> Cells:
    """A time zone bears only on how a moment is spelled, so one that this machine lacks gives way to UTC."""
    if array.type.tz is None:
        return array
    try:
        pa.array([0], array.type).cast(pa.string())
    except pa.ArrowInvalid:
        return array.cast(pa.timestamp(array.type.unit, "UTC"))
    return array


def _unchanged(array: Any) -> Cells:
    return array


def _list_conversion(kind: Any) -> Conversion | None:
    """Lists of numbers may be vectors, and those of text or booleans get an error that names a row."""
    entries = kind.value_type
    # Arrow's cast of a list view, which decoding its text would take, garbles it.
    is_view = isinstance(kind, pa.ListViewType | pa.LargeListViewType)
    if entries in (pa.string(), pa.large_string(), pa.bool_()) and not is_view:
        return _unchanged
    while is_list_type(entries):
        entries = entries.value_type
    return _unchanged if is_number_type(entries) else None


def _plain_conversion(kind: Any) -> Conversion | None:
    if pa.types.is_floating(kind) or pa.types.is_null(kind):
        return _numbers
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind):
        return _unchanged
    if is_text_type(kind) or pa.types.is_time(kind):
        return _texts
    if pa.types.is_timestamp(kind):
        return _moments
    if pa.types.is_decimal(kind):
        return _decimals
    if pa.types.is_duration(kind):
        return _seconds
    if kind == _MONTH_DAY_NANO:
        return arrow_interval_seconds
    return _list_conversion(kind) if is_list_type(kind) else None


def _conversion(field: Any) -> Conversion | None:
    extension = extension_of(field)
    is_encoded = isinstance(field.type, pa.DictionaryType | pa.RunEndEncodedType)
    # Encoded lists could unpack to any size.
    if is_encoded and is_list_type(extension.storage):
        return None
    return extension_conversion(extension, _plain_conversion(extension.storage))


def is_opaque(field: Any) -> bool:
    """Whether a column holds nothing that can be analysed, as one of structs, maps or bytes does."""
    return _conversion(field) is None


def _admit_decoded(name: str, size: int) -> None:
    # The buffer grows with some to spare.
    admit_unpacked(size, f"Column '{name}'", memory_per_byte=1.5)


def _repeated(name: str, cells: Cells, indices: Any) -> Cells:
    if is_text(cells):
        _admit_decoded(name, pc.sum(pc.binary_length(cells).take(indices)).as_py() or 0)
    taken = as_arrow(cells).take(indices)
    return _numbers(taken) if isinstance(cells, np.ndarray) else taken


def _converted(name: str, array: Any, convert: Conversion) -> Cells:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _converted(name, array.storage, convert)
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        values, indices = entries_of(array)
        return _repeated(name, _converted(name, values, convert), indices)
    if is_view_type(kind):
        _admit_decoded(name, decoded_size(array))
    if is_list_type(kind) and pa.types.is_dictionary(kind.value_type):
        # Parquet's text is read as dictionaries, inside lists too.
        _admit_decoded(name, decoded_size(array))
        array = array.cast(pa.large_list(kind.value_type.value_type))
    return convert(array)


def _joined(column: Any) -> Any:
    """Arrow joins dictionaries only if none holds a null, and if its indices can count their union."""
    if column.num_chunks == 1:
        return column.chunk(0)
    if not pa.types.is_dictionary(column.type):
        return column.combine_chunks()
    with suppress(pa.ArrowException):
        return column.combine_chunks()
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in column.chunks)])
    indices = [pc.add(chunk.indices, start) for chunk, start in zip(column.chunks, starts, strict=False)]
    values = pa.concat_arrays([chunk.dictionary for chunk in column.chunks])
    return pa.DictionaryArray.from_arrays(pa.concat_arrays(indices), values)


def _described(field: Any, column: Any) -> Cells:
    """Cells such as "(struct)", which show only which rows have a value."""
    extension = extension_of(field)
    word = re.split(r"[<\[(]", extension.name or str(extension.storage))[0]
    # A name comes from the caller, and may be of any length.
    labels = pa.array([f"({word})"])
    return _repeated(field.name, labels, pc.if_else(column.is_valid(), 0, None).combine_chunks())


def column_cells(field: Any, column: Any) -> Cells:
    """The cells of an array, chunked or not, that was sent as `field`. It may be encoded otherwise than that.

    Durations become seconds, UUIDs and times of day text, and the cells of an opaque column name its type.
    """
    if not isinstance(column, pa.ChunkedArray):
        column = pa.chunked_array([column])
    if column.type == _FLOAT and column.num_chunks == 1:
        return column.chunk(0).to_numpy(zero_copy_only=False)
    refusal = f"Column '{field.name}', of the type {field.type}, cannot be read. Cast it, or do not send it."
    # PyArrow has no array for the other intervals, so they could not even be returned.
    if pa.types.is_interval(field.type) and field.type != _MONTH_DAY_NANO:
        raise TableError(refusal, column=field.name)
    convert = _conversion(field)
    try:
        return _converted(field.name, _joined(column), convert) if convert else _described(field, column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError):
        raise TableError(refusal, column=field.name) from None
