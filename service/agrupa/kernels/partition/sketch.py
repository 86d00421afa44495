"""Rows in float32, laid out so that one product with a centre is a lower bound on their squared distance.

A point x, less an origin, is split into its coordinates y along some axes, and a remainder of length r.
By Cauchy and Schwarz, ‖x − c‖² ≥ ‖x‖² + ‖c‖² − 2 (y · y' + r r'). With the table's own axes, r is 0.

Where r r' leaves doubt, a coarse copy of x, in a byte for each column, measures the remainders' product.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from agrupa.kernels.distances.singles import MAX_NORM, PANEL_ROWS, new_panels, relative_error
from agrupa.kernels.jit import Matrix, Singles, Vector, kernel
from agrupa.kernels.simd import LANES, highest, larger, load, splat
from agrupa.parallel import parallel_map, spans

Steps = Annotated[NDArray[np.int8], types.int8[:, ::1]]

# A line is a point's coordinates, and then these. In a panel, a centre's last two are swapped.
REMAINDER = -3
SQUARE = -2
_ONE = -1
_EXTRA_COLUMNS = 3

# A coarse copy counts steps, of which its largest coordinate has this many. A step is never 0.
_MOST_STEPS = 127
_SMALLEST_REACH = 1e-30
# The product of two longer copies could overflow 32 bits.
_MAX_COARSE_WIDTH = 2**31 // _MOST_STEPS**2

# 512 KiB of rows stay in the second-level cache through the steps of a task.
_TASK_CELLS = 2**16
# Rough nanoseconds to sketch one cell.
_CELL_WORK = 2
# A squared remainder is a difference of float64 squares. This share of them covers its rounding.
_REMAINDER_MARGIN = 1e-10
# The bound of a panel's spare places: above any real one, and finite in float32.
_NO_CENTRE = 1e38

# Enough rows for an origin near the mean, and to see whether a few directions hold most of the variance.
_FIRST_SAMPLE = 1_024
# The directions' error falls as the root of the rows that they are fitted to, and loosens the bound.
_SECOND_SAMPLE = 8_192
# Leading directions are used if they are at most this share of the columns, and leave at most this share
# of the variance. Looking for more than _MOST_DIRECTIONS would take longer than they save.
_LARGEST_SHARE = 1 / 3
_MOST_DIRECTIONS = 128


class Sketch(NamedTuple):
    """n points of p columns, along d axes."""

    origin: Vector  # (p,)
    axes: Matrix | None  # p × d and orthonormal, or None for the table's own
    lines: Singles  # n × (d + 3)
    coarse: Steps  # n × p; with the table's own axes, n × 0
    steps: Vector  # (n,): the length of a step in `coarse`

    @property
    def coordinates(self) -> Matrix:
        """The rows along the axes: n × d."""
        return self.lines[:, :REMAINDER].astype(np.float64)


def _product_error(width: int) -> float:
    """The relative error of a product of two lines."""
    return float(relative_error.py_func(width))  # type: ignore[attr-defined]


def _spaced(rows: Matrix, count: int) -> Matrix:
    """A view of at most `count` rows, evenly spaced."""
    return rows[:: max(1, len(rows) // count)][:count]


def _tasks(rows: Matrix) -> list[tuple[int, int]]:
    return spans(len(rows), max(1, _TASK_CELLS // rows.shape[1]))


def _refined(rows: Matrix, origin: Vector, axes: Matrix) -> Matrix:
    """Orthonormal axes nearer to the leading ones: a step of subspace iteration (Halko and others, 2011)."""
    stretched = np.zeros(axes.shape)
    for start, stop in _tasks(rows):
        centred = rows[start:stop] - origin
        stretched += centred.T @ (centred @ axes)
    return np.asarray(np.linalg.qr(stretched)[0])


def leading_axes(rows: Matrix) -> Matrix | None:
    """The directions (p × d) with more than a mean column's variance, if they are few and hold most of it."""
    width = rows.shape[1]
    sample = _spaced(rows, _FIRST_SAMPLE)
    origin = sample.mean(axis=0)
    centred = sample - origin
    total = np.einsum("ij,ij->", centred, centred)
    if width > _MAX_COARSE_WIDTH or not 0 < total < MAX_NORM**2:
        return None
    most = min(_MOST_DIRECTIONS, int(_LARGEST_SHARE * width))
    axes = _refined(sample, origin, centred[:most].T)
    along = centred @ axes
    squares, turn = np.linalg.eigh(along.T @ along)
    is_leading = squares > total / width
    if squares[is_leading].sum() < (1 - _LARGEST_SHARE) * total:
        return None
    return _refined(_spaced(rows, _SECOND_SAMPLE), origin, axes @ turn[:, is_leading])


def _new_sketch(count: int, origin: Vector, axes: Matrix | None) -> Sketch:
    depth = len(origin) if axes is None else axes.shape[1]
    lines = np.empty((count, depth + _EXTRA_COLUMNS), np.float32)
    coarse = np.empty((count, 0 if axes is None else len(origin)), np.int8)
    return Sketch(origin, axes, lines, coarse, np.empty(count))


@kernel
def _write_coarsely(vectors: Matrix, coarse: Steps, steps: Vector) -> None:
    whole = vectors.shape[1] // LANES * LANES
    for point in range(len(vectors)):
        values = vectors[point]
        sizes = splat(_SMALLEST_REACH)
        for column in range(0, whole, LANES):
            sizes = larger(abs(load(values, column)), sizes)
        reach = highest(sizes)
        for column in range(whole, len(values)):
            reach = max(reach, abs(values[column]))
        steps[point] = reach / _MOST_STEPS
        per_unit = _MOST_STEPS / reach
        counts = coarse[point]
        for column in range(len(values)):
            counts[column] = np.int32(np.rint(values[column] * per_unit))


def _write(points: Matrix, sketch: Sketch, some: slice, are_centres: bool) -> bool:
    """Sketch `some` of the points. Returns False instead if one is too far out for float32."""
    centred = points[some] - sketch.origin
    squares = np.vecdot(centred, centred)
    if not squares.max() < MAX_NORM**2:
        return False
    lines = sketch.lines[some]
    if sketch.axes is None:
        lines[:, :REMAINDER] = centred
        lines[:, REMAINDER] = 0
    else:
        along = centred @ sketch.axes
        lines[:, :REMAINDER] = along
        lines[:, REMAINDER] = np.sqrt(np.abs(squares * (1 + _REMAINDER_MARGIN) - np.vecdot(along, along)))
        # A centre's remainder has the same product with a whole row as with the row's remainder.
        vectors = centred - along @ sketch.axes.T if are_centres else centred
        _write_coarsely(vectors, sketch.coarse[some], sketch.steps[some])
    # The product's terms add up to at most 2 (‖x‖² + ‖c‖²) in size, so this takes off its worst error.
    lines[:, SQUARE] = squares * (1 - 2 * _product_error(lines.shape[1]))
    lines[:, _ONE] = 1
    return True


def sketch_rows(rows: Matrix, axes: Matrix | None) -> Sketch | None:
    """The sketch of `rows` (n × p), or None if they lie too far apart for float32."""
    sketch = _new_sketch(len(rows), _spaced(rows, _FIRST_SAMPLE).mean(axis=0), axes)
    fitted = parallel_map(
        lambda span: _write(rows, sketch, slice(*span), are_centres=False),
        _tasks(rows),
        _CELL_WORK * rows.size,
    )
    return sketch if all(fitted) else None


def sketch_centres(centres: Matrix, rows: Sketch) -> Sketch | None:
    """The sketch of `centres` (k × p) that goes with that of the `rows`, or None if they lie too far out."""
    sketch = _new_sketch(len(centres), rows.origin, rows.axes)
    return sketch if _write(centres, sketch, slice(None), are_centres=True) else None


def as_panels(centres: Sketch) -> Singles:
    """The panels whose products with a row's line are its bounds."""
    k, width = centres.lines.shape
    panels = new_panels(k, width)
    factors = np.zeros((len(panels) * PANEL_ROWS, width), np.float32)
    factors[:k, :SQUARE] = -2 * centres.lines[:, :SQUARE]
    factors[:k, SQUARE] = 1
    factors[:k, _ONE] = centres.lines[:, SQUARE]
    factors[k:, _ONE] = _NO_CENTRE
    panels.reshape(-1, width, PANEL_ROWS)[:] = factors.reshape(-1, PANEL_ROWS, width).transpose(0, 2, 1)
    return panels
