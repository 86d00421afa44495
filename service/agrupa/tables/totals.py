"""Rows of totals in files that people keep by hand."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from agrupa.errors import TableError, quoted
from agrupa.kernels.jit import Vector
from agrupa.parallel import parallel_map, spans
from agrupa.tables.cells import Parsed
from agrupa.tables.rows import Rows
from agrupa.tables.skipping import skip_advice, skipped_numbers

_TOTAL = (
    r"(?i)^\s*((grand |sub-? ?|overall )?tota(l|ls|is|les)\b.{0,24}|.{1,24} (sub)?total|sum|soma|suma|summe"
    r"|zwischensumme|gesamt\w*|insgesamt|σ)\s*:?\s*$"
)
_AVERAGE = r"(?i)^\s*(mean|average|avg|m[eé]dia|mittelwert|durchschnitt)\s*:?\s*$"

# How far, as a share, a figure may be from the one computed. A labelled total or mean is often rounded. With
# weaker signs, the match must be too close for chance.
_LABELLED_TOLERANCE = 2e-3
_AVERAGE_TOLERANCE = 0.01
_UNLABELLED_TOLERANCE = 1e-6
_SUBTOTAL_TOLERANCE = 1e-9
# A sum needs two rows above it. With no label it needs three, since two add up to a third too often.
_FEWEST_PARTS = 2
_FEWEST_UNLABELLED_PARTS = 3
# Each labelled row costs a pass over the numbers, so only this many in a column are tried.
_MOST_LABELS = 200
# A pattern takes about this many nanoseconds for each cell, and a third of a millisecond to compile for each task.
_CELL_WORK = 40
_CELLS_PER_TASK = 40_000


class Totals(NamedTuple):
    """A row that seems to hold totals. `sign` says why, in words."""

    position: int
    sign: str
    is_certain: bool = False


def _matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    def in_span(span: tuple[int, int]) -> NDArray[np.bool_]:
        return np.asarray(pc.match_substring_regex(cells[slice(*span)], pattern).fill_null(False))

    return np.concatenate(
        parallel_map(in_span, spans(max(len(cells), 1), _CELLS_PER_TASK), _CELL_WORK * len(cells))
    )


def _labels(columns: list[Parsed], pattern: str) -> dict[int, str]:
    """The cells that match a pattern, by position."""
    labels = {}
    for column in columns:
        if column.is_text and (column.numbers is None or column.has_odd_cells):
            found = np.flatnonzero(_matches(column.cells, pattern))
            for position in found[:_MOST_LABELS].tolist():
                labels[position] = column.cells[position].as_py()
    return labels


def _adds_up(value: float, parts: Vector, tolerance: float) -> bool:
    parts = np.nan_to_num(parts)
    if value == 0 or np.count_nonzero(parts) < _FEWEST_PARTS:
        return False
    return bool(abs(parts.sum() - value) <= tolerance * abs(value))


def _after_skipped_row(rows: Rows, position: int) -> int:
    """The position that follows the nearest skipped row above this one, or 0 if there is none."""
    own = rows.number(position)
    above = [number for number in skipped_numbers(rows) if number < own]
    return int(np.searchsorted(rows.numbers(), above[-1])) if above else 0


def _labelled_totals(columns: list[Parsed], numbers: list[Vector], rows: Rows) -> Totals | None:
    labels = _labels(columns, _TOTAL)
    last = len(rows) - 1
    after_label = 0
    for position, label in sorted(labels.items()):
        sign = f"it is labelled {quoted(label)}"
        if position in (0, last) and any(
            _adds_up(values[position], np.delete(values, position), _LABELLED_TOLERANCE) for values in numbers
        ):
            return Totals(position, sign, is_certain=True)
        # A label that recurs is a category, unless its row adds up those since the label before.
        is_lone_last = position == last and list(labels.values()).count(label) == 1
        # That label may be one that the caller has skipped.
        starts = {after_label, max(after_label, _after_skipped_row(rows, position))}
        if is_lone_last or any(
            _adds_up(values[position], values[start:position], _SUBTOTAL_TOLERANCE)
            for values in numbers
            for start in starts
        ):
            return Totals(position, sign)
        after_label = position + 1
    return None


def _unlabelled_totals(
    columns: list[Parsed], numbers: list[Vector], last: int, weights: Vector | None
) -> Totals | None:
    """One sum is a sign in a row with a blank cell. In a full row, all numbers but one must be sums.

    Weights are often small counts, which add up by chance, or are not summed. So they only support another sum.
    """
    filled = [values for values in numbers if not np.isnan(values[last])]
    others = [column.cells for column in columns if column.numbers is None]
    has_blank = len(filled) < len(numbers) or any(not cells[last].as_py() for cells in others)
    filled = [values for values in filled if values is not weights]
    needed = 1 if has_blank else max(2, len(filled) - 1)
    sums = 0
    for tried, values in enumerate(filled):
        # Not even the remaining columns and the weights would be enough.
        if sums + len(filled) - tried + (weights is not None) < needed:
            return None
        sums += _adds_up(values[last], values[:last], _UNLABELLED_TOLERANCE)
    if sums and weights is not None and _adds_up(weights[last], weights[:last], _UNLABELLED_TOLERANCE):
        sums += 1
    if last >= _FEWEST_UNLABELLED_PARTS and sums >= needed:
        return Totals(last, "its numbers are the sums of the rows above")
    return None


def _is_average(value: float, parts: Vector) -> bool:
    mean = np.nansum(parts) / np.count_nonzero(~np.isnan(parts))
    return bool(abs(mean - value) <= _AVERAGE_TOLERANCE * abs(value))


def _averages(columns: list[Parsed], numbers: list[Vector], last: int) -> Totals | None:
    # The last row alone nearly always settles it.
    if not _labels([column._replace(cells=column.cells[last:]) for column in columns], _AVERAGE):
        return None
    labels = _labels(columns, _AVERAGE)
    if list(labels) == [last] and any(_is_average(values[last], values[:last]) for values in numbers):
        return Totals(last, f"it is labelled {quoted(labels[last])}")
    return None


@np.errstate(all="ignore")
def find_totals(columns: list[Parsed], rows: Rows, weight_name: str | None = None) -> Totals | None:
    """The first of the kept `rows` that seems to hold totals, subtotals or means, if there is one."""
    numbers = [column.numbers for column in columns if column.numbers is not None]
    weights = next((column.numbers for column in columns if column.name == weight_name), None)
    last = len(rows) - 1
    if not numbers or last < _FEWEST_PARTS:
        return None
    return (
        _labelled_totals(columns, numbers, rows)
        or _unlabelled_totals(columns, numbers, last, weights)
        or _averages(columns, numbers, last)
    )


def totals_error(totals: Totals, rows: Rows) -> TableError:
    """The refusal of a file's row that only may hold totals."""
    number = rows.number(totals.position)
    # A file's last row is never empty, so it is the one that `totals_row` means.
    if number == rows.sent - 1:
        option = "totals_row"
        advice = "set `totals_row` to true"
    else:
        option = "skip_rows"
        advice = skip_advice(rows, totals.position)
    return TableError(
        f"There seem to be totals in {rows.describe(totals.position)}: {totals.sign}. To leave the row out, "
        f"{advice}. If it is an ordinary row, set `totals_row` to false.",
        code="totals_row",
        row=number,
        option=option,
    )
