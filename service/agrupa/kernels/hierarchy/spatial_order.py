"""The order of rows in a k-d tree, in which neighbours in the table are neighbours in space."""

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import LANES, scratch_indices
from agrupa.parallel import parallel_map

# The rows that a column's range is judged on. A wrong choice of column only makes the boxes less tight.
_RANGE_SAMPLE = 16
# Pivots are drawn by the C standard's example of `rand`, from a fixed seed so that the order repeats.
_RANDOM_MULTIPLIER = 1103515245
_RANDOM_INCREMENT = 12345
_RANDOM_MASK = 0x7FFFFFFF
_RANDOM_SEED = 12345
# Splits fall near the middle, so no table that fits in memory nests them this deep.
_MAX_DEPTH = 128
# The table is halved until threads have this many parts to share, or until a part is too small to hand out.
_PARALLEL_PARTS = 8
_SMALL_PART = 64 * LANES
# Roughly the nanoseconds that ordering takes for each row.
_ROW_WORK = 100


@inline
def _widest_column(rows: Matrix, order: Indices) -> int:
    """The column with the largest range, among evenly spaced rows of `order`."""
    widest = 0
    widest_range = -1.0
    for column in range(rows.shape[1]):
        low = np.inf
        high = -np.inf
        for i in range(0, len(order), 1 + len(order) // _RANGE_SAMPLE):
            value = rows[order[i], column]
            low = min(low, value)
            high = max(high, value)
        if high - low > widest_range:
            widest = column
            widest_range = high - low
    return widest


@inline
def _partition(keys: Vector, order: Indices, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front, with their rows. Returns where the others begin."""
    front = start
    for i in range(start, stop):
        # Every key is swapped, and only `front` depends on the comparison: no branch to mispredict.
        key = keys[i]
        row = order[i]
        keys[i] = keys[front]
        order[i] = order[front]
        keys[front] = key
        order[front] = row
        front += 1 if key < pivot else 0
    return front


@inline
def _median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inline
def select(keys: Vector, order: Indices, middle: int) -> None:
    """Move the `middle` lowest keys to the front, with their entries of `order`, by quickselect."""
    start = 0
    stop = len(order)
    random = _RANDOM_SEED
    while start < middle < stop:
        random = (random * _RANDOM_MULTIPLIER + _RANDOM_INCREMENT) & _RANDOM_MASK
        pivot = _median_of_three(keys[start + random % (stop - start)], keys[middle], keys[stop - 1])
        front = _partition(keys, order, start, stop, pivot)
        if front > middle:
            stop = front
        elif front > start:
            start = front
        else:
            # The pivot is the lowest key: step over all that equal it.
            start = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))


@kernel
def _split(rows: Matrix, order: Indices, keys: Vector) -> int:
    """Split `order` on its widest column, with `keys` as room. Returns the first part's size.

    That size is a multiple of a power of LANES, so that no node of the tree straddles the split.
    """
    node_size = LANES
    while node_size * LANES < len(order):
        node_size *= LANES
    nodes = (len(order) + node_size - 1) // node_size
    middle = nodes // 2 * node_size

    column = _widest_column(rows, order)
    for i in range(len(order)):
        keys[i] = rows[order[i], column]

    select(keys, order, middle)
    return middle


@kernel
def _split_down_to_leaves(rows: Matrix, order: Indices, keys: Vector) -> None:
    """Split `order` depth first. `stops` is a stack of the ends of the parts that wait."""
    stops = scratch_indices(_MAX_DEPTH)
    stops[0] = len(order)
    depth = 1
    start = 0
    while depth > 0:
        stop = stops[depth - 1]
        if stop - start <= LANES:
            start = stop
            depth -= 1
        else:
            stops[depth] = start + _split(rows, order[start:stop], keys[start:stop])
            depth += 1


def spatial_order(rows: Matrix) -> Indices:
    """An order (n,) of `rows` (n × p) in which each run of LANES, LANES², … rows is compact."""
    order = np.arange(len(rows))
    keys = np.empty(len(rows))
    work = _ROW_WORK * len(rows)

    def halves(part: slice) -> tuple[slice, slice]:
        middle = part.start + _split(rows, order[part], keys[part])
        return slice(part.start, middle), slice(middle, part.stop)

    parts = [slice(0, len(rows))]
    while len(parts) < _PARALLEL_PARTS and len(order[parts[0]]) > _SMALL_PART:
        parts = [half for pair in parallel_map(halves, parts, work) for half in pair]
    parallel_map(lambda part: _split_down_to_leaves(rows, order[part], keys[part]), parts, work)
    return order
