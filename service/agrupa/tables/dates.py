"""Dates, which are carried along unless they are asked for as features."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.errors import TableError, quoted
from agrupa.kernels.jit import Vector
from agrupa.tables.number_text import NOT_AVAILABLE, blank_to_null
from agrupa.tables.raw import Cells

_MONTH = r"(jan|fe[bv]|m[aä]r|mrz|a[bp]r|ma[iy]|ju[ln]|aug|ago|se[pt]|o[cku]t|nov|de[cz])\pL*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?(\d\d)?)?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?",
    r"(19|20)\d\d[-/](0\d|1[012])",
    r"(0?\d|1[012])/(19|20)\d\d",
    rf"(\pL+,? )?(\d\d?(st|nd|rd|th|\.)?( de)?[-/ ]?)?{_MONTH}( de)?[-/ ]?(\d\d?(st|nd|rd|th)?,? )?\d\d(\d\d)?",
)
_DATE = rf"(?i)^(({'|'.join(_DAYS)})(,?[ t]{_TIME})?|{_TIME})$"
_FORMATS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")


def _present(cells: Cells) -> Any:
    texts = blank_to_null(cells)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(NOT_AVAILABLE)), None, texts)


def holds_dates(cells: Cells) -> bool:
    if isinstance(cells, np.ndarray):
        return False
    if not pa.types.is_string(cells.type):
        return bool(pa.types.is_temporal(cells.type))
    sample = _present(cells.drop_null()[:500]).drop_null()
    return bool(2 * (pc.sum(pc.match_substring_regex(sample, _DATE)).as_py() or 0) > len(sample))


def _days(moments: Any) -> Vector:
    micros = moments.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return np.asarray(micros.to_numpy(zero_copy_only=False) / 86_400e6)


def days_since_1970(name: str, cells: Cells) -> Vector:
    if not pa.types.is_string(cells.type):
        return _days(cells)
    texts = _present(cells)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            return _days(texts.cast(kind))
        except pa.ArrowInvalid:
            continue
    tries = (pc.strptime(texts, form, "s", error_is_null=True) for form in _FORMATS)
    readings = [_days(moments) for moments in tries if moments.null_count == texts.null_count]
    # Two-digit years parse as the first century.
    readings = [days for days in readings if not (days < -600_000).any()]
    if readings and all(np.array_equal(days, readings[0], equal_nan=True) for days in readings):
        return readings[0]
    fault = "could be day-first or month-first" if readings else "are not all in one known format"
    raise TableError(
        f"The dates in column '{name}', such as {quoted(texts.drop_null()[0])}, {fault}. Write them as "
        "2024-12-31, or leave the column out of `features`.",
        code="ambiguous_date",
        column=name,
    )
