"""Principal components, and principal coordinates for when there are only distances."""

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.matrix import full_matrix
from agrupa.kernels.distances.space import Space, toward
from agrupa.kernels.jit import Indices, Matrix, Vector

LANDMARKS = 500


def evenly_spaced(count: int, most: int) -> Indices:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def principal_axes(centred: Matrix) -> tuple[Vector, Matrix]:
    """The SD along each axis, largest first, and the axes as rows."""
    _, values, axes = np.linalg.svd(centred, full_matrices=False)
    return values / np.sqrt(max(len(centred) - 1, 1)), axes


def principal_coordinates(space: Space, most: int) -> tuple[Matrix, Vector]:
    """Classical scaling on landmark rows, from which all rows are placed (de Silva and Tenenbaum).

    Also returns each axis's share of the landmarks' positive eigenvalues.
    """
    landmarks = evenly_spaced(space.targets, LANDMARKS)
    squares = full_matrix(toward(space, space.rows[landmarks])) ** (1 if space.kind == SQUARES else 2)
    squares[landmarks, np.arange(len(landmarks))] = 0
    means = squares[landmarks].mean(axis=0)
    values, vectors = np.linalg.eigh((means + means[:, None] - means.mean() - squares[landmarks]) / 2)
    # An axis little larger than the negative eigenvalues only reflects that the measure is not Euclidean.
    kept = np.flatnonzero(values > max(1e-10 * values[-1], min(-2 * values[0], values[-1] / 2)))[::-1][:most]
    if not len(kept):
        return np.zeros((space.targets, 1)), np.zeros(1)
    coordinates = (means - squares) @ (vectors[:, kept] / np.sqrt(values[kept])) / 2
    return np.ascontiguousarray(coordinates), values[kept] / values[values > 0].sum()
