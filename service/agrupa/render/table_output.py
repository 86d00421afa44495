"""Arrow and CSV responses."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from agrupa.analyses.result import LazyMatrix, Result
from agrupa.render.json_output import to_json
from agrupa.tables.raw import as_text

_BLOCK_ENTRIES = 2**17
# A spreadsheet runs a cell that starts so as a formula. A leading apostrophe keeps it text.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"


class _Stream(io.RawIOBase):
    def __init__(self, write: Callable[[Any], object]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(data)
        return len(data)


def _array(values: Any) -> Any:
    """Built from buffers where possible: pa.array looks for pandas, which is slow to import."""
    if not isinstance(values, np.ndarray) or values.dtype == object:
        return pa.array(list(values))
    gone = np.ma.getmask(values) if values.dtype.kind != "f" else np.isnan(values)
    valid = pa.py_buffer(np.packbits(~gone, bitorder="little")) if gone.any() else None
    data = pa.py_buffer(np.ascontiguousarray(np.ma.getdata(values)))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def batch_of(columns: dict[str, Any]) -> Any:
    return pa.RecordBatch.from_arrays([_array(values) for values in columns.values()], list(columns))


def _condensed_batches(matrix: LazyMatrix) -> Iterator[Any]:
    for block in matrix.blocks(_BLOCK_ENTRIES):
        values = pa.Array.from_buffers(pa.float64(), len(block), [None, pa.py_buffer(block)])
        yield pa.RecordBatch.from_arrays([values], [matrix.value_name])


def _square_batches(matrix: LazyMatrix, whole: bool) -> Iterator[Any]:
    """A column of ids, then one for each target. Arrow is stored by columns, so there it is one batch."""
    names, ids = ["id", *map(as_text, matrix.column_ids)], _array(matrix.row_ids)
    if whole and matrix.transposed:
        columns = next(matrix.transposed(2**62)).reshape(len(names) - 1, -1)
        yield pa.RecordBatch.from_arrays([ids, *map(_array, columns)], names)
        return
    done = 0
    for block in matrix.blocks(16 * _BLOCK_ENTRIES):
        rows = block.reshape(-1, len(names) - 1)
        yield pa.RecordBatch.from_arrays([ids[done : done + len(rows)], *map(_array, rows.T)], names)
        done += len(rows)


def _batches(result: Result, whole: bool) -> Iterator[Any]:
    if result.batches:
        return result.batches()
    if result.matrix is None:
        return iter([batch_of(result.columns())])
    if result.matrix.column_ids is None:
        return _condensed_batches(result.matrix)
    return _square_batches(result.matrix, whole)


def _write_stream(result: Result, sink: Any) -> None:
    summary = {name: value for name, value in result.fields.items() if name not in result.tabulated}
    if summary.get("silhouette"):
        summary["silhouette"] = {
            name: value
            for name, value in summary["silhouette"].items()
            if name not in ("values", "neighbors")
        }
    first = next(batches := _batches(result, whole=True))
    with pa.ipc.new_stream(sink, first.schema.with_metadata({"agrupa": to_json(summary)})) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)


def write_arrow(result: Result, write: Callable[[Any], object]) -> None:
    """The rest of the JSON response travels in the schema's metadata, under `agrupa`."""
    _write_stream(result, _Stream(write))


def arrow_size(result: Result) -> int | None:
    """For a condensed matrix, from a dry run. A response of known length is sent with one copy fewer."""
    matrix = result.matrix
    if matrix is None or matrix.column_ids is not None:
        return None
    lengths, counter = matrix.block_lengths(_BLOCK_ENTRIES), pa.MockOutputStream()
    blank = np.empty(max(lengths))
    _write_stream(
        replace(result, matrix=replace(matrix, blocks=lambda _: (blank[:n] for n in lengths))), counter
    )
    return int(counter.size())


def _for_spreadsheet(values: Any, decimal_comma: bool) -> Any:
    if not pa.types.is_primitive(values.type):
        values = values.cast(pa.string())
    if pa.types.is_string(values.type):
        return pc.replace_substring_regex(values, _FORMULA, r"'\1")
    if decimal_comma and pa.types.is_floating(values.type):
        return pc.replace_substring(values.cast(pa.string()), ".", ",")
    return values


def write_csv(result: Result, write: Callable[[Any], object], style: str) -> None:
    delimiter = ";" if style == "semicolon" else ","
    for place, batch in enumerate(_batches(result, whole=False)):
        columns = [_for_spreadsheet(values, style == "semicolon") for values in batch.columns]
        if place == 0:
            names = _for_spreadsheet(pa.array(batch.schema.names), False).to_pylist()
            header = delimiter.join(
                name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in names
            )
            texts = [values for values in columns if pa.types.is_string(values.type)]
            is_ascii = header.isascii() and all(
                pc.all(pc.string_is_ascii(values), min_count=0).as_py() for values in texts
            )
            # Excel needs the byte-order mark to see UTF-8; programs are happier without it.
            write(f"{header}\n".encode("utf-8" if is_ascii else "utf-8-sig"))
        options = arrow_csv.WriteOptions(include_header=False, delimiter=delimiter)
        arrow_csv.write_csv(pa.RecordBatch.from_arrays(columns, batch.schema.names), _Stream(write), options)
