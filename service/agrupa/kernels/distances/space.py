"""A Space: rows laid out for the tile kernel, with the measure to apply to them."""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.formulas import BRAY_CURTIS, CANBERRA, GOWER, MINKOWSKI, PRECOMPUTED
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import LANES, aligned, padded

NO_CONSTANTS = np.zeros(0)
_COLUMN_WORK = {MINKOWSKI: 0.8, CANBERRA: 0.2, GOWER: 0.1, BRAY_CURTIS: 0.06, PRECOMPUTED: 1.0}


class Space(NamedTuple):
    """Distances go from `rows` (n × p) to the `count` targets in `panels`, which are usually the same rows.

    A panel is LANES targets, transposed to p × LANES. For precomputed distances a row holds just its own
    number, and `constants` the condensed matrix.
    """

    kind: int
    rows: Matrix
    panels: Cube
    targets: int
    constants: Vector


@kernel
def pack_panels(rows: Matrix, chosen: Indices, panels: Cube) -> None:
    """Transpose the chosen rows into panels. Spare lanes repeat the last row."""
    for panel in range((len(chosen) + LANES - 1) // LANES):
        for lane in range(LANES):
            row = chosen[min(panel * LANES + lane, len(chosen) - 1)]
            for column in range(rows.shape[1]):
                panels[panel, column, lane] = rows[row, column]


def panels_of(rows: Matrix) -> Cube:
    panels = aligned(padded(len(rows)) // LANES, rows.shape[1], LANES)
    pack_panels(rows, np.arange(len(rows)), panels)
    return panels


def make_space(kind: int, rows: Matrix, constants: Vector = NO_CONSTANTS) -> Space:
    return Space(kind, rows, panels_of(rows), len(rows), constants)


def precomputed_space(condensed: Vector) -> Space:
    count = round((1 + (1 + 8 * len(condensed)) ** 0.5) / 2)
    return make_space(PRECOMPUTED, np.arange(count, dtype=float)[:, None].copy(), condensed)


def subspace(space: Space, chosen: Indices) -> Space:
    """The chosen rows among themselves, in that order."""
    return make_space(space.kind, space.rows.take(chosen, axis=0), space.constants)


def toward(space: Space, targets: Matrix) -> Space:
    """From the rows of `space` to other rows that were prepared in the same way."""
    return space._replace(panels=panels_of(targets), targets=len(targets))


def pair_work(space: Space) -> float:
    """Roughly the nanoseconds that one distance takes."""
    return 0.4 + _COLUMN_WORK.get(space.kind, 0.03) * int(space.rows.shape[1])
