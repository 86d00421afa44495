"""What an Arrow schema declares of its columns, and the stored types that follow once the cells are known."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from agrupa.context import Cost, hold
from agrupa.tables.arrow.arrow_cells import column_cells
from agrupa.tables.arrow.pandas_metadata import index_columns
from agrupa.tables.categories import distinct_values, truth
from agrupa.tables.cells import Parsed
from agrupa.tables.dates import holds_dates
from agrupa.tables.ids import could_be_id
from agrupa.tables.lists import holds_lists
from agrupa.tables.number_text import find_digits
from agrupa.tables.raw import Cells, StoredType, as_arrow, is_text
from agrupa.tables.table import Level

# By a column's name: index, nominal, or ordinal with its levels if their order is known.
Declarations = Mapping[str, StoredType]

# pandas' and Dask's names for an index that has none.
_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")
# A scale from 0 to 10. Ordered categories that never repeat, and are more than these, are names.
_LONGEST_SCALE = 11
# Enough to tell ids from categories, as the first rows of a source do.
_TELLING_CELLS = 10_000
# A level is a Python object, and a node in the graph of their order.
_LEVEL_COST = Cost(500, 2_000)


def common_order(orders: list[Sequence[Level]]) -> list[Level] | None:
    """The one order of all the levels that agrees with each of `orders`, or None if there is not just one."""
    if len(orders) == 1:
        return list(orders[0])
    graph: TopologicalSorter[Level] = TopologicalSorter({level: () for order in orders for level in order})
    for order in orders:
        for lower, higher in pairwise(order):
            graph.add(higher, lower)
    try:
        levels = list(graph.static_order())
    except CycleError:
        return None
    steps = {step for order in orders for step in pairwise(order)}
    return levels if steps.issuperset(pairwise(levels)) else None


def _without_repeats(dictionaries: Iterable[Any]) -> Iterator[Any]:
    previous = None
    for dictionary in dictionaries:
        if previous is None or not dictionary.equals(previous):
            yield dictionary
        previous = dictionary


def ordered_by(field: Any, dictionaries: Iterable[Any]) -> StoredType:
    """The declaration of an ordered column, whose parts each have a dictionary of their own."""
    orders: list[Sequence[Level]] = []
    for dictionary in _without_repeats(dictionaries):
        hold(Cost(_LEVEL_COST.memory * len(dictionary), _LEVEL_COST.work * len(dictionary)))
        orders.append(distinct_values(column_cells(field, dictionary)).values)
    return StoredType("ordinal", common_order(orders))


def declared_indexes(names: Iterable[str]) -> Declarations:
    """The declarations of an index's columns."""
    return dict.fromkeys(names, StoredType("index"))


def declared_in(table: Any) -> Declarations:
    """What an Arrow table declares. Its dictionaries are its sender's categories."""
    declared = {}
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and field.type.ordered:
            declared[field.name] = ordered_by(field, (part.dictionary for part in table.column(place).chunks))
        elif pa.types.is_dictionary(field.type):
            declared[field.name] = StoredType("nominal")
    return {**declared, **declared_indexes(index_columns(table.schema))}


def _never_repeats(values: Any) -> bool:
    return bool(pc.count_distinct(values).as_py() == len(values))


def _as_index(name: str, values: Any) -> StoredType:
    """Unnamed whole numbers are what filtering leaves behind, and a level that repeats names no one row."""
    is_left_over = _UNNAMED.fullmatch(name) and pa.types.is_integer(values.type)
    return StoredType("index" if is_left_over or not _never_repeats(values) else "id")


def _as_nominal(name: str, values: Any) -> StoredType | None:
    """Words and booleans need no declaration: they are found to be nominal, binary or an id."""
    if pa.types.is_boolean(values.type):
        return None
    texts = values.cast(pa.string())
    if is_text(values) and find_digits(texts, insist=False) is None and not holds_dates(texts):
        return None
    if _never_repeats(values) or could_be_id(Parsed(name, texts)):
        return StoredType("index", levels=())
    return StoredType("nominal")


def _as_ordinal(declared: StoredType, values: Any) -> StoredType | None:
    """Yes and no need no declaration: they are found to be binary."""
    levels = declared.levels or ()
    are_words = len(levels) == 2 and all(isinstance(level, str) and level.isalpha() for level in levels)
    if pa.types.is_boolean(values.type) or (are_words and set(map(truth, levels)) == {False, True}):
        return None
    if len(values) > _LONGEST_SCALE and _never_repeats(values):
        return StoredType("index", levels)
    return declared


def settled(name: str, declared: StoredType, cells: Cells) -> StoredType | None:
    """A declared column's stored type, or None if its cells are to speak for themselves."""
    if holds_lists(cells):
        return None
    values = as_arrow(cells).drop_null()[:_TELLING_CELLS]
    if declared.kind == "index":
        return _as_index(name, values)
    if not len(values):
        return None
    return _as_ordinal(declared, values) if declared.kind == "ordinal" else _as_nominal(name, values)
