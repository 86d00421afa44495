"""How much memory a store of rows takes: a little at first, and more while it needs it and there is room."""

import numpy as np

from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.hierarchy.full_store import fill_all_rows
from agrupa.kernels.hierarchy.linkages import GEOMETRIC_CODES
from agrupa.kernels.hierarchy.row_store import RowStore, make_row_store, rebuilding_rows
from agrupa.kernels.memory import Memory
from agrupa.kernels.simd import padded

# Beyond this, further rows spare little rebuilding.
_MOST_BYTES = 2 * 2**30
# A store starts with this much, and grows by as much.
_STEP_BYTES = 8 * 2**20
# A merge needs two rows at once. Each further one spares some rebuilding.
_FEWEST_SLOTS = 16
# Above this `pair_work`, computing all rows at once, in parallel tiles, beats one at a time.
_DEAR_PAIR = 1.3


def _row_bytes(count: int) -> int:
    return np.dtype(float).itemsize * padded(count)


def slots_in_a_step(count: int) -> int:
    """How many slots a store for `count` clusters gains at a time."""
    return min(count, max(_FEWEST_SLOTS, _STEP_BYTES // _row_bytes(count)))


def claimed_store(space: Space, linkage: int, memory: Memory) -> RowStore:
    """A new store, whose first slots are held in `memory`. Geometric linkages cannot rebuild a row, so fill all."""
    count = space.targets
    row_bytes = _row_bytes(count)
    allowed = count if linkage in GEOMETRIC_CODES else slots_in_a_step(count)
    memory.hold((allowed + rebuilding_rows(count, linkage)) * row_bytes)
    slots = allowed
    if allowed < count:
        slots = max(allowed, min(count, int(min(_MOST_BYTES, memory.spare) // row_bytes)))
    is_worth_filling = slots == count and pair_work(space) > _DEAR_PAIR
    if is_worth_filling and (allowed == count or memory.hold_if_free((count - allowed) * row_bytes)):
        allowed = count
    rows = make_row_store(space, linkage, slots, allowed)
    if linkage in GEOMETRIC_CODES or (is_worth_filling and allowed == count):
        fill_all_rows(space, rows)
    return rows


def make_room(rows: RowStore, merges: int, memory: Memory) -> None:
    """Allow a store more slots if that many more `merges` could use up its own, and the memory is free."""
    allowed = int(rows.allowed_slots[0])
    unused = allowed - rows.used_slots[0] + rows.free_count[0]
    count = len(rows.sizes)
    more = min(slots_in_a_step(count), len(rows.distances) - allowed)
    if more and unused < merges and memory.hold_if_free(more * _row_bytes(count)):
        rows.allowed_slots[0] += more
