"""Integrating a row's missing numbers out of a Gaussian (Ghahramani and Jordan 1994).

With precision P, the missing cells m have the covariance C = (P_mm)⁻¹ and the mean −C · P_mo · d_o, given the
deviations d_o of the others. The density of those is that of the completed row, times √det(2πC).
"""

import math

from agrupa.kernels.jit import Indices, Matrix, inline
from agrupa.kernels.mixture.model import HALF_LOG_TWO_PI

# A pivot below this share of its diagonal entry is only rounding.
_LEAST_PIVOT = 1e-15


@inline
def find_gaps(cells: Matrix, row: int, gaps: Indices) -> int:
    """Write the columns that a row of `cells` (p, rows) lacks in `gaps`. Returns how many."""
    count = 0
    for column in range(len(cells)):
        if math.isnan(cells[column, row]):
            gaps[count] = column
            count += 1
    return count


@inline
def _invert(precision: Matrix, gaps: Indices, out: Matrix) -> float:
    """Write C in `out`, by Gauss-Jordan elimination. Returns log √det(2πC)."""
    count = len(gaps)
    for a in range(count):
        for b in range(count):
            out[a, b] = precision[gaps[a], gaps[b]]
    log_volume = 0.0
    for a in range(count):
        pivot = max(out[a, a], _LEAST_PIVOT * precision[gaps[a], gaps[a]])
        log_volume += HALF_LOG_TWO_PI - math.log(pivot) / 2
        out[a, a] = 1.0
        for b in range(count):
            out[a, b] /= pivot
        for other in range(count):
            if other != a:
                factor = out[other, a]
                out[other, a] = 0.0
                for b in range(count):
                    out[other, b] -= factor * out[a, b]
    return log_volume


@inline
def complete(precision: Matrix, gaps: Indices, deviations: Matrix, row: int, covariance: Matrix) -> float:
    """Put the expected values in a row's gaps in `deviations` (p, rows). Returns log √det(2πC).

    C is left in `covariance` (w + 1, p) if columns are correlated. The last line is room.
    """
    for gap in gaps:
        deviations[gap, row] = 0.0
    if precision.shape[1] == 1:
        log_volume = 0.0
        for gap in gaps:
            log_volume += HALF_LOG_TWO_PI - math.log(precision[gap, 0]) / 2
        return log_volume
    log_volume = _invert(precision, gaps, covariance)
    pulls = covariance[-1]
    for a in range(len(gaps)):
        pull = 0.0
        for column in range(len(precision)):
            pull += precision[gaps[a], column] * deviations[column, row]
        pulls[a] = pull
    for a in range(len(gaps)):
        for b in range(len(gaps)):
            deviations[gaps[a], row] -= covariance[a, b] * pulls[b]
    return log_volume


@inline
def add_uncertainty(
    precision: Matrix, gaps: Indices, covariance: Matrix, weight: float, moments: Matrix
) -> None:
    """After `complete`, add C to a component's `moments` (p, 1 + w): expected values alone vary too little."""
    for a in range(len(gaps)):
        if precision.shape[1] == 1:
            moments[gaps[a], 1] += weight / precision[gaps[a], 0]
            continue
        for b in range(a + 1):
            moments[gaps[a], 1 + gaps[b]] += weight * covariance[a, b]
