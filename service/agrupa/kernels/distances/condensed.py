"""From a square distance matrix to a condensed one."""

from agrupa.kernels.distances.tiles import condensed_start
from agrupa.kernels.jit import Matrix, Vector, kernel

# The side of a square block. One and its mirror image take 16 KiB, and fit in the first-level cache.
_BLOCK = 32
# Mirrored entries may differ by this share: more than rounding explains, and less than anyone would mean.
_SYMMETRY_TOLERANCE = 1e-9


@kernel
def condense(square: Matrix, slack: float, out: Vector) -> int:
    """Copy the upper triangle of `square` (n, n) into `out` (n (n − 1) / 2,), row by row as SciPy does.

    Returns the flat place of an entry that its mirror contradicts, or -1. `slack` is an absolute tolerance,
    added to the relative one.
    """
    count = len(square)
    for top in range(0, count, _BLOCK):
        for left in range(top, count, _BLOCK):
            for row in range(top, min(top + _BLOCK, count)):
                for column in range(max(left, row + 1), min(left + _BLOCK, count)):
                    value = square[row, column]
                    out[condensed_start(count, row) + column] = value
                    # Negated, so that NaN fails too.
                    if not abs(value - square[column, row]) <= _SYMMETRY_TOLERANCE * value + slack:
                        return row * count + column
    return -1
