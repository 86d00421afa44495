"""Judging clusters on mixed tables, by the likelihood of a latent class model (ICL; Biernacki and others).

Splitting rows by one category gains exactly what the extra labels cost, so clusters that only repeat a
category earn nothing here, though they have a fine silhouette.
"""

import numpy as np

from agrupa.evaluate.references import Material
from agrupa.kernels.duplicates import first_equal_row
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.statistics.moments import group_moments

_REFINEMENTS = 6


class Mixture:
    def __init__(self, material: Material) -> None:
        numbers = material.points[:, material.numeric]
        numbers = numbers[:, np.ptp(numbers, axis=0) > 0]
        self.numbers = np.ascontiguousarray((numbers - numbers.mean(axis=0)) / numbers.std(axis=0))
        # A class must not gain without bound by holding one value of a stepped column.
        steps = [np.median(np.diff(np.unique(column))) for column in self.numbers.T]
        self.least_variance = np.square(steps) / 4 + 1e-6
        firsts = (first_equal_row(np.ascontiguousarray(material.points[:, c])) for c in material.categories)
        self.codes = [np.unique(first, return_inverse=True)[1] for first in firsts]

    def _normal_terms(self, labels: Indices, sizes: Indices) -> Matrix:
        """The classes share a covariance, each up to a scale of its own."""
        count, width = self.numbers.shape
        means = np.nan_to_num(group_moments(self.numbers, labels, len(sizes)).mean)
        residuals = self.numbers - means[labels]
        root = np.linalg.cholesky(residuals.T @ residuals / count + np.diag(self.least_variance))
        whiten = np.linalg.inv(root).T
        rows, centres = self.numbers @ whiten, means @ whiten
        squares = np.square(rows).sum(axis=1)[:, None] - 2 * rows @ centres.T + np.square(centres).sum(axis=1)
        floor = float(self.least_variance @ np.square(whiten).sum(axis=1))
        own = np.bincount(labels, squares[np.arange(count), labels] + floor, len(sizes))
        scales = (own + 2 * width) / ((sizes + 2) * width)
        return np.asarray(
            -((squares + floor) / scales + width * np.log(scales)) / 2 - np.log(np.diag(root)).sum()
        )

    def _terms(self, labels: Indices, k: int) -> Matrix:
        """The log-likelihood of each row and class together."""
        sizes = np.bincount(labels, minlength=k)
        terms = np.tile(np.log((sizes + 1e-9) / len(labels)), (len(labels), 1))
        for codes in self.codes:
            counts = np.bincount(codes * k + labels, minlength=(codes.max() + 1) * k).reshape(-1, k) + 0.1
            terms += np.log(counts / counts.sum(axis=0))[codes]
        return terms + self._normal_terms(labels, sizes) if self.numbers.size else terms

    def score(self, labels: Indices, k: int) -> float:
        """The log-likelihood for each row, less BIC's penalty."""
        own = self._terms(labels, k)[np.arange(len(labels)), labels]
        parameters = k * (2 + self.numbers.shape[1] + sum(int(codes.max()) for codes in self.codes))
        return float(own.mean() - parameters * np.log(len(labels)) / 2 / len(labels))

    def refined_score(self, labels: Indices) -> float:
        """The score once rows have moved to their likeliest class: that judges k, not the labels.

        Labels that follow one category exactly never move, so a second try starts from the numbers alone.
        """
        k, scores = int(labels.max()) + 1, []
        by_numbers = (
            [self._normal_terms(labels, np.bincount(labels)).argmax(axis=1)] if self.numbers.size else []
        )
        for start in (labels, *by_numbers):
            for _ in range(_REFINEMENTS):
                before, start = start, self._terms(start, k).argmax(axis=1)
                if np.array_equal(start, before):
                    break
            scores.append(self.score(start, k))
        return max(scores)
