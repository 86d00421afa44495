"""The distance between two rows that are in no panel."""

import numpy as np

from agrupa.kernels.jit import Vector, inline
from agrupa.kernels.simd import LANES, load, multiply_add, splat, total


@inline
def squared_distance(x: Vector, y: Vector) -> float:
    """‖x − y‖²."""
    whole = len(x) // LANES * LANES
    sums = splat(0.0)
    for column in range(0, whole, LANES):
        differences = load(x, column) - load(y, column)
        sums = multiply_add(differences, differences, sums)
    square = total(sums) if whole > 0 else 0.0
    # Unsigned indices spare Numba's check for negative ones.
    for column in range(np.uint64(whole), np.uint64(len(x))):
        square += (x[column] - y[column]) ** 2
    return square
