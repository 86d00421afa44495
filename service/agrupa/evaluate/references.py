"""Reference data: tables like the real one, but with no groups.

No one shape is hardest to tell from groups, so there are two: a uniform box with the real covariance, and
one hump with the real skews and correlations. Categories are shuffled, each on its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from agrupa.kernels.distances.coordinates import principal_axes
from agrupa.kernels.jit import Indices, Matrix

_SKEWS = np.linspace(-1.3, 1.3, 27) + 1e-6


@dataclass(frozen=True)
class Material:
    """Rows as Euclidean coordinates, with no gaps.

    `categories` gives the columns that code each category, and `stepped` the columns of small whole numbers.
    """

    points: Matrix
    categories: list[Indices] = field(default_factory=list)
    stepped: list[int] = field(default_factory=list)
    on_sphere: bool = False

    @property
    def numeric(self) -> Indices:
        return np.setdiff1d(np.arange(self.points.shape[1]), np.concatenate([[], *self.categories]))

    def take(self, rows: Indices) -> "Material":
        return replace(self, points=self.points.take(rows, axis=0))


def _with_moments(draws: Matrix) -> Matrix:
    """Mean 0 and covariance I, exactly, so that references differ from the data by shape alone."""
    spreads, axes = principal_axes(draws - draws.mean(axis=0))
    return np.asarray((draws - draws.mean(axis=0)) @ (axes.T / np.maximum(spreads, 1e-9)) @ axes)


def _boxes(numbers: Matrix, rng: np.random.Generator) -> Iterator[Matrix]:
    spreads, axes = principal_axes(numbers - numbers.mean(axis=0))
    rank = min(len(spreads), len(numbers) - 1)
    while True:
        draws = _with_moments(rng.random((len(numbers), rank)))
        yield (draws * spreads[:rank]) @ axes[:rank] + numbers.mean(axis=0)


def _standard(values: Matrix) -> Matrix:
    return np.asarray((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300))


def _humps(numbers: Matrix, stepped: Indices, rng: np.random.Generator) -> Iterator[Matrix]:
    """A Gaussian copula with shifted log-normal margins. Stepped columns keep their own margins."""
    count, in_order = len(numbers), np.sort(numbers, axis=0)
    scores = special.ndtri((np.arange(count) + 0.5) / count)
    shapes = _standard(np.expm1(scores[:, None] * _SKEWS) / _SKEWS)
    skews = _SKEWS[(shapes.T @ _standard(in_order)).argmax(axis=0)]
    ranks = [
        (np.searchsorted(s, c) + np.searchsorted(s, c, "right")) / 2
        for s, c in zip(in_order.T, numbers.T, strict=True)
    ]
    spreads, axes = principal_axes(_standard(special.ndtri(np.array(ranks).T / count)))
    rank = min(len(spreads), count - 1)
    while True:
        normal = (_with_moments(rng.normal(size=(count, rank))) * spreads[:rank]) @ axes[:rank]
        drawn = _standard(np.expm1(normal * skews) / skews) * numbers.std(axis=0) + numbers.mean(axis=0)
        for column in stepped:
            drawn[np.argsort(normal[:, column], kind="stable"), column] = in_order[:, column]
        yield drawn


def reference_tables(material: Material, count: int, rng: np.random.Generator) -> Iterator[Matrix]:
    """`count` boxes, then as many humps."""
    points, numeric = material.points, material.numeric
    stepped = np.flatnonzero(np.isin(numeric, material.stepped))
    for shape in (_boxes(points[:, numeric], rng), _humps(points[:, numeric], stepped, rng)):
        for _ in range(count):
            table = np.empty_like(points)
            if len(numeric):
                table[:, numeric] = next(shape)
            for columns in material.categories:
                table[:, columns] = points[:, columns][rng.permutation(len(points))]
            if material.on_sphere:
                table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-300)
            yield table
