"""Roots of scatter matrices, whitening, and a matrix product that rounds equal rows alike."""

import numpy as np

from agrupa.kernels.distances.space import panels_of
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import LANES, load, multiply_add, scratch, splat, store
from agrupa.kernels.statistics.moments import Moments
from agrupa.parallel import parallel_map, spans

# As in R's qr(): a direction with less than this share of the largest spread counts as absent.
RANK_TOLERANCE = 1e-7

# QR takes blocks of 256 KiB, which stay in cache. Another size would change the last bits of the result.
_QR_BLOCK_CELLS = 2**15
# A block is at least this many times as tall as its root, so that merging the roots is the smaller job.
_QR_ROWS_PER_COLUMN = 8
# Multiplications in one task of a product: enough to dwarf the call, and few enough to cancel promptly.
_PRODUCT_TASK_TERMS = 2**22
_PRODUCT_TASK_LEAST_ROWS = 16
# Rough nanoseconds for each of the n · p² terms of a QR, and for each term of a product.
_QR_TERM_WORK = 0.25
_PRODUCT_TERM_WORK = 0.125


def triangular_root(rows: Matrix) -> Matrix:
    """R (min(n, p), p) with RᵀR = rowsᵀ·rows, by QR: forming that product would lose half the digits."""
    return np.asarray(np.linalg.qr(rows, "r"))


def whitening(scatter: Matrix) -> Matrix:
    """T (p, rank) such that TTᵀ inverts scatterᵀ·scatter where it can, for a root `scatter` (any, p).

    Rank is judged on standardised columns, so that it does not depend on their units.
    """
    spread = np.linalg.norm(scatter, axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    _, singular_values, axes = np.linalg.svd(scatter * scale, full_matrices=False)
    kept = singular_values > RANK_TOLERANCE * singular_values[0]
    # An axis's sign is arbitrary; fixing it makes the result the same however the scatter was added up.
    largest_loadings = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    signed_values = np.sign(largest_loadings) * singular_values
    return np.asarray(scale[:, None] * axes[kept].T / signed_values[kept])


def stack_roots(roots: list[Matrix]) -> Matrix:
    """One R (at most p, p) whose RᵀR is the sum of theirs."""
    if len(roots) == 1:
        return roots[0]
    return triangular_root(np.vstack(roots))


def within_root(rows: Matrix, labels: Indices, moments: Moments, weights: Vector | None = None) -> Matrix:
    """R (at most p, p) with RᵀR the sums of squares and products within groups, whose `moments` are (k, p).

    QR keeps near-collinear columns apart.
    """
    count, width = rows.shape

    def root_of_block(span: tuple[int, int]) -> Matrix:
        block = slice(*span)
        centred = rows[block] - moments.anchor.take(labels[block], axis=0)
        centred -= moments.offset.take(labels[block], axis=0)
        if weights is not None:
            centred *= np.sqrt(weights[block, None])
        return triangular_root(centred)

    block_rows = max(_QR_ROWS_PER_COLUMN * width, _QR_BLOCK_CELLS // width)
    work = count * width**2 * _QR_TERM_WORK
    return stack_roots(parallel_map(root_of_block, spans(count, block_rows), work, "manova"))


@kernel
def _multiply(rows: Matrix, panels: Cube, out: Matrix) -> None:
    """Four rows at a time by each panel of the transform's columns, so that the sums stay in registers."""
    count, width = rows.shape
    cells = scratch(LANES)
    for top in range(0, count, 4):
        # A short last group repeats its last row.
        four = (top, min(top + 1, count - 1), min(top + 2, count - 1), min(top + 3, count - 1))
        for panel in range(len(panels)):
            a = b = c = d = splat(0.0)
            for column in range(width):
                factors = load(panels, (panel * width + column) * LANES)
                a = multiply_add(splat(rows[four[0], column]), factors, a)
                b = multiply_add(splat(rows[four[1], column]), factors, b)
                c = multiply_add(splat(rows[four[2], column]), factors, c)
                d = multiply_add(splat(rows[four[3], column]), factors, d)
            left = panel * LANES
            for place, sums in enumerate((a, b, c, d)):
                store(cells, 0, sums)
                for lane in range(min(LANES, out.shape[1] - left)):
                    out[four[place], left + lane] = cells[lane]


def product(rows: Matrix, transform: Matrix) -> Matrix:
    """rows (n, p) times transform (p, q): (n, q).

    Not by BLAS, which rounds equal rows differently by their place in the matrix.
    """
    out = np.empty((len(rows), transform.shape[1]))
    panels = panels_of(np.ascontiguousarray(transform.T))

    def multiply_block(span: tuple[int, int]) -> None:
        block = slice(*span)
        _multiply(rows[block], panels, out[block])

    block_rows = max(_PRODUCT_TASK_LEAST_ROWS, _PRODUCT_TASK_TERMS // transform.size)
    work = len(rows) * transform.size * _PRODUCT_TERM_WORK
    parallel_map(multiply_block, spans(len(rows), block_rows), work)
    return out
