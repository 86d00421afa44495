"""The way in: from a space and a linkage's name to a tree, by the algorithm that suits them."""

from collections.abc import Callable

import numpy as np

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.formulas import EUCLIDEAN, PRECOMPUTED, SQUARES
from agrupa.kernels.distances.neighbors import nearest
from agrupa.kernels.distances.space import Space
from agrupa.kernels.duplicates import first_equal_row
from agrupa.kernels.hierarchy.centres import merge_centres
from agrupa.kernels.hierarchy.divisive import divide
from agrupa.kernels.hierarchy.lazy_rows import merge_by_rows
from agrupa.kernels.hierarchy.linkages import GEOMETRIC, LINKAGES
from agrupa.kernels.hierarchy.single import span_by_boxes, span_by_tiles
from agrupa.kernels.hierarchy.tree import Merges, Tree, by_height
from agrupa.kernels.jit import Matrix, Vector, kernel


def _has_few_dimensions(space: Space) -> bool:
    """Whether the rows lie along so few directions that boxes pay even in Borůvka's many rounds.

    In d dimensions, the 32nd neighbour is 16^(1/d) times as far as the 2nd.
    """
    if space.rows.shape[1] <= 6 or space.targets < 100:
        return True
    probes = space._replace(kind=SQUARES, rows=space.rows[evenly_spaced(space.targets, 16)])
    squares = nearest(probes, 33, skip_self=False)[1]
    return bool(np.median(squares[:, 32]) >= 16 ** (2 / 7) * np.median(squares[:, 2]))


def _on_distinct_rows(rows: Matrix, merge: Callable[[Matrix, Vector], Merges]) -> Merges:
    """Merge equal rows first, at height 0: no box can tell them apart."""
    first = first_equal_row(rows)
    is_first = first == np.arange(len(rows))
    if is_first.all():
        return merge(rows, np.ones(len(rows)))
    distinct, repeats = np.flatnonzero(is_first), np.flatnonzero(~is_first)
    repeats = repeats[np.argsort(first[repeats], kind="stable")]
    a, b, heights = merge(rows[distinct], np.bincount(first)[distinct].astype(float))
    return Merges(
        np.concatenate([first[repeats], distinct[a]]),
        np.concatenate([repeats, distinct[b]]),
        np.concatenate([np.zeros(len(repeats)), heights]),
    )


@kernel
def _lift_above_children(merges: Merges, floor: Vector) -> None:
    """Undo any rounding that left a merge below one of its parts, so that sorting keeps the tree."""
    for step in range(len(merges.a)):
        a, b = merges.a[step], merges.b[step]
        merges.heights[step] = floor[a] = max(merges.heights[step], floor[a], floor[b])


def build_tree(space: Space, linkage: str) -> Tree:
    """Geometric linkages need a Euclidean, squared Euclidean or precomputed space."""
    if linkage == "divisive":
        splits = divide(space)
        return Tree.from_merges(splits, np.argsort(-splits.heights, kind="stable")[::-1].copy())
    code, on_points = LINKAGES[linkage], space.kind in (EUCLIDEAN, SQUARES)
    if linkage == "single" and on_points and _has_few_dimensions(space):
        merges = _on_distinct_rows(space.rows, lambda rows, _: span_by_boxes(rows))
    elif linkage == "single":
        merges = span_by_tiles(space._replace(kind=SQUARES) if on_points else space)
    elif linkage in GEOMETRIC and space.kind != PRECOMPUTED:
        merges = _on_distinct_rows(space.rows, lambda rows, sizes: merge_centres(rows, sizes, code))
    else:
        merges = merge_by_rows(space, code)
    in_order = linkage in ("centroid", "median")
    if not in_order and linkage != "single":
        _lift_above_children(merges, np.zeros(space.targets))
    order = np.arange(space.targets - 1) if in_order else by_height(merges)
    if space.kind != SQUARES and (linkage in GEOMETRIC or (linkage == "single" and on_points)):
        np.sqrt(merges.heights, out=merges.heights)
    return Tree.from_merges(merges, order)
