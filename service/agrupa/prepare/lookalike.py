"""Telling a distance matrix that was sent as a table from a table."""

import numpy as np

from agrupa.context import scope
from agrupa.errors import TableError
from agrupa.kernels.jit import Matrix
from agrupa.prepare.precomputed import completed, given_half, nonzero_diagonal
from agrupa.prepare.squaring import name_keys, squared
from agrupa.tables.table import Table

# Without names, this many rows rule chance out: even on a scale from 0 to 2, under one table in ten million fits.
_FEWEST_UNNAMED_ROWS = 5
# Reading may have left out a triangle's empty row or column, and a few columns named like ids, such as NO and ID.
_MOST_LEFT_OUT = 3
# The first rows and columns settle it.
_JUDGED_ROWS = 40
# Mirrored distances agree within this share, even if they were measured each way, as those by road are.
_AGREEMENT = 0.05


def _named_corner(table: Table) -> Matrix | None:
    """The cells among the first names that both a row and a column have, if nearly all are such."""
    if table.rows.ids is None:
        return None
    ids = [table.rows.id_of(position) for position in range(len(table))]
    rows, columns = name_keys(ids, [column.name for column in table.numeric_features])
    column_of = {key: place for place, key in enumerate(columns)}
    shared = [position for position, key in enumerate(rows) if key in column_of]
    if len(shared) < max(2, len(rows) - _MOST_LEFT_OUT, len(rows) // 2 + 1):
        return None
    shared = shared[:_JUDGED_ROWS]
    return table.numbers[np.ix_(shared, [column_of[rows[position]] for position in shared])]


def _unnamed_corner(table: Table) -> Matrix | None:
    """The first rows and columns, if there are enough of them and they make a square."""
    cells = table.numbers
    if table.rows.sent < _FEWEST_UNNAMED_ROWS or len(table.features) > cells.shape[1]:
        return None
    first = cells[:, 0]
    # A column of numbers may name the rows, if it is one too many.
    if cells.shape[1] == len(cells) + 1 and len(np.unique(first[~np.isnan(first)])) == len(first):
        cells = cells[:, 1:]
    # Only an empty row shows that a triangle lacks its diagonal: an insurer's triangle of claims has none.
    if table.rows.sent == len(cells) + 1 == cells.shape[1] + 1:
        return squared(cells[:_JUDGED_ROWS, :_JUDGED_ROWS]).cells
    if len(cells) == cells.shape[1] + 1:
        cells = squared(cells).cells
    return cells[:_JUDGED_ROWS, :_JUDGED_ROWS] if len(cells) == cells.shape[1] else None


def _holds_distances(corner: Matrix, is_named: bool) -> bool:
    """Zero on the diagonal, mostly positive off it, and symmetric or a triangle. Names allow for a few slips."""
    if len(nonzero_diagonal(corner)):
        return False
    square = completed(corner, given_half(corner))
    above = np.triu_indices(len(square), 1)
    values = square[above]
    agree = np.isclose(values, square.T[above], rtol=_AGREEMENT, atol=0) & (values > 0)
    # Zeros and ones are the links of a network.
    if (values < 0).any() or np.isin(values, (0, 1)).all():
        return False
    is_symmetric = is_named or agree[(values != 0) | (square.T[above] != 0)].all()
    return bool(is_symmetric and 2 * np.count_nonzero(agree) > len(values))


def refuse_distances_as_data(table: Table) -> None:
    """Refuse a table whose numbers are the distances between its rows. Any that is not square costs nothing."""
    height, width = table.numbers.shape
    if abs(height - width) > _MOST_LEFT_OUT or not width:
        return
    with scope():
        named = _named_corner(table)
        corner = _unnamed_corner(table) if named is None else named
        if corner is None or not _holds_distances(corner, named is not None):
            return
    raise TableError(
        "This table is a matrix of distances between its rows. To use it as that, set `distances` to square, as "
        "/analyze, /hierarchical, /kmedoids, /density, /validate and /distances allow. To treat its columns as "
        "measurements after all, name them in `features`.",
        code="distances_as_data",
        option="distances",
    )
