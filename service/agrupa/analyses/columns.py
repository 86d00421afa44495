"""/columns: how a table would be read, with no analysis."""

from typing import Any

import numpy as np

from agrupa.analyses.opening import read_raw
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result, one_batch
from agrupa.analyses.table_answer import column_reading
from agrupa.errors import AgrupaError
from agrupa.kernels.jit import Indices
from agrupa.schemas.columns import ColumnPreview, ColumnsRequest, ColumnsResponse
from agrupa.schemas.table import Fault
from agrupa.tables.interpret import interpret
from agrupa.tables.raw import EXACT_INTEGERS, Cells

_SHOWN_ROWS = 3


def _first_cells(cells: Cells, places: Indices) -> Any:
    first = cells.take(places)
    if isinstance(first, np.ndarray):
        return first.tolist()
    values = first.to_pylist()
    # Longer whole numbers are ids, and a JSON reader would round them.
    if all(value is None or (type(value) is int and abs(value) < EXACT_INTEGERS) for value in values):
        return values
    return first.cast("string").to_pylist()


def columns(request: Request[ColumnsRequest]) -> Result:
    """Each column's type, role and first cells. Faults in single columns are listed, not refused."""
    raw = read_raw(request)
    faults: list[AgrupaError] = []
    table = interpret(raw, request.options, request.options.features, request.cells("ids"), faults=faults)
    table.rows.omissions().warn()
    shown = table.rows.number(np.arange(min(len(table), _SHOWN_ROWS)))
    previews = [
        ColumnPreview(**vars(column_reading(column)), first_cells=_first_cells(cells, shown))
        for column, cells in zip(table.columns, raw.columns, strict=True)
    ]
    answer = ColumnsResponse(
        n=len(table),
        ids=None,
        columns=previews,
        kept_rows=table.rows.kept,
        errors=[Fault(**entry) for fault in faults for entry in fault.errors],
        warnings=[],
    )
    fields = ("name", "type", "role")
    by_column = one_batch(
        lambda: {field: [getattr(preview, field) for preview in previews] for field in fields}
    )
    return Result(answer.sparse(), by_column, ("ids",))
