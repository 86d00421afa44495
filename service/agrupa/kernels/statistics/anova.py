"""One-way analysis of variance for many columns at once, from their moments by group."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from agrupa.kernels.jit import Indices, Matrix, Vector, kernel
from agrupa.kernels.statistics.moments import Moments
from agrupa.parallel import parallel_map


@dataclass(frozen=True)
class Anova:
    """By column. F is infinite for a perfect separator, and NaN for a constant column."""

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
def one_way(moments: Moments) -> Anova:
    groups = np.count_nonzero(moments.size, axis=0).astype(float)
    df_between, df_within = groups - 1, moments.size.sum(axis=0) - groups
    between, within = (moments.size * moments.deviations()[2] ** 2).sum(axis=0), moments.squares.sum(axis=0)
    ms_between, ms_within = between / df_between, within / df_within
    f = ms_between / ms_within
    p_value, eta_squared = special.fdtrc(df_between, df_within, f), between / (between + within)
    return Anova(df_between, df_within, between, within, ms_between, ms_within, f, p_value, eta_squared)


def ranks_by_f(f: Vector) -> Indices:
    """1 for the largest. Undefined values come last, and ties keep the columns' order."""
    return np.argsort(np.argsort(-f, kind="stable")) + 1


@np.errstate(all="ignore")
def welch(moments: Moments) -> tuple[Vector, Vector, Vector]:
    """F, its second degrees of freedom and p, as R's oneway.test. NaN where a group has no variance."""
    sizes, means, k = moments.size, moments.deviations()[2], len(moments.size)
    weights = sizes / moments.variance
    shares = weights / weights.sum(axis=0)
    unevenness = ((1 - shares) ** 2 / (sizes - 1)).sum(axis=0) / (k * k - 1)
    between = (weights * (means - (shares * means).sum(axis=0)) ** 2).sum(axis=0)
    f, df = between / ((k - 1) * (1 + 2 * (k - 2) * unevenness)), 1 / (3 * unevenness)
    return f, df, special.fdtrc(k - 1, df, f)


@kernel
def _sum_ranks(values: Vector, order: Indices, labels: Indices, sums: Vector) -> float:
    """Add each row's rank, less the mean rank, to its group. Returns the sum of their squares."""
    start, squares = 0, 0.0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and values[order[stop]] == values[order[start]]:
            stop += 1
        rank = (start + stop - len(order)) / 2
        for i in range(start, stop):
            sums[labels[order[i]]] += rank
        squares += (stop - start) * rank * rank
        start = stop
    return squares


def kruskal_wallis(rows: Matrix, labels: Indices, k: int) -> tuple[Vector, Vector]:
    """H, corrected for ties, and p, for each column."""
    every = np.bincount(labels, minlength=k)

    def statistic(column: int) -> float:
        values, sums = np.ascontiguousarray(rows[:, column]), np.zeros(k)
        order = np.argsort(values)[: len(values) - np.count_nonzero(np.isnan(values))]
        squares = _sum_ranks(values, order, labels, sums)
        sizes = np.maximum(every if len(order) == len(values) else np.bincount(labels[order], minlength=k), 1)
        return float((len(order) - 1) * (sums**2 / sizes).sum() / squares) if squares else np.nan

    h = np.array(parallel_map(statistic, range(rows.shape[1]), 10 * rows.size, "ranks"))
    return h, special.chdtrc(k - 1, h)


@dataclass(frozen=True)
class Comparisons:
    """For each pair of groups, by column: the second's mean less the first's, its interval, and p."""

    first: Indices
    second: Indices
    difference: Matrix
    margin: Matrix
    p_value: Matrix


@np.errstate(all="ignore")
def tukey(moments: Moments, anova: Anova, alpha: float) -> Comparisons:
    """Tukey–Kramer comparisons, as R's TukeyHSD."""
    from scipy.stats import studentized_range

    k, df, means = len(moments.size), anova.df_within[0], moments.deviations()[2]
    first, second = np.triu_indices(k, 1)
    difference = means[second] - means[first]
    error = np.sqrt(anova.ms_within / 2 * (1 / moments.size[first] + 1 / moments.size[second]))
    p_value = parallel_map(
        lambda q: studentized_range.sf(q, k, df), list(np.abs(difference) / error), 0, "pairs"
    )
    return Comparisons(
        first, second, difference, studentized_range.isf(alpha, k, df) * error, np.array(p_value)
    )
