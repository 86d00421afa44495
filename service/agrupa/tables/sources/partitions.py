"""A source as partitions: runs of row groups, each read in batches of a bounded size."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from agrupa import context, parallel
from agrupa.errors import TableError, listed
from agrupa.tables.arrow_input import from_arrow, list_entries
from agrupa.tables.lists import is_list_type
from agrupa.tables.raw import RawTable, check_width, find_empty_rows
from agrupa.tables.sources.paths import matching_files

# 8 MiB of numbers in a batch, which bounds memory, and ten batches in a task, which hides Dask's overhead.
BATCH_CELLS = 2**20
_PARTITION_CELLS = 10 * 2**20
# In shorter batches, the cost of each column would outweigh that of its cells.
_LEAST_BATCH_ROWS = 256


@contextmanager
def _opened(system: Any, path: str, name: str) -> Iterator[Any]:
    try:
        # Arrow reads a local file without the GIL.
        with pa.OSFile(path) if "file" in system.protocol else system.open(path) as file:
            yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise TableError(
            f"The file '{name}' is damaged, is not Parquet, or cannot be opened.",
            code="damaged_file",
            option="source",
        ) from None


@dataclass(frozen=True)
class Partition:
    """`first_row` counts through the whole source."""

    system: Any
    path: str
    name: str
    row_groups: list[int]
    first_row: int
    rows: int
    # For each column of lists, their mean length in the row group where that is largest.
    lengths: Mapping[str, int] = field(default_factory=dict)

    def width(self, columns: Sequence[str]) -> int:
        """The cells of a row in some columns, where each entry of a list counts as one."""
        return sum(self.lengths.get(name, 1) for name in columns)

    def tables(self, columns: Sequence[str], least_width: int = 1) -> Iterator[Any]:
        """Some columns, as Arrow tables of a bounded size. Once typed, a row has `least_width` cells or more."""
        size = max(_LEAST_BATCH_ROWS, BATCH_CELLS // max(self.width(columns), least_width))
        seen = 0
        with _opened(self.system, self.path, self.name) as file:
            for batch in file.iter_batches(size, self.row_groups, list(columns), use_threads=False):
                context.current().checkpoint()
                batch.validate(full=True)
                seen += len(batch)
                yield pa.Table.from_batches([batch.select(columns)])
            if seen != self.rows:
                raise OSError

    def empty_rows(self, columns: Sequence[str]) -> NDArray[np.bool_]:
        """For each row, whether it has nothing in any of the columns. They are read only until that is settled."""
        is_empty = np.ones(self.rows, bool)
        for name in columns:
            is_blank = np.zeros(self.rows, bool)
            first = 0
            for table in self.tables([name]):
                is_blank[first + find_empty_rows(from_arrow(table).columns)] = True
                first += len(table)
            is_empty &= is_blank
            if not is_empty.any():
                break
        return is_empty


def _value_type(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _kind(kind: Any) -> str:
    if is_list_type(kind):
        return f"lists of {_kind(kind.value_type)}"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "numbers"
    return "text" if "string" in str(kind) else str(kind).partition("[")[0]


def _check_alike(name: str, schema: Any, first_name: str, first: Any) -> None:
    if differing := sorted(set(schema.names) ^ set(first.names)):
        fault = f"has other columns than '{first_name}': {listed(differing)} is in only one"
    elif differing := [
        f.name for f in schema if len({_kind(f.type), _kind(first.field(f.name).type)} - {"null"}) > 1
    ]:
        fault = f"holds another type than '{first_name}' in {listed(differing)}"
    else:
        return
    raise TableError(f"The file '{name}' {fault}.", code="unlike_files", column=differing[0], option="source")


@dataclass(frozen=True)
class Source:
    """Parquet files with the same columns. `schema` has types that hold those of every file."""

    partitions: list[Partition]
    schema: Any
    unpacked_bytes: int

    @property
    def rows(self) -> int:
        """The number of rows in all files."""
        return self.partitions[-1].first_row + self.partitions[-1].rows

    def head(self, count: int) -> RawTable:
        """The first rows, however the files are split."""
        tables: list[Any] = []
        for table in (table for part in self.partitions for table in part.tables(self.schema.names)):
            tables.append(table[:count].cast(self.schema, safe=False))
            count -= len(table)
            if count <= 0:
                break
        return from_arrow(pa.concat_tables(tables))


def _plain_schema(name: str, schema: Any) -> Any:
    """A file's schema, with dictionaries as the type of their values."""
    check_width(len(schema))
    if len(set(schema.names)) < len(schema):
        raise TableError(f"The file '{name}' has two columns of one name.", option="source")
    return pa.schema([(column.name, _value_type(column.type)) for column in schema])


def _list_lengths(metadata: Any, schema: Any) -> dict[str, int]:
    """A file's `Partition.lengths`."""
    names = [column.name for column in schema if is_list_type(column.type)]
    if not names:
        return {}
    rows = [max(metadata.row_group(group).num_rows, 1) for group in range(metadata.num_row_groups)]
    means = {path: np.divide(counts, rows).max(initial=1) for path, counts in list_entries(metadata).items()}
    return {
        name: math.ceil(sum(mean for path, mean in means.items() if path.startswith(f"{name}.")))
        for name in names
    }


def _runs_of_row_groups(metadata: Any, width: int) -> Iterator[tuple[list[int], int]]:
    """A file's partitions: the row groups of each, and its number of rows."""
    groups = []
    rows = 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        rows += metadata.row_group(group).num_rows
        if rows and (rows * width >= _PARTITION_CELLS or group == metadata.num_row_groups - 1):
            yield groups, rows
            groups = []
            rows = 0


def open_source(pattern: str) -> Source:
    """The files that match a pattern under the data root. Reads only their footers."""
    system, files = matching_files(pattern)
    partitions = []
    schemas = []
    unpacked_bytes = 0
    cells = 0
    first_row = 0
    for place, (name, path) in enumerate(files.items()):
        parallel.progress("files", place / len(files))
        with _opened(system, path, name) as file:
            schema = file.schema_arrow
            metadata = file.metadata
        schemas.append(_plain_schema(name, schema))
        _check_alike(name, schemas[-1], next(iter(files)), schemas[0])
        unpacked_bytes += sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        lengths = _list_lengths(metadata, schema)
        width = len(schema) - len(lengths) + sum(lengths.values())
        for groups, rows in _runs_of_row_groups(metadata, width):
            partitions.append(Partition(system, path, name, groups, first_row, rows, lengths))
            first_row += rows
            cells += rows * width
    if not partitions or not schemas[0].names:
        raise TableError("The `source` has no rows.", option="source")
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise TableError(
            f"The files of the `source` differ: {error}", code="unlike_files", option="source"
        ) from None
    return Source(partitions, schema, max(unpacked_bytes, 8 * cells))
