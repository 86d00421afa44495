"""Reference data: tables like the real one, but with no groups.

No one shape is hardest to tell from groups, so there are two: a uniform box with the real covariance, and
one hump with the real skews and correlations. Categories are shuffled, each on its own.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from agrupa.evaluate.embedding import Embedding
from agrupa.kernels.distances.coordinates import principal_axes
from agrupa.kernels.jit import Indices, Matrix

# The σ of the log-normal shapes that a column may take, mirrored for a left skew. The offset avoids 0 / 0.
_SKEWS = np.linspace(-1.3, 1.3, 27) + 1e-6
# Stands in for a spread of 0 as a divisor.
_TINY = 1e-300


def _white(draws: Matrix) -> Matrix:
    """Mean 0 and covariance I, exactly, so that references differ from the data by shape alone."""
    centred = draws - draws.mean(axis=0)
    spreads, axes = principal_axes(centred)
    return np.asarray(centred @ (axes.T / np.maximum(spreads, 1e-9)) @ axes)


def _boxes(numbers: Matrix, rng: np.random.Generator) -> Iterator[Matrix]:
    """Uniform along the principal axes (Tibshirani, Walther and Hastie 2001)."""
    spreads, axes = principal_axes(numbers - numbers.mean(axis=0))
    rank = min(len(spreads), len(numbers) - 1)
    while True:
        draws = _white(rng.random((len(numbers), rank)))
        yield (draws * spreads[:rank]) @ axes[:rank] + numbers.mean(axis=0)


def _z_scores(values: Matrix) -> Matrix:
    return np.asarray((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), _TINY))


def _humps(numbers: Matrix, stepped: Indices, rng: np.random.Generator) -> Iterator[Matrix]:
    """A Gaussian copula with shifted log-normal margins. Stepped columns keep their own margins."""
    count = len(numbers)
    in_order = np.sort(numbers, axis=0)
    scores = special.ndtri((np.arange(count) + 0.5) / count)
    shapes = _z_scores(np.expm1(scores[:, None] * _SKEWS) / _SKEWS)
    skews = _SKEWS[(shapes.T @ _z_scores(in_order)).argmax(axis=0)]
    mid_ranks = [
        (np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right")) / 2
        for ordered, column in zip(in_order.T, numbers.T, strict=True)
    ]
    spreads, axes = principal_axes(_z_scores(special.ndtri(np.array(mid_ranks).T / count)))
    rank = min(len(spreads), count - 1)
    while True:
        normal = (_white(rng.normal(size=(count, rank))) * spreads[:rank]) @ axes[:rank]
        drawn = _z_scores(np.expm1(normal * skews) / skews) * numbers.std(axis=0) + numbers.mean(axis=0)
        for column in stepped:
            drawn[np.argsort(normal[:, column], kind="stable"), column] = in_order[:, column]
        yield drawn


def reference_tables(embedding: Embedding, count: int, rng: np.random.Generator) -> Iterator[Matrix]:
    """`count` boxes, then as many humps, each of the shape of the embedding's points."""
    points = embedding.points
    numeric = embedding.numeric
    stepped = np.flatnonzero(np.isin(numeric, embedding.stepped))
    for shape in (_boxes(points[:, numeric], rng), _humps(points[:, numeric], stepped, rng)):
        for _ in range(count):
            table = np.empty_like(points)
            if len(numeric):
                table[:, numeric] = next(shape)
            for columns in embedding.categories:
                table[:, columns] = points[:, columns][rng.permutation(len(points))]
            if embedding.on_sphere:
                table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), _TINY)
            yield table
