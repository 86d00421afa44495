"""From a distance matrix as it is printed to a square one, with its columns in the order of its rows.

A triangle without its diagonal has one empty row and one empty column, either of which may be left out.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agrupa.context import hold
from agrupa.kernels.jit import Matrix
from agrupa.prepare import costs
from agrupa.prepare.precomputed import nonzero_diagonal, refusal

# What R's make.names changes in a header: "New York" becomes New.York, and 7 becomes X7.
_RESPELT = re.compile(r"^X(?=\d)|[\W_]")


class Square(NamedTuple):
    """`cells` has NaN where nothing was sent. `added` is the place of a row that was left out, if one was."""

    cells: Matrix
    added: int | None = None
    # The added row's name, if a column gave it.
    name: str | None = None


def name_keys(rows: Sequence[Any], columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The rows' and the columns' names, spelt alike. Case and punctuation count only if they tell two apart."""
    exact = list(map(str, rows)), list(columns)
    row_keys, column_keys = ([_RESPELT.sub("", name).casefold() for name in names] for names in exact)
    are_distinct = len(set(row_keys)) == len(rows) and len(set(column_keys)) == len(columns)
    return (row_keys, column_keys) if are_distinct else exact


def _placed(cells: Matrix, count: int, rows: Any, columns: Any) -> Matrix:
    """(count, count), with the cells in these rows and columns."""
    hold(costs.copies(1, count, count))
    square = np.full((count, count), np.nan)
    square[np.ix_(rows, columns)] = cells
    return square


def _lone_end(names: list[str], others: list[str]) -> str | None:
    """`first` or `last` if that name alone is not among the others; "" if all are; else None."""
    unmatched = set(names).difference(others)
    if not unmatched:
        return ""
    return {frozenset(names[:1]): "first", frozenset(names[-1:]): "last"}.get(frozenset(unmatched))


def _by_names(cells: Matrix, row_names: Sequence[Any], column_names: Sequence[str]) -> Square | None:
    """None if the names add nothing to what the shape says."""
    rows, columns = name_keys(row_names, column_names)
    if rows == columns or len(set(rows)) < len(rows):
        return None
    missing_row = _lone_end(columns, rows)
    missing_column = _lone_end(rows, columns)
    if missing_row is None or missing_column is None or (missing_row and missing_row == missing_column):
        return None
    # Rows counted from 1 beside columns counted from 0 only look like R's print.
    if missing_row and missing_column and not nonzero_diagonal(cells).size:
        return None
    if sorted(rows) != sorted(columns):
        cells = _right_aligned(cells)
    added = {"first": 0, "last": len(rows)}.get(missing_row)
    name = None
    order = rows.copy()
    if added is not None:
        end = 0 if added == 0 else -1
        order.insert(added, columns[end])
        name = column_names[end]
    places = {key: place for place, key in enumerate(order)}
    square = _placed(cells, len(order), [places[key] for key in rows], [places[key] for key in columns])
    return Square(square, added, name)


def _right_aligned(cells: Matrix) -> Matrix:
    """An upper triangle whose rows all start at the left, with them moved to the right. Any other stays as it is."""
    height, width = cells.shape
    if not np.isnan(cells[-1, -1]) or np.isnan(cells[0, 0]):
        return cells
    lengths = np.count_nonzero(~np.isnan(cells[0])) - np.arange(height)
    is_filled = np.arange(width) < lengths[:, None]
    if not np.array_equal(is_filled, ~np.isnan(cells)):
        return cells
    # Zeros at the rows' ends, and not at their starts, are the diagonal of a matrix whose columns run backward.
    if cells[0, 0] and not any(
        row[length - 1] for row, length in zip(cells, lengths, strict=True) if length > 0
    ):
        return cells
    hold(costs.copies(2, height, width))
    moved = np.full(cells.shape, np.nan)
    moved[is_filled[:, ::-1]] = cells[is_filled]
    return moved


def _is_triangle_without_diagonal(lower: Matrix) -> bool:
    """Whether a square is empty above its diagonal, and has distances on it: neither zeros, nor similarities' ones."""
    if len(lower) < 2 or not all(np.isnan(cells[row + 1 :]).all() for row, cells in enumerate(lower)):
        return False
    diagonal = np.diagonal(lower)
    is_greatest_throughout = (diagonal == np.fmax.reduce(lower, axis=None)).all()
    return 2 * len(nonzero_diagonal(lower)) > len(lower) and not is_greatest_throughout


def _by_shape(cells: Matrix) -> Square:
    height, width = cells.shape
    count = max(height, width)
    early = np.arange(count - 1)
    late = early + 1
    every = np.arange(count)
    if height == width + 1 and np.isnan(cells[0]).all():
        return Square(_placed(cells, count, every, early))
    if height == width + 1 and np.isnan(cells[-1]).all():
        return Square(_placed(cells, count, every, late))
    # With zeros on its diagonal, it would be a matrix that has lost its last row.
    if width == height + 1 and np.isnan(cells[:, -1]).all() and np.diagonal(cells).any():
        return Square(_placed(cells, count, late, every), added=0)
    if width == height + 1 and np.isnan(cells[:, 0]).all():
        return Square(_placed(cells, count, early, every), added=height)
    if height == width and _is_triangle_without_diagonal(cells):
        return Square(_placed(cells, count + 1, every + 1, every), added=0)
    if height == width and _is_triangle_without_diagonal(cells.T):
        return Square(_placed(cells, count + 1, every, every + 1), added=height)
    return Square(cells)


def squared(
    cells: Matrix, row_names: Sequence[Any] | None = None, column_names: Sequence[str] | None = None
) -> Square:
    """The cells in their places in the square. If they fit none they stay as they are, for the checks to refuse."""
    if not cells.size:
        raise refusal("holds no numbers")
    if row_names is not None and column_names and (square := _by_names(cells, row_names, column_names)):
        return square
    square = _by_shape(_right_aligned(cells))
    # A row that has no name beside others that have is not missing: the diagonal is at fault.
    return Square(cells) if square.added is not None and row_names is not None else square
