"""For wide tables, where bounds rule out little: a float32 matrix product that confirms most labels.

It never changes a label. It only renews the slack of rows whose own centre wins by more than the product's
worst rounding error, and the rest are decided in float64 as ever.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Singles, Vector, inline, kernel
from agrupa.kernels.simd import LANES, add_scaled_singles, aligned, load, scratch, splat, store
from agrupa.parallel import parallel_map, spans

_ROWS = 2 * LANES
_TOGETHER = 6
_PRODUCTS = _TOGETHER * LANES


def pays(width: int, k: int) -> bool:
    return width >= 48 and k * width >= 1_200


class ProductFilter(NamedTuple):
    """Rows and centres less `origin`, in float32, with their lengths. A panel is p × _ROWS, flat."""

    origin: Vector
    panels: Singles
    lengths: Vector
    centres: Singles
    radii: Vector


@inline
def _shorten(values: Vector, origin: Vector, out: Singles, line: int, first: int, step: int) -> float:
    square = 0.0
    for column in range(len(origin)):
        value = values[column] - origin[column]
        out[line, first + column * step], square = value, square + value * value
    return float(np.sqrt(square))


@kernel
def _pack(shortcut: ProductFilter, rows: Matrix, start: int, stop: int) -> None:
    for row in range(start, stop):
        values = rows[min(row, len(rows) - 1)]
        shortcut.lengths[row] = _shorten(
            values, shortcut.origin, shortcut.panels, row // _ROWS, row % _ROWS, _ROWS
        )


@kernel
def aim(shortcut: ProductFilter, centres: Matrix) -> None:
    for centre in range(len(centres)):
        shortcut.radii[centre] = _shorten(centres[centre], shortcut.origin, shortcut.centres, centre, 0, 1)


def make_filter(rows: Matrix, centres: Matrix) -> ProductFilter:
    (k, width), count = centres.shape, -(-len(rows) // _ROWS) * _ROWS
    panels = aligned(count // _ROWS, width * LANES).view(np.float32)
    short_centres = np.zeros((k + _TOGETHER, width), np.float32)
    shortcut = ProductFilter(centres.mean(axis=0), panels, np.empty(count), short_centres, np.empty(k))
    parallel_map(lambda span: _pack(shortcut, rows, *span), spans(count, 64 * _ROWS), rows.size)
    return shortcut


@inline
def _multiply(shortcut: ProductFilter, panel: int, first: int, out: Vector) -> None:
    centres, values = shortcut.centres[first : first + _TOGETHER], shortcut.panels[panel]
    a = b = c = d = e = f = splat(0.0)
    for column in range(centres.shape[1]):
        x = load(values, column * _ROWS)
        a, b = add_scaled_singles(centres[0, column], x, a), add_scaled_singles(centres[1, column], x, b)
        c, d = add_scaled_singles(centres[2, column], x, c), add_scaled_singles(centres[3, column], x, d)
        e, f = add_scaled_singles(centres[4, column], x, e), add_scaled_singles(centres[5, column], x, f)
    for place, sums in enumerate((a, b, c, d, e, f)):
        store(out, place * LANES, sums)


@kernel
def renew(
    shortcut: ProductFilter, start: int, stop: int, labels: Indices, drift: Vector, slack: Vector
) -> None:
    """A score is half the squared distance, less the row's own half square."""
    cells, owns, others, radii = scratch(_PRODUCTS), scratch(_ROWS), scratch(_ROWS), shortcut.radii
    products, rounding, reach = cells.view(np.float32), (len(shortcut.origin) + 4) * 2.0**-23, 0.0
    for radius in radii:
        reach = max(reach, radius)
    for top in range((start + _ROWS - 1) // _ROWS * _ROWS, stop - _ROWS + 1, _ROWS):
        undecided = 0
        for row in range(top, top + _ROWS):
            undecided += slack[row] <= drift[labels[row] + 1]
        if 2 * undecided < _ROWS:
            continue
        others[:], own_labels = np.inf, labels[top : top + _ROWS]
        for first in range(0, len(radii), _TOGETHER):
            _multiply(shortcut, top // _ROWS, first, cells)
            for centre in range(first, min(first + _TOGETHER, len(radii))):
                half, line = radii[centre] ** 2 / 2, products[(centre - first) * _ROWS :]
                for i in range(len(own_labels)):
                    score, is_own = half - line[i], own_labels[i] == centre
                    owns[i] = score if is_own else owns[i]
                    others[i] = score if (score < others[i]) & (not is_own) else others[i]
        for i in range(_ROWS):
            far = shortcut.lengths[top + i] + reach
            lead = others[i] - owns[i] - 2 * rounding * far * reach - 1e-30
            # Beyond this the product could overflow.
            if lead > 0 and far < 1e18:
                renewed = lead / far * (1 - 1e-6) + drift[own_labels[i] + 1] * (1 - 1e-10)
                slack[top + i] = max(slack[top + i], renewed)
