"""Which columns of a distance matrix hold distances, and which only name its rows."""

from dataclasses import replace

import numpy as np

from agrupa.schemas.table import ReadingOptions
from agrupa.tables.cells import Parsed, parse_columns
from agrupa.tables.ids import could_be_id
from agrupa.tables.interpret import interpret
from agrupa.tables.names import ColumnNames, column_names, declared_names
from agrupa.tables.number_text import looks_numeric
from agrupa.tables.raw import RawTable, as_text, is_empty
from agrupa.tables.table import Table

# Names, and anything else about the rows, are looked for in this many columns on either side of the matrix.
_EDGE_COLUMNS = 2


def _edge_columns(raw: RawTable, names: list[str], decimal: str | None) -> list[Parsed]:
    places = [place for place in range(len(names)) if not _EDGE_COLUMNS <= place < len(names) - _EDGE_COLUMNS]
    edges = replace(raw, columns=[raw.columns[place] for place in places], matrix=None)
    return parse_columns(edges, [names[place] for place in places], decimal)


def _starts_with_numbers_as_names(raw: RawTable, edges: list[Parsed]) -> bool:
    """Under an empty corner; repeating the header; or as one column too many, beside a diagonal."""
    if raw.names and not raw.names[0] and any(raw.names):
        return True
    names = edges[0].numbers
    if names is None or not edges[0].is_whole:
        return False
    if raw.names and not looks_numeric(raw.names[0]):
        # A triangle may leave out one row or column.
        in_header = set(map(as_text, names.tolist())).intersection(raw.names)
        if len(in_header) >= max(len(raw.names) - 2, 2):
            return True
    if len(raw.columns) != len(raw) + 1 or edges[-1].is_empty:
        return False
    distances = edges[1].numbers
    if distances is None or distances[0] > 0:
        return False
    return len(np.unique(names[~np.isnan(names)])) == len(names)


def interpret_matrix(raw: RawTable, options: ReadingOptions) -> Table:
    """The table of a square matrix, or of a triangle: every column of distances is a feature, even an empty one."""
    lookup = ColumnNames(column_names(raw, declared_names(options)))
    names = lookup.names
    edges = _edge_columns(raw, names, options.decimal)
    id_name = lookup.find_optional(options.id_column, "id_column")
    others = {names[place] for place, stored in raw.stored_types.items() if stored.kind in ("id", "index")}
    if id_name is None and not others and _starts_with_numbers_as_names(raw, edges):
        id_name = names[0]
    others.update(column.name for column in edges if column.numbers is None)
    if id_name is not None:
        others.add(id_name)
    for column in edges:
        # While the matrix is square, "ID" is Idaho and "NO" is Norway.
        is_spare = len(names) - len(others) > len(raw)
        if is_spare and could_be_id(column, False) and not is_empty(column.cells).any():
            others.add(column.name)
    # No row is one of totals, whatever its name or its sum, unless the caller says so.
    settled = options.model_copy(update={"id_column": id_name, "totals_row": bool(options.totals_row)})
    return interpret(raw, settled, [name for name in names if name not in others])
