"""Exact quantiles of data that is seen in parts: each pass narrows every wanted rank to one histogram bin."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Cube, Indices, Matrix, kernel
from agrupa.kernels.statistics.moments import Moments

_MOST_CELLS = 2**17


class Brackets(NamedTuple):
    """groups × columns × ranks. The last group is all rows."""

    low: Cube
    high: Cube
    bins: int


@kernel
def _count(rows: Matrix, labels: Indices, brackets: Brackets, out: Cube) -> None:
    groups, width, ranks = brackets.low.shape
    for row in range(len(rows)):
        for turn in range(2 if len(labels) else 1):
            group = labels[row] if turn else groups - 1
            for column in range(width):
                for rank in range(ranks):
                    value, low, high = (
                        rows[row, column],
                        brackets.low[group, column, rank],
                        brackets.high[group, column, rank],
                    )
                    if low <= value <= high and low < high:
                        place = min(int((value - low) / (high - low) * brackets.bins), brackets.bins - 1)
                        cell = out[(group * width + column) * ranks + rank, place]
                        cell[0], cell[1], cell[2] = cell[0] + 1, min(cell[1], value), max(cell[2], value)


def histograms(rows: Matrix, labels: Indices, brackets: Brackets) -> Cube:
    """For each bracket and bin: the count, the least value and the greatest."""
    out = np.tile([0, np.inf, -np.inf], (brackets.low.size, brackets.bins, 1))
    _count(rows, labels, brackets, out)
    return out


def add_histograms(a: Cube, b: Cube) -> Cube:
    return np.stack(
        [a[..., 0] + b[..., 0], np.minimum(a[..., 1], b[..., 1]), np.maximum(a[..., 2], b[..., 2])], axis=-1
    )


def exact_quantiles(moments: Moments, shares: Sequence[float], scan: Callable[[Brackets], Cube]) -> Cube:
    """groups × columns × shares, interpolated as NumPy does. `scan` adds up the histograms of all parts."""
    places = np.maximum(moments.size - 1, 0)[..., None] * np.array(shares)
    ranks = np.concatenate([np.floor(places), np.ceil(places)], axis=-1)
    low, high = (
        np.repeat(np.where(moments.size > 0, end, np.nan)[..., None], ranks.shape[-1], axis=-1)
        for end in (moments.low, moments.high)
    )
    left, bins = ranks.reshape(-1).copy(), int(np.clip(_MOST_CELLS // max(ranks.size, 1), 16, 4096))
    while len(unsettled := np.flatnonzero(low < high)):
        counted = scan(Brackets(low, high, bins))[unsettled]
        running, each = counted[..., 0].cumsum(axis=1), np.arange(len(unsettled))
        place = (running > left[unsettled, None]).argmax(axis=1)
        count, low.flat[unsettled], high.flat[unsettled] = counted[each, place].T
        left[unsettled] -= running[each, place] - count
    below, above = np.split(low, 2, axis=-1)
    return np.asarray(below + (above - below) * (places % 1))
