"""A Parquet file, whether a body or part of a source: opening it, and what its footer declares."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from agrupa.tables.arrow.arrow_declarations import Declarations, declared_indexes, ordered_by
from agrupa.tables.arrow.arrow_extensions import NAME_KEY, PARQUET_INTERVAL, extension_of
from agrupa.tables.arrow.pandas_metadata import categorical_columns, index_columns
from agrupa.tables.raw import StoredType
from agrupa.tables.text_sizes import is_text_type

_STORED_SCHEMA_KEY = b"ARROW:schema"


def open_parquet(file: Any, **options: Any) -> Any:
    """Spark's timestamps are read in its own microseconds: as nanoseconds, the year 9999 would wrap round."""
    return pq.ParquetFile(file, coerce_int96_timestamp_unit="us", arrow_extensions_enabled=True, **options)


def sent_schema(parquet: Any) -> Any:
    """The file's columns as Arrow fields, with a mark on those that hold intervals."""
    schema = parquet.schema_arrow
    intervals = {column.path for column in parquet.schema if column.converted_type == "INTERVAL"}
    if not intervals:
        return schema
    fields = [
        field.with_metadata({NAME_KEY: PARQUET_INTERVAL}) if field.name in intervals else field
        for field in schema
    ]
    return pa.schema(fields, schema.metadata)


def list_entries(metadata: Any) -> dict[str, list[int]]:
    """For each column of a Parquet file that is inside a list, by its path: the entries in each row group."""
    groups = range(metadata.num_row_groups)
    return {
        column.path: [metadata.row_group(group).column(place).num_values for group in groups]
        for place, column in enumerate(metadata.schema)
        if column.max_repetition_level
    }


def column_chunks(metadata: Any, name: str) -> list[Any]:
    """What the footer says of a flat column, for each row group that has rows."""
    place = [column.path for column in metadata.schema].index(name)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [group.column(place) for group in groups if group.num_rows]


def has_nested_dictionaries(fields: Iterable[Any]) -> bool:
    """Arrow reads a dictionary inside a list or a struct only from one row group at a time."""
    inner = [field.type.field(place) for field in fields for place in range(field.type.num_fields)]
    if any(pa.types.is_dictionary(field.type) for field in inner):
        return True
    return bool(inner) and has_nested_dictionaries(inner)


def _categorical_columns(parquet: Any, schema: Any) -> dict[str, bool]:
    """For each, whether it is ordered. Arrow restores only the dictionaries of text, so the writer is asked."""
    stored = (parquet.metadata.metadata or {}).get(_STORED_SCHEMA_KEY)
    if stored is None:
        return categorical_columns(schema)
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
    return {field.name: field.type.ordered for field in written if pa.types.is_dictionary(field.type)}


def _dictionaries(file: Any, metadata: Any, name: str) -> Iterator[Any]:
    """Each row group's, which comes whole with its first row."""
    parquet = open_parquet(file, metadata=metadata, read_dictionary=[name], buffer_size=2**16)
    for group in range(metadata.num_row_groups):
        if first := next(parquet.iter_batches(1, [group], [name], use_threads=False), None):
            first.validate(full=True)
            yield first[name].dictionary


def _ordered(file: Any, metadata: Any, field: Any) -> StoredType:
    """Only text that was written with its dictionary has kept its order. Numbers go from low to high."""
    if not is_text_type(extension_of(field).storage):
        return StoredType("ordinal")
    if not all(chunk.has_dictionary_page for chunk in column_chunks(metadata, field.name)):
        return StoredType("ordinal")
    return ordered_by(field, _dictionaries(file, metadata, field.name))


def declared_in_parquet(file: Any, parquet: Any, schema: Any) -> Declarations:
    """What the writer of `file`, which is open as `parquet`, declared. Dictionary encoding alone says nothing."""
    categorical = _categorical_columns(parquet, schema)
    declared = {
        field.name: _ordered(file, parquet.metadata, field)
        if categorical[field.name]
        else StoredType("nominal")
        for field in schema
        if field.name in categorical
    }
    return {**declared, **declared_indexes(index_columns(schema))}
