"""A Space: rows laid out for the tile kernel, with the measure to apply to them."""

import math
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.formulas import (
    BRAY_CURTIS,
    CANBERRA,
    GOWER,
    GREAT_CIRCLE,
    MINKOWSKI,
    PRECOMPUTED,
)
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import LANES, aligned, padded, scratch_indices

NO_CONSTANTS = np.zeros(0)

# Rough nanoseconds for each pair, and for each of its columns. They size tasks and estimate costs.
_PAIR_WORK = 0.4
_USUAL_COLUMN_WORK = 0.03
_COLUMN_WORK = {
    MINKOWSKI: 0.8,
    CANBERRA: 0.2,
    GOWER: 0.1,
    BRAY_CURTIS: 0.06,
    PRECOMPUTED: 1.0,
    GREAT_CIRCLE: 2.0,
}


class Space(NamedTuple):
    """Distances go from `rows` (n, p) to the targets in `panels`, which are usually the same rows.

    `kind` is one of those in `formulas`, and `constants` is what its formula needs, such as column weights.
    `panels` is (⌈targets / LANES⌉, p, LANES): each holds LANES targets, transposed, so that one load gets a
    column of them all. For precomputed distances a row holds just its own number, and `constants` the
    condensed matrix.
    """

    kind: int
    rows: Matrix
    panels: Cube
    targets: int
    constants: Vector


@kernel
def pack_panels(rows: Matrix, chosen: Indices, panels: Cube) -> None:
    """Transpose the chosen rows into `panels` (at least ⌈chosen / LANES⌉, p, LANES).

    Spare lanes repeat the last row.
    """
    members = scratch_indices(LANES)
    for panel in range((len(chosen) + LANES - 1) // LANES):
        for lane in range(LANES):
            members[lane] = chosen[min(panel * LANES + lane, len(chosen) - 1)]
        # Written in order, since a wide panel outgrows the first-level cache.
        for column in range(rows.shape[1]):
            for lane in range(LANES):
                panels[panel, column, lane] = rows[np.uint64(members[lane]), column]


def panels_of(rows: Matrix) -> Cube:
    """The rows (n, p) as new panels (⌈n / LANES⌉, p, LANES)."""
    panels = aligned(padded(len(rows)) // LANES, rows.shape[1], LANES)
    pack_panels(rows, np.arange(len(rows)), panels)
    return panels


def make_space(kind: int, rows: Matrix, constants: Vector = NO_CONSTANTS) -> Space:
    """The Space of the rows (n, p) among themselves."""
    return Space(kind, rows, panels_of(rows), len(rows), constants)


@kernel
def condensed_side(length: int) -> int:
    """The n for which a condensed matrix has this length, n (n − 1) / 2."""
    return round((1 + math.sqrt(1 + 8 * length)) / 2)


def subspace(space: Space, chosen: Indices) -> Space:
    """The Space of the chosen rows among themselves, in that order."""
    return make_space(space.kind, space.rows.take(chosen, axis=0), space.constants)


def toward(space: Space, targets: Matrix) -> Space:
    """The Space from the rows of `space` to `targets` (m, p), which were prepared in the same way."""
    return space._replace(panels=panels_of(targets), targets=len(targets))


def pair_work(space: Space) -> float:
    """Roughly the nanoseconds that one distance takes."""
    return _PAIR_WORK + _COLUMN_WORK.get(space.kind, _USUAL_COLUMN_WORK) * int(space.rows.shape[1])
