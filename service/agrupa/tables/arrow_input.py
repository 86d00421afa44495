"""Arrow and Parquet files."""

import mmap
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agrupa import context
from agrupa.errors import TableError, UnreadableError
from agrupa.kernels.jit import Matrix
from agrupa.kernels.stacking import stack
from agrupa.tables.limits import admit_unpacked, unpacked_limit
from agrupa.tables.raw import Cells, RawTable, check_width, from_matrix

_USAGE = Path("/proc/self/statm")
_FLOAT = pa.float64()
_HEADROOM = 32 * 2**20
_RELEASED, _WORTH_RELEASING = 2**22, 2**27


@contextmanager
def _allocating_at_most(size: int) -> Iterator[None]:
    """Compressed Arrow does not tell its size before it unpacks, so the allocation itself must fail."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if _USAGE.exists():
        limit = int(_USAGE.read_text().split()[5]) * resource.getpagesize() + size
        resource.setrlimit(
            resource.RLIMIT_DATA, (limit if before[0] < 0 else min(limit, before[0]), before[1])
        )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _cells(name: str, chunks: Any) -> Cells:
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if pa.types.is_dictionary(array.type):
        if pa.types.is_string(array.type.value_type) or pa.types.is_large_string(array.type.value_type):
            size = pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
            admit_unpacked(size, f"Column '{name}'")
        array = array.dictionary_decode()
    kind = array.type
    if pa.types.is_floating(kind) or pa.types.is_null(kind):
        return (array if kind == _FLOAT else array.cast(_FLOAT)).to_numpy(zero_copy_only=False)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_timestamp(kind):
        return array
    if pa.types.is_duration(kind):
        return array.cast(pa.int64())
    try:
        return array if pa.types.is_date(kind) else array.cast(pa.string())
    except pa.ArrowException:
        raise TableError(
            f"Column '{name}' has the type {kind}. A cell is a number, text, a boolean or a date.",
            column=name,
        ) from None


def from_arrow(table: Any) -> RawTable:
    check_width(table.num_columns)
    names = table.column_names
    return RawTable(names, [_cells(name, chunks) for name, chunks in zip(names, table.columns, strict=True)])


@contextmanager
def translated(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UnreadableError(f"The body is not {what}: {str(error)[:200]}") from None


def _moved_into_rows(table: Any, body: mmap.mmap) -> Matrix:
    """Transpose float columns, giving the body's pages back as they are read: the table is never held twice."""
    check_width(table.num_columns)
    matrix, done, base = np.empty((table.num_rows, table.num_columns)), 0, pa.py_buffer(body).address
    for batch in table.to_batches(max_chunksize=_RELEASED // 8):
        columns = [column.to_numpy() for column in batch.columns]
        stack(columns, len(batch), matrix[done : done + len(batch)])
        done += len(batch)
        for column in columns if len(body) > _WORTH_RELEASING else ():
            start = column.ctypes.data - base
            first, last = -(-start // mmap.PAGESIZE), (start + column.nbytes) // mmap.PAGESIZE
            if 0 <= start < len(body) and first < last:
                body.madvise(mmap.MADV_DONTNEED, first * mmap.PAGESIZE, (last - first) * mmap.PAGESIZE)
    return matrix


def read_arrow(data: Any) -> RawTable:
    open_reader = pa.ipc.open_file if data[:6] == b"ARROW1" else pa.ipc.open_stream

    def read(room: int) -> Any:
        with _allocating_at_most(room + _HEADROOM):
            return open_reader(
                pa.py_buffer(data), options=pa.ipc.IpcReadOptions(use_threads=False)
            ).read_all()

    with translated("an Arrow stream"):
        room = len(data)
        while True:
            try:
                table = read(room)
                break
            except MemoryError:
                room = min(4 * room + _HEADROOM, unpacked_limit()) if room < unpacked_limit() else room + 1
                admit_unpacked(room, "The Arrow stream")
        # Booleans and null columns take far more as numbers than on the wire.
        if (as_numbers := 8 * table.num_rows * table.num_columns) > 2 * len(data):
            admit_unpacked(as_numbers, "The Arrow stream")
        table.validate(full=True)
        is_plain = all(column.type == _FLOAT and not column.null_count for column in table.columns)
        if is_plain and table.num_columns > 1 and isinstance(getattr(data, "obj", None), mmap.mmap):
            return from_matrix(_moved_into_rows(table, data.obj), table.column_names)
        return from_arrow(table)


def read_parquet(data: Any) -> RawTable:
    with translated("a Parquet file"):
        buffer = pa.py_buffer(data)
        metadata = pq.read_metadata(pa.BufferReader(buffer))
        check_width(metadata.num_columns)
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        cells = sum(group.num_rows for group in groups) * metadata.num_columns
        size = max(8 * cells, sum(group.total_byte_size for group in groups))
        admit_unpacked(size, "The Parquet file")
        # As dictionaries, so that one long text in every row is measured before it is copied.
        texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        file = pq.ParquetFile(pa.BufferReader(buffer), metadata=metadata, read_dictionary=texts)
        table = file.read(use_threads=context.current().threads() > 1)
        table.validate(full=True)
        return from_arrow(table)


def as_floats(cells: Cells) -> Any:
    """Numeric cells as float64, with NaN for null."""
    return cells if isinstance(cells, np.ndarray) else cells.to_numpy(zero_copy_only=False).astype(float)
