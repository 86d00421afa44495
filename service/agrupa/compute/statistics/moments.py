"""Counts, means, sums of squares and ranges by group, as partial results that combine exactly.

A mean is held as one of the group's own values plus an offset, so 1000000000000.4 keeps its digits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agrupa.compute.jit import Cube, Indices, Matrix, Vector, indices, kernel
from agrupa.runtime import parallel_map, spans

ONE_GROUP = indices(0)


class Moments(NamedTuple):
    """Arrays of one shape, usually groups × columns. Missing cells are not counted."""

    size: Matrix
    anchor: Matrix
    offset: Matrix
    squares: Matrix
    low: Matrix
    high: Matrix

    @property
    def mean(self) -> Matrix:
        return np.where(self.size > 0, self.anchor + self.offset, np.nan)

    @property
    def variance(self) -> Matrix:
        return self.squares / np.maximum(self.size - 1, 1)

    def group(self, which: int | Indices) -> "Moments":
        return Moments(*(part[which] for part in self))

    def deviations(self) -> tuple[Matrix, Matrix, Matrix]:
        """Over the first axis: an anchor, the overall mean's offset from it, and each mean less that mean."""
        anchor = np.take_along_axis(self.anchor, self.size.argmax(axis=0)[None], axis=0)[0]
        offsets = np.where(self.size > 0, (self.anchor - anchor) + self.offset, 0)
        overall = (self.size * offsets).sum(axis=0) / np.maximum(self.size.sum(axis=0), 1)
        return anchor, overall, offsets - overall

    def pooled(self) -> "Moments":
        """Merge along the first axis (Chan, Golub and LeVeque)."""
        anchor, overall, deviations = self.deviations()
        squares = (self.squares + self.size * deviations**2).sum(axis=0)
        return Moments(self.size.sum(axis=0), anchor, overall, squares, self.low.min(0), self.high.max(0))


def combine(parts: Sequence[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    # Infinite cells are found by looking at the ranges that come out of here.
    with np.errstate(invalid="ignore", over="ignore"):
        return Moments(*np.stack([np.stack(part) for part in parts], axis=1)).pooled()


@kernel
def _accumulate(rows: Matrix, labels: Indices, out: Cube) -> None:
    """Two passes over a block, the second of which also corrects the mean."""
    size, anchor, offset, squares, low, high = out[0], out[1], out[2], out[3], out[4], out[5]
    residual = out[6]
    low[:], high[:] = np.inf, -np.inf
    for row in range(len(rows)):
        group = np.uint64(labels[row] if len(labels) else 0)
        for column in range(rows.shape[1]):
            value = rows[row, column]
            if value == value:
                if size[group, column] == 0:
                    anchor[group, column] = value
                size[group, column] += 1
                offset[group, column] += value - anchor[group, column]
                low[group, column] = min(low[group, column], value)
                high[group, column] = max(high[group, column], value)
    for cell in np.ndindex(size.shape):
        offset[cell] /= max(size[cell], 1)
    for row in range(len(rows)):
        group = np.uint64(labels[row] if len(labels) else 0)
        for column in range(rows.shape[1]):
            gap = (rows[row, column] - anchor[group, column]) - offset[group, column]
            gap = gap if gap == gap else 0.0
            squares[group, column] += gap * gap
            residual[group, column] += gap
    for cell in np.ndindex(size.shape):
        offset[cell] += residual[cell] / max(size[cell], 1)


def group_moments(rows: Matrix, labels: Indices = ONE_GROUP, k: int = 1) -> Moments:
    def of_block(span: tuple[int, int]) -> Moments:
        out = np.zeros((7, k, rows.shape[1]))
        _accumulate(rows[span[0] : span[1]], labels[span[0] : span[1]], out)
        return Moments(*out[:6])

    size = max(256 * k, 2**18 // max(rows.shape[1], 1))
    return combine(parallel_map(of_block, spans(max(len(rows), 1), size), 2 * rows.size))


@kernel
def _square_to_centre(rows: Matrix, labels: Indices, anchor: Matrix, offset: Matrix, out: Vector) -> None:
    for row in range(len(rows)):
        group, square = labels[row], 0.0
        for column in range(rows.shape[1]):
            square += ((rows[row, column] - anchor[group, column]) - offset[group, column]) ** 2
        out[row] = square


def squares_to_centre(rows: Matrix, labels: Indices, moments: Moments) -> Vector:
    """Each row's squared distance from its group's mean."""
    out = np.empty(len(rows))
    _square_to_centre(rows, labels, moments.anchor, moments.offset, out)
    return out
