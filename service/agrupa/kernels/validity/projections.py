"""How far clusters spread along the lines between their means."""

from agrupa.kernels.jit import Indices, Matrix, kernel


@kernel
def sum_projections(points: Matrix, labels: Indices, means: Matrix, out: Matrix) -> None:
    """Add to `out` (k, k), at [a, b], the sum over cluster a of ((x − mean a) · (mean b − mean a))².

    `points` is (n, p), `labels` (n,) and `means` (k, p).
    """
    for row in range(len(points)):
        own = labels[row]
        for other in range(len(means)):
            along = 0.0
            for column in range(points.shape[1]):
                deviation = points[row, column] - means[own, column]
                direction = means[other, column] - means[own, column]
                along += deviation * direction
            out[own, other] += along * along
