"""What is checked of a whole table, once its columns have types."""

import numpy as np

from agrupa.context import warn
from agrupa.errors import TableError, listed
from agrupa.tables.table import LARGEST_VALUE, Table
from agrupa.tables.vectors import sent_name

# The squares of smaller differences, and their products, underflow.
_SMALLEST_SPREAD = 1e-100
# A shorter run of consecutive numbers may well be a measurement.
_FEWEST_COUNTED_ROWS = 10


def check_magnitudes(table: Table) -> None:
    """Refuse numbers that are too large, or too close together, to square."""
    summary = table.summary
    features_fit = (np.maximum(summary.high, -summary.low) <= LARGEST_VALUE).all()
    for column in table.columns:
        if column.type != "numeric" or (features_fit and column.role == "feature"):
            continue
        is_huge = np.abs(column.values) > LARGEST_VALUE
        if is_huge.any():
            position = int(is_huge.argmax())
            raise TableError(
                f"Column '{sent_name(column)}' has {column.values[position]:g} in {table.rows.describe(position)}. "
                "Numbers must be finite, and no larger than 1e100.",
                code="number_out_of_range",
                row=table.rows.number(position),
                column=sent_name(column),
            )
    extent = summary.high - summary.low
    is_tiny = (extent > 0) & (extent < _SMALLEST_SPREAD)
    if is_tiny.any():
        name = sent_name(table.numeric_features[int(is_tiny.argmax())])
        raise TableError(
            f"The values of column '{name}' differ by less than 1e-100, too little to square. Rescale it.",
            code="number_out_of_range",
            column=name,
        )


def check_features(table: Table) -> None:
    """Refuse a table that has no feature."""
    if table.features:
        return
    readings = []
    for column in table.columns:
        reading = column.type if column.role == "describe" else column.role
        readings.append(f"{column.name} ({reading})")
    raise TableError(
        f"No column is left to analyse: they were read as {listed(readings)}. Name some in `features`, or "
        "declare their types in `columns`. For a file, check `delimiter`.",
        code="no_features",
        option="features",
    )


def warn_of_row_numbers(table: Table) -> None:
    """Warn if the first column is a feature that goes up by one from row to row."""
    first = table.columns[0]
    if first.role != "feature" or first.type != "numeric" or first.part_of is not None:
        return
    if len(table) < _FEWEST_COUNTED_ROWS or len(table.features) < 2:
        return
    if first.values[1] - first.values[0] == 1 and (np.diff(first.values) == 1).all():
        warn("possible_id", f"Column '{first.name}' just counts the rows. If it is an id, set `id_column`.")
