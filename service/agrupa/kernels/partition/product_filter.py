"""For wide tables, where bounds rule out little: a float32 matrix product that confirms most labels.

It never changes a label. It only renews the slack (see `lloyd`) of rows whose own centre wins by more than
the product's worst rounding error, and the rest are decided in float64.

Centres are compared by their score, ‖c‖²/2 − x·c: half the squared distance, less the row's own half square.
"""

import math
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Singles, Vector, inline, kernel
from agrupa.kernels.partition.nearest_centres import BOUND_MARGIN
from agrupa.kernels.simd import LANES, add_scaled_singles, aligned, load, scratch, splat, store
from agrupa.parallel import parallel_map, spans

# A vector holds twice as many float32 as float64.
_PANEL_ROWS = 2 * LANES
# Centres that are multiplied at once. Their sums take 12 of AVX2's 16 registers.
_GROUP = 6
_PRODUCT_CELLS = _GROUP * LANES
# Enough copying to cover the cost of handing out a task.
_ROWS_PER_TASK = 64 * _PANEL_ROWS

# The filter costs a copy of the table and some work for each score. Only long products, and many, repay that.
_MIN_WIDTH = 48
_MIN_CENTRE_VALUES = 1_200

# Twice the worst relative error of one float32 operation. A product has one for each column, and a few more
# are allowed for rounding its two factors to float32.
_EPSILON = 2.0**-23
_EXTRA_ROUNDINGS = 4
# Covers terms that underflow, whose error is not relative.
_UNDERFLOW = 1e-30
# Longer vectors could overflow the product: float32 ends near 3e38.
_MAX_NORM = 1e18
# Shrinks a proven gap, to cover the rounding of the norms that it was worked out from.
_GAP_MARGIN = 1 - 1e-6


def pays(width: int, k: int) -> bool:
    """Whether the filter is worth making for k centres of `width` columns."""
    return width >= _MIN_WIDTH and k * width >= _MIN_CENTRE_VALUES


class ProductFilter(NamedTuple):
    """Rows and centres less `origin`, in float32, with their norms in float64."""

    origin: Vector  # (p,)
    panels: Singles  # each line is _PANEL_ROWS rows, transposed to p × _PANEL_ROWS
    row_norms: Vector  # padded to whole panels
    centres: Singles  # (k + _GROUP) × p: zeros fill the last group
    centre_norms: Vector  # (k,)


@inline
def _to_float32(values: Vector, origin: Vector, out: Singles, line: int, start: int, stride: int) -> float:
    """Write `values` less `origin` along a line of `out`, `stride` apart. Returns their norm."""
    square = 0.0
    for column in range(len(origin)):
        value = values[column] - origin[column]
        out[line, start + column * stride] = value
        square += value * value
    return float(np.sqrt(square))


@kernel
def _pack_rows(product: ProductFilter, rows: Matrix, start: int, stop: int) -> None:
    """Copy rows into the panels. Spare places repeat the last row."""
    for row in range(start, stop):
        values = rows[min(row, len(rows) - 1)]
        panel, lane = divmod(row, _PANEL_ROWS)
        product.row_norms[row] = _to_float32(values, product.origin, product.panels, panel, lane, _PANEL_ROWS)


@kernel
def set_centres(product: ProductFilter, centres: Matrix) -> None:
    """Give the filter the `centres` (k × p) that `renew_slack` compares rows with."""
    for centre in range(len(centres)):
        norm = _to_float32(centres[centre], product.origin, product.centres, centre, 0, 1)
        product.centre_norms[centre] = norm


def make_filter(rows: Matrix, centres: Matrix) -> ProductFilter:
    """A filter for `rows` (n × p). Its origin is the mean of `centres` (k × p), which keeps norms small."""
    k, width = centres.shape
    panel_count = math.ceil(len(rows) / _PANEL_ROWS)
    padded_count = panel_count * _PANEL_ROWS
    product = ProductFilter(
        origin=centres.mean(axis=0),
        panels=aligned(panel_count, width * LANES).view(np.float32),
        row_norms=np.empty(padded_count),
        centres=np.zeros((k + _GROUP, width), np.float32),
        centre_norms=np.empty(k),
    )
    parallel_map(
        lambda span: _pack_rows(product, rows, *span), spans(padded_count, _ROWS_PER_TASK), rows.size
    )
    return product


@inline
def _multiply(product: ProductFilter, panel: int, first_centre: int, out: Vector) -> None:
    """Write the products of a group of centres and a panel of rows: _GROUP × _PANEL_ROWS float32."""
    centres = product.centres[first_centre : first_centre + _GROUP]
    values = product.panels[panel]
    # One variable for each centre keeps the sums in registers.
    a = splat(0.0)
    b = splat(0.0)
    c = splat(0.0)
    d = splat(0.0)
    e = splat(0.0)
    f = splat(0.0)
    for column in range(centres.shape[1]):
        x = load(values, column * _PANEL_ROWS)
        a = add_scaled_singles(centres[0, column], x, a)
        b = add_scaled_singles(centres[1, column], x, b)
        c = add_scaled_singles(centres[2, column], x, c)
        d = add_scaled_singles(centres[3, column], x, d)
        e = add_scaled_singles(centres[4, column], x, e)
        f = add_scaled_singles(centres[5, column], x, f)
    for place, sums in enumerate((a, b, c, d, e, f)):
        store(out, place * LANES, sums)


@inline
def _score_panel(product: ProductFilter, panel: int, labels: Indices, own: Vector, rival: Vector) -> None:
    """For a panel's rows and their `labels`, write the score of their `own` centre and of the best other."""
    cells = scratch(_PRODUCT_CELLS)
    products = cells.view(np.float32)
    k = len(product.centre_norms)
    rival[:] = np.inf
    for first_centre in range(0, k, _GROUP):
        _multiply(product, panel, first_centre, cells)
        for centre in range(first_centre, min(first_centre + _GROUP, k)):
            half_square = product.centre_norms[centre] ** 2 / 2
            with_centre = products[(centre - first_centre) * _PANEL_ROWS :]
            # Conditional expressions, and `&` for `and`, leave no branch, so that the loop is vectorised.
            for i in range(len(labels)):
                score = half_square - with_centre[i]
                is_own = labels[i] == centre
                own[i] = score if is_own else own[i]
                is_best_rival = (score < rival[i]) & (not is_own)
                rival[i] = score if is_best_rival else rival[i]


@kernel
def renew_slack(
    product: ProductFilter, start: int, stop: int, labels: Indices, drift: Vector, slack: Vector
) -> None:
    """Raise the slack of the rows whose label the product confirms, in the whole panels from `start` to `stop`."""
    own = scratch(_PANEL_ROWS)
    rival = scratch(_PANEL_ROWS)
    relative_error = (len(product.origin) + _EXTRA_ROUNDINGS) * _EPSILON
    largest_norm = 0.0
    for norm in product.centre_norms:
        largest_norm = max(largest_norm, norm)

    first_top = (start + _PANEL_ROWS - 1) // _PANEL_ROWS * _PANEL_ROWS
    for top in range(first_top, stop - _PANEL_ROWS + 1, _PANEL_ROWS):
        undecided = 0
        for row in range(top, top + _PANEL_ROWS):
            undecided += 1 if slack[row] <= drift[labels[row] + 1] else 0
        # Float32 does twice the rows in the same time, so fewer than half are cheaper in float64.
        if 2 * undecided < _PANEL_ROWS:
            continue
        panel_labels = labels[top : top + _PANEL_ROWS]
        _score_panel(product, top // _PANEL_ROWS, panel_labels, own, rival)
        for i in range(_PANEL_ROWS):
            # No centre is farther from the row than this.
            farthest = product.row_norms[top + i] + largest_norm
            lead = rival[i] - own[i] - 2 * relative_error * farthest * largest_norm - _UNDERFLOW
            if lead > 0 and farthest < _MAX_NORM:
                # The lead is (d₂² − d₁²) / 2: the gap d₂ − d₁, times a mean distance of at most `farthest`.
                gap = lead / farthest * _GAP_MARGIN
                renewed = gap + drift[panel_labels[i] + 1] * BOUND_MARGIN
                slack[top + i] = max(slack[top + i], renewed)
