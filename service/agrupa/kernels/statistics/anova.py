"""One-way analysis of variance for many columns at once, from their moments by group."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from agrupa.kernels.jit import Indices, Matrix, Vector, kernel
from agrupa.kernels.statistics import studentized_range
from agrupa.kernels.statistics.moments import Moments, for_kernel, weight_of
from agrupa.parallel import parallel_map

# Rough nanoseconds to sort and rank one cell.
_RANK_WORK = 10
# Two unequal values give 0.5. Less than this is what rounded weights leave of a constant column.
_LEAST_RANK_SQUARES = 1e-6


@dataclass(frozen=True)
class Anova:
    """Degrees of freedom, sums of squares, mean squares and the test, each by column (p,).

    F is infinite for a perfect separator, and NaN for a constant column.
    """

    df_between: Vector
    df_within: Vector
    ss_between: Vector
    ss_within: Vector
    ms_between: Vector
    ms_within: Vector
    f: Vector
    p_value: Vector
    eta_squared: Vector


@np.errstate(all="ignore")
def one_way(moments: Moments, to_effective: float = 1.0) -> Anova:
    """Fisher's F test for each column, from moments (k, p). A group counts where it has values.

    With row weights, `to_effective` scales them to the number of rows that the degrees of freedom go by.
    """
    groups = np.count_nonzero(moments.size, axis=0).astype(float)
    df_between = groups - 1
    df_within = np.maximum(moments.size.sum(axis=0) * to_effective - groups, 0)
    ss_between = (moments.size * moments.centred_means**2).sum(axis=0)
    ss_within = moments.squares.sum(axis=0)
    ms_between = ss_between / df_between
    ms_within = np.where(df_within > 0, ss_within / df_within, np.nan)
    f = ms_between / ms_within
    p_value = special.fdtrc(df_between, df_within, f)
    eta_squared = ss_between / (ss_between + ss_within)
    return Anova(df_between, df_within, ss_between, ss_within, ms_between, ms_within, f, p_value, eta_squared)


def ranks_by_f(f: Vector) -> Indices:
    """Each column's rank (p,), with 1 for the largest F. NaN comes last, and ties keep the columns' order."""
    order = np.argsort(-f, kind="stable")
    return np.argsort(order) + 1


def _mean_differences(moments: Moments, first: Indices, second: Indices) -> Matrix:
    """The means of the `second` groups less those of the `first`, which are given for each column: (any, p).

    They are not taken about the overall mean, which one far group would drag away from all the others.
    """

    def differences(part: Matrix) -> Matrix:
        return np.take_along_axis(part, second, axis=0) - np.take_along_axis(part, first, axis=0)

    offsets = np.where(moments.size > 0, moments.offset, np.nan)
    return differences(moments.anchor) + differences(offsets)


@np.errstate(all="ignore")
def welch(moments: Moments) -> tuple[Vector, Vector, Vector]:
    """F, its second degrees of freedom and the p-value, each (p,), for groups of unequal variance.

    Follows Welch (1951), as R's oneway.test does. NaN where a group has no variance.
    """
    k = len(moments.size)
    weights = moments.size / np.where(moments.size > 1, moments.squares / (moments.size - 1), 0)
    means = _mean_differences(moments, weights.argmax(axis=0)[None], np.arange(k)[:, None])
    shares = weights / weights.sum(axis=0)
    weighted_mean = (shares * means).sum(axis=0)
    between = (weights * (means - weighted_mean) ** 2).sum(axis=0)
    # Allows for the weights being estimates themselves.
    correction = ((1 - shares) ** 2 / (moments.size - 1)).sum(axis=0) / (k * k - 1)
    f = between / ((k - 1) * (1 + 2 * (k - 2) * correction))
    df = 1 / (3 * correction)
    return f, df, special.fdtrc(k - 1, df, f)


@kernel
def _sum_ranks(
    values: Vector, order: Indices, labels: Indices, weights: Vector, total: float, sums: Vector
) -> float:
    """Add each row's rank, less the mean rank, to its group in `sums` (k,). Returns the sum of their squares.

    `order` sorts the values. Equal values share the mean of their ranks. The rows' weights add up to `total`.
    """
    squares = 0.0
    below = 0.0
    start = 0
    while start < len(order):
        tied = weight_of(weights, order[start])
        stop = start + 1
        while stop < len(order) and values[order[stop]] == values[order[start]]:
            tied += weight_of(weights, order[stop])
            stop += 1
        rank = below + (tied - total) / 2
        for i in range(start, stop):
            sums[labels[order[i]]] += weight_of(weights, order[i]) * rank
        squares += tied * rank * rank
        below += tied
        start = stop
    return squares


def kruskal_wallis(
    rows: Matrix, labels: Indices, k: int, weights: Vector | None = None
) -> tuple[Vector, Vector]:
    """H, corrected for ties, and its p-value for each column: both (p,). Follows Kruskal and Wallis (1952).

    Missing cells are left out. NaN for a constant column.
    """
    full_sizes = np.bincount(labels, weights, k)

    def statistic(column: int) -> float:
        values = np.ascontiguousarray(rows[:, column])
        missing = np.count_nonzero(np.isnan(values))
        # NaN sorts last.
        order = np.argsort(values)[: len(values) - missing]
        rank_sums = np.zeros(k)
        sizes = full_sizes
        if missing:
            sizes = np.bincount(labels[order], None if weights is None else weights[order], k)
        total = float(sizes.sum())
        total_squares = _sum_ranks(values, order, labels, for_kernel(weights), total, rank_sums)
        if total_squares < _LEAST_RANK_SQUARES:
            return np.nan
        between_squares = (rank_sums**2 / np.where(sizes > 0, sizes, 1)).sum()
        return float((total - 1) * between_squares / total_squares)

    h = np.array(parallel_map(statistic, range(rows.shape[1]), _RANK_WORK * rows.size, "ranks"))
    return h, special.chdtrc(k - 1, h)


@dataclass(frozen=True)
class Comparisons:
    """Each pair of groups, as `first` and `second` (pairs,), compared in each column (pairs, p).

    `difference` is the second's mean less the first's, and `margin` is half the width of its interval.
    """

    first: Indices
    second: Indices
    difference: Matrix
    margin: Matrix
    p_value: Matrix


@np.errstate(all="ignore")
def tukey(moments: Moments, anova: Anova, alpha: float) -> Comparisons:
    """Tukey–Kramer comparisons (Kramer, 1956) at confidence 1 − alpha, as R's TukeyHSD.

    Every column is given the first one's degrees of freedom.
    """
    k = len(moments.size)
    df = anova.df_within[0]
    first, second = np.triu_indices(k, 1)
    difference = _mean_differences(moments, first[:, None], second[:, None])
    standard_error = np.sqrt(anova.ms_within / 2 * (1 / moments.size[first] + 1 / moments.size[second]))
    ranges = np.abs(difference) / standard_error
    p_values = studentized_range.upper_tail(ranges.ravel(), k, df).reshape(ranges.shape)
    margin = studentized_range.critical_value(alpha, k, df) * standard_error
    return Comparisons(first, second, difference, margin, p_values)


def false_discovery_adjusted(p_values: Vector) -> Vector:
    """Benjamini and Hochberg's (1995). A NaN is no test, and stays as it is."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
