"""Filling gaps from similar rows. Unlike a mean, that puts no row in the empty space between groups."""

import numpy as np

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.formulas import GOWER
from agrupa.kernels.distances.neighbors import nearest
from agrupa.kernels.distances.space import make_space, toward
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.prepare.coding import code, scaled_features
from agrupa.prepare.missing import features_with_gaps
from agrupa.tables.table import Table

_DONORS = 2_000


def filled_from_donors(table: Table) -> Table:
    """Each gap takes the value of the nearest row that has one, by Gower's distance on the other columns."""
    gappy = {column.name for column in features_with_gaps(table)}
    if not gappy:
        return table
    features = scaled_features(table.features, table.summary, "range")
    rows = code(table, features, None)
    constants = np.array([feature.weight for feature in features] + [-np.inf] * len(features))
    columns = []
    for column in table.columns:
        gaps = np.isnan(column.values)
        if column.name in gappy and not gaps.all():
            known = np.flatnonzero(~gaps)
            donors = known[evenly_spaced(len(known), _DONORS)]
            # A row with nothing to compare finds -1, which is the last donor.
            found = nearest(toward(make_space(GOWER, rows[gaps], constants), rows[donors]), 1, False)[0][:, 0]
            values = column.values.copy()
            values[gaps] = values[donors[found]]
            column = column._replace(values=values)
        columns.append(column)
    return Table.of(columns, table.rows)


def nearest_by_known(rows: Matrix, centres: Matrix) -> tuple[Indices, Vector]:
    """Each row's nearest centre over the cells that it has, and the squared distance over those."""
    squares = np.array([np.nansum((rows - centre) ** 2, axis=1) for centre in centres])
    return squares.argmin(axis=0), squares.min(axis=0)
