"""Rows of zeros and ones, packed for the binary measures."""

import numpy as np
from numpy.typing import NDArray

from agrupa.kernels.jit import Matrix, Vector

_WORD_BYTES = 8


def _words(indicators: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Indicators (n, p) as words (n, ⌈p / 64⌉), padded with zeros."""
    packed = np.packbits(indicators, axis=1)
    spare_bytes = -packed.shape[1] % _WORD_BYTES
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, spare_bytes)))).view(np.uint64)


def pack_bits(rows: Matrix, weights: Vector) -> tuple[Matrix, Vector]:
    """The rows (n, 1 + words) and the constants (2 + words,) of a binary Space, from rows (n, p).

    A packed row is its weighted count of ones, then words of 64 indicators that share a weight. The constants
    are a weight for each of those columns, then the sum of `weights` (p,).
    """
    ones = np.zeros(len(rows))
    word_blocks = []
    # The count of ones has no weight, so that its bits add no mismatches.
    column_weights = [0.0]
    for weight in np.unique(weights):
        words = _words((rows != 0)[:, weights == weight])
        word_blocks.append(words)
        column_weights += [weight] * words.shape[1]
        ones += weight * np.bitwise_count(words).sum(axis=1)
    packed_rows = np.hstack([ones.view(np.uint64)[:, None], *word_blocks]).view(np.float64)
    return packed_rows, np.array([*column_weights, weights.sum()])
