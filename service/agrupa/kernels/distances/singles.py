"""Matrix products in float32, for filters: they rule pairs out by a bound, and never give a result.

The error of a product x · y is at most `relative_error` times ‖x‖ ‖y‖, plus UNDERFLOW.
"""

import math

import numpy as np

from agrupa.kernels.jit import Indices, Singles, inline
from agrupa.kernels.simd import LANES, Lanes, add_scaled_singles, aligned, load, splat

# A vector holds twice as many float32 as float64.
PANEL_ROWS = 2 * LANES
# Rows that are multiplied by a panel at once. Their sums take 12 of AVX2's 16 registers.
GROUP = 6
Six = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]

# Twice the worst relative error of one float32 operation. A product has one for each column, and a few more
# are allowed for rounding its two factors to float32.
_EPSILON = 2.0**-23
_EXTRA_ROUNDINGS = 4
# Covers terms that underflow, whose error is not relative.
UNDERFLOW = 1e-30
# Longer vectors could overflow the product: float32 ends near 3e38.
MAX_NORM = 1e18


def new_panels(count: int, width: int) -> Singles:
    """Room for `count` rows. Each line is a panel: PANEL_ROWS rows, transposed to width × PANEL_ROWS."""
    return aligned(math.ceil(count / PANEL_ROWS), width * LANES).view(np.float32)


@inline
def relative_error(width: int) -> float:
    """That of a product of so many columns."""
    return (width + _EXTRA_ROUNDINGS) * _EPSILON


@inline
def six_products(group: Singles, columns: Indices, panels: Singles, panel: int) -> Six:
    """For each row of `group`, its products with a panel's rows. `group` starts with its values in `columns`."""
    values = panels[panel]
    # One variable for each row keeps the sums in registers.
    a = splat(0.0)
    b = splat(0.0)
    c = splat(0.0)
    d = splat(0.0)
    e = splat(0.0)
    f = splat(0.0)
    for place in range(max(len(columns), 0)):
        x = load(values, columns[place] * PANEL_ROWS)
        a = add_scaled_singles(group[0, place], x, a)
        b = add_scaled_singles(group[1, place], x, b)
        c = add_scaled_singles(group[2, place], x, c)
        d = add_scaled_singles(group[3, place], x, d)
        e = add_scaled_singles(group[4, place], x, e)
        f = add_scaled_singles(group[5, place], x, f)
    return a, b, c, d, e, f
