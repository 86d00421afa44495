"""A tree of bounding boxes over rows, LANES children to a node: building it and keeping it up to date.

Rows sit in `spatial_order`, and a row's place in that order is its slot. A leaf is one panel of LANES slots.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import panels_of
from agrupa.kernels.jit import Cube, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import LANES, Lanes, aligned, highest, if_less, load, lowest, padded, splat

# Two of these add up to 1, which makes the cost the plain squared distance.
PLAIN_DIVISOR = 0.5
# The tag of a slot that holds no row.
EMPTY = -1.0
# An empty node's largest divisor, in place of −inf, which could turn a search's bound into NaN.
_EMPTY_DIVISOR = 1e-30


class Boxes(NamedTuple):
    """An index of n rows. The cost between two slots is their squared distance over their summed divisors.

    Node 0 is the root, and node i has the children i * LANES + 1 onwards. Tags and ids are whole numbers,
    held as floats so that they load into lanes. An empty slot or node has infinity in its first column.
    """

    rows: Matrix  # n × p
    panels: Cube  # leaves × p × LANES: the rows again, transposed
    # By slot, padded to whole panels:
    divisors: Vector
    tags: Vector  # a search skips a range of tags
    ids: Vector  # of equally cheap slots, a search takes the lowest id
    floors: Vector  # a pair costs at least the higher of its two; empty if there are none
    first_leaf: int  # the node that is panel 0
    # Inner nodes × p × LANES: the corners of each child's box.
    low: Cube
    high: Cube
    # For node i, at i − 1, so that siblings load together: the extremes of the slots below it.
    high_divisor: Vector
    low_tag: Vector
    high_tag: Vector


@inline
def _extremes(low: Vector, high: Vector, at: int, first_column: Lanes) -> tuple[float, float]:
    """The least of `low` and the greatest of `high`, over the lanes from `at` that are not empty."""
    infinity = splat(np.inf)
    lows = if_less(first_column, infinity, load(low, at), infinity)
    highs = if_less(first_column, infinity, load(high, at), splat(-np.inf))
    return lowest(lows), highest(highs)


@kernel
def fit_boxes(boxes: Boxes, tags_only: bool) -> None:
    """Compute every node's box and extremes from its children, bottom up, or only its range of tags."""
    width = boxes.rows.shape[1]
    for node in range(boxes.first_leaf + len(boxes.panels) - 1, 0, -1):
        if node >= boxes.first_leaf:
            # A leaf's children are slots, and a slot is a box with no extent.
            index = node - boxes.first_leaf
            low = boxes.panels
            high = boxes.panels
            divisors = boxes.divisors
            low_tag = boxes.tags
            high_tag = boxes.tags
        elif node < len(boxes.low):
            index = node
            low = boxes.low
            high = boxes.high
            divisors = boxes.high_divisor
            low_tag = boxes.low_tag
            high_tag = boxes.high_tag
        else:
            # The leaves end before this node's children would begin.
            continue
        at = index * LANES
        first_column = load(low, at * width)
        boxes.low_tag[node - 1], boxes.high_tag[node - 1] = _extremes(low_tag, high_tag, at, first_column)
        if tags_only:
            continue
        _, high_divisor = _extremes(divisors, divisors, at, first_column)
        boxes.high_divisor[node - 1] = max(high_divisor, _EMPTY_DIVISOR)
        parent, lane = divmod(node - 1, LANES)
        for column in range(width):
            least, greatest = _extremes(low, high, (index * width + column) * LANES, first_column)
            boxes.low[parent, column, lane] = least
            boxes.high[parent, column, lane] = greatest


def _pad(values: Vector, filler: float) -> Vector:
    out = np.full(padded(len(values)), filler)
    out[: len(values)] = values
    return out


def build_boxes(rows: Matrix, divisors: Vector, tags: Vector, ids: Vector) -> Boxes:
    """The index of `rows` (n × p), which are already in spatial order. The other arrays are (n,)."""
    width = rows.shape[1]
    panels = panels_of(rows)
    rows_in_last_panel = (len(rows) - 1) % LANES + 1
    panels[-1, 0, rows_in_last_panel:] = np.inf

    # The leaves are the first level of the tree that is wide enough for all panels.
    first_leaf = 1
    level_size = LANES
    while level_size < len(panels):
        first_leaf += level_size
        level_size *= LANES
    last_leaf = first_leaf + len(panels) - 1
    inner_nodes = (last_leaf - 1) // LANES + 1

    low = aligned(inner_nodes, width, LANES)
    low[:] = np.inf
    high = aligned(inner_nodes, width, LANES)
    high[:] = -np.inf
    boxes = Boxes(
        rows=rows,
        panels=panels,
        divisors=_pad(divisors, 1.0),
        tags=_pad(tags, EMPTY),
        ids=_pad(ids, EMPTY),
        floors=np.zeros(0),
        first_leaf=first_leaf,
        low=low,
        high=high,
        high_divisor=np.ones(inner_nodes * LANES),
        low_tag=np.ones(inner_nodes * LANES),
        high_tag=np.ones(inner_nodes * LANES),
    )
    fit_boxes(boxes, False)
    return boxes


def with_floors(boxes: Boxes, floors: Vector) -> Boxes:
    """The same index, with a least cost for each slot (n,)."""
    return boxes._replace(floors=_pad(floors, 0.0))


@inline
def update_slot(boxes: Boxes, slot: int) -> None:
    """Widen the nodes above a slot whose row has moved. Its tag may have risen, and its divisor fallen."""
    panel, lane = divmod(slot, LANES)
    row = boxes.rows[slot]
    for column in range(len(row)):
        boxes.panels[panel, column, lane] = row[column]
    node = boxes.first_leaf + panel
    while node > 0:
        boxes.high_tag[node - 1] = max(boxes.high_tag[node - 1], boxes.tags[slot])
        node, lane = divmod(node - 1, LANES)
        for column in range(len(row)):
            boxes.low[node, column, lane] = min(boxes.low[node, column, lane], row[column])
            boxes.high[node, column, lane] = max(boxes.high[node, column, lane], row[column])


@inline
def empty_slot(boxes: Boxes, slot: int) -> None:
    """Put a slot infinitely far away, where no search finds it."""
    boxes.panels[slot // LANES, 0, slot % LANES] = np.inf
    boxes.tags[slot] = EMPTY
