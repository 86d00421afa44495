"""/columns"""

from typing import Any

import numpy as np

from agrupa.analyses.opening import read_raw
from agrupa.analyses.result import Result
from agrupa.analyses.study import describe_table
from agrupa.errors import AgrupaError
from agrupa.operations.request import Request
from agrupa.schemas.columns import ColumnsRequest
from agrupa.tables.interpret import interpret

_SHOWN_ROWS = 3


def columns(request: Request[ColumnsRequest]) -> Result:
    raw, faults = read_raw(request), list[AgrupaError]()
    table = interpret(raw, request.options, request.options.features, request.cells("ids"), faults=faults)
    fields: dict[str, Any] = describe_table(table) | {
        "ids": None,
        "errors": [entry for fault in faults for entry in fault.errors],
    }
    for entry, cells in zip(fields["columns"], raw.columns, strict=True):
        first: Any = cells[:_SHOWN_ROWS]
        values = first.tolist() if isinstance(first, np.ndarray) else first.cast("string").to_pylist()
        entry["first_cells"] = values
    names = ("name", "type", "role")
    return Result(fields, lambda: {name: [entry[name] for entry in fields["columns"]] for name in names})
