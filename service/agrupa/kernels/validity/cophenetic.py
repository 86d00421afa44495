"""Cophenetic distances, and their correlation with the real ones in O(n) memory.

In leaf order, two rows are joined by the latest merge among the gaps between them: a running maximum.
"""

import math

import numpy as np

from agrupa.kernels.distances.space import Space, pair_work, subspace
from agrupa.kernels.distances.tiles import (
    TILE_ROWS,
    TILE_SIZE,
    TILE_WIDTH,
    condensed_start,
    consecutive,
    fill,
)
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Vector, kernel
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


@kernel
def _sum_strip(
    space: Space, gaps: Indices, heights: Vector, shift: float, unit: float, start: int
) -> tuple[float, float, float]:
    """Σd, Σd² and Σdh, with d = (distance − shift) × unit, over pairs whose later row is in one strip."""
    tile, buffer = scratch(TILE_SIZE), scratch_indices(TILE_ROWS)
    steps, joined = scratch(TILE_WIDTH), scratch(TILE_WIDTH)
    stop, zero = min(start + TILE_WIDTH, space.targets), splat(0.0)
    # Each column's latest merge since the row being summed, or since the strip's start for rows above it.
    steps[:], joined[:] = -1.0, 0.0
    plain = squares = products = zero
    latest = -1
    for top in range((stop - 1) // TILE_ROWS * TILE_ROWS, -1, -TILE_ROWS):
        count = consecutive(buffer, top, stop - 1)
        fill(space, buffer[:count], start, stop, tile, TILE_WIDTH)
        for row in range(top + count - 1, top - 1, -1):
            if row >= start:
                for j in range(row + 1 - start, stop - start):
                    if steps[j] >= gaps[row]:
                        break
                    steps[j], joined[j] = gaps[row], heights[gaps[row]]
            else:
                latest = max(latest, gaps[row])
            for j in range(0, stop - start, LANES):
                d = (load(tile, (row - top) * TILE_WIDTH + j) - splat(shift)) * splat(unit)
                if row >= start or start + j + LANES > stop:
                    places = splat(start + j) + counting()
                    d = if_less(splat(row), places, if_less(places, splat(stop), d, zero), zero)
                h = if_less(load(steps, j), splat(latest), splat(heights[latest]), load(joined, j))
                plain, squares, products = (
                    plain + d,
                    multiply_add(d, d, squares),
                    multiply_add(d, h, products),
                )
    return total(plain), total(squares), total(products)


def cophenetic_correlation(space: Space, tree: Tree) -> float | None:
    """None where the distances or the heights are all equal."""
    (leaves, gaps), count = tree.layout, space.targets
    top = tree.heights.max()
    if top - tree.heights.min() <= 1e-12 * top:
        return None
    sizes = np.append(np.ones(count), tree.matrix[:, 3])[tree.matrix[:, :2].astype(np.int64)]
    pairs, all_pairs = sizes[:, 0] * sizes[:, 1], count * (count - 1) / 2
    heights = (tree.heights - (pairs * tree.heights).sum() / all_pairs) / top
    in_order, sample = subspace(space, leaves), np.empty(len(space.panels) * LANES)
    # One row's distances are near enough to the mean, and to the scale, to keep the sums from cancelling.
    fill(in_order, np.array([count // 2]), 0, count, sample, 0)
    sample = np.delete(sample[:count], count // 2)
    shift, unit = float(sample.min() + (sample - sample.min()).mean()), 1 / (float(sample.max()) or 1.0)
    parts = parallel_map(
        lambda start: _sum_strip(in_order, gaps, heights, shift, unit, start),
        range(0, count, TILE_WIDTH)[::-1],
        all_pairs * pair_work(space),
        "cophenetic",
    )
    plain, squares, products = (math.fsum(part) for part in zip(*parts, strict=True))
    spread = squares - plain**2 / all_pairs
    if spread <= 1e-26 * all_pairs:
        return None
    return max(-1.0, min(1.0, products / math.sqrt(spread * (pairs * heights**2).sum())))


@kernel
def _write_distances(leaves: Indices, gaps: Indices, heights: Vector, out: Vector) -> None:
    for i in range(len(leaves)):
        latest = -1
        for j in range(i + 1, len(leaves)):
            latest = max(latest, gaps[j - 1])
            a, b = min(leaves[i], leaves[j]), max(leaves[i], leaves[j])
            out[condensed_start(len(leaves), a) + b] = heights[latest]


def cophenetic_distances(tree: Tree) -> Vector:
    count = len(tree.matrix) + 1
    out = np.empty(count * (count - 1) // 2)
    _write_distances(*tree.layout, tree.heights.copy(), out)
    return out
