"""A table as it was sent, for a response that returns it with the results beside it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.context import Cost, hold
from agrupa.kernels.jit import Vector
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.cells import Parsed, parse_columns
from agrupa.tables.lists import holds_lists, is_mixed
from agrupa.tables.names import column_names, declared_names
from agrupa.tables.number_text import blank_to_null
from agrupa.tables.raw import EXACT_INTEGERS, Cells, RawTable

# No leading zero, as codes have, and no more than the 15 digits that a float always keeps, as long ids have.
_WHOLE_PART = r"-?(0|[1-9]\d{0,14})"
_PLAIN_INTEGER = rf"^{_WHOLE_PART}$"
_PLAIN_NUMBER = rf"^{_WHOLE_PART}(\.\d+)?([eE][-+]?\d+)?$"
# A number of at most this many characters, with no exponent, has too few digits to lose one.
_SAFE_LENGTH = 15


def _with_sent_type(raw: RawTable, place: int) -> Any:
    column = raw.originals.get(place, raw.columns[place])
    if isinstance(column, np.ndarray):
        column = pa.array(column)
    return column.cast(raw.schema.field(place).type)


def _from_floats(values: Vector) -> Any:
    """Readers hold a missing cell as NaN, and may hold whole numbers as floats."""
    is_missing = np.isnan(values)
    present = values[~is_missing]
    array = pa.array(values, mask=is_missing)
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

    Arrow and Parquet keep their types, and JSON its values. A file's text stays as it was typed `for_csv`,
    given that `read_csv` had `keep_text`. Otherwise, its columns of plain numbers become int64 or float64.
    """
    names = column_names(raw, declared_names(options))
    if raw.schema is not None:
        columns = [_with_sent_type(raw, place) for place in range(len(names))]
    elif raw.typed_by_hand and not for_csv:
        columns = list(map(_numbers_if_plain, parse_columns(raw, names, options.decimal)))
    else:
        columns = list(map(_from_cells, raw.columns))
    return pa.table(columns, names=names)
