"""Principal components, and principal coordinates for when there are only distances."""

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.matrix import full_matrix
from agrupa.kernels.distances.space import Space, toward
from agrupa.kernels.jit import Indices, Matrix, Vector

# More landmarks place the rows more faithfully, but their eigenvectors take cubic time.
LANDMARKS = 500
# An eigenvalue below this share of the largest is taken for rounding error.
_EIGENVALUE_TOLERANCE = 1e-10
# Subspace iteration carries a few more axes than are wanted, through a few rounds.
_SPARE_AXES = 8
_ROUNDS = 3


def evenly_spaced(count: int, most: int) -> Indices:
    """Up to `most` of the numbers from 0 to count − 1, at even steps: (min(count, most),)."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def principal_axes(centred: Matrix) -> tuple[Vector, Matrix]:
    """For centred rows (n, p): the SD along each axis, largest first, and the axes as rows (min(n, p), p)."""
    _, singular_values, axes = np.linalg.svd(centred, full_matrices=False)
    return singular_values / np.sqrt(max(len(centred) - 1, 1)), axes


def leading_scores(centred: Matrix, count: int) -> Matrix:
    """Centred rows (n, p) on their first `count` principal components, or as many as there are.

    By subspace iteration (Halko, Martinsson and Tropp 2011), which finds the directions that stand out.
    """
    basis = np.random.default_rng(0).normal(size=(centred.shape[1], count + _SPARE_AXES))
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    scores = centred @ basis
    _, axes = np.linalg.eigh(scores.T @ scores)
    return np.ascontiguousarray(scores @ axes[:, ::-1][:, : min(count, len(centred))])


def _real_axes(eigenvalues: Vector) -> Indices:
    """The places of the eigenvalues that are worth an axis, largest first. They are given in rising order."""
    largest = eigenvalues[-1]
    # An axis under twice the most negative eigenvalue only reflects that the measure is not Euclidean.
    # One over half the largest stays regardless, so that some axis does.
    distortion = min(-2 * eigenvalues[0], largest / 2)
    threshold = max(_EIGENVALUE_TOLERANCE * largest, distortion)
    return np.flatnonzero(eigenvalues > threshold)[::-1]


def principal_coordinates(space: Space, most: int) -> tuple[Matrix, Vector]:
    """Coordinates (n, axes) on up to `most` axes, and each axis's share of the positive eigenvalues (axes,).

    Classical scaling on landmark rows, from which all rows are placed (de Silva and Tenenbaum, 2004).
    """
    landmarks = evenly_spaced(space.targets, LANDMARKS)
    squares = full_matrix(toward(space, space.rows[landmarks]))
    if space.kind != SQUARES:
        squares **= 2
    # Russell–Rao puts a row at some distance from itself.
    squares[landmarks, np.arange(len(landmarks))] = 0
    among_landmarks = squares[landmarks]
    means = among_landmarks.mean(axis=0)
    # Double centring turns squared distances into inner products.
    inner_products = (means + means[:, None] - means.mean() - among_landmarks) / 2
    eigenvalues, eigenvectors = np.linalg.eigh(inner_products)
    kept = _real_axes(eigenvalues)[:most]
    if not len(kept):
        return np.zeros((space.targets, 1)), np.zeros(1)
    coordinates = (means - squares) @ (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])) / 2
    shares = eigenvalues[kept] / eigenvalues[eigenvalues > 0].sum()
    return np.ascontiguousarray(coordinates), shares
