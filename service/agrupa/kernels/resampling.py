"""Rows drawn in proportion to their weights, for work that takes none."""

import numpy as np

from agrupa.kernels.jit import Indices, Vector


def in_proportion(weights: Vector, size: int, rng: np.random.Generator) -> Indices:
    """`size` rising positions, by systematic sampling (Madow 1949): each comes up its due number of times, ± 1.

    Whole-number weights that add up to `size` give exactly the repeated rows.
    """
    ends = np.cumsum(weights)
    marks = (np.arange(size) + rng.random()) * (ends[-1] / size)
    last_with_weight = np.searchsorted(ends, ends[-1])
    return np.asarray(np.searchsorted(ends, marks, side="right").clip(max=last_with_weight))
