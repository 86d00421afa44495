"""A table as it was sent, for a response that returns it with the results beside it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.context import Cost, hold
from agrupa.errors import TableError
from agrupa.kernels.jit import Vector
from agrupa.parallel import spans
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow.arrow_cells import is_opaque
from agrupa.tables.arrow.arrow_extensions import extension_of
from agrupa.tables.cells import Parsed, parse_columns
from agrupa.tables.limits import admit_unpacked
from agrupa.tables.lists import as_json_text, cell_count, holds_lists, is_mixed
from agrupa.tables.names import column_names, declared_names
from agrupa.tables.number_text import blank_to_null
from agrupa.tables.raw import EXACT_INTEGERS, Cells, RawTable, as_arrow
from agrupa.tables.text_sizes import decoded_size, is_binary_type, is_text_type

# No leading zero, as codes have, and no more than the 15 digits that a float always keeps, as long ids have.
_WHOLE_PART = r"-?(0|[1-9]\d{0,14})"
_PLAIN_INTEGER = rf"^{_WHOLE_PART}$"
_PLAIN_NUMBER = rf"^{_WHOLE_PART}(\.\d+)?([eE][-+]?\d+)?$"
# A number of at most this many characters, with no exponent, has too few digits to lose one.
_SAFE_LENGTH = 15
# Opaque cells pass through Python objects, this many at a time. The CSV writer copies their text several times.
_OPAQUE_ROWS = 1_000
_MEMORY_PER_OPAQUE_BYTE = 8
_WORK_PER_OPAQUE_BYTE = 100


def _sent_categories(column: Any, kind: Any, cells: Cells) -> Any:
    """With one dictionary; or plain, if Arrow cannot join those that were sent."""
    try:
        joined = column.combine_chunks()
        # The union of different dictionaries is in no order that was sent.
        if kind.ordered and not (column.num_chunks and joined.dictionary.equals(column.chunk(0).dictionary)):
            kind = pa.dictionary(kind.index_type, kind.value_type)
        return joined.cast(kind)
    except pa.ArrowException:
        return as_arrow(cells)


def _with_sent_type(raw: RawTable, place: int) -> Any:
    field = raw.schema.field(place)
    cells = raw.columns[place]
    if place not in raw.originals:
        return pa.array(cells).cast(field.type) if isinstance(cells, np.ndarray) else cells
    column = raw.originals[place]
    if pa.types.is_dictionary(field.type):
        return _sent_categories(column, field.type, cells)
    if column.type == field.type:
        return column
    # Parquet's text and bytes were read as dictionaries.
    if is_opaque(field):
        admit_unpacked(decoded_size(column), f"Column '{field.name}'")
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    try:
        return column.cast(field.type)
    except pa.ArrowNotImplementedError:
        # Arrow cannot decode into views inside a list. The values are the same.
        return column


def _opaque_texts(field: Any, column: Any) -> Any:
    """JSON, or hexadecimal for bytes."""
    # Each struct spells its fields' names out.
    size = max(column.nbytes, decoded_size(column)) + cell_count(column) * len(str(field.type))
    hold(Cost(_MEMORY_PER_OPAQUE_BYTE * size, _WORK_PER_OPAQUE_BYTE * size, "Ask for an Arrow response."))
    storage = extension_of(field).storage
    parts = [column[start:stop] for start, stop in spans(len(column), _OPAQUE_ROWS)]
    try:
        if is_text_type(storage):
            texts = [pa.array(part.to_pylist(), pa.string()) for part in parts]
        elif is_binary_type(storage):
            texts = [pc.utf8_trim(as_json_text(part), '"') for part in parts]
        else:
            texts = list(map(as_json_text, parts))
    except (pa.ArrowException, ValueError, TypeError, OverflowError, KeyError):
        raise TableError(
            f"Column '{field.name}' has a value that CSV cannot hold. Ask for an Arrow response.",
            column=field.name,
        ) from None
    return pa.chunked_array(texts, pa.string())


def _for_csv(raw: RawTable, place: int) -> Any:
    """A column that was sent as Arrow, in a type that CSV can spell. Numbers keep their own digits."""
    field = raw.schema.field(place)
    if is_opaque(field):
        return _opaque_texts(field, raw.originals[place])
    if pa.types.is_floating(field.type) or pa.types.is_decimal(field.type):
        return _with_sent_type(raw, place)
    return as_arrow(raw.columns[place])


def _field_metadata(sent: Any, column: Any) -> Any:
    """It is part of the type: it makes integers pandas' periods, or a dictionary polars' Enum."""
    # Where pandas is loaded, PyArrow fails to read a dictionary of its intervals.
    is_unreadable = pa.types.is_dictionary(sent.type) and extension_of(sent).name
    return None if is_unreadable or column.type != sent.type else sent.metadata


def _as_sent_in_arrow(raw: RawTable, names: list[str]) -> Any:
    columns = [_with_sent_type(raw, place) for place in range(len(names))]
    fields = [
        pa.field(name, column.type, metadata=_field_metadata(sent, column))
        for name, column, sent in zip(names, columns, raw.schema, strict=True)
    ]
    return pa.table(columns, pa.schema(fields))


def _from_floats(values: Vector) -> Any:
    """Readers hold a missing cell as NaN, and may hold whole numbers as floats."""
    present = values[~np.isnan(values)]
    array = as_arrow(values)
    if (np.abs(present) < EXACT_INTEGERS).all() and (present == np.rint(present)).all():
        return array.cast(pa.int64())
    return array


def _from_cells(cells: Cells) -> Any:
    if isinstance(cells, np.ndarray):
        return _from_floats(cells)
    if not holds_lists(cells):
        return cells
    if is_mixed(cells):
        return cells.storage
    if cells.type != pa.large_list(pa.float64()):
        return cells
    # The entries, their mask, and the test of whether they are whole.
    hold(Cost(4 * cells.nbytes, cells.nbytes, "Leave out `table`."))
    entries = _from_floats(np.asarray(cells.values))
    return pa.LargeListArray.from_arrays(cells.offsets, entries, mask=cells.is_null())


def _all_match(texts: Any, pattern: str) -> bool:
    """Nulls are passed over, but one cell at least must match."""
    return bool(pc.all(pc.match_substring_regex(texts, pattern)).as_py())


def _significant_digits(texts: Any) -> Any:
    return pc.utf8_trim(pc.replace_substring_regex(texts, r"[eE].*|[-.]", ""), "0")


def _floats_keep_digits(texts: Any) -> bool:
    is_at_risk = pc.or_(
        pc.greater(pc.binary_length(texts), _SAFE_LENGTH), pc.match_substring_regex(texts, "[eE]")
    )
    at_risk = texts.filter(is_at_risk)
    printed = at_risk.cast(pa.float64()).cast(pa.string())
    return bool(_significant_digits(printed).equals(_significant_digits(at_risk)))


def _numbers_if_plain(parsed: Parsed) -> Any:
    """A file's column, as numbers if it is text that holds only plain ones, and nothing is lost."""
    if parsed.numbers is None or not parsed.is_text or not parsed.is_clean:
        return _from_cells(parsed.cells)
    texts = pc.replace_substring(blank_to_null(parsed.cells), ",", ".")
    if _all_match(texts, _PLAIN_INTEGER):
        return texts.cast(pa.int64())
    if _all_match(texts, _PLAIN_NUMBER) and _floats_keep_digits(texts):
        floats = texts.cast(pa.float64())
        # They differ if the mark separates thousands.
        if np.array_equal(np.asarray(floats), parsed.numbers, equal_nan=True):
            return floats
    return parsed.cells


def as_sent(raw: RawTable, options: ReadingOptions, for_csv: bool) -> pa.Table:
    """Every row that was sent, skipped and empty ones too, under the column names that `interpret` gives.

    Arrow and Parquet keep their types, unless `for_csv`, and JSON its values. A file's text stays as it was typed
    `for_csv`, given that `read_csv` had `keep_text`. Otherwise, its columns of plain numbers become int64 or
    float64.
    """
    names = column_names(raw, declared_names(options))
    if raw.schema is not None and not for_csv:
        return _as_sent_in_arrow(raw, names)
    if raw.schema is not None:
        columns = [_for_csv(raw, place) for place in range(len(names))]
    elif raw.typed_by_hand and not for_csv:
        columns = list(map(_numbers_if_plain, parse_columns(raw, names, options.decimal)))
    else:
        columns = list(map(_from_cells, raw.columns))
    return pa.table(columns, names=names)
