"""Dates, which are carried along unless they are asked for as features."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.errors import TableError, quoted
from agrupa.kernels.jit import Vector
from agrupa.tables.number_text import NOT_AVAILABLE, blank_to_null, true_count
from agrupa.tables.raw import Cells

_MONTH = r"(jan|fe[bv]|m[aä]r|mrz|a[bp]r|ma[iy]|ju[ln]|aug|ago|se[pt]|o[cku]t|nov|de[cz])\pL*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?(\d\d)?)?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-12-31
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?",  # 31.12.2024
    r"(19|20)\d\d[-/](0\d|1[012])",  # 2024-12
    r"(0?\d|1[012])/(19|20)\d\d",  # 12/2024
    # Tuesday, 31st December 2024; Dec 31, 2024
    rf"(\pL+,? )?(\d\d?(st|nd|rd|th|\.)?( de)?[-/ ]?)?{_MONTH}( de)?[-/ ]?(\d\d?(st|nd|rd|th)?,? )?\d\d(\d\d)?",
)
_DATE = rf"(?i)^(({'|'.join(_DAYS)})(,?[ t]{_TIME})?|{_TIME})$"
# What can be turned into days, besides ISO 8601.
_FORMATS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
# Enough cells to tell what most of a column holds.
_SAMPLE_CELLS = 500
_MICROSECONDS_PER_DAY = 86_400e6
# About the year 330. An earlier day comes from a two-digit year, which parses as the first century.
_EARLIEST_DAY = -600_000


def _missing_to_null(cells: Cells) -> Any:
    texts = blank_to_null(cells)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(NOT_AVAILABLE)), None, texts)


def holds_dates(cells: Cells) -> bool:
    """Whether a column has a type for dates, or is text that mostly spells dates or times."""
    if isinstance(cells, np.ndarray):
        return False
    if not pa.types.is_string(cells.type):
        return bool(pa.types.is_temporal(cells.type))
    sample = cells.drop_null()[:_SAMPLE_CELLS]
    # Every date has a digit, and compiling the whole pattern takes milliseconds for each column.
    if not true_count(pc.match_substring_regex(sample, r"\d")):
        return False
    sample = _missing_to_null(sample).drop_null()
    return 2 * true_count(pc.match_substring_regex(sample, _DATE)) > len(sample)


def _days(moments: Any) -> Vector:
    microseconds = moments.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return np.asarray(microseconds.to_numpy(zero_copy_only=False) / _MICROSECONDS_PER_DAY)


def _readings(texts: Any) -> list[Vector]:
    """The days under each of the formats that fit every cell."""
    readings = []
    for form in _FORMATS:
        moments = pc.strptime(texts, form, "s", error_is_null=True)
        if moments.null_count == texts.null_count:
            days = _days(moments)
            if not (days < _EARLIEST_DAY).any():
                readings.append(days)
    return readings


def days_since_1970(name: str, cells: Cells) -> Vector:
    """A column of dates as days, with NaN for a missing cell. Text that reads two ways is refused."""
    if not pa.types.is_string(cells.type):
        return _days(cells)
    # A time of day is a fraction of a day.
    texts = pc.replace_substring_regex(
        _missing_to_null(cells), r"^(\d\d:[\d:]+(\.\d{1,6})?)\d*$", r"1970-01-01 \1"
    )
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            return _days(texts.cast(kind))
        except pa.ArrowInvalid:
            continue
    readings = _readings(texts)
    if readings and all(np.array_equal(days, readings[0], equal_nan=True) for days in readings):
        return readings[0]
    fault = "could be day-first or month-first" if readings else "are not all in one known format"
    raise TableError(
        f"The dates in column '{name}', such as {quoted(texts.drop_null()[0])}, {fault}. Write them as "
        "2024-12-31, or leave the column out of `features`.",
        code="ambiguous_date",
        column=name,
    )
