"""The way in: from a space and a linkage's name to a tree, by the algorithm that suits them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.formulas import EUCLIDEAN, PRECOMPUTED, SQUARES
from agrupa.kernels.distances.neighbors import nearest
from agrupa.kernels.distances.space import Space
from agrupa.kernels.duplicates import first_equal_row
from agrupa.kernels.hierarchy.box_probe import boxes_skip_little
from agrupa.kernels.hierarchy.centres import merge_centres, with_heights
from agrupa.kernels.hierarchy.divisive import divide
from agrupa.kernels.hierarchy.genie import USUAL_GINI, genie_tree
from agrupa.kernels.hierarchy.lazy_rows import merge_by_rows
from agrupa.kernels.hierarchy.linkages import GEOMETRIC, LINKAGES, WITH_INVERSIONS
from agrupa.kernels.hierarchy.single import plain_boxes, scan_bytes, span_by_boxes, span_by_tiles
from agrupa.kernels.hierarchy.tree import Merges, Tree, by_height
from agrupa.kernels.jit import Matrix, Vector, kernel
from agrupa.kernels.memory import UNLIMITED, Memory

# Single linkage uses boxes below this many dimensions. In more, they skip too little to beat a scan.
_BOX_DIMENSIONS = 7
# Smaller tables are quick either way, and have too few neighbours to estimate their dimension from.
_MIN_ROWS_TO_PROBE = 100
# The estimate compares these two neighbours of a few rows. Each probe costs a scan of the table.
_PROBES = 16
_NEAR_NEIGHBOUR = 2
_FAR_NEIGHBOUR = 32
# Boxes hold the rows in order and as panels, and sorting them or making a new index takes as much again.
BOX_COPIES = 4
# From this width on, centroid and median linkage gain from a stored matrix, where boxes skip little.
_WIDTH_FOR_MATRIX = 96


def has_few_dimensions(space: Space) -> bool:
    """Whether the rows lie along so few directions that boxes pay even in Borůvka's many rounds.

    In d dimensions, a ball that holds m times as many neighbours has m^(2/d) times the squared radius.
    """
    if space.rows.shape[1] < _BOX_DIMENSIONS or space.targets < _MIN_ROWS_TO_PROBE:
        return True
    probes = space._replace(kind=SQUARES, rows=space.rows[evenly_spaced(space.targets, _PROBES)])
    # Neighbour 0 is the probe itself.
    _, squares = nearest(probes, _FAR_NEIGHBOUR + 1, skip_self=False)
    near = np.median(squares[:, _NEAR_NEIGHBOUR])
    far = np.median(squares[:, _FAR_NEIGHBOUR])
    growth = (_FAR_NEIGHBOUR / _NEAR_NEIGHBOUR) ** (2 / _BOX_DIMENSIONS)
    return bool(far >= growth * near) and not boxes_skip_little(space.rows)


def _on_distinct_rows(rows: Matrix, merge: Callable[[Matrix, Vector], Merges], memory: Memory) -> Merges:
    """Merge equal rows first, at height 0, since no box can tell them apart.

    `merge` gets the distinct rows, and how many rows each stands for.
    """
    first = first_equal_row(rows)
    is_first = first == np.arange(len(rows))
    if is_first.all():
        memory.hold(BOX_COPIES * rows.nbytes)
        return merge(rows, np.ones(len(rows)))
    distinct = np.flatnonzero(is_first)
    repeats = np.flatnonzero(~is_first)
    repeats = repeats[np.argsort(first[repeats], kind="stable")]
    memory.hold((1 + BOX_COPIES) * len(distinct) * rows[0].nbytes)
    merges = merge(rows[distinct], np.bincount(first)[distinct].astype(float))
    return Merges(
        a=np.concatenate([first[repeats], distinct[merges.a]]),
        b=np.concatenate([repeats, distinct[merges.b]]),
        heights=np.concatenate([np.zeros(len(repeats)), merges.heights]),
    )


@kernel
def _lift_above_children(merges: Merges, cluster_heights: Vector) -> None:
    """Undo any rounding that left a merge below one of its parts, so that sorting keeps the tree."""
    for step in range(len(merges.a)):
        a = merges.a[step]
        b = merges.b[step]
        height = max(merges.heights[step], cluster_heights[a], cluster_heights[b])
        merges.heights[step] = height
        cluster_heights[a] = height


def _merge_points(space: Space, linkage: int, memory: Memory, rows: Matrix, sizes: Vector) -> Merges:
    """A geometric linkage of a space's distinct `rows`. Merging one pair at a time would scan wide rows for each."""
    count, width = rows.shape
    if (
        linkage in WITH_INVERSIONS
        and count == space.targets
        and width >= _WIDTH_FOR_MATRIX
        and rows.itemsize * count**2 < memory.spare / 2
        and boxes_skip_little(rows)
    ):
        merges = merge_by_rows(space._replace(kind=EUCLIDEAN), linkage, memory)
        return with_heights(merges, rows, sizes, linkage)
    return merge_centres(rows, sizes, linkage)


def _divisive_tree(space: Space) -> Tree:
    splits = divide(space)
    # Reversing a stable sort puts a child before a parent of the same height.
    highest_first = np.argsort(-splits.heights, kind="stable")
    return Tree.from_merges(splits, highest_first[::-1].copy())


def sorted_edges(merges: Merges, are_squared: bool) -> Merges:
    """A spanning tree's edges from the shortest up, with the roots of their heights if those are squared."""
    # Sort first: the roots of two squares could round to a tie.
    order = by_height(merges)
    heights = merges.heights[order]
    return Merges(merges.a[order], merges.b[order], np.sqrt(heights) if are_squared else heights)


def spanning_tree(space: Space, memory: Memory = UNLIMITED) -> Merges:
    """The edges of the minimum spanning tree, from the shortest up."""
    is_euclidean = space.kind in (EUCLIDEAN, SQUARES)
    if is_euclidean and has_few_dimensions(space):
        merges = _on_distinct_rows(
            space.rows, lambda rows, _: span_by_boxes(plain_boxes(rows, np.arange(len(rows)))), memory
        )
    else:
        memory.hold(scan_bytes(space))
        merges = span_by_tiles(space._replace(kind=SQUARES) if is_euclidean else space)
    return sorted_edges(merges, space.kind == EUCLIDEAN)


def build_tree(space: Space, linkage: str, gini: float = USUAL_GINI, memory: Memory = UNLIMITED) -> Tree:
    """The tree of the space's rows under `linkage`, which is "divisive", "genie" or one of LINKAGES.

    Geometric linkages need a Euclidean, squared Euclidean or precomputed space. `gini` is Genie's threshold.
    `memory` is asked for the copies and distances that the chosen algorithm keeps.
    """
    if linkage == "divisive":
        memory.hold(space.panels.nbytes)
        return _divisive_tree(space)
    if linkage == "single":
        return Tree.from_merges(spanning_tree(space, memory), np.arange(space.targets - 1))
    if linkage == "genie":
        return genie_tree(spanning_tree(space, memory), gini)

    code = LINKAGES[linkage]
    if linkage in GEOMETRIC and space.kind != PRECOMPUTED:
        merges = _on_distinct_rows(space.rows, partial(_merge_points, space, code, memory), memory)
    else:
        merges = merge_by_rows(space, code, memory)

    if code in WITH_INVERSIONS:
        order = np.arange(space.targets - 1)
    else:
        _lift_above_children(merges, np.zeros(space.targets))
        order = by_height(merges)
    if linkage in GEOMETRIC and space.kind != SQUARES:
        np.sqrt(merges.heights, out=merges.heights)
    return Tree.from_merges(merges, order)
