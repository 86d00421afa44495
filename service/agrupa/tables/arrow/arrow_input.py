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

from agrupa import context
from agrupa.errors import UnreadableError
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.stacking import stack
from agrupa.tables.arrow.arrow_cells import column_cells, is_opaque
from agrupa.tables.arrow.arrow_declarations import Declarations, declared_in, declared_indexes, settled
from agrupa.tables.arrow.pandas_metadata import index_columns, only_counts_rows, range_column, range_index
from agrupa.tables.arrow.parquet_file import (
    declared_in_parquet,
    has_nested_dictionaries,
    list_entries,
    open_parquet,
    sent_schema,
)
from agrupa.tables.arrow.parquet_text import TextMeter, is_delta_encoded, text_places
from agrupa.tables.limits import admit_unpacked, unpacked_limit
from agrupa.tables.lists import cell_count, is_list_type
from agrupa.tables.raw import Cells, RawTable, StoredType, check_width, from_matrix

_FLOATS = (pa.float64(), pa.float32())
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


def cells_from_arrow(name: str, array: Any) -> Cells:
    """An Arrow array, chunked or not, as cells."""
    return column_cells(pa.field(name, array.type), array)


def _can_be_cast_back(cells: Cells, original: Any, sent_type: Any) -> bool:
    if isinstance(cells, np.ndarray):
        # A null has become NaN.
        return pa.types.is_floating(sent_type) and not original.null_count
    return bool(cells.type == sent_type)


def raw_table(table: Any, schema: Any, declared: Declarations) -> RawTable:
    """`schema` has the types that were sent, which may not be those that `table` was read with."""
    check_width(table.num_columns)
    columns = []
    originals = {}
    stored_types = {}
    for place, (field, original) in enumerate(zip(schema, table.columns, strict=True)):
        cells = column_cells(field, original)
        columns.append(cells)
        if not _can_be_cast_back(cells, original, field.type):
            originals[place] = original
        if not isinstance(cells, np.ndarray) and is_opaque(field):
            stored_types[place] = StoredType("opaque")
            originals[place] = original
        elif field.name in declared and (stored := settled(field.name, declared[field.name], cells)):
            stored_types[place] = stored
    return RawTable(schema.names, columns, stored_types=stored_types, schema=schema, originals=originals)


def _unsent_index(schema: Any, rows: int) -> dict[str, range]:
    """A data frame's RangeIndex, if it says more than the rows' numbers do."""
    ranges = range_index(schema, rows)
    return {name: values for name, values in ranges.items() if not only_counts_rows(name, values)}


def _with_index(table: Any, schema: Any, declared: Declarations) -> RawTable:
    """As `raw_table`, with a last column for an index that only the metadata holds."""
    ranges = _unsent_index(schema, len(table))
    for name, values in ranges.items():
        table = table.append_column(name, range_column(values))
        schema = schema.append(table.field(-1))
    return raw_table(table, schema, {**declared, **declared_indexes(ranges)})


def from_arrow(table: Any, first_row: int = 0, empty_rows: Indices | None = None) -> RawTable:
    """An Arrow table as a raw one. `first_row` and `empty_rows` are RawTable's, for a batch of a source."""
    raw = _with_index(table, table.schema, declared_in(table))
    return replace(raw, first_row=first_row, empty_rows=empty_rows)


@contextmanager
def _unreadable_unless(what: str) -> Iterator[None]:
    """Turn Arrow's errors into a refusal that says what the body should have been."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError) as error:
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


def _is_matrix(table: Any) -> bool:
    """Whether a table is several columns of floats, with no null and no index."""
    if index_columns(table.schema) or _unsent_index(table.schema, len(table)) or table.num_columns < 2:
        return False
    return all(column.type in _FLOATS and not column.null_count for column in table.columns)


def read_arrow(data: Any) -> RawTable:
    """The table in an Arrow stream or file. If `data` is a view of an mmap, reading may wipe it."""
    with _unreadable_unless("an Arrow stream"):
        table = _unpack(data)
        # Booleans and null columns take far more as numbers than on the wire.
        size_as_numbers = 8 * table.num_rows * table.num_columns
        if size_as_numbers > 2 * len(data):
            admit_unpacked(size_as_numbers, "The Arrow stream", memory_per_byte=1)
        table.validate(full=True)
        _admit_lists(table, len(data))
        if _is_matrix(table) and isinstance(getattr(data, "obj", None), mmap.mmap):
            raw = from_matrix(_moved_into_rows(table, data.obj), table.column_names)
            return replace(raw, schema=table.schema)
        return from_arrow(table)


def _read_all(parquet: Any) -> Any:
    use_threads = context.current().threads() > 1
    if parquet.num_row_groups < 2 or not has_nested_dictionaries(parquet.schema_arrow):
        return parquet.read(use_threads=use_threads)
    groups = range(parquet.num_row_groups)
    return pa.concat_tables(parquet.read_row_group(group, use_threads=use_threads) for group in groups)


def _admit_cells(metadata: Any) -> None:
    """Refuse a Parquet file that unpacks to too much, or claim the memory to read what it stores."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    flat_size = 8 * sum(group.num_rows for group in groups) * metadata.num_columns
    list_size = 8 * sum(map(sum, list_entries(metadata).values()))
    size = max(flat_size + list_size, sum(group.total_byte_size for group in groups))
    admit_unpacked(size, "The Parquet file", memory_per_byte=0)
    texts = (column.physical_type.endswith("BYTE_ARRAY") for column in metadata.schema)
    stored = [
        (is_text, sum(group.column(place).total_uncompressed_size for group in groups))
        for place, is_text in enumerate(texts)
    ]
    text_size = sum(own for is_text, own in stored if is_text)
    # Each thread has the pages of one column. Lists and text grow in buffers, beside their levels or hashes.
    pages = context.current().most_threads * max((own for _, own in stored), default=0)
    context.hold(context.Cost(flat_size + min(pages, size) + 3 * (list_size + text_size)))


def _has_extension(kind: Any) -> bool:
    inner = (kind.field(place).type for place in range(kind.num_fields))
    return isinstance(kind, pa.BaseExtensionType) or any(map(_has_extension, inner))


def _admit_text(file: Any, footer: Any) -> list[str]:
    """One long text may be in every row, so text is measured before it is copied.

    Returns the paths of the columns to read as dictionaries, which are measured later. Arrow can read the
    others only decoded.
    """
    metadata = footer.metadata
    schema = footer.schema_arrow
    extensions = text_places(metadata, [field.name for field in schema if _has_extension(field.type)])
    paths = []
    decoded = []
    for place in text_places(metadata, schema.names):
        column = metadata.schema.column(place)
        if column.physical_type != "BYTE_ARRAY" or place in extensions or is_delta_encoded(metadata, place):
            decoded.append(place)
        else:
            paths.append(column.path)
    if decoded:
        meter = TextMeter(file, metadata, decoded)
        for place in decoded:
            text = meter.measure(range(metadata.num_row_groups), place, enough_bytes=unpacked_limit())
            admit_unpacked(int(text.total), "The text in the Parquet file", memory_per_byte=2)
    return paths


def read_parquet(data: Any) -> RawTable:
    """The table in a Parquet file."""
    with _unreadable_unless("a Parquet file"):
        file = pa.BufferReader(pa.py_buffer(data))
        footer = open_parquet(file)
        metadata = footer.metadata
        check_width(metadata.num_columns)
        _admit_cells(metadata)
        texts = _admit_text(file, footer)
        table = _read_all(open_parquet(file, metadata=metadata, read_dictionary=texts))
        table.validate(full=True)
        schema = sent_schema(footer)
        return _with_index(table, schema, declared_in_parquet(file, footer, schema))
