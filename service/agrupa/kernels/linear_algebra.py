"""Roots of scatter matrices, whitening, and a matrix product that rounds equal rows alike."""

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, kernel
from agrupa.kernels.statistics.moments import Moments
from agrupa.parallel import parallel_map, spans

# As in R's qr(): a direction with less than this share of the largest spread counts as absent.
RANK_TOLERANCE = 1e-7


def triangular_root(rows: Matrix) -> Matrix:
    """R with RᵀR = rowsᵀ·rows, by QR: forming that product would lose half the digits."""
    return np.asarray(np.linalg.qr(rows, "r"))


def whitening(scatter: Matrix) -> Matrix:
    """T such that TTᵀ inverts scatterᵀ·scatter where it can. Rank is judged on standardised columns."""
    spread = np.linalg.norm(scatter, axis=0)
    shrink = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    _, values, directions = np.linalg.svd(scatter * shrink, full_matrices=False)
    kept = values > RANK_TOLERANCE * values[0]
    # An axis's sign is arbitrary; fixing it makes the result the same however the scatter was added up.
    signs = np.sign(directions[np.arange(len(values)), np.abs(directions).argmax(axis=1)])
    return np.asarray(shrink[:, None] * directions[kept].T / (signs * values)[kept])


def stack_roots(roots: list[Matrix]) -> Matrix:
    """One R whose RᵀR is the sum of theirs."""
    return roots[0] if len(roots) == 1 else triangular_root(np.vstack(roots))


def within_root(rows: Matrix, labels: Indices, moments: Moments) -> Matrix:
    """R with RᵀR the sums of squares and products within groups. QR keeps near-collinear columns apart."""

    def of_block(span: tuple[int, int]) -> Matrix:
        groups = labels[span[0] : span[1]]
        centred = rows[span[0] : span[1]] - moments.anchor.take(groups, axis=0)
        centred -= moments.offset.take(groups, axis=0)
        return triangular_root(centred)

    blocks = spans(len(rows), max(8 * rows.shape[1], 2**15 // rows.shape[1]))
    return stack_roots(parallel_map(of_block, blocks, rows.size * rows.shape[1] / 4, "manova"))


@kernel
def _multiply(rows: Matrix, transform: Matrix, out: Matrix) -> None:
    """Not BLAS, which rounds equal rows differently by their place in the matrix."""
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            for j in range(transform.shape[1]):
                out[row, j] += value * transform[column, j]


def product(rows: Matrix, transform: Matrix) -> Matrix:
    out = np.zeros((len(rows), transform.shape[1]))
    blocks = [slice(*span) for span in spans(len(rows), max(16, 2**22 // transform.size))]
    parallel_map(
        lambda block: _multiply(rows[block], transform, out[block]), blocks, len(rows) * transform.size / 8
    )
    return out
