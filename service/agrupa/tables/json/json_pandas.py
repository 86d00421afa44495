"""The layouts of pandas' `to_json` that carry an index: its default, `index`, `split` and `table`."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.errors import TableError
from agrupa.schemas.table import ColumnSpec
from agrupa.tables.lists import as_json_text, holds_lists
from agrupa.tables.raw import Cells, RawTable, StoredType, as_text

# The keys of `split`, of `table`, and of `split` with no index.
LAYOUTS = ({"columns", "index", "data"}, {"schema", "data"}, {"columns", "data"})
# The first rows and columns show which way round an object of objects is.
_JUDGED = 50


def is_layout(keys: Collection[str]) -> bool:
    """Whether these are the keys of `split` or `table`."""
    return set(keys) in LAYOUTS


def _mixes_text_and_numbers(lines: Iterable[Iterable[Any]]) -> list[bool]:
    kinds = [set(map(type, line)) for line in lines]
    return [str in kind and not kind.isdisjoint((int, float)) for kind in kinds]


def orient_of(objects: dict[str, dict[str, Any]], keys: list[str]) -> str:
    """Whether objects with these `keys` are `columns`, as by default, or rows under their `index`."""
    corner = [list(map(inner.get, keys[:_JUDGED])) for inner in islice(objects.values(), _JUDGED)]
    mixed_objects = _mixes_text_and_numbers(corner)
    mixed_keys = _mixes_text_and_numbers(zip(*corner, strict=True))
    if all(mixed_objects) and not any(mixed_keys):
        return "index"
    if len(keys) >= len(objects) or (all(mixed_keys) and not any(mixed_objects)):
        return "columns"
    if all(map(str.isdecimal, keys)) and not all(map(str.isdecimal, objects)):
        return "columns"
    raise TableError(
        f"The table is {len(objects):,} objects of {len(keys):,} cells, which could be rows or columns. Set "
        "`orient` to index for rows, or to columns, which is pandas' default.",
        code="ambiguous_layout",
        option="orient",
    )


def _index_type(cells: Cells) -> StoredType:
    """An index that only counts the rows gives way to a column that names them."""
    if holds_lists(cells):
        return StoredType("id")
    is_plain = pa.array(cells).cast(pa.string()).equals(pa.array(np.arange(len(cells))).cast(pa.string()))
    return StoredType("index" if is_plain else "id")


def with_index(table: RawTable, index: Cells) -> RawTable:
    """The table with its index as a last column, under a name that no other has."""
    names = table.names or []
    name = "index"
    while name in names:
        name += "_"
    # Each row of a MultiIndex is a list.
    index = as_json_text(index) if holds_lists(index) else index
    stored = {**table.stored_types, len(names): _index_type(index)}
    return RawTable([*names, name], [*table.columns, index], stored_types=stored)


def from_split(table: RawTable, names: Any, index: Cells | None, option: str) -> RawTable:
    """The rows of `split`, with its `columns` and its `index`."""
    if not isinstance(names, list) or len(names) != len(table.columns):
        raise TableError(f"`columns` must name all {len(table.columns):,} cells of a row.", option=option)
    if index is not None and len(index) != len(table):
        raise TableError(f"`index` has {len(index):,} entries for {len(table):,} rows.", option=option)
    table = replace(table, names=list(map(as_text, names)))
    return table if index is None else with_index(table, index)


def from_table(table: RawTable, schema: Any, option: str) -> RawTable:
    """The records of `table`, with the index and the categories that its `schema` declares."""
    places = {name: place for place, name in enumerate(table.names or ())}
    stored = {}
    try:
        key = schema.get("primaryKey", [])
        index = {key} if isinstance(key, str) else set(map(str, key))
        for field in schema["fields"]:
            name = str(field["name"])
            if name in places and name in index:
                stored[places[name]] = _index_type(table.columns[places[name]])
            elif name in places and "enum" in field.get("constraints", ()):
                # Categories that are no plain values, such as intervals, are left to be read by their cells.
                with suppress(ValueError):
                    levels = ColumnSpec(name=name, levels=field["constraints"]["enum"]).levels
                    stored[places[name]] = StoredType(
                        "ordinal" if field.get("ordered") else "nominal", levels
                    )
    except (AttributeError, KeyError, TypeError):
        raise TableError("`schema` must list `fields`, each with a `name`.", option=option) from None
    return replace(table, stored_types={**stored, **table.stored_types})
