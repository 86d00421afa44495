"""The forms that some measures give each row on its own: unit length, ranks, or a place on the globe."""

import numpy as np
from scipy import special

from agrupa.errors import TableError
from agrupa.kernels.jit import Matrix, Vector
from agrupa.parallel import parallel_map, spans
from agrupa.tables.rows import Rows

# Rows are divided by their lengths in blocks of 512 KiB.
_UNIT_BLOCK_CELLS = 2**16
# Rows are ranked in blocks of 128 KiB, whose working arrays stay in cache.
_RANK_BLOCK_CELLS = 2**14
# Rough nanoseconds to rank each cell.
_RANK_WORK = 50
# The largest latitude, and the largest longitude: it may run from −180 to 180, or from 0 to 360.
MOST_DEGREES = (90, 360)


def unit_length(points: Matrix, metric: str, rows: Rows) -> Matrix:
    """Each row over its length. `metric` and `rows` are for refusing a row that has none."""
    out = np.empty(points.shape)

    def divide(span: tuple[int, int]) -> Vector:
        block = points[slice(*span)]
        own = out[slice(*span)]
        # Dividing by the largest value first keeps the squares in range.
        largest = np.abs(block, out=own).max(axis=1)
        with np.errstate(invalid="ignore"):
            np.divide(block, largest[:, None], out=own)
        own /= np.sqrt(np.einsum("ij,ij->i", own, own))[:, None]
        return np.asarray(largest)

    blocks = spans(len(points), _UNIT_BLOCK_CELLS // max(points.shape[1], 1) + 1)
    largest = np.concatenate([np.zeros(0), *parallel_map(divide, blocks, 3 * points.size)])
    is_usable = (largest > 0) & (largest < np.inf)
    if not is_usable.all():
        row = int(is_usable.argmin())
        fault = "all zeros" if metric == "cosine" else "constant"
        raise TableError(
            f"The {metric} distance is undefined for {rows.describe(row)}, which is {fault}. Leave it out, or "
            "use another measure.",
            code="undefined_distance",
            row=rows.number(row),
        )
    return out


def _ranks_in_block(rows: Matrix, weights: Vector) -> Matrix:
    order = rows.argsort(axis=1)
    ordered = np.take_along_axis(rows, order, axis=1)
    # A run of equal values spans the weight between the two nearest edges at which the value changes.
    edges = np.zeros((len(rows), rows.shape[1] + 1))
    edges[:, 1:] = weights[order].cumsum(axis=1)
    changes = np.ones(edges.shape, bool)
    changes[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.maximum.accumulate(np.where(changes, edges, 0), axis=1)[:, :-1]
    ends = np.minimum.accumulate(np.where(changes, edges, np.inf)[:, ::-1], axis=1)[:, ::-1][:, 1:]
    ranks = np.empty(rows.shape)
    np.put_along_axis(ranks, order, (starts + ends) / 2, axis=1)
    return ranks


def ranks_within_rows(rows: Matrix, weights: Vector) -> Matrix:
    """(n, p): each cell's mean rank in its row, less ½. A column counts as often as its weight."""
    ranks = np.empty(rows.shape)

    def rank_block(span: tuple[int, int]) -> None:
        block = slice(*span)
        ranks[block] = _ranks_in_block(rows[block], weights)

    parallel_map(rank_block, spans(len(rows), _RANK_BLOCK_CELLS // len(weights) + 1), rows.size * _RANK_WORK)
    return ranks


def on_the_globe(degrees: Matrix, rows: Rows, names: list[str]) -> Matrix:
    """Unit vectors (n, 3) for latitudes and longitudes (n, 2), which are in the columns of these `names`."""
    is_outside = np.abs(degrees) > MOST_DEGREES
    if is_outside.any():
        row, place = divmod(int(is_outside.argmax()), 2)
        raise TableError(
            f"Column '{names[place]}' has {degrees[row, place]:g} in {rows.describe(row)}, which is no "
            f"{('latitude', 'longitude')[place]}. haversine takes latitude, then longitude, in degrees.",
            row=rows.number(row),
            column=names[place],
        )
    latitude, longitude = degrees.T
    # Sines of degrees are exact at the poles and the date line, so a place has one vector however it is given.
    from_axis = special.cosdg(latitude)
    parts = (
        from_axis * special.cosdg(longitude),
        from_axis * special.sindg(longitude),
        special.sindg(latitude),
    )
    # Adding 0 turns −0 into 0.
    return np.asarray(np.column_stack(parts) + 0.0)
