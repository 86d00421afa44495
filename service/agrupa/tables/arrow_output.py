"""From arrays and lists to Arrow, with NaN and masked entries as null."""

from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.tables.raw import as_text


def arrow_array(values: Any) -> Any:
    """Built from buffers where possible: pa.array looks for pandas, which is slow to import."""
    if isinstance(values, pa.Array):
        return values
    if not isinstance(values, np.ndarray) or values.dtype == object:
        cells = list(values)
        kinds = set(map(type, cells))
        # A skipped row may have a word, such as "Total", among ids that are numbers.
        if str in kinds and not kinds <= {str, type(None)}:
            cells = [None if cell is None else as_text(cell) for cell in cells]
        is_unsigned = int in kinds and any(type(cell) is int and cell >= 2**63 for cell in cells)
        return pa.array(cells, pa.uint64() if is_unsigned else None)
    is_null = np.isnan(values) if values.dtype.kind == "f" else np.ma.getmask(values)
    validity = pa.py_buffer(np.packbits(~is_null, bitorder="little")) if is_null.any() else None
    plain = np.ascontiguousarray(np.ma.getdata(values))
    data = pa.py_buffer(np.packbits(plain, bitorder="little") if plain.dtype == bool else plain)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def record_batch(columns: dict[str, Any]) -> Any:
    """An Arrow batch of these columns, by name."""
    return pa.RecordBatch.from_arrays([arrow_array(values) for values in columns.values()], list(columns))
