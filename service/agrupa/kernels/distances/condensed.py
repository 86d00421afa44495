"""From a square distance matrix to a condensed one."""

from agrupa.kernels.distances.tiles import condensed_start
from agrupa.kernels.jit import Matrix, Vector, kernel

# The side of a square block. One and its mirror image take 16 KiB, and fit in the first-level cache.
_BLOCK = 32


@kernel
def condense(square: Matrix, tolerance: float, slack: float, out: Vector) -> int:
    """Write the mean of each entry of `square` (n, n) and its mirror to `out` (n (n − 1) / 2,), in SciPy's order.

    Returns the flat place of an entry that its mirror contradicts, or -1. The two may differ by `slack`, plus
    the share `tolerance` of the larger.
    """
    count = len(square)
    for top in range(0, count, _BLOCK):
        for left in range(top, count, _BLOCK):
            for row in range(top, min(top + _BLOCK, count)):
                for column in range(max(left, row + 1), min(left + _BLOCK, count)):
                    value = square[row, column]
                    mirror = square[column, row]
                    out[condensed_start(count, row) + column] = (value + mirror) / 2
                    # Negated, so that NaN fails too.
                    if not abs(value - mirror) <= tolerance * max(value, mirror) + slack:
                        return row * count + column
    return -1
