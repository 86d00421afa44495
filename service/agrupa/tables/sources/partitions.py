"""A source as partitions: runs of row groups, each read in batches of a bounded size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from agrupa import context, parallel
from agrupa.errors import TableError, listed
from agrupa.tables.arrow_input import from_arrow
from agrupa.tables.raw import RawTable, check_width
from agrupa.tables.sources.paths import matching_files

BATCH_CELLS = 2**20
_PARTITION_CELLS = 10 * 2**20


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

    def tables(self, columns: Sequence[str]) -> Iterator[Any]:
        size, seen = max(256, BATCH_CELLS // len(columns)), 0
        with _opened(self.system, self.path, self.name) as file:
            for batch in file.iter_batches(size, self.row_groups, list(columns), use_threads=False):
                context.current().checkpoint()
                batch.validate(full=True)
                seen += len(batch)
                yield pa.Table.from_batches([batch.select(columns)])
            if seen != self.rows:
                raise OSError


def _kind(kind: Any) -> str:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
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
    partitions: list[Partition]
    schema: Any
    unpacked_bytes: int

    @property
    def rows(self) -> int:
        return self.partitions[-1].first_row + self.partitions[-1].rows

    def head(self, count: int) -> RawTable:
        """The first rows, however the files are split."""
        tables: list[Any] = []
        for table in (table for part in self.partitions for table in part.tables(self.schema.names)):
            tables.append(table[:count].cast(self.schema, safe=False))
            if (count := count - len(table)) <= 0:
                break
        return from_arrow(pa.concat_tables(tables))


def open_source(pattern: str) -> Source:
    """Reads only the files' footers."""
    (system, files), partitions, schemas, size, row = matching_files(pattern), [], [], 0, 0
    for place, (name, path) in enumerate(files.items()):
        parallel.progress("files", place / len(files))
        with _opened(system, path, name) as file:
            schema, metadata = file.schema_arrow, file.metadata
        check_width(len(schema))
        if len(set(schema.names)) < len(schema):
            raise TableError(f"The file '{name}' has two columns of one name.", option="source")
        schemas.append(
            pa.schema(
                [(f.name, f.type.value_type if pa.types.is_dictionary(f.type) else f.type) for f in schema]
            )
        )
        _check_alike(name, schemas[-1], next(iter(files)), schemas[0])
        groups, rows = [], 0
        for group in range(metadata.num_row_groups):
            groups.append(group)
            rows, size = (
                rows + metadata.row_group(group).num_rows,
                size + metadata.row_group(group).total_byte_size,
            )
            if rows and (rows * len(schema) >= _PARTITION_CELLS or group == metadata.num_row_groups - 1):
                partitions.append(Partition(system, path, name, groups, row, rows))
                groups, rows, row = [], 0, row + rows
    if not partitions or not schemas[0].names:
        raise TableError("The `source` has no rows.", option="source")
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise TableError(
            f"The files of the `source` differ: {error}", code="unlike_files", option="source"
        ) from None
    return Source(partitions, schema, max(size, 8 * row * len(schema)))
