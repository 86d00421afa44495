"""Equal rows."""

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, indices, inline, kernel
from agrupa.kernels.simd import scratch


@inline
def _same(rows: Matrix, a: int, b: int) -> bool:
    for column in range(rows.shape[1]):  # noqa: SIM110
        if rows[a, column] != rows[b, column]:
            return False
    return True


@kernel
def _match_rows(rows: Matrix, slots: Indices, first: Indices, enough: int) -> int:
    """Open-addressing hash. Counts distinct rows up to `enough`, and fills `first` if it has room."""
    cell = scratch(1)
    bits = cell.view(np.uint64)
    distinct = 0
    for row in range(len(rows)):
        mixed = np.uint64(0)
        for column in range(rows.shape[1]):
            cell[0] = rows[row, column] + 0.0  # -0.0 must hash as 0.0
            mixed = (mixed ^ bits[0] ^ (bits[0] >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed) & (len(slots) - 1)
        while slots[slot] >= 0 and not _same(rows, row, slots[slot]):
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = row
            distinct += 1
        if len(first):
            first[row] = slots[slot]
        elif distinct == enough:
            break
    return distinct


def _slots(count: int) -> Indices:
    return indices(2 << count.bit_length(), -1)


def first_equal_row(rows: Matrix) -> Indices:
    """For each row, the first row that equals it."""
    first = indices(len(rows))
    _match_rows(rows, _slots(len(rows)), first, len(rows))
    return first


def count_distinct(rows: Matrix, enough: int) -> int:
    """The number of distinct rows, or `enough` if there are more."""
    enough = min(enough, len(rows))
    return _match_rows(rows, _slots(enough), indices(0), enough)
