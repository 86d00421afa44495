"""One type for each column of a source, whose files may differ: in widths, in units, or in how they hold ids."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.errors import TableError, listed
from agrupa.tables.arrow.arrow_extensions import extension_of
from agrupa.tables.arrow.arrow_input import cells_from_arrow
from agrupa.tables.cells import Parsed
from agrupa.tables.ids import could_be_id
from agrupa.tables.lists import as_floats, is_list_type, is_number_type
from agrupa.tables.raw import as_arrow
from agrupa.tables.text_sizes import is_binary_type, is_text_type

# Holds both int64 and uint64.
_ANY_INTEGER = pa.decimal128(20, 0)
# Below this, a whole float is an int64.
_INTEGER_LIMIT = 2.0**63


def unlike(name: str, fault: str, column: str) -> TableError:
    """The refusal of a file that does not fit the others."""
    return TableError(f"The file '{name}' {fault}.", code="unlike_files", column=column, option="source")


def _kind(field: Any) -> str:
    """What two files must share in a column."""
    name, parameters, storage = extension_of(field)
    if name == "arrow.uuid" or (not name and is_text_type(storage)):
        return "text"
    if name:
        return f"{name} {parameters!r}"
    if is_list_type(storage):
        return f"lists of {_kind(storage.value_field)}"
    if is_number_type(storage) and not pa.types.is_null(storage):
        return "numbers"
    return "bytes" if is_binary_type(storage) else re.split(r"[<\[]", str(storage))[0]


def _has_id_name(name: str) -> bool:
    one_number = np.zeros(1)
    return could_be_id(Parsed(name, one_number, one_number))


def _common_type(types: list[Any], has_long_numbers: Callable[[], bool]) -> Any:
    """For types of one kind. Arrow's own choice may round an integer, which would make two ids one."""
    if all(map(is_number_type, types)) and any(map(pa.types.is_floating, types)):
        return pa.string() if has_long_numbers() else pa.float64()
    if pa.uint64() in types and any(map(pa.types.is_signed_integer, types)):
        types = [*types, _ANY_INTEGER]
    schemas = [pa.schema({"": kind}) for kind in types]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _common_field(fields: Mapping[str, Any], has_long_numbers: Callable[[], bool]) -> Any:
    """`fields` has one column's field in each file, by the file's name."""
    filled = {name: field for name, field in fields.items() if not pa.types.is_null(field.type)} or fields
    first_name, first = next(iter(filled.items()))
    kinds = {name: _kind(field) for name, field in filled.items()}
    distinct_kinds = set(kinds.values())
    if len(distinct_kinds) == 1 and all(field.type == first.type for field in filled.values()):
        return first.with_nullable(True)
    are_ids = distinct_kinds == {"numbers", "text"} and (_has_id_name(first.name) or has_long_numbers())
    if are_ids or distinct_kinds == {"text"}:
        return pa.field(first.name, pa.string())
    types = {name: extension_of(field).storage for name, field in filled.items()}
    if len(distinct_kinds) == 1:
        try:
            kind = _common_type(list(set(types.values())), has_long_numbers)
            return pa.field(first.name, kind, metadata=first.metadata)
        except pa.ArrowException:
            kinds = types
    odd = next(name for name, kind in kinds.items() if kind != kinds[first_name])
    raise unlike(odd, f"holds another type than '{first_name}' in '{first.name}'", first.name)


def common_schema(schemas: Mapping[str, Any], has_long_numbers: Callable[[str], bool]) -> Any:
    """Fields that hold those of all files, whose `schemas` come by their names.

    `has_long_numbers` says whether a column has, in some file, digits that a float would lose.
    """
    first_name, first = next(iter(schemas.items()))
    # Nearly always, all files are alike.
    distinct = {first_name: first}
    for name, schema in schemas.items():
        if differing := sorted(set(schema.names) ^ set(first.names)):
            fault = f"has other columns than '{first_name}': {listed(differing)} is in only one"
            raise unlike(name, fault, differing[0])
        if not schema.equals(first, check_metadata=True):
            distinct[name] = schema
    return pa.schema(
        _common_field(
            {name: schema.field(column) for name, schema in distinct.items()},
            partial(has_long_numbers, column),
        )
        for column in first.names
    )


def _as_texts(values: Any) -> Any:
    """A whole float is spelled as the integer that it is."""
    texts = values.cast(pa.string())
    if not pa.types.is_floating(values.type):
        return texts
    is_whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), _INTEGER_LIMIT))
    return pc.if_else(is_whole, values.cast(pa.int64(), safe=False).cast(pa.string()), texts)


def conformed(array: Any, common: Any) -> Any:
    """A file's array in the type of the `common` field."""
    if array.type == common.type:
        return array
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), common.type)
    if pa.types.is_string(common.type):
        return _as_texts(as_arrow(cells_from_arrow(common.name, array)))
    if pa.types.is_floating(common.type):
        return as_floats(array)
    # Only a vector's entries may be rounded.
    return array.cast(common.type, safe=not is_list_type(common.type))
