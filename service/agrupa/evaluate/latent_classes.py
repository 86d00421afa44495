"""Judging clusters on mixed tables by a latent class model: ICL (Biernacki, Celeux and Govaert 2000).

Splitting rows by one category gains exactly what the extra labels cost, so clusters that only repeat a
category earn nothing here, though they have a fine silhouette.
"""

import numpy as np

from agrupa.evaluate.embedding import Embedding
from agrupa.kernels.duplicates import first_equal_row
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.statistics.moments import group_moments

# Enough for a score that is an average over rows, and quick in NumPy.
MOST_ROWS = 2_000
_REFINEMENTS = 6
# Priors, as rows that every class has already: of each level, and at the shared scale.
_LEVEL_PRIOR = 0.1
_SCALE_PRIOR = 2


def _level_codes(indicators: Matrix) -> Indices:
    """Numbers from 0 for the distinct rows."""
    _, codes = np.unique(first_equal_row(np.ascontiguousarray(indicators)), return_inverse=True)
    return codes


class LatentClasses:
    """Within a class, numbers are Gaussian and categories independent."""

    def __init__(self, embedding: Embedding) -> None:
        numbers = embedding.points[:, embedding.numeric]
        numbers = numbers[:, np.ptp(numbers, axis=0) > 0]
        self.numbers = np.ascontiguousarray((numbers - numbers.mean(axis=0)) / numbers.std(axis=0))
        # A class must not gain without bound by holding one value of a stepped column.
        steps = [np.median(np.diff(np.unique(column))) for column in self.numbers.T]
        self.least_variance = np.square(steps) / 4 + 1e-6
        self.codes = [_level_codes(embedding.points[:, columns]) for columns in embedding.categories]

    def _normal_terms(self, labels: Indices, sizes: Indices) -> Matrix:
        """rows × classes. The classes share a covariance, each up to a scale of its own."""
        count, width = self.numbers.shape
        means = np.nan_to_num(group_moments(self.numbers, labels, len(sizes)).mean)
        residuals = self.numbers - means[labels]
        root = np.linalg.cholesky(residuals.T @ residuals / count + np.diag(self.least_variance))
        whiten = np.linalg.inv(root).T
        rows = self.numbers @ whiten
        centres = means @ whiten
        squares = np.square(rows).sum(axis=1)[:, None] - 2 * rows @ centres.T + np.square(centres).sum(axis=1)
        floor = float(self.least_variance @ np.square(whiten).sum(axis=1))
        own = np.bincount(labels, squares[np.arange(count), labels] + floor, len(sizes))
        scales = (own + _SCALE_PRIOR * width) / ((sizes + _SCALE_PRIOR) * width)
        return np.asarray(
            -((squares + floor) / scales + width * np.log(scales)) / 2 - np.log(np.diag(root)).sum()
        )

    def _terms(self, labels: Indices, k: int) -> Matrix:
        """rows × classes: the log-likelihood of the two together."""
        sizes = np.bincount(labels, minlength=k)
        terms = np.tile(np.log((sizes + 1e-9) / len(labels)), (len(labels), 1))
        for codes in self.codes:
            counts = (
                np.bincount(codes * k + labels, minlength=(codes.max() + 1) * k).reshape(-1, k) + _LEVEL_PRIOR
            )
            terms += np.log(counts / counts.sum(axis=0))[codes]
        return terms + self._normal_terms(labels, sizes) if self.numbers.size else terms

    def score(self, labels: Indices, k: int) -> float:
        """The log-likelihood for each row, less BIC's penalty."""
        own = self._terms(labels, k)[np.arange(len(labels)), labels]
        parameters = k * (2 + self.numbers.shape[1] + sum(int(codes.max()) for codes in self.codes))
        return float(own.mean() - parameters * np.log(len(labels)) / 2 / len(labels))

    def _refined(self, labels: Indices, k: int) -> Indices:
        for _ in range(_REFINEMENTS):
            likeliest = self._terms(labels, k).argmax(axis=1)
            if np.array_equal(likeliest, labels):
                break
            labels = likeliest
        return labels

    def refined_score(self, labels: Indices) -> float:
        """The score once rows have moved to their likeliest class: that judges k, not the labels.

        Labels that follow one category exactly never move, so a second try starts from the numbers alone.
        """
        k = int(labels.max()) + 1
        starts = [labels]
        if self.numbers.size:
            starts.append(self._normal_terms(labels, np.bincount(labels)).argmax(axis=1))
        return max(self.score(self._refined(start, k), k) for start in starts)
