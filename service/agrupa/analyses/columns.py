"""/columns: how a table would be read, with no analysis."""

from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.analyses.opening import read_raw
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result, one_batch
from agrupa.analyses.table_answer import column_readings
from agrupa.errors import AgrupaError, TableError
from agrupa.kernels.jit import Indices
from agrupa.prepare.rating_words import in_rating_order
from agrupa.prepare.weights import with_weights
from agrupa.schemas.columns import ColumnFault, ColumnPreview, ColumnsRequest, ColumnsResponse
from agrupa.schemas.table import ColumnReading, Level
from agrupa.tables.interpret import interpret
from agrupa.tables.lists import as_json_text, holds_lists
from agrupa.tables.raw import EXACT_INTEGERS, Cells

_SHOWN_ROWS = 3
# Enough of a list to show its first few numbers.
_SHOWN_CHARACTERS = 60


def _shortened(text: str | None) -> str | None:
    return text if text is None or len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


def _first_cells(cells: Cells, places: Indices) -> Any:
    first = cells.take(places)
    if isinstance(first, np.ndarray):
        return first.tolist()
    if holds_lists(first):
        return list(map(_shortened, as_json_text(first).to_pylist()))
    if pa.types.is_integer(first.type):
        values = first.to_pylist()
        # Longer whole numbers are ids, and a JSON reader would round them.
        if all(value is None or abs(value) < EXACT_INTEGERS for value in values):
            return values
    return first.cast("string").to_pylist()


def _rating_order(reading: ColumnReading) -> list[Level] | None:
    return in_rating_order(list(reading.levels or ())) if reading.type == "nominal" else None


def columns(request: Request[ColumnsRequest]) -> Result:
    """Each column's type, role and first cells. Faults in single columns are listed, not refused."""
    raw = read_raw(request)
    faults: list[AgrupaError] = []
    table = interpret(raw, request.options, request.options.features, request.cells("ids"), faults=faults)
    for column in table.columns:
        if column.role == "weight":
            try:
                with_weights(table, column.values, column.name)
            except TableError as fault:
                faults.append(fault)
    table.rows.omissions().warn()
    shown = table.rows.number(np.arange(min(len(table), _SHOWN_ROWS)))
    previews = [
        ColumnPreview(
            **vars(reading), first_cells=_first_cells(cells, shown), rating_order=_rating_order(reading)
        )
        for reading, cells in zip(column_readings(table.columns, {}), raw.columns, strict=True)
    ]
    answer = ColumnsResponse(
        n=len(table),
        ids=None,
        columns=previews,
        kept_rows=table.rows.kept,
        sheets=list(raw.sheets) or None,
        errors=[ColumnFault(**entry, code=fault.code) for fault in faults for entry in fault.errors],
        warnings=[],
    )
    fields = ("name", "type", "role")
    by_column = one_batch(
        lambda: {field: [getattr(preview, field) for preview in previews] for field in fields}
    )
    return Result(answer.sparse(), by_column, ("ids",))
