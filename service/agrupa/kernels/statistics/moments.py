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

# In place of labels: every row is in group 0.
ONE_GROUP = indices(0)
# In place of row weights, in kernels: every row counts once.
NO_WEIGHTS = np.zeros(0)
# Stands in for a size of 0, where only 0 is divided by it.
_NO_SIZE = 1e-300

# A block of 1 MiB stays in cache for both passes. Other block sizes would change the last bits of the results.
_BLOCK_CELLS = 2**17
# With many groups a block grows, so that its moments stay small beside its rows.
_BLOCK_ROWS_PER_GROUP = 64
# Rows of this many columns are read nearly as fast in any order, so their groups may be taken whole,
# if each fits in 16 MiB of the last-level cache.
_WIDE = 64
_GROUP_CELLS = 2**21
# Rough nanoseconds for each cell.
_CELL_WORK = 0.5


class Moments(NamedTuple):
    """Arrays of one shape, usually (groups, columns). Missing cells are not counted.

    `size` counts the values or adds up their weights, `anchor + offset` is their mean, `squares` is the sum
    of their squared deviations from it, and `low` and `high` are their extremes.
    """

    size: Matrix
    anchor: Matrix
    offset: Matrix
    squares: Matrix
    low: Matrix
    high: Matrix

    @property
    def mean(self) -> Matrix:
        """The means, with NaN where there is no value."""
        return np.where(self.size > 0, self.anchor + self.offset, np.nan)

    @property
    def variance(self) -> Matrix:
        """The sample variances, over n − 1, with 0 where there are fewer than two values."""
        return self.squares / np.maximum(self.size - 1, 1)

    @property
    def centred_means(self) -> Matrix:
        """Each group's mean less the overall mean: (groups, columns)."""
        _, _, centred = self.deviations()
        return centred

    def times(self, factor: float) -> "Moments":
        """The moments with every row's weight multiplied by a factor."""
        return self._replace(size=self.size * factor, squares=self.squares * factor)

    def group(self, which: int | Indices) -> "Moments":
        """The moments of one group (columns,), or of several (len(which), columns)."""
        return Moments(*[part[which] for part in self])

    def deviations(self) -> tuple[Matrix, Matrix, Matrix]:
        """Over the first axis: an anchor, the overall mean's offset from it, and each mean less that mean.

        For moments (groups, columns), the first two are (columns,) and the last is (groups, columns).
        """
        # An empty group's anchor is not one of the data's values, so take the largest group's.
        largest = self.size.argmax(axis=0)
        anchor = np.take_along_axis(self.anchor, largest[None], axis=0)[0]
        offsets = np.where(self.size > 0, (self.anchor - anchor) + self.offset, 0)
        overall = (self.size * offsets).sum(axis=0) / np.maximum(self.size.sum(axis=0), _NO_SIZE)
        return anchor, overall, offsets - overall

    def pooled(self) -> "Moments":
        """The moments of all groups together, without the first axis (Chan, Golub and LeVeque, 1983)."""
        anchor, offset, deviations = self.deviations()
        return Moments(
            size=self.size.sum(axis=0),
            anchor=anchor,
            offset=offset,
            squares=(self.squares + self.size * deviations**2).sum(axis=0),
            low=self.low.min(axis=0),
            high=self.high.max(axis=0),
        )


_FIELDS = len(Moments._fields)
_FIELD_CELLS = _FIELDS * LANES


def combine(parts: Sequence[Moments]) -> Moments:
    """The moments of a whole table, from those of its parts. All have the same shape."""
    if len(parts) == 1:
        return parts[0]
    by_part = Moments(*np.array(parts).swapaxes(0, 1))
    # Infinite cells are found by looking at the ranges that come out of here.
    with np.errstate(invalid="ignore", over="ignore"):
        return by_part.pooled()


def for_kernel(weights: Vector | None) -> Vector:
    """Row weights as kernels take them."""
    return NO_WEIGHTS if weights is None else weights


@inline
def weight_of(weights: Vector, row: int) -> float:
    """A row's weight, which is 1 under NO_WEIGHTS."""
    return weights[row] if len(weights) else 1.0


@inline
def load_within(rows: Matrix, at: int, spare: Vector) -> Lanes:
    """`load`, by way of `spare` where it would read past the end of `rows`.

    Lanes past the end of a row hold the next rows, or anything after the last, and are to be ignored.
    """
    if at + LANES <= rows.size:
        return load(rows, at)
    for lane in range(rows.size - at):
        spare[lane] = rows.flat[at + lane]
    return load(spare, 0)


@inline
def _if_present(values: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """`then` in each lane where `values` is not NaN, which alone differs from itself."""
    return if_equal(values, values, then, otherwise)


@inline
def _moments_of(rows: Matrix, weights: Vector, members: Indices, left: int, out: Vector) -> None:
    """Write the members' moments in the LANES columns from `left` to `out`, one field after another.

    Two passes, the second of which also corrects the mean.
    """
    width = rows.shape[1]
    zero = splat(0.0)
    size = zero
    anchor = splat(np.nan)
    offset = zero
    low = splat(np.inf)
    high = splat(-np.inf)
    for row in members:
        weight = weight_of(weights, row)
        if weight == 0:
            continue
        values = load_within(rows, row * width + left, out)
        # The anchor is the first value that is not missing.
        anchor = _if_present(anchor, anchor, values)
        size = size + _if_present(values, splat(weight), zero)
        offset = offset + _if_present(values, (values - anchor) * splat(weight), zero)
        low = smaller(values, low)
        high = larger(values, high)
    anchor = _if_present(anchor, anchor, zero)
    divisor = larger(size, splat(_NO_SIZE))
    offset = offset / divisor

    squares = zero
    residual = zero
    for row in members:
        deviations = (load_within(rows, row * width + left, out) - anchor) - offset
        deviations = _if_present(deviations, deviations, zero)
        weighted = deviations * splat(weight_of(weights, row))
        squares = multiply_add(weighted, deviations, squares)
        residual = residual + weighted
    offset = offset + residual / divisor

    for field, values in enumerate((size, anchor, offset, squares, low, high)):
        store(out, field * LANES, values)


@inline
def _prefetch(rows: Matrix, start: int, stop: int, spare: Vector) -> None:
    """Read some rows in order, which lets the hardware fetch them far faster than a few columns at a time."""
    touched = load(spare, 0)
    for at in range(start * rows.shape[1], stop * rows.shape[1] - LANES + 1, LANES):
        touched = larger(load(rows, at), touched)
    # Storing a result keeps the compiler from dropping the loop.
    store(spare, 0, touched)


@kernel
def _sort_by_group(labels: Indices, order: Indices, ends: Indices) -> None:
    """A counting sort into `order` (n,). `ends` (k + 1,) starts as zeros, and gets each group's end in it."""
    for label in labels:
        ends[label + 1] += 1
    for group in range(1, len(ends)):
        ends[group] += ends[group - 1]
    # Each entry is its group's start here, and moves up to its end as the rows are placed.
    for row in range(len(order)):
        group = labels[row] if len(labels) else 0
        order[ends[group]] = row
        ends[group] += 1


@kernel
def _accumulate(
    rows: Matrix, weights: Vector, order: Indices, ends: Indices, first: int, last: int, out: Cube
) -> None:
    """Write the moments of the groups from `first` up to `last` to `out` (fields, k, p).

    `order` and `ends` are from `_sort_by_group`. Taking one group at a time keeps its sums in registers.
    """
    cells = scratch(_FIELD_CELLS)
    cells[:] = 0.0
    is_wide = rows.shape[1] >= _WIDE
    if out.shape[1] > 1 and not is_wide:
        _prefetch(rows, 0, len(rows), cells)
    for group in range(first, last):
        start = ends[group - 1] if group > 0 else 0
        members = order[start : ends[group]]
        if is_wide:
            for row in members:
                _prefetch(rows, row, row + 1, cells)
        for left in range(0, rows.shape[1], LANES):
            _moments_of(rows, weights, members, left, cells)
            for field in range(len(out)):
                for lane in range(min(LANES, rows.shape[1] - left)):
                    out[field, group, left + lane] = cells[field * LANES + lane]


def _sorted_by_group(labels: Indices, count: int, k: int) -> tuple[Indices, Indices]:
    order = np.empty(count, np.int64)
    ends = np.zeros(k + 1, np.int64)
    _sort_by_group(labels, order, ends)
    return order, ends


def _of_whole_groups(rows: Matrix, labels: Indices, k: int, weights: Vector) -> Moments:
    """`group_moments`, with a few whole groups for each task: there are then no parts to combine."""
    order, ends = _sorted_by_group(labels, len(rows), k)
    out = np.empty((_FIELDS, k, rows.shape[1]))
    tasks = spans(k, max(1, k * _BLOCK_CELLS // rows.size))
    parallel_map(
        lambda span: _accumulate(rows, weights, order, ends, *span, out), tasks, rows.size * _CELL_WORK
    )
    return Moments(*out)


def group_moments(
    rows: Matrix, labels: Indices = ONE_GROUP, k: int = 1, weights: Vector | None = None
) -> Moments:
    """The moments (k, p) of rows (n, p), grouped by labels (n,) from 0 to k − 1. NaN is a missing cell.

    With `weights` (n,), each row counts that many times.
    """
    count, width = rows.shape

    def moments_of_block(span: tuple[int, int]) -> Moments:
        start, stop = span
        block = rows[start:stop]
        order, ends = _sorted_by_group(labels[start:stop], len(block), k)
        out = np.empty((_FIELDS, k, width))
        _accumulate(block, for_kernel(weights)[start:stop], order, ends, 0, k, out)
        return Moments(*out)

    block_rows = max(_BLOCK_ROWS_PER_GROUP * k, _BLOCK_CELLS // max(width, 1))
    if width >= _WIDE and k > 1 and count > block_rows and np.bincount(labels).max() * width <= _GROUP_CELLS:
        return _of_whole_groups(rows, labels, k, for_kernel(weights))
    # Even a table with no rows gets a block, so that there are moments to return.
    blocks = spans(max(count, 1), block_rows)
    return combine(parallel_map(moments_of_block, blocks, rows.size * _CELL_WORK))


@kernel
def _square_to_centre(rows: Matrix, labels: Indices, anchor: Matrix, offset: Matrix, out: Vector) -> None:
    for row in range(len(rows)):
        group = labels[row]
        square = 0.0
        for column in range(rows.shape[1]):
            square += ((rows[row, column] - anchor[group, column]) - offset[group, column]) ** 2
        out[row] = square


def squares_to_centre(rows: Matrix, labels: Indices, moments: Moments) -> Vector:
    """Each row's squared distance from its group's mean: (n,)."""
    out = np.empty(len(rows))
    _square_to_centre(rows, labels, moments.anchor, moments.offset, out)
    return out
