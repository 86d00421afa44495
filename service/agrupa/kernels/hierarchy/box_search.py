"""Exact Euclidean nearest neighbours, by branch and bound on a tree of boxes.

In few dimensions most boxes are skipped. In many, the search decays to a plain scan at nearly the speed of
the tiles.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from agrupa.kernels.distances.tiles import four_squares
from agrupa.kernels.hierarchy.boxes import Boxes
from agrupa.kernels.jit import Indices, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    Lanes,
    first_lane,
    if_equal,
    if_less,
    lanes_at_most,
    larger,
    load,
    lowest,
    multiply_add,
    scratch,
    scratch_indices,
    smaller,
    splat,
)
from agrupa.parallel import parallel_map, spans

# The cost before anything is found. It is finite, so that empty slots, at infinity, never match it, and
# stays finite when it is multiplied by the divisor of a nearly weightless centre. No real cost comes near it.
FAR = 1e285
NO_LIMITS = np.zeros(0)

# Bounds multiply by the divisors where costs divide. A few units in the last place keep ties from being lost.
_ROUNDING_MARGIN = 1 + 1e-15
# Queries that share one walk of the tree: the rows that `four_squares` takes.
GROUP = 4
# More levels than any table in memory fills. A walk leaves at most LANES nodes waiting on each.
_MAX_DEPTH = 16
_STACK_SIZE = _MAX_DEPTH * LANES

# Rough nanoseconds, which decide only how queries are shared among threads: for a query's walk, for each
# value that it compares, and for one task.
_WALK_WORK = 150
_VALUE_WORK = 0.03
_TASK_WORK = 4e5
# However dear its queries are, a task has this many groups, to cover the cost of handing it out.
_MIN_GROUPS_PER_TASK = 4


@inline
def _children_to_visit(boxes: Boxes, node: int, query: int, tag_range: float, best: float) -> int:
    """A bit for each child of `node` that could hold a slot that costs `query` no more than `best`."""
    if len(boxes.floors) > 0 and boxes.floors[query] > best:
        return 0
    row = boxes.rows[query]
    squares = splat(0.0)
    for column in range(len(row)):
        at = (node * len(row) + column) * LANES
        value = splat(row[column])
        gap = value - smaller(larger(value, load(boxes.low, at)), load(boxes.high, at))
        squares = multiply_add(gap, gap, squares)
    at = node * LANES
    divisors = splat(boxes.divisors[query]) + load(boxes.high_divisor, at)
    near = lanes_at_most(squares, splat(best * _ROUNDING_MARGIN) * divisors)

    tag = boxes.tags[query]
    starts_in_range = lanes_at_most(splat(tag), load(boxes.low_tag, at))
    ends_in_range = lanes_at_most(load(boxes.high_tag, at), splat(tag + tag_range))
    return near & ~(starts_in_range & ends_in_range)


@inline
def _offer_leaf(
    boxes: Boxes, at: int, squares: Lanes, query: int, tag_range: float, best: Vector, found: Indices, i: int
) -> None:
    """Update `best[i]` and `found[i]` from the query's squared distances to the slots from `at`."""
    divisors = splat(boxes.divisors[query]) + load(boxes.divisors, at)
    # Most leaves fail this test, which spares them the division.
    if not lanes_at_most(squares, splat(best[i] * _ROUNDING_MARGIN) * divisors):
        return
    tags = load(boxes.tags, at)
    tag = boxes.tags[query]
    infinity = splat(np.inf)
    costs = squares / divisors
    if len(boxes.floors) > 0:
        costs = larger(costs, larger(splat(boxes.floors[query]), load(boxes.floors, at)))
    costs_above_range = if_less(splat(tag + tag_range), tags, costs, infinity)
    costs = if_less(tags, splat(tag), costs, costs_above_range)
    cost = lowest(costs)
    if cost <= best[i]:
        tied_ids = if_equal(costs, splat(cost), load(boxes.ids, at), infinity)
        slot = at + first_lane(lanes_at_most(tied_ids, splat(lowest(tied_ids))))
        if cost < best[i] or found[i] < 0 or boxes.ids[slot] < boxes.ids[found[i]]:
            best[i] = cost
            found[i] = slot


@inline
def group_at(queries: Indices, top: int) -> tuple[tuple[int, int, int, int], int]:
    """The group of queries from `top`, and how many it has. A short group repeats its last."""
    count = min(GROUP, len(queries) - top)
    last = top + count - 1
    return (queries[top], queries[min(top + 1, last)], queries[min(top + 2, last)], queries[last]), count


@inline
def _path_to_root(leaf: int, path: Indices) -> int:
    """Write the nodes from `leaf` up to the root. Returns how many there are."""
    path[0] = leaf
    depth = 1
    while path[depth - 1] > 0:
        path[depth] = (path[depth - 1] - 1) // LANES
        depth += 1
    return depth


def walker(offer_leaf: Callable[..., None]) -> Callable[..., None]:
    """A walk of the tree with `offer_leaf` compiled into it.

    That has the arguments of `_offer_leaf`. It keeps what it likes in `found`, and lowers the bounds in `best`.
    """

    @inline
    def walk(
        boxes: Boxes, group: tuple[int, int, int, int], count: int, tag_range: float, best: Vector, found: Any
    ) -> None:
        """Search the whole tree for the first `count` queries of `group`.

        The walk goes outwards from the first query's own leaf, so that good bounds come early.
        """
        stack = scratch_indices(_STACK_SIZE)
        path = scratch_indices(_MAX_DEPTH)
        depth = _path_to_root(boxes.first_leaf + group[0] // LANES, path)
        for level in range(depth):
            stack[0] = path[level]
            waiting = 1
            while waiting > 0:
                waiting -= 1
                node = stack[waiting]
                if node >= boxes.first_leaf:
                    panel = node - boxes.first_leaf
                    # Squares need no constants, so any vector serves as the last argument.
                    squares = four_squares(boxes.rows, group, boxes.panels, panel, best)
                    for i in range(GROUP):
                        offer_leaf(boxes, panel * LANES, squares[i], group[i], tag_range, best, found, i)
                    continue
                children = 0
                for i in range(count):
                    children |= _children_to_visit(boxes, node, group[i], tag_range, best[i])
                while children:
                    child = node * LANES + 1 + first_lane(children)
                    children &= children - 1  # clears the lowest bit
                    # The child that the path came up through has been searched.
                    if child != path[level - 1]:
                        stack[waiting] = child
                        waiting += 1

    return walk


_walk = walker(_offer_leaf)


@kernel
def search(
    boxes: Boxes, queries: Indices, tag_range: float, limits: Vector, nearest: Indices, costs: Vector
) -> None:
    """For each slot in `queries`, write its cheapest other slot in `nearest` (n,) and the cost in `costs` (n,).

    A query skips the tags from its own to its own plus `tag_range`. If there are `limits`, one for each tag,
    nothing dearer is looked for, and what is found lowers them. A query that finds nothing gets slot −1, and
    its limit or FAR as the cost.
    """
    best = scratch(GROUP)
    found = scratch_indices(GROUP)
    for top in range(0, len(queries), GROUP):
        group, count = group_at(queries, top)
        for i in range(GROUP):
            found[i] = -1
            if i >= count:
                # A repeated query gets a bound that nothing meets.
                best[i] = -1.0
            elif len(limits) > 0:
                best[i] = limits[int(boxes.tags[group[i]])]
            else:
                best[i] = FAR
        _walk(boxes, group, count, tag_range, best, found)
        for i in range(count):
            nearest[group[i]] = found[i]
            costs[group[i]] = best[i]
            if len(limits) > 0:
                tag = int(boxes.tags[group[i]])
                if best[i] < limits[tag]:
                    limits[tag] = best[i]


def walk_work(boxes: Boxes) -> float:
    """Roughly the nanoseconds of one query, guessing that it meets 8 rows, doubled for each column."""
    count, width = boxes.rows.shape
    rows_met = min(count, 8 << width)
    return float(_WALK_WORK + rows_met * width * _VALUE_WORK)


def search_all(
    boxes: Boxes, queries: Indices, tag_range: float, limits: Vector, nearest: Indices, costs: Vector
) -> None:
    """`search`, in parallel. Threads race to lower the limits, which changes only how much is skipped."""

    def search_span(span: tuple[int, int]) -> None:
        search(boxes, queries[slice(*span)], tag_range, limits, nearest, costs)

    query_work = walk_work(boxes)
    groups_per_task = max(_MIN_GROUPS_PER_TASK, int(_TASK_WORK / (GROUP * query_work)))
    parallel_map(search_span, spans(len(queries), GROUP * groups_per_task), len(queries) * query_work)
