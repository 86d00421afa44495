"""What the commonest kinds of step take. Memory figures are upper bounds, which `make bench` holds to peaks."""

from agrupa.context import Cost
from agrupa.kernels.distances.space import Space, pair_work

FLOAT_BYTES = 8
# A number in the worker, as up to 25 characters there (twice, while the buffer grows), and in the server.
RETURNED_NUMBER_BYTES = FLOAT_BYTES + 3 * 25


def copies(count: float, rows: int, columns: int) -> Cost:
    """Making `count` matrices of this shape, at about 2 ns a cell."""
    cells = count * rows * columns
    return Cost(FLOAT_BYTES * cells, 2 * cells)


def decomposition(rows: int, columns: int, advice: str) -> Cost:
    """A QR or singular value decomposition: a copy of the table, and LAPACK's eight or so square arrays."""
    side = min(rows, columns)
    memory = FLOAT_BYTES * (8 * side + rows) * columns
    return Cost(memory, (rows + 20 * side) * side * columns / 4, advice)


def returned(numbers: float, what: str) -> Cost:
    """Sending numbers back as JSON, at about 40 ns each. `what` can be left out to save that."""
    return Cost(RETURNED_NUMBER_BYTES * numbers, 40 * numbers, f"Leave out {what}.")


def pass_over_pairs(space: Space, passes: float = 0.5, bytes_per_row: float = 0) -> Cost:
    """Visiting every pair, with the rows laid out once more in another order. Half a pass sees each pair once."""
    count = len(space.rows)
    memory = 2 * space.rows.nbytes + bytes_per_row * count
    return Cost(memory, passes * count * space.targets * pair_work(space), "Set `quality` to [].")
