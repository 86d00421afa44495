"""Repeated values, spread over the stretch that they stand for. Left alone, each would pass for a cluster."""

import numpy as np
from scipy import special

from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector

# A value reaches halfway to the next, but no farther than this share of the step on its other side. A step that
# nobody chose, such as the middle of a rating scale, thus stays a gap.
_FARTHEST_REACH = 0.6
# A pile is a lowest or highest value, such as 0 spent, that holds this share of the rows beside this many others.
_PILE_SHARE = 0.05
_FEWEST_OTHER_VALUES = 15
# It reaches into the other values, up to this many of their interquartile ranges. Any farther, it is a group.
_PILE_REACH = 3
# A coarse column has up to this many values, and this many rows for each.
_MOST_COARSE_LEVELS = 20
_ROWS_PER_LEVEL = 3
# In steps: a gap in a coarse column is wide if two values or more are missing from it.
_WIDE_GAP = 2.5


def _pile_reach(distances: Vector) -> float:
    """From the other rows' distances to a pile."""
    lower, upper = np.quantile(distances, (0.25, 0.75))
    return float(min(lower, _PILE_REACH * (upper - lower)))


def _spread(values: Vector, uniforms: Vector) -> Vector:
    levels, level_of, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) == 1:
        return values
    steps = np.diff(levels)
    step_below = np.append(steps[0], steps)
    step_above = np.append(steps, steps[-1])
    below = np.where(counts > 1, np.minimum(step_below / 2, _FARTHEST_REACH * step_above), 0)
    above = np.where(counts > 1, np.minimum(step_above / 2, _FARTHEST_REACH * step_below), 0)
    if len(levels) > _FEWEST_OTHER_VALUES:
        pile = max(_PILE_SHARE * len(values), 3)
        if counts[0] > max(pile, 3 * counts[1]):
            above[0] = max(above[0], _pile_reach(values[level_of > 0] - levels[0]))
        if counts[-1] > max(pile, 3 * counts[-2]):
            below[-1] = max(below[-1], _pile_reach(levels[-1] - values[values < levels[-1]]))
    return np.asarray(values - below[level_of] + uniforms * (below + above)[level_of])


def spread_ties(numbers: Matrix, rng: np.random.Generator) -> Matrix:
    """The numbers (n, p), with each repeated value drawn anew from around itself."""
    spread = numbers.copy()
    has_ties = (np.diff(np.sort(numbers, axis=0), axis=0) == 0).any(axis=0)
    for place in np.flatnonzero(has_ties):
        spread[:, place] = _spread(numbers[:, place], rng.random(len(numbers)))
    return spread


def coarse_columns(exact: Matrix) -> Indices:
    """The columns of (n, p) that repeat a few values, as ratings and small counts do."""
    levels = 1 + np.count_nonzero(np.diff(np.sort(exact, axis=0), axis=0), axis=0)
    return np.flatnonzero(levels <= min(_MOST_COARSE_LEVELS, len(exact) / _ROWS_PER_LEVEL))


def evened(exact: Matrix, numbers: Matrix, places: Indices) -> Matrix:
    """The spread `numbers`, with the coarse columns at these places evenly filled, but for their wide gaps."""
    even = numbers.copy()
    for place in places:
        levels = np.unique(exact[:, place])
        steps = np.diff(levels)
        stretches = np.searchsorted(
            levels[1:][steps > _WIDE_GAP * steps.min(initial=np.inf)], exact[:, place], "right"
        )
        for stretch in range(stretches.max() + 1):
            rows = np.flatnonzero(stretches == stretch)
            values = numbers[rows, place]
            even[rows[values.argsort()], place] = np.linspace(values.min(), values.max(), len(rows))
    return even


def normal_scores(values: Matrix) -> Matrix:
    """Each column's ranks as quantiles of a standard normal."""
    ranks = values.argsort(axis=0).argsort(axis=0)
    return np.asarray(special.ndtri((ranks + 0.5) / len(values)))


def category_scores(codes: IndexMatrix, leaning: Vector, rng: np.random.Generator) -> Matrix:
    """Categories (n, c) as normal scores, with the levels in the order of their rows' mean `leaning` (n,).

    One category alone then has no gap anywhere. Only several that agree leave one between them.
    """
    keys = rng.random(codes.shape)
    for place, levels in enumerate(codes.T):
        means = np.bincount(levels, leaning) / np.maximum(np.bincount(levels), 1)
        keys[:, place] += means.argsort().argsort()[levels]
    return normal_scores(keys)
