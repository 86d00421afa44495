"""Rows in float32, laid out so that one product with a centre is a lower bound on their squared distance.

A point x, less an origin, is split into its coordinates y along some axes, and a remainder of length r.
By Cauchy and Schwarz, ‖x − c‖² ≥ ‖x‖² + ‖c‖² − 2 (y · y' + r r'). With the table's own axes, r is 0.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.singles import MAX_NORM, PANEL_ROWS, new_panels, relative_error
from agrupa.kernels.jit import Matrix, Singles, Vector
from agrupa.parallel import parallel_map, spans

# A line is a point's coordinates, and then these. A centre's has its last two swapped.
REMAINDER = -3
SQUARE = -2
_ONE = -1
_EXTRA_COLUMNS = 3

# 512 KiB of rows stay in the second-level cache through the steps of a task.
_TASK_CELLS = 2**16
# Rough nanoseconds to sketch one cell.
CELL_WORK = 2.5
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
    """n rows of p columns, along d axes."""

    origin: Vector  # (p,)
    axes: Matrix | None  # p × d and orthonormal, or None for the table's own
    lines: Singles  # n × (d + 3)

    @property
    def coordinates(self) -> Matrix:
        """The rows along the axes: n × d."""
        return self.lines[:, :REMAINDER].astype(np.float64)


def product_error(width: int) -> float:
    """The relative error of a product of two lines."""
    return float(relative_error.py_func(width))  # type: ignore[attr-defined]


def spaced(rows: Matrix, count: int) -> Matrix:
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
    sample = spaced(rows, _FIRST_SAMPLE)
    origin = sample.mean(axis=0)
    centred = sample - origin
    total = np.einsum("ij,ij->", centred, centred)
    if not 0 < total < MAX_NORM**2:
        return None
    most = min(_MOST_DIRECTIONS, int(_LARGEST_SHARE * width))
    axes = _refined(sample, origin, centred[:most].T)
    along = centred @ axes
    squares, turn = np.linalg.eigh(along.T @ along)
    is_leading = squares > total / width
    if squares[is_leading].sum() < (1 - _LARGEST_SHARE) * total:
        return None
    return _refined(spaced(rows, _SECOND_SAMPLE), origin, axes @ turn[:, is_leading])


def _write_lines(points: Matrix, origin: Vector, axes: Matrix | None, lines: Singles) -> bool:
    """Write the points' lines. Returns False instead if one is too long for float32."""
    centred = points - origin
    squares = np.vecdot(centred, centred)
    if not squares.max() < MAX_NORM**2:
        return False
    if axes is None:
        lines[:, :REMAINDER] = centred
        lines[:, REMAINDER] = 0
    else:
        along = centred @ axes
        lines[:, :REMAINDER] = along
        lines[:, REMAINDER] = np.sqrt(squares * (1 + _REMAINDER_MARGIN) - np.vecdot(along, along))
    # The product's terms add up to at most 2 (‖x‖² + ‖c‖²) in size, so this takes off its worst error.
    lines[:, SQUARE] = squares * (1 - 2 * product_error(lines.shape[1]))
    lines[:, _ONE] = 1
    return True


def make_sketch(rows: Matrix, axes: Matrix | None) -> Sketch | None:
    """The sketch of `rows` (n × p), or None if they lie too far apart for float32."""
    origin = spaced(rows, _FIRST_SAMPLE).mean(axis=0)
    depth = rows.shape[1] if axes is None else axes.shape[1]
    lines = np.empty((len(rows), depth + _EXTRA_COLUMNS), np.float32)

    def write(span: tuple[int, int]) -> bool:
        some = slice(*span)
        return _write_lines(rows[some], origin, axes, lines[some])

    fits = all(parallel_map(write, _tasks(rows), CELL_WORK * rows.size))
    return Sketch(origin, axes, lines) if fits else None


def centre_panels(sketch: Sketch, centres: Matrix) -> tuple[Singles, Singles] | None:
    """The lines of `centres` (k × p), and the panels to multiply rows by. None if they lie too far out."""
    width = sketch.lines.shape[1]
    panels = new_panels(len(centres), width)
    lines = np.zeros((len(panels) * PANEL_ROWS, width), np.float32)
    if not _write_lines(centres, sketch.origin, sketch.axes, lines[: len(centres)]):
        return None
    lines[len(centres) :, SQUARE] = _NO_CENTRE
    factors = np.hstack([-2 * lines[:, :SQUARE], lines[:, [_ONE, SQUARE]]])
    panels.reshape(-1, width, PANEL_ROWS)[:] = factors.reshape(-1, PANEL_ROWS, width).transpose(0, 2, 1)
    return lines, panels
