"""A source's files, and what is known of each before its rows are read."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa import parallel
from agrupa.context import scope
from agrupa.errors import TableError
from agrupa.tables.arrow.arrow_declarations import Declarations, common_order, declared_indexes
from agrupa.tables.arrow.pandas_metadata import categorical_columns, only_counts_rows, range_index
from agrupa.tables.arrow.parquet_file import (
    column_chunks,
    declared_in_parquet,
    list_entries,
    open_parquet,
    sent_schema,
)
from agrupa.tables.lists import is_number_type
from agrupa.tables.raw import EXACT_INTEGERS, StoredType, check_width
from agrupa.tables.sources.discovery import Found
from agrupa.tables.sources.hive import partition_values

# The codes of the errors for a file that cannot be opened.
MISSING_FILE = "missing_file"
UNREADABLE_FILE = "unreadable_file"


@dataclass(frozen=True)
class SourceFile:
    """It travels with each task. `name` is under the data root."""

    system: Any
    path: str
    name: str
    # The columns that it does not store: Arrow scalars from its path, and a pandas index from its metadata.
    constants: Mapping[str, Any] = field(default_factory=dict)
    ranges: Mapping[str, range] = field(default_factory=dict)

    def _open(self) -> Any:
        try:
            # Arrow reads a local file without the GIL.
            return pa.OSFile(self.path) if "file" in self.system.protocol else self.system.open(self.path)
        except (FileNotFoundError, NotADirectoryError):
            raise self._error("is no longer there", MISSING_FILE) from None
        except PermissionError:
            raise self._error(
                "may not be read by the service. Check its permissions", UNREADABLE_FILE
            ) from None
        except (OSError, ValueError):
            raise self._error("cannot be opened. Check the storage that it is on", UNREADABLE_FILE) from None

    def _error(self, fault: str, code: str) -> TableError:
        return TableError(f"The file '{self.name}' {fault}.", code=code, option="source")

    @contextmanager
    def opened(self) -> Iterator[tuple[Any, Any]]:
        """The file, and its Parquet reader. Any failure to read inside the block is blamed on the file."""
        try:
            with self._open() as file:
                yield (
                    file,
                    open_parquet(file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True),
                )
        except (pa.ArrowException, OSError, ValueError) as error:
            if isinstance(error, MemoryError):
                raise
            raise self._error("is damaged, or is not Parquet", "damaged_file") from None

    def with_added_columns(self, schema: Any) -> Any:
        """The fields of the stored columns, then those of the others."""
        ranges = [pa.field(name, pa.int64()) for name in self.ranges]
        constants = [pa.field(name, value.type) for name, value in self.constants.items()]
        return pa.schema([*schema, *ranges, *constants])


@dataclass(frozen=True)
class Footer:
    """`schema` has the stored columns, and `group_rows` the number of rows in each row group."""

    file: SourceFile
    schema: Any
    declared: Declarations
    group_rows: list[int]
    unpacked_bytes: int
    # As `Partition.lengths`.
    lengths: Mapping[str, int]


def _list_lengths(metadata: Any, schema: Any, group_rows: list[int]) -> dict[str, int]:
    rows = np.maximum(group_rows, 1)
    means = {path: np.divide(counts, rows).max(initial=1) for path, counts in list_entries(metadata).items()}
    lengths = {
        name: math.ceil(sum(mean for path, mean in means.items() if path.startswith(f"{name}.")))
        for name in (schema.names if means else ())
    }
    return {name: length for name, length in lengths.items() if length}


def _declared_keys(constants: Mapping[str, Any], schema: Any) -> Declarations:
    """The keys that were pandas' categories. Folders keep no order, but numbers have their own."""
    categorical = categorical_columns(schema) if constants else {}
    return {
        name: StoredType("ordinal" if categorical[name] and is_number_type(value.type) else "nominal")
        for name, value in constants.items()
        if name in categorical
    }


def _read_footer(file: SourceFile, keys: Mapping[str, Any]) -> Footer:
    with file.opened() as (stream, parquet):
        metadata = parquet.metadata
        schema = sent_schema(parquet)
        names = set(schema.names)
        check_width(len(schema))
        if len(names) < len(schema):
            raise TableError(f"The file '{file.name}' has two columns of one name.", option="source")
        declared = declared_in_parquet(stream, parquet, schema)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    group_rows = [group.num_rows for group in groups]
    # polars stores a key in the files too.
    constants = {name: value for name, value in keys.items() if name not in names}
    ranges = {name: own for name, own in range_index(schema, sum(group_rows)).items() if name not in keys}
    return Footer(
        replace(file, constants=constants, ranges=ranges),
        schema.remove_metadata(),
        {**_declared_keys(constants, schema), **declared},
        group_rows,
        sum(group.total_byte_size for group in groups),
        _list_lengths(metadata, schema, group_rows),
    )


def _is_index_of_all(name: str, footers: list[Footer]) -> bool:
    """Whether every file has this index, as a range or as a column, and it says more than the rows' numbers."""
    ranges = [footer.file.ranges[name] for footer in footers if name in footer.file.ranges]
    stored = sum(name in footer.schema.names for footer in footers)
    if len(ranges) + stored < len(footers):
        return False
    return bool(stored) or not all(only_counts_rows(name, values) for values in ranges)


def read_footers(found: Found) -> list[Footer]:
    """A footer for each file, in order."""
    paths = list(map(found.root.full_path, found.names))
    footers: list[Footer] = []
    for name, path, keys in zip(found.names, paths, partition_values(found), strict=True):
        parallel.progress("files", len(footers) / len(paths))
        with scope():
            footer = _read_footer(SourceFile(found.root.system, path, name), keys)
        # Files nearly always have the same levels, and one copy of those is enough.
        if footers and footer.declared == footers[-1].declared:
            footer = replace(footer, declared=footers[-1].declared)
        footers.append(footer)
    indexes = {name for footer in footers for name in footer.file.ranges}
    shared = {name for name in indexes if _is_index_of_all(name, footers)}
    return [
        footer
        if footer.file.ranges.keys() <= shared
        else replace(footer, file=replace(footer.file, ranges={}))
        for footer in footers
    ]


def _merged(declarations: list[StoredType]) -> StoredType:
    """An index in one file is one in all. An order holds unless some file has the categories without one."""
    kinds = {declared.kind for declared in declarations}
    if kinds != {"ordinal"}:
        return StoredType("index" if "index" in kinds else "nominal")
    orders = dict.fromkeys(tuple(declared.levels) for declared in declarations if declared.levels)
    return StoredType("ordinal", common_order(list(orders)))


def declared_in_all(footers: list[Footer]) -> Declarations:
    """What the files declare together."""
    by_column = defaultdict(list)
    for footer in footers:
        for name, declared in {**footer.declared, **declared_indexes(footer.file.ranges)}.items():
            by_column[name].append(declared)
    return {name: _merged(declarations) for name, declarations in by_column.items()}


def _is_within_floats(chunk: Any) -> bool:
    statistics = chunk.statistics
    if statistics is None or not statistics.has_min_max:
        return statistics is not None and not statistics.num_values
    return bool(statistics.min >= -EXACT_INTEGERS and statistics.max <= EXACT_INTEGERS)


def has_long_numbers(footer: Footer, column: str) -> bool:
    """Whether a file's column may have whole numbers that a float would round, going by its statistics."""
    if column not in footer.schema.names:
        return False
    kind = footer.schema.field(column).type
    if kind not in (pa.int64(), pa.uint64()) and not pa.types.is_decimal(kind):
        return False
    with footer.file.opened() as (_, parquet):
        return not all(map(_is_within_floats, column_chunks(parquet.metadata, column)))
