"""Equal rows, found with a hash table. As in any comparison, −0.0 equals 0.0 and NaN equals nothing."""

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.simd import scratch

# 2⁶⁴ over the golden ratio, the multiplier of Fibonacci hashing (Knuth, The Art of Computer Programming, 6.4).
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WORD = np.uint64(32)
_EMPTY = -1


@inline
def _same(rows: Matrix, a: int, b: int) -> bool:
    for column in range(rows.shape[1]):  # noqa: SIM110
        if rows[a, column] != rows[b, column]:
            return False
    return True


@inline
def _hash(rows: Matrix, row: int, cell: Vector) -> int:
    """A hash of a row's bits. `cell` is room for one number, through which to read them."""
    bits = cell.view(np.uint64)
    mixed = np.uint64(0)
    for column in range(rows.shape[1]):
        cell[0] = rows[row, column] + 0.0  # -0.0 must hash as 0.0
        # Round numbers differ only in their high bits, and a product carries only upwards, so fold them down.
        mixed = (mixed ^ bits[0] ^ (bits[0] >> _HALF_WORD)) * _MULTIPLIER
        mixed ^= mixed >> _HALF_WORD
    return np.int64(mixed)  # type: ignore[return-value]


@kernel
def _match_rows(rows: Matrix, slots: Indices, first: Indices, enough: int) -> int:
    """Put each distinct row's number in `slots`, by linear probing, and return how many there are.

    Fills `first` (n,) with each row's first equal. If `first` is empty, stops at `enough` distinct rows.
    """
    cell = scratch(1)
    # The length is a power of two, so this mask takes a remainder.
    mask = len(slots) - 1
    distinct = 0
    for row in range(len(rows)):
        slot = _hash(rows, row, cell) & mask
        while slots[slot] != _EMPTY and not _same(rows, row, slots[slot]):
            slot = (slot + 1) & mask
        if slots[slot] == _EMPTY:
            slots[slot] = row
            distinct += 1
        if len(first):
            first[row] = slots[slot]
        elif distinct == enough:
            break
    return distinct


def _empty_slots(count: int) -> Indices:
    """A table that `count` rows leave over half empty, which keeps probes short."""
    return indices(2 ** (count.bit_length() + 1), _EMPTY)


def first_equal_row(rows: Matrix) -> Indices:
    """For each of the rows (n, p), the number of the first row that equals it: (n,)."""
    first = indices(len(rows))
    _match_rows(rows, _empty_slots(len(rows)), first, len(rows))
    return first


def count_distinct(rows: Matrix, enough: int) -> int:
    """The number of distinct rows, or `enough` if there are more. `enough` is at least 1."""
    enough = min(enough, len(rows))
    return _match_rows(rows, _empty_slots(enough), indices(0), enough)
