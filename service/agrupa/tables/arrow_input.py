"""Arrow and Parquet files."""

import math
import mmap
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agrupa import context
from agrupa.errors import TableError, UnreadableError
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.stacking import stack
from agrupa.tables.limits import admit_unpacked, unpacked_limit
from agrupa.tables.lists import cell_count, is_list_type
from agrupa.tables.raw import Cells, RawTable, check_width, from_matrix

_FLOAT = pa.float64()
# Linux lists a process's pages here, and this field counts those that RLIMIT_DATA limits.
_USAGE = Path("/proc/self/statm")
_DATA_PAGES_FIELD = 5
# What Arrow's allocator may take beyond the table itself.
_HEADROOM = 32 * 2**20
# After a reading that had too little room, the next gets this many times as much.
_GROWTH = 4
# A body above this size gives its pages back, after each 4 MiB of every column. A smaller one is not worth the calls.
_WORTH_RELEASING = 2**27
_ROWS_PER_RELEASE = 2**19
# Arrow's own message is cut to this many characters.
_LONGEST_REASON = 200


def _admit_decoded(name: str, array: Any) -> None:
    """Admit the size of a dictionary array's values, since one long text may stand in every row."""
    if pa.types.is_string(array.type.value_type) or pa.types.is_large_string(array.type.value_type):
        size = pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
        admit_unpacked(size, f"Column '{name}'")


def _as_lists(name: str, array: Any) -> Any:
    """A column of lists, with entries of a type that Arrow can take rows of."""
    entry_type = array.type.value_type
    if pa.types.is_dictionary(entry_type):
        _admit_decoded(name, array.flatten())
        return array.cast(pa.large_list(entry_type.value_type))
    if pa.types.is_string_view(entry_type):
        return array.cast(pa.large_list(pa.large_string()))
    return array


def cells_from_arrow(name: str, array: Any) -> Cells:
    """An Arrow array, chunked or not, as cells. A type that cells do not have becomes text."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        _admit_decoded(name, array)
        array = array.dictionary_decode()
    kind = array.type
    if is_list_type(kind):
        return _as_lists(name, array)
    if kind == _FLOAT:
        return array.to_numpy(zero_copy_only=False)
    if pa.types.is_floating(kind) or pa.types.is_null(kind):
        return array.cast(_FLOAT).to_numpy(zero_copy_only=False)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return array
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array
    if pa.types.is_duration(kind):
        return array.cast(pa.int64())
    try:
        return array.cast(pa.string())
    except pa.ArrowException:
        raise TableError(
            f"Column '{name}' has the type {kind}. A cell is a number, text, a boolean, a date or a list.",
            column=name,
        ) from None


def _can_be_cast_back(cells: Cells, original: Any, sent_type: Any) -> bool:
    if isinstance(cells, np.ndarray):
        # A null has become NaN.
        return pa.types.is_floating(sent_type) and not original.null_count
    return bool(cells.type == sent_type)


def _with_schema(table: Any, schema: Any) -> RawTable:
    """`schema` has the types that were sent, which may not be those that `table` was read with."""
    check_width(table.num_columns)
    names = table.column_names
    columns = []
    originals = {}
    for place, (name, original, sent_type) in enumerate(zip(names, table.columns, schema.types, strict=True)):
        cells = cells_from_arrow(name, original)
        columns.append(cells)
        if not _can_be_cast_back(cells, original, sent_type):
            originals[place] = original
    return RawTable(names, columns, schema=schema, originals=originals)


def from_arrow(table: Any, first_row: int = 0, empty_rows: Indices | None = None) -> RawTable:
    """An Arrow table as a raw one. `first_row` and `empty_rows` are RawTable's, for a batch of a source."""
    return replace(_with_schema(table, table.schema), first_row=first_row, empty_rows=empty_rows)


@contextmanager
def _unreadable_unless(what: str) -> Iterator[None]:
    """Turn Arrow's errors into a refusal that says what the body should have been."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UnreadableError(f"The body is not {what}: {str(error)[:_LONGEST_REASON]}") from None


@contextmanager
def _allocating_at_most(size: int) -> Iterator[None]:
    """Compressed Arrow does not tell its size before it unpacks, so the allocation itself must fail."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if _USAGE.exists():
        pages = int(_USAGE.read_text().split()[_DATA_PAGES_FIELD])
        limit = pages * resource.getpagesize() + size
        if soft != resource.RLIM_INFINITY:
            limit = min(limit, soft)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _unpack(data: Any) -> Any:
    """The Arrow table in a body. It is read again with more room, each time admitted, until it fits."""
    open_reader = pa.ipc.open_file if data[:6] == b"ARROW1" else pa.ipc.open_stream
    options = pa.ipc.IpcReadOptions(use_threads=False)
    room = len(data)
    while True:
        try:
            with _allocating_at_most(room + _HEADROOM):
                return open_reader(pa.py_buffer(data), options=options).read_all()
        except MemoryError:
            if room < unpacked_limit():
                room = min(_GROWTH * room + _HEADROOM, unpacked_limit())
            else:
                # The limit itself was too little, so this is refused.
                room += 1
            admit_unpacked(room, "The Arrow stream")


def _release_pages(body: mmap.mmap, column: Vector) -> None:
    """Give back the whole pages under a column, if it is a view of the body."""
    start = column.ctypes.data - pa.py_buffer(body).address
    first_page = math.ceil(start / mmap.PAGESIZE)
    page_count = (start + column.nbytes) // mmap.PAGESIZE - first_page
    if 0 <= start < len(body) and page_count > 0:
        body.madvise(mmap.MADV_DONTNEED, first_page * mmap.PAGESIZE, page_count * mmap.PAGESIZE)


def _moved_into_rows(table: Any, body: mmap.mmap) -> Matrix:
    """Transpose float columns, giving the body's pages back as they are read: the table is never held twice."""
    check_width(table.num_columns)
    matrix = np.empty((table.num_rows, table.num_columns))
    done = 0
    for batch in table.to_batches(max_chunksize=_ROWS_PER_RELEASE):
        columns = [column.to_numpy() for column in batch.columns]
        stack(columns, len(batch), matrix[done : done + len(batch)])
        done += len(batch)
        if len(body) > _WORTH_RELEASING:
            for column in columns:
                _release_pages(body, column)
    return matrix


def _admit_lists(table: Any, body_size: int) -> None:
    """Refuse lists that unpack to too much. Those that are vectors claim their memory as they are typed."""
    places = [place for place, kind in enumerate(table.schema.types) if is_list_type(kind)]
    size_as_numbers = 8 * sum(cell_count(table.column(place)) for place in places)
    if size_as_numbers > 2 * body_size:
        admit_unpacked(size_as_numbers, "The Arrow stream", memory_per_byte=0)


def list_entries(metadata: Any) -> dict[str, list[int]]:
    """For each column of a Parquet file that is inside a list, by its path: the entries in each row group."""
    groups = range(metadata.num_row_groups)
    return {
        column.path: [metadata.row_group(group).column(place).num_values for group in groups]
        for place, column in enumerate(metadata.schema)
        if column.max_repetition_level
    }


def read_arrow(data: Any) -> RawTable:
    """The table in an Arrow stream or file. If `data` is a view of an mmap, reading may wipe it."""
    with _unreadable_unless("an Arrow stream"):
        table = _unpack(data)
        # Booleans and null columns take far more as numbers than on the wire.
        size_as_numbers = 8 * table.num_rows * table.num_columns
        if size_as_numbers > 2 * len(data):
            admit_unpacked(size_as_numbers, "The Arrow stream")
        table.validate(full=True)
        _admit_lists(table, len(data))
        is_plain = all(column.type == _FLOAT and not column.null_count for column in table.columns)
        if is_plain and table.num_columns > 1 and isinstance(getattr(data, "obj", None), mmap.mmap):
            raw = from_matrix(_moved_into_rows(table, data.obj), table.column_names)
            return replace(raw, schema=table.schema)
        return from_arrow(table)


def read_parquet(data: Any) -> RawTable:
    """The table in a Parquet file."""
    with _unreadable_unless("a Parquet file"):
        buffer = pa.py_buffer(data)
        metadata = pq.read_metadata(pa.BufferReader(buffer))
        check_width(metadata.num_columns)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        cells = sum(group.num_rows for group in groups) * metadata.num_columns
        cells += sum(map(sum, list_entries(metadata).values()))
        size = max(8 * cells, sum(group.total_byte_size for group in groups))
        admit_unpacked(size, "The Parquet file")
        # As dictionaries, so that one long text in every row is measured before it is copied.
        texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        file = pq.ParquetFile(pa.BufferReader(buffer), metadata=metadata, read_dictionary=texts)
        table = file.read(use_threads=context.current().threads() > 1)
        table.validate(full=True)
        return _with_schema(table, metadata.schema.to_arrow_schema())
