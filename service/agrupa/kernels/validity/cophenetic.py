"""Cophenetic distances, and their correlation with the real ones in O(n) memory.

The cophenetic distance of two rows is the height of the merge that joins them. In leaf order, `gaps[i]` is the
merge that joins row i to the next, and any two are joined by the latest among the gaps between them: a running
maximum.
"""

import math

import numpy as np

from agrupa.kernels.distances.products import fill_pairs, product_norms
from agrupa.kernels.distances.space import Space, pair_work, subspace
from agrupa.kernels.distances.tiles import (
    TILE_ROWS,
    TILE_SIZE,
    TILE_WIDTH,
    condensed_start,
    consecutive,
    fill,
)
from agrupa.kernels.hierarchy.tree import TIE_TOLERANCE, Tree
from agrupa.kernels.jit import Indices, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    counting,
    if_less,
    load,
    multiply_add,
    scratch,
    scratch_indices,
    splat,
    total,
)
from agrupa.parallel import parallel_map

# Distances whose SD is under 1e-13 of their size differ by rounding alone. This is the square of that.
_LEAST_VARIANCE = 1e-26


@inline
def _take_in_gap(merge: int, height: float, first: int, last: int, merges: Vector, joined: Vector) -> None:
    """Let `merge` join the columns from `first` to `last`, up to the first that a later merge joins."""
    for j in range(first, last):
        if merges[j] >= merge:
            break
        merges[j] = merge
        joined[j] = height


@kernel
def _sum_strip(
    space: Space, norms: Vector, gaps: Indices, heights: Vector, shift: float, scale: float, start: int
) -> tuple[float, float, float]:
    """Σd, Σd² and Σdh over the pairs whose later row is in the strip of one tile's width from `start`.

    d is (distance − shift) × scale, and h is the entry of `heights` for the merge that joins the pair.
    """
    tile = scratch(TILE_SIZE)
    buffer = scratch_indices(TILE_ROWS)
    stop = min(start + TILE_WIDTH, space.targets)
    # Rows are taken from the last upwards, so that each adds one gap. For each column: the latest merge among
    # the gaps inside the strip, and its height.
    merges = scratch(TILE_WIDTH)
    joined = scratch(TILE_WIDTH)
    merges[:] = -1.0
    joined[:] = 0.0
    # The latest among the gaps above the strip, which all columns share.
    latest = -1
    zero = splat(0.0)
    sums = zero
    squares = zero
    products = zero
    for top in range((stop - 1) // TILE_ROWS * TILE_ROWS, -1, -TILE_ROWS):
        count = consecutive(buffer, top, stop - 1)
        fill_pairs(space, norms, buffer[:count], start, stop, tile, TILE_WIDTH)
        for row in range(top + count - 1, top - 1, -1):
            if row >= start:
                _take_in_gap(gaps[row], heights[gaps[row]], row + 1 - start, stop - start, merges, joined)
            else:
                latest = max(latest, gaps[row])
            for j in range(0, stop - start, LANES):
                d = (load(tile, (row - top) * TILE_WIDTH + j) - splat(shift)) * splat(scale)
                if row >= start or start + j + LANES > stop:
                    # Only the columns after the row and before the end are pairs.
                    columns = splat(start + j) + counting()
                    d = if_less(columns, splat(stop), d, zero)
                    d = if_less(splat(row), columns, d, zero)
                h = if_less(load(merges, j), splat(latest), splat(heights[latest]), load(joined, j))
                sums = sums + d
                squares = multiply_add(d, d, squares)
                products = multiply_add(d, h, products)
    return total(sums), total(squares), total(products)


def _pairs_joined(tree: Tree) -> Vector:
    """How many pairs of rows each merge joins: (n − 1,)."""
    # In SciPy's format the nodes are the rows and then the merges, each with two children and, last, a size.
    node_sizes = np.append(np.ones(len(tree.matrix) + 1), tree.matrix[:, 3])
    child_sizes = node_sizes[tree.matrix[:, :2].astype(np.int64)]
    return child_sizes[:, 0] * child_sizes[:, 1]


def _shift_and_scale(space: Space) -> tuple[float, float]:
    """The mean of the middle row's distances, and one over their largest.

    They are near enough to those of all pairs to keep the sums from cancelling or overflowing.
    """
    count = space.targets
    middle = count // 2
    distances = np.empty(len(space.panels) * LANES)
    fill(space, np.array([middle]), 0, count, distances, 0)
    distances = np.delete(distances[:count], middle)
    # Measured from the least, the mean of equal distances is exact.
    least = distances.min()
    mean = float(least + (distances - least).mean())
    largest = float(distances.max())
    if largest == 0:
        return mean, 1.0
    return mean, 1 / largest


def cophenetic_correlation(space: Space, tree: Tree) -> float | None:
    """Pearson's r between the distances and the cophenetic distances of all pairs (Sokal and Rohlf, 1962).

    None where either are all equal.
    """
    highest = tree.heights.max()
    if highest - tree.heights.min() <= TIE_TOLERANCE * highest:
        return None
    count = space.targets
    all_pairs = count * (count - 1) / 2
    pairs = _pairs_joined(tree)
    # With the heights centred, Σdh is the sum of products about both means, whatever the shift of d.
    mean_height = (pairs * tree.heights).sum() / all_pairs
    heights = (tree.heights - mean_height) / highest

    leaves, gaps = tree.layout
    in_order = subspace(space, leaves)
    shift, scale = _shift_and_scale(in_order)
    norms = product_norms(in_order)
    # Later strips have more pairs and go first, so that threads finish together.
    strips = range(0, count, TILE_WIDTH)[::-1]
    parts = parallel_map(
        lambda start: _sum_strip(in_order, norms, gaps, heights, shift, scale, start),
        strips,
        all_pairs * pair_work(space),
        "cophenetic",
    )
    sums, squares, products = (math.fsum(part) for part in zip(*parts, strict=True))

    distance_ss = squares - sums**2 / all_pairs
    if distance_ss <= _LEAST_VARIANCE * all_pairs:
        return None
    height_ss = (pairs * heights**2).sum()
    correlation = products / math.sqrt(distance_ss * height_ss)
    return max(-1.0, min(1.0, correlation))


@kernel
def _write_distances(leaves: Indices, gaps: Indices, heights: Vector, out: Vector) -> None:
    for i in range(len(leaves)):
        latest = -1
        for j in range(i + 1, len(leaves)):
            latest = max(latest, gaps[j - 1])
            row = min(leaves[i], leaves[j])
            column = max(leaves[i], leaves[j])
            out[condensed_start(len(leaves), row) + column] = heights[latest]


def cophenetic_distances(tree: Tree) -> Vector:
    """The height at which each pair of rows is joined, as a condensed matrix (n (n − 1) / 2,)."""
    leaves, gaps = tree.layout
    count = len(leaves)
    out = np.empty(count * (count - 1) // 2)
    # The heights are a column of the tree's matrix, and kernels take contiguous arrays.
    _write_distances(leaves, gaps, tree.heights.copy(), out)
    return out
