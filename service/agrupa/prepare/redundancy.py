"""Columns that only restate each other: sets of dummies, and bands of a number. They agree, but show no groups."""

import math

import numpy as np

from agrupa.kernels.jit import Vector
from agrupa.tables.table import Column

# Dummies with a level left out are taken for a set if chance would have ticked two of them in this many rows.
_CHANCE_OVERLAPS = 4
# With fewer rows in a level, a number can fall into bands by chance.
_ROWS_PER_BAND = 4
# Bands are looked for among this many numbers.
_MOST_NUMBERS = 200


def acts_as_category(column: Column) -> bool:
    """Whether a column is categorical, or holds only the numbers 0 and 1. A vector's part never is."""
    if column.part_of is not None:
        return False
    return column.is_categorical or _holds_ticks(column.values)


def _holds_ticks(values: Vector) -> bool:
    # The first cell nearly always settles it.
    if len(values) and values[0] not in (0, 1) and not math.isnan(values[0]):
        return False
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _is_one_set(run: list[Column]) -> bool:
    ticks = np.array([column.values == 1 for column in run])
    count = ticks.shape[1]
    shares = ticks.mean(axis=1)
    by_chance = count * (shares.sum() ** 2 - np.square(shares).sum()) / 2
    return len(run) > 1 and bool(ticks.any(axis=0).all() or by_chance >= _CHANCE_OVERLAPS)


def dummy_sets(columns: list[Column]) -> list[list[Column]]:
    """The runs of 0/1 columns of which no row has two ticked."""
    runs: list[list[Column]] = [[]]
    is_ticked = np.zeros(len(columns[0].values) if columns else 0, bool)
    for column in columns:
        is_dummy = column.part_of is None and len(column.levels) <= 2 and _holds_ticks(column.values)
        if not is_dummy or (is_ticked & (column.values == 1)).any():
            runs.append([])
            is_ticked[:] = False
        if is_dummy:
            runs[-1].append(column)
            is_ticked |= column.values == 1
    return [run for run in runs if run and _is_one_set(run)]


def with_dummies_joined(columns: list[Column]) -> list[Column]:
    """With one category, under its first dummy's name, in place of each set."""
    for run in dummy_sets(columns):
        levels = np.arange(1.0, len(run) + 1) @ np.array([column.values == 1 for column in run])
        joined = run[0]._replace(type="nominal", values=levels, levels=range(len(run) + 1))
        later = {column.name for column in run[1:]}
        columns = [joined if own.name == joined.name else own for own in columns if own.name not in later]
    return columns


def _cuts_into_bands(levels: Vector) -> bool:
    """For a category's cells in some number's order: whether each level is one run."""
    count = len(np.unique(levels))
    changes = np.count_nonzero(np.diff(levels))
    return count > 1 and changes == count - 1 and len(levels) >= _ROWS_PER_BAND * (count + 1)


def bands(columns: list[Column]) -> dict[str, str]:
    """Each category that only cuts a numeric column into ranges, and that column."""
    categories = [column for column in columns if acts_as_category(column)]
    names = {column.name for column in categories}
    found: dict[str, str] = {}
    numeric = [own for own in columns if own.name not in names and own.part_of is None] if categories else []
    for number in numeric[:_MOST_NUMBERS]:
        # Rows come in groups in many files, so equal numbers must not keep their order.
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(number.values)))
        order = shuffled[np.argsort(number.values[shuffled], kind="stable")]
        for category in categories:
            levels = category.values[order]
            levels = levels[~np.isnan(levels)]
            if np.count_nonzero(np.diff(levels)) <= max(len(category.levels), 2) and _cuts_into_bands(levels):
                found.setdefault(category.name, number.name)
    return found


def without_bands(columns: list[Column]) -> list[Column]:
    """The columns that are not `bands`."""
    derived = bands(columns)
    return [column for column in columns if column.name not in derived]
