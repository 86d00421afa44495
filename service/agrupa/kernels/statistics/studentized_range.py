"""The studentized range: that of k normal values, over an independent estimate of their standard deviation.

Its upper tail is the range's own tail, averaged over the estimate. Both integrals have smooth, positive terms
that die away, so the trapezoid rule reaches about 12 digits, however small the probability.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from agrupa.kernels.jit import Matrix, Vector
from agrupa.parallel import parallel_map, spans

# A wider range has a probability of about 1e-290 or less, which counts as 0.
_WIDEST_RANGE = 52
# Polynomials of this degree, on panels this wide, follow the logarithm of the range's tail to its rounding.
_DEGREE = 13
_PANEL = 0.5
# Where the largest value may lie, around half the range. The steps resolve it for thousands of groups.
_LARGEST_VALUES, _LARGEST_STEP = np.linspace(-9, 9, 181, retstep=True)
# The estimate's logarithm is followed for this many standard deviations, in steps of this many.
_REACH = 10
_STEP = 0.5
# With few degrees of freedom, its density falls only as exp(df × t) on the left: by 1e-16 at this over df.
_LEFT_REACH = 36
# No step is longer than this over the squared usual range, around which the range's tail falls from 1.
_LONGEST_STEP = 0.6
# Steps grow beyond this distance from the peak, where only that slow fall is left.
_EVEN_REACH = 3
# The terms that one task sums stay in cache. Each takes about this many nanoseconds.
_TASK_TERMS = 2**14
_TERM_WORK = 80
# The logarithms between which a critical value is sought, and the halvings that leave only rounding.
_LOG_BOUNDS = (-40.0, 300.0)
_HALVINGS = 56


def _integrated_log_tail(ranges: Matrix, k: int) -> Matrix:
    """log P(range > w): wherever the largest value lies, some other one is more than w below it."""
    largest = ranges[..., None] / 2 + _LARGEST_VALUES
    below = special.ndtr(largest)
    density = k * np.exp(-(largest**2) / 2) / np.sqrt(2 * np.pi) * below ** (k - 1)
    share_far_below = np.minimum(special.ndtr(largest - ranges[..., None]) / below, 1)
    any_far_below = -np.expm1((k - 1) * np.log1p(-share_far_below))
    return np.asarray(np.log(_LARGEST_STEP * (density * any_far_below).sum(axis=-1)))


@lru_cache(maxsize=16)
def _log_tail_polynomials(k: int) -> Matrix:
    """Chebyshev coefficients (degree + 1, panels)."""
    nodes = chebyshev.chebpts1(_DEGREE + 1)
    starts = np.arange(0, _WIDEST_RANGE, _PANEL)
    ranges = starts + _PANEL * (nodes[:, None] + 1) / 2
    return np.asarray(chebyshev.chebfit(nodes, _integrated_log_tail(ranges, k), _DEGREE))


def _log_range_tail(ranges: Matrix, k: int) -> Matrix:
    is_too_wide = ranges >= _WIDEST_RANGE
    within, panels = np.modf(np.where(is_too_wide, 0, ranges) / _PANEL)
    coefficients = _log_tail_polynomials(k).take(panels.astype(np.int64), axis=1)
    return np.where(is_too_wide, -np.inf, chebyshev.chebval(2 * within - 1, coefficients, tensor=False))


def _usual_range(k: int) -> float:
    """Twice Blom's (1958) approximation to the expected largest value."""
    return float(2 * special.ndtri((k - 0.375) / (k + 0.25)))


def _nodes(k: int, df: float) -> tuple[Vector, Vector]:
    """Offsets of the estimate's logarithm from the integrand's peak, and their relative weights."""
    deviation = 1 / np.sqrt(2 * df)
    step = min(_STEP * deviation, _LONGEST_STEP / (_usual_range(k) + 1) ** 2)
    left = np.arcsinh((_REACH * deviation + _LEFT_REACH / df) / _EVEN_REACH)
    right = np.arcsinh(_REACH * deviation / _EVEN_REACH)
    even = np.arange(-left, right, step / _EVEN_REACH)
    return _EVEN_REACH * np.sinh(even), np.cosh(even)


def _log_density(log_estimates: Matrix, df: float) -> Matrix:
    """Of the logarithm of sqrt(chi-square / df), up to a constant."""
    return df * (log_estimates - np.expm1(2 * log_estimates) / 2)


@np.errstate(all="ignore")
def upper_tail(q: Vector, k: int, df: float) -> Vector:
    """P(studentized range > q), for k groups. NaN where q is, or with no degrees of freedom."""
    tails = np.where(np.isnan(q) | (not df > 0), np.nan, 0.0)
    if not df > 0:
        return tails
    offsets, weights = _nodes(k, df)
    total = (np.exp(_log_density(offsets, df)) * weights).sum()

    def integrate(span: tuple[int, int]) -> None:
        places = finite[slice(*span)]
        own = q[places, None]
        # Far out, the range's tail falls as exp(-w² / 4). Below the usual range it is flat.
        peak = np.maximum(1 / np.hypot(1, own / np.sqrt(2 * df)), np.minimum(_usual_range(k) / own, 1))
        log_estimates = np.log(peak) + offsets
        ranges = np.exp(np.log(own) + log_estimates)
        terms = np.exp(_log_density(log_estimates, df) + _log_range_tail(ranges, k))
        tails[places] = np.minimum((terms * weights).sum(axis=1) / total, 1)

    finite = np.flatnonzero(np.isfinite(q))
    tasks = spans(len(finite), max(1, _TASK_TERMS // len(offsets)))
    parallel_map(integrate, tasks, _TERM_WORK * len(finite) * len(offsets), "pairs")
    return tails


def critical_value(alpha: float, k: int, df: float) -> float:
    """The q whose upper tail is `alpha`, by bisection. Infinite if it is beyond any bound."""
    if not df > 0:
        return np.nan
    low, high = _LOG_BOUNDS
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if upper_tail(np.exp([middle]), k, df)[0] > alpha:
            low = middle
        else:
            high = middle
    return np.inf if high == _LOG_BOUNDS[1] else float(np.exp(high))
