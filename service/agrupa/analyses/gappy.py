"""`missing: "nearest"`: a row with gaps goes to the centroid that is nearest over the cells that it has."""

import numpy as np

from agrupa.analyses import costs
from agrupa.context import collect_warnings
from agrupa.errors import TableError
from agrupa.kernels.jit import Indices, Vector
from agrupa.methods.models import Prototypes
from agrupa.prepare import missing as gaps
from agrupa.prepare.coding import coded_widths
from agrupa.prepare.donors import nearest_by_known
from agrupa.prepare.recipe import Recipe
from agrupa.tables.table import Table


def without_empty_rows(table: Table) -> Table:
    if not gaps.features_with_gaps(table):
        return table
    costs.copies(8, len(table), len(table.columns))
    known = np.any([~np.isnan(column.values) for column in table.features], axis=0)
    if not known.any():
        raise TableError("Every cell of every feature is missing.", code="missing_value")
    return gaps.drop_incomplete(table, [table.features[0]._replace(values=np.where(known, 0, np.nan))])


def relabel_gappy_rows(
    table: Table, recipe: Recipe, prototypes: Prototypes, labels: Indices, distances: Vector | None = None
) -> None:
    """`table` still has its gaps, and the recipe's transform keeps columns apart."""
    unknown = np.array([np.isnan(column.values) for column in table.features]).T
    if not len(rows := np.flatnonzero(unknown.any(axis=1))):
        return
    costs.copies(2, len(rows), len(prototypes.rows))
    with collect_warnings():
        filled = gaps.fill_gaps(
            table.take(rows), dict.fromkeys((column.name for column in table.features), 0.0)
        )
    points = recipe.rows(filled).copy()
    points[np.repeat(unknown[rows], coded_widths(recipe.features, recipe.encode), axis=1)] = np.nan
    found, squares = nearest_by_known(points, prototypes.rows)
    labels[rows] = prototypes.labels[found]
    if distances is not None:
        distances[rows] = np.sqrt(squares)
