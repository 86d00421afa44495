"""Missing cells."""

import numpy as np

from agrupa.context import warn
from agrupa.errors import TableError, listed
from agrupa.kernels.jit import Indices
from agrupa.kernels.statistics.moments import Moments
from agrupa.tables.table import Column, Table


def features_with_gaps(table: Table) -> list[Column]:
    counts = iter(table.summary.size.tolist())
    return [
        column
        for column in table.features
        if (next(counts) < len(table) if column.type == "numeric" else np.isnan(column.values).any())
    ]


def refuse_gaps(table: Table, way_out: str) -> None:
    for column in features_with_gaps(table):
        row = int(np.isnan(column.values).argmax())
        raise TableError(
            f"Column '{column.name}' has a missing cell in {table.rows.describe(row)}. {way_out}",
            code="missing_value",
            row=table.rows.number(row),
            column=column.name,
        )


def complete_rows(table: Table, columns: list[Column]) -> Indices:
    gaps = np.zeros(len(table), bool)
    for column in columns:
        gaps |= np.isnan(column.values)
    return np.flatnonzero(~gaps)


def drop_incomplete(table: Table, columns: list[Column]) -> Table:
    """Drop the rows that have a gap in any of `columns`, with a warning."""
    kept = complete_rows(table, columns) if columns else None
    if kept is None or len(kept) == len(table):
        return table
    dropped = table.rows.number(np.delete(np.arange(len(table)), kept))
    warn(
        "rows_dropped",
        f"{len(dropped):,} of {len(table):,} rows were dropped for a missing cell or label: "
        f"{listed(dropped.tolist())}.",
    )
    return table.take(kept)


def fill_gaps(table: Table, fills: dict[str, float]) -> Table:
    """Put each column's fill, a number or a level's position, in its gaps, with a warning."""
    gappy = {column.name for column in features_with_gaps(table)}
    if not gappy:
        return table
    for name in sorted(gappy):
        if np.isnan(fills[name]):
            raise TableError(
                f"Column '{name}' has only missing cells. Leave it out with `features`.",
                code="missing_value",
                column=name,
            )
    names = listed([column.name for column in table.features if column.name in gappy])
    warn("cells_filled", f"Missing cells took the column's mean, or its commonest level, in {names}.")
    columns = [
        c._replace(values=np.where(np.isnan(c.values), fills[c.name], c.values)) if c.name in gappy else c
        for c in table.columns
    ]
    return Table.of(columns, table.rows)


def level_counts(column: Column) -> Indices:
    present = column.values[~np.isnan(column.values)]
    return np.bincount(present.astype(np.int64), minlength=len(column.levels))


def usual_values(
    features: list[Column], summary: Moments, counts: dict[str, Indices], two_valued: bool
) -> dict[str, float]:
    """Each feature's mean or commonest level, or NaN. With `two_valued`, numbers must stay 0 or 1."""
    means = iter((summary.mean.round() if two_valued else summary.mean).tolist())
    modes = {name: float(own.argmax()) if own.any() else np.nan for name, own in counts.items()}
    return {column.name: modes[column.name] if column.is_categorical else next(means) for column in features}
