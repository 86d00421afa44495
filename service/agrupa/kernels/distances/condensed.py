"""From a square distance matrix to a condensed one."""

from agrupa.kernels.distances.tiles import condensed_start
from agrupa.kernels.jit import Matrix, Vector, kernel

_BAND = 32


@kernel
def condense(square: Matrix, slack: float, out: Vector) -> int:
    """Copy the upper triangle. Returns the flat place of an entry that its mirror contradicts, or -1."""
    count = len(square)
    for top in range(0, count, _BAND):
        for left in range(top, count, _BAND):
            for row in range(top, min(top + _BAND, count)):
                for column in range(max(left, row + 1), min(left + _BAND, count)):
                    value = out[condensed_start(count, row) + column] = square[row, column]
                    if not abs(value - square[column, row]) <= 1e-9 * value + slack:
                        return row * count + column
    return -1
