"""Rows of zeros and ones, packed for the binary measures."""

import numpy as np

from agrupa.kernels.jit import Matrix, Vector


def pack_bits(rows: Matrix, weights: Vector) -> tuple[Matrix, Vector]:
    """Each row as its weighted count of ones, then words of 64 indicators that share a weight."""
    words, word_weights, ones = [], [0.0], np.zeros(len(rows))
    for weight in np.unique(weights):
        bits = np.packbits((rows != 0)[:, weights == weight], axis=1)
        packed = np.ascontiguousarray(np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))).view(np.uint64)
        words.append(packed)
        word_weights += [weight] * packed.shape[1]
        ones += weight * np.bitwise_count(packed).sum(axis=1)
    packed_rows = np.hstack([ones.view(np.uint64)[:, None], *words]).view(np.float64)
    return packed_rows, np.array([*word_weights, weights.sum()])
