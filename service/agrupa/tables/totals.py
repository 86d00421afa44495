"""Rows of totals in files that people keep by hand."""

import numpy as np
import pyarrow.compute as pc

from agrupa.context import warn
from agrupa.errors import TableError, quoted
from agrupa.kernels.jit import Indices, Vector
from agrupa.tables.cells import Parsed

_TOTAL = (
    r"(?i)^\s*((grand |sub-? ?|overall )?tota(l|ls|is|les)\b.{0,24}|.{1,24} (sub)?total|sum|soma|suma|summe"
    r"|zwischensumme|gesamt\w*|insgesamt|σ)\s*:?\s*$"
)
_AVERAGE = r"(?i)^\s*(mean|average|avg|m[eé]dia|mittelwert|durchschnitt)\s*:?\s*$"


def _labelled(columns: list[Parsed], pattern: str) -> dict[int, str]:
    rows = {}
    for column in columns:
        if column.is_text and (column.numbers is None or len(column.stray)):
            found = np.flatnonzero(pc.match_substring_regex(column.cells, pattern).fill_null(False))
            rows.update({int(row): column.cells[row].as_py() for row in found[:200]})
    return rows


def _adds_up(value: float, parts: Vector, tolerance: float) -> bool:
    parts = np.nan_to_num(parts)
    return bool(
        np.count_nonzero(parts) > 1 and value != 0 and abs(parts.sum() - value) <= tolerance * abs(value)
    )


def _refusal(row: int, count: int, sign: str) -> TableError:
    last = row == count - 1
    settle = "Set `totals_row` to true" if last else "Name it and any like it in `skip_rows`"
    return TableError(
        f"Row {row} looks like a row of totals: {sign}. {settle} to leave it out, or `totals_row` to false if "
        "it is an ordinary row.",
        code="totals_row",
        row=row,
        option="totals_row" if last else "skip_rows",
    )


@np.errstate(all="ignore")
def rows_without_totals(columns: list[Parsed]) -> Indices | None:
    """The rows to keep if one is beyond doubt a total. A row that only may be one is refused."""
    numbers = [column.numbers for column in columns if column.numbers is not None]
    count = len(columns[0].cells)
    last = count - 1
    if not numbers or count < 3:
        return None
    labelled, previous = _labelled(columns, _TOTAL), -1
    for row in sorted(labelled):
        if row in (0, last) and any(_adds_up(v[row], np.delete(v, row), 2e-3) for v in numbers):
            warn("rows_dropped", f"Row {row}, {quoted(labelled[row])}, holds the totals, and was left out.")
            return np.delete(np.arange(count), row)
        is_lone_last = row == last and list(labelled.values()).count(labelled[row]) == 1
        if is_lone_last or any(_adds_up(v[row], v[previous + 1 : row], 1e-9) for v in numbers):
            raise _refusal(row, count, f"it is labelled {quoted(labelled[row])}")
        previous = row
    filled = [values for values in numbers if not np.isnan(values[last])]
    texts = [column.cells for column in columns if column.numbers is None]
    has_blank = len(filled) < len(numbers) or any(not cells[last].as_py() for cells in texts)
    sums = sum(_adds_up(values[last], values[:last], 1e-6) for values in filled)
    if count > 3 and sums and (has_blank or (sums > 1 and sums >= len(filled) - 1)):
        raise _refusal(last, count, "its numbers are the sums of the rows above")
    if list(averages := _labelled(columns, _AVERAGE)) == [last] and any(
        abs(np.nansum(v[:last]) / np.count_nonzero(v[:last] == v[:last]) - v[last]) <= 0.01 * abs(v[last])
        for v in filled
    ):
        raise _refusal(last, count, f"it is labelled {quoted(averages[last])}")
    return None
