"""Exact quantiles of data that is seen in parts: each pass narrows every wanted rank to one histogram bin."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.statistics.moments import Moments, for_kernel, weight_of

# More bins mean fewer passes over the data, but larger histograms to send and add. All brackets together get
# about 3 MiB of them, within these limits for each.
_BINS_IN_ALL = 2**17
_FEWEST_BINS = 16
_MOST_BINS = 4096

# What a bin holds, along a histogram's last axis.
_COUNT = 0
_LEAST = 1
_GREATEST = 2
_EMPTY_BIN = (0.0, np.inf, -np.inf)


class Brackets(NamedTuple):
    """The range that each wanted value is known to lie in, and how many bins to cut each range into.

    `low` and `high` are (groups, columns, ranks). The last group is all rows.
    """

    low: Cube
    high: Cube
    bins: int


@inline
def _count_row(rows: Matrix, row: int, weight: float, group: int, brackets: Brackets, out: Cube) -> None:
    """Add a row to the histograms of one group's brackets, bar those that are down to one value."""
    _, width, ranks = brackets.low.shape
    for column in range(width):
        value = rows[row, column]
        for rank in range(ranks):
            low = brackets.low[group, column, rank]
            high = brackets.high[group, column, rank]
            if low <= value <= high and low < high:
                place = min(int((value - low) / (high - low) * brackets.bins), brackets.bins - 1)
                cell = out[(group * width + column) * ranks + rank, place]
                cell[_COUNT] += weight
                cell[_LEAST] = min(cell[_LEAST], value)
                cell[_GREATEST] = max(cell[_GREATEST], value)


@kernel
def _count(rows: Matrix, labels: Indices, weights: Vector, brackets: Brackets, out: Cube) -> None:
    all_rows = len(brackets.low) - 1
    for row in range(len(rows)):
        weight = weight_of(weights, row)
        if weight == 0:
            continue
        _count_row(rows, row, weight, all_rows, brackets, out)
        if len(labels):
            _count_row(rows, row, weight, labels[row], brackets, out)


def histograms(rows: Matrix, labels: Indices, weights: Vector | None, brackets: Brackets) -> Cube:
    """For each bracket and bin, the count, the least value and the greatest: (brackets, bins, 3).

    Each of the rows (n, p) counts in the last group, and in its own unless `labels` is empty.
    """
    out = np.tile(_EMPTY_BIN, (brackets.low.size, brackets.bins, 1))
    _count(rows, labels, for_kernel(weights), brackets, out)
    return out


def add_histograms(a: Cube, b: Cube) -> Cube:
    """The histograms (brackets, bins, 3) of two parts together."""
    counts = a[..., _COUNT] + b[..., _COUNT]
    least = np.minimum(a[..., _LEAST], b[..., _LEAST])
    greatest = np.maximum(a[..., _GREATEST], b[..., _GREATEST])
    return np.stack([counts, least, greatest], axis=-1)


def _order_statistics(moments: Moments, ranks: Cube, scan: Callable[[Brackets], Cube]) -> Cube:
    """The values at these ranks (groups, columns, ranks), counted from 0. NaN where a group has none."""

    def for_each_rank(extreme: Matrix) -> Cube:
        known = np.where(moments.size > 0, extreme, np.nan)
        return np.repeat(known[..., None], ranks.shape[-1], axis=-1)

    low = for_each_rank(moments.low)
    high = for_each_rank(moments.high)
    rank_in_bracket = ranks.flatten()
    bins = int(np.clip(_BINS_IN_ALL // max(ranks.size, 1), _FEWEST_BINS, _MOST_BINS))
    while len(unsettled := np.flatnonzero(low < high)):
        counted = scan(Brackets(low, high, bins))[unsettled]
        cumulative = counted[..., _COUNT].cumsum(axis=1)
        # The bin that holds the wanted rank becomes the next bracket. Weights may round the rank past the last.
        is_reached = (cumulative > rank_in_bracket[unsettled, None]) | (cumulative == cumulative[:, -1:])
        place = is_reached.argmax(axis=1)
        each = np.arange(len(unsettled))
        holder = counted[each, place]
        low.flat[unsettled] = holder[:, _LEAST]
        high.flat[unsettled] = holder[:, _GREATEST]
        rank_in_bracket[unsettled] -= cumulative[each, place] - holder[:, _COUNT]
    return low


def exact_quantiles(moments: Moments, shares: Sequence[float], scan: Callable[[Brackets], Cube]) -> Cube:
    """Quantiles (groups, columns, shares), interpolated as NumPy does: type 7 of Hyndman and Fan (1996).

    `moments` are (groups, columns), and their last group is all rows. `scan` makes one pass over the data,
    and returns the sum of all parts' `histograms`.
    """
    places = np.maximum(moments.size - 1, 0)[..., None] * np.array(shares)
    ranks = np.concatenate([np.floor(places), np.ceil(places)], axis=-1)
    below, above = np.split(_order_statistics(moments, ranks, scan), 2, axis=-1)
    return np.asarray(below + (above - below) * (places % 1))
