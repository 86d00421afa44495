"""How far clusters spread along the lines between their means."""

from agrupa.kernels.jit import Indices, Matrix, kernel


@kernel
def sum_projections(points: Matrix, labels: Indices, means: Matrix, out: Matrix) -> None:
    """out[a, b] = Σ over cluster a of ((x − mean a) · (mean b − mean a))²."""
    for row in range(len(points)):
        own = labels[row]
        for other in range(len(means)):
            along = 0.0
            for column in range(points.shape[1]):
                along += (points[row, column] - means[own, column]) * (
                    means[other, column] - means[own, column]
                )
            out[own, other] += along * along
