"""Exact Euclidean nearest neighbours through a tree of bounding boxes, LANES to a node.

Rows sit in k-d order, and a leaf is one panel. In few dimensions most boxes are skipped; in many, the
search decays to a plain scan at nearly the speed of the tiles.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import panels_of
from agrupa.kernels.distances.tiles import four_squares
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    Lanes,
    aligned,
    first_lane,
    highest,
    if_equal,
    if_less,
    lanes_at_most,
    larger,
    load,
    lowest,
    multiply_add,
    padded,
    scratch,
    scratch_indices,
    smaller,
    splat,
)
from agrupa.parallel import parallel_map, spans

FAR = 1e300
_MARGIN = 1 + 1e-15
_STACK = 16 * LANES


class Boxes(NamedTuple):
    """The cost between two slots is their squared distance over the sum of their `shares`.

    A search skips slots by their `tags`, and breaks ties by their `names`. Node i has the children
    i * LANES + 1 onwards; from `first_leaf` on they are panels. The arrays from `low` on describe each
    node's children, a lane each.
    """

    rows: Matrix
    panels: Cube
    shares: Vector
    tags: Vector
    names: Vector
    first_leaf: int
    low: Cube
    high: Cube
    top_share: Vector
    low_tag: Vector
    high_tag: Vector


@inline
def _widest_column(rows: Matrix, order: Indices) -> int:
    widest, widest_span = 0, -1.0
    for column in range(rows.shape[1]):
        low, high = np.inf, -np.inf
        for i in range(0, len(order), 1 + len(order) // 16):
            low, high = min(low, rows[order[i], column]), max(high, rows[order[i], column])
        if high - low > widest_span:
            widest, widest_span = column, high - low
    return widest


@inline
def _partition(keys: Vector, order: Indices, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front, with no branch to mispredict."""
    front = start
    for i in range(start, stop):
        key, row = keys[i], order[i]
        keys[i], order[i] = keys[front], order[front]
        keys[front], order[front] = key, row
        front += key < pivot
    return front


@kernel
def _split(rows: Matrix, order: Indices, keys: Vector) -> int:
    """Quickselect on the widest column, at a point near the middle that keeps nodes whole."""
    unit = LANES
    while unit * LANES < len(order):
        unit *= LANES
    middle = (len(order) + unit - 1) // unit // 2 * unit
    column = _widest_column(rows, order)
    for i in range(len(order)):
        keys[i] = rows[order[i], column]
    start, stop, draw = 0, len(order), 12345
    while start < middle < stop:
        draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF
        a, b, c = keys[start + draw % (stop - start)], keys[middle], keys[stop - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        front = _partition(keys, order, start, stop, pivot)
        if front > middle:
            stop = front
        elif front > start:
            start = front
        else:
            start = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
    return middle


@kernel
def _sort(rows: Matrix, order: Indices, keys: Vector) -> None:
    stops, depth, start = scratch_indices(128), 1, 0
    stops[0] = len(order)
    while depth:
        stop = stops[depth - 1]
        if stop - start <= LANES:
            start, depth = stop, depth - 1
        else:
            stops[depth] = start + _split(rows, order[start:stop], keys[start:stop])
            depth += 1


def spatial_order(rows: Matrix) -> Indices:
    """An order in which each run of LANES, LANES², … rows is compact."""
    order, keys = np.arange(len(rows)), np.empty(len(rows))
    parts = [(order, keys)]
    work = 100 * len(rows)
    while len(parts) < 8 and len(parts[0][0]) > 64 * LANES:
        middles = parallel_map(lambda part: _split(rows, *part), parts, work)
        parts = [
            (part[0][half], part[1][half])
            for part, middle in zip(parts, middles, strict=True)
            for half in (slice(middle), slice(middle, None))
        ]
    parallel_map(lambda part: _sort(rows, *part), parts, work)
    return order


@inline
def _span(low: Vector, high: Vector, at: int, live: Lanes) -> tuple[float, float]:
    infinity = splat(np.inf)
    return (
        lowest(if_less(live, infinity, load(low, at), infinity)),
        highest(if_less(live, infinity, load(high, at), splat(-np.inf))),
    )


@kernel
def fit_boxes(boxes: Boxes, tags_only: bool) -> None:
    """Compute every node from its children, bottom up. An empty slot or node starts at infinity."""
    width = boxes.rows.shape[1]
    for node in range(boxes.first_leaf + len(boxes.panels) - 1, 0, -1):
        if node >= boxes.first_leaf:
            index = node - boxes.first_leaf
            low, high, shares = boxes.panels, boxes.panels, boxes.shares
            low_tag, high_tag = boxes.tags, boxes.tags
        elif node < len(boxes.low):
            index, low, high, shares = node, boxes.low, boxes.high, boxes.top_share
            low_tag, high_tag = boxes.low_tag, boxes.high_tag
        else:
            continue
        live = load(low, index * width * LANES)
        boxes.low_tag[node - 1], boxes.high_tag[node - 1] = _span(low_tag, high_tag, index * LANES, live)
        if not tags_only:
            parent, lane = divmod(node - 1, LANES)
            boxes.top_share[node - 1] = max(_span(shares, shares, index * LANES, live)[1], 1e-30)
            for column in range(width):
                span = _span(low, high, (index * width + column) * LANES, live)
                boxes.low[parent, column, lane], boxes.high[parent, column, lane] = span


def _pad(values: Vector, value: float) -> Vector:
    out = np.full(padded(len(values)), value)
    out[: len(values)] = values
    return out


def build_boxes(rows: Matrix, shares: Vector, tags: Vector, names: Vector) -> Boxes:
    """Index rows that are already in spatial order."""
    panels = panels_of(rows)
    panels[-1, 0, (len(rows) - 1) % LANES + 1 :] = np.inf
    first_leaf, capacity = 1, LANES
    while capacity < len(panels):
        first_leaf, capacity = first_leaf + capacity, capacity * LANES
    nodes = (first_leaf + len(panels) - 2) // LANES + 1
    low, high = aligned(nodes, rows.shape[1], LANES), aligned(nodes, rows.shape[1], LANES)
    low[:], high[:] = np.inf, -np.inf
    slots = _pad(shares, 1.0), _pad(tags, -1.0), _pad(names, -1.0)
    boxes = Boxes(rows, panels, *slots, first_leaf, low, high, *np.ones((3, nodes * LANES)))
    fit_boxes(boxes, False)
    return boxes


@inline
def update_slot(boxes: Boxes, slot: int) -> None:
    """Follow a change to a slot's row and tag. Boxes only grow; shares only fall, so theirs stay valid."""
    panel, lane = divmod(slot, LANES)
    row = boxes.rows[slot]
    for column in range(len(row)):
        boxes.panels[panel, column, lane] = row[column]
    node = boxes.first_leaf + panel
    while node:
        boxes.high_tag[node - 1] = max(boxes.high_tag[node - 1], boxes.tags[slot])
        node, lane = divmod(node - 1, LANES)
        for column in range(len(row)):
            boxes.low[node, column, lane] = min(boxes.low[node, column, lane], row[column])
            boxes.high[node, column, lane] = max(boxes.high[node, column, lane], row[column])


@inline
def empty_slot(boxes: Boxes, slot: int) -> None:
    boxes.panels[slot // LANES, 0, slot % LANES] = np.inf
    boxes.tags[slot] = -1.0


@inline
def _open_children(boxes: Boxes, node: int, slot: int, reach: float, best: float) -> int:
    """A bit for each child that could hold something at least as close to `slot` as `best`."""
    row, gaps = boxes.rows[slot], splat(0.0)
    for column in range(len(row)):
        at, x = (node * len(row) + column) * LANES, splat(row[column])
        gap = x - smaller(larger(x, load(boxes.low, at)), load(boxes.high, at))
        gaps = multiply_add(gap, gap, gaps)
    at, tag = node * LANES, boxes.tags[slot]
    near = lanes_at_most(
        gaps, splat(best * _MARGIN) * (splat(boxes.shares[slot]) + load(boxes.top_share, at))
    )
    from_mine = lanes_at_most(splat(tag), load(boxes.low_tag, at))
    return near & ~(from_mine & lanes_at_most(load(boxes.high_tag, at), splat(tag + reach)))


@inline
def _offer(
    boxes: Boxes, at: int, squares: Lanes, slot: int, reach: float, best: Vector, found: Indices, i: int
) -> None:
    shares = splat(boxes.shares[slot]) + load(boxes.shares, at)
    if lanes_at_most(squares, splat(best[i] * _MARGIN) * shares):
        tags, tag, costs, never = load(boxes.tags, at), boxes.tags[slot], squares / shares, splat(np.inf)
        costs = if_less(tags, splat(tag), costs, if_less(splat(tag + reach), tags, costs, never))
        cost = lowest(costs)
        if cost <= best[i]:
            names = if_equal(costs, splat(cost), load(boxes.names, at), never)
            other = at + first_lane(lanes_at_most(names, splat(lowest(names))))
            if cost < best[i] or found[i] < 0 or boxes.names[other] < boxes.names[found[i]]:
                best[i], found[i] = cost, other


@kernel
def search(
    boxes: Boxes, queries: Indices, reach: float, limits: Vector, nearest: Indices, costs: Vector
) -> None:
    """Find each query's cheapest slot, skipping tags from its own to its own plus `reach`.

    If there are `limits`, one for each tag, nothing dearer is looked for, and finds lower them. A query
    that finds nothing gets slot -1 and the limit as its cost. Four queries share each walk of the tree.
    """
    stack, path = scratch_indices(_STACK), scratch_indices(16)
    best, found = scratch(4), scratch_indices(4)
    for top in range(0, len(queries), 4):
        count = min(4, len(queries) - top)
        last = top + count - 1
        four = (queries[top], queries[min(top + 1, last)], queries[min(top + 2, last)], queries[last])
        for i in range(4):
            found[i] = -1
            best[i] = -1.0 if i >= count else limits[int(boxes.tags[four[i]])] if len(limits) else FAR
        # Work outwards from the first query's own leaf, so that good bounds come early.
        path[0], depth = boxes.first_leaf + four[0] // LANES, 1
        while path[depth - 1]:
            path[depth] = (path[depth - 1] - 1) // LANES
            depth += 1
        for level in range(depth):
            stack[0], size = path[level], 1
            while size:
                size -= 1
                node = stack[size]
                if node >= boxes.first_leaf:
                    panel = node - boxes.first_leaf
                    squares = four_squares(boxes.rows, four, boxes.panels, panel, limits)
                    for i in range(4):
                        _offer(boxes, panel * LANES, squares[i], four[i], reach, best, found, i)
                    continue
                children = 0
                for i in range(count):
                    children |= _open_children(boxes, node, four[i], reach, best[i])
                while children:
                    child = node * LANES + 1 + first_lane(children)
                    children &= children - 1
                    stack[size] = child
                    size += child != path[level - 1]
        for i in range(count):
            nearest[four[i]], costs[four[i]] = found[i], best[i]
            if len(limits) and best[i] < limits[int(boxes.tags[four[i]])]:
                limits[int(boxes.tags[four[i]])] = best[i]


def search_all(
    boxes: Boxes, queries: Indices, reach: float, limits: Vector, nearest: Indices, costs: Vector
) -> None:
    """`search`, in parallel. Threads race to lower the limits, which changes only how much is skipped."""
    width = boxes.rows.shape[1]
    each = 150 + min(len(boxes.rows), 2 ** min(width + 3, 30)) * width * 0.03
    parallel_map(
        lambda span: search(boxes, queries[span[0] : span[1]], reach, limits, nearest, costs),
        spans(len(queries), 4 * max(4, int(1e5 / each))),
        len(queries) * each,
    )


NO_LIMITS = np.zeros(0)
