"""Counts, means, sums of squares and ranges by group, as partial results that combine exactly.

A mean is held as one of the group's own values plus an offset, so 1000000000000.4 keeps its digits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    Lanes,
    if_equal,
    larger,
    load,
    multiply_add,
    scratch,
    smaller,
    splat,
    store,
)
from agrupa.parallel import parallel_map, spans

ONE_GROUP = indices(0)
_CELLS = 6 * LANES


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
        return Moments(*np.array(parts).swapaxes(0, 1)).pooled()


@inline
def _load_within(rows: Matrix, at: int, spare: Vector) -> Lanes:
    """Lanes past the end of a row hold the next rows, and are ignored; past the last row, anything."""
    if at + LANES <= rows.size:
        return load(rows, at)
    for lane in range(rows.size - at):
        spare[lane] = rows.flat[at + lane]
    return load(spare, 0)


@inline
def _moments_of(rows: Matrix, members: Indices, left: int, out: Vector) -> None:
    """For LANES columns. Two passes, the second of which also corrects the mean."""
    width, zero = rows.shape[1], splat(0.0)
    size, anchor, offset, low, high = zero, splat(np.nan), zero, splat(np.inf), splat(-np.inf)
    for row in members:
        values = _load_within(rows, row * width + left, out)
        anchor = if_equal(anchor, anchor, anchor, values)
        size = size + if_equal(values, values, splat(1.0), zero)
        offset = offset + if_equal(values, values, values - anchor, zero)
        low, high = smaller(values, low), larger(values, high)
    anchor, divisor = if_equal(anchor, anchor, anchor, zero), larger(size, splat(1.0))
    offset, squares, residual = offset / divisor, zero, zero
    for row in members:
        gaps = (_load_within(rows, row * width + left, out) - anchor) - offset
        gaps = if_equal(gaps, gaps, gaps, zero)
        squares, residual = multiply_add(gaps, gaps, squares), residual + gaps
    for place, values in enumerate((size, anchor, offset + residual / divisor, squares, low, high)):
        store(out, place * LANES, values)


@kernel
def _accumulate(rows: Matrix, labels: Indices, order: Indices, ends: Indices, out: Cube) -> None:
    """Rows are first sorted by group, so that each group's sums stay in registers. `ends` starts as zeros."""
    cells, touched = scratch(_CELLS), splat(0.0)
    if len(labels):
        # Reading the block in order first lets the hardware fetch it, far faster than group by group.
        for at in range(0, rows.size - LANES, LANES):
            touched = larger(load(rows, at), touched)
        store(cells, 0, touched)
        for label in labels:
            ends[label + 1] += 1
        for group in range(1, len(ends)):
            ends[group] += ends[group - 1]
    for row in range(len(rows)):
        group = labels[row] if len(labels) else 0
        order[ends[group]] = row
        ends[group] += 1
    for group in range(out.shape[1]):
        for left in range(0, rows.shape[1], LANES):
            _moments_of(rows, order[ends[group - 1] if group else 0 : ends[group]], left, cells)
            for place in range(len(out)):
                for lane in range(min(LANES, rows.shape[1] - left)):
                    out[place, group, left + lane] = cells[place * LANES + lane]


def group_moments(rows: Matrix, labels: Indices = ONE_GROUP, k: int = 1) -> Moments:
    def of_block(span: tuple[int, int]) -> Moments:
        out, order = np.empty((6, k, rows.shape[1])), np.empty(span[1] - span[0], np.int64)
        _accumulate(rows[span[0] : span[1]], labels[span[0] : span[1]], order, np.zeros(k + 1, np.int64), out)
        return Moments(*out)

    size = max(64 * k, 2**17 // max(rows.shape[1], 1))
    return combine(parallel_map(of_block, spans(max(len(rows), 1), size), rows.size / 2))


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
