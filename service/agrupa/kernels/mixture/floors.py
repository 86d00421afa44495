"""The least variance of each column, which keeps a component from collapsing onto a few values."""

import math

import numpy as np

from agrupa.kernels.jit import Matrix, Vector

# The inverse of a variance, and its square root, stay well in range above this.
_LEAST_VARIANCE = 1e-200


def column_steps(numbers: Matrix) -> Vector:
    """The median gap between each column's distinct values (p,), or 0. `numbers` (n, p) may hold NaN."""
    gaps = np.diff(np.sort(numbers, axis=0), axis=0, prepend=np.nan)
    is_gap = gaps > 0
    # Sorting puts NaN last.
    gaps = np.sort(np.where(is_gap, gaps, np.nan), axis=0)
    middle = np.maximum(is_gap.sum(axis=0) - 1, 0) // 2
    return np.asarray(np.nan_to_num(gaps[middle, np.arange(numbers.shape[1])]))


def variance_floors(steps: Vector) -> Vector:
    """At this variance a Gaussian peaks at 1 / step, so it gives no recorded value a probability above 1."""
    return np.asarray(np.maximum(np.square(steps) / (2 * math.pi), _LEAST_VARIANCE))
