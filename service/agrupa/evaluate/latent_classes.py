"""Judging clusters on mixed tables by a mixture: ICL (Biernacki, Celeux and Govaert 2000).

Splitting rows by one category gains exactly what the extra labels cost, so clusters that only repeat a
category earn nothing here, though they have a fine silhouette.
"""

import numpy as np

from agrupa.evaluate.embedding import Embedding
from agrupa.kernels.duplicates import first_equal_row
from agrupa.kernels.jit import Indices, Matrix, indices
from agrupa.kernels.mixture.em import Observations
from agrupa.kernels.mixture.floors import column_steps
from agrupa.kernels.mixture.maximisation import maximise
from agrupa.kernels.mixture.model import TIED, Layout, Limits, Parameters, derive

# Enough for a score that is an average over rows.
MOST_ROWS = 2_000
_REFINEMENTS = 6
# Priors, as rows that every class has already: of each level, and at the shared scale.
_LEVEL_PRIOR = 0.1
_SCALE_PRIOR = 2
# Of a standardised column.
_LEAST_VARIANCE = 1e-6


def _level_codes(indicators: Matrix) -> Indices:
    """Numbers from 0 for the distinct rows."""
    _, codes = np.unique(first_equal_row(np.ascontiguousarray(indicators)), return_inverse=True)
    return codes


class LatentClasses:
    """A tied mixture fitted to labels, in which each class then has a scale of its own."""

    def __init__(self, embedding: Embedding) -> None:
        numbers = embedding.points[:, embedding.numeric]
        numbers = numbers[:, np.ptp(numbers, axis=0) > 0]
        numbers = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
        width = numbers.shape[1]
        # Each value is blurred by this variance, so that a class gains little by holding one step of a column.
        self.blur = np.square(column_steps(numbers)) / 4 + _LEAST_VARIANCE
        codes = [_level_codes(embedding.points[:, columns]) for columns in embedding.categories]
        starts = np.cumsum([0, *(own.max() + 1 for own in codes)])
        layout = Layout(np.arange(width), width + np.arange(len(codes)), np.ones(len(codes)), starts)
        self.observations = Observations(np.ascontiguousarray(np.column_stack([numbers, *codes])), layout)
        self.limits = Limits(TIED, self.blur, indices(width, 1))

    def _fitted(self, labels: Indices, k: int) -> Parameters:
        layout = self.observations.layout
        width = len(self.blur)
        parameters = Parameters.blank(layout, k, is_correlated=True)
        sums = self.observations.sums(parameters, labels)
        products = sums.moments[:, :, 1:]
        if width:
            products += sums.sizes[:, None, None] * np.diag(self.blur)
        maximise(sums, layout, self.limits, _LEVEL_PRIOR, parameters)
        if not width:
            return parameters
        precision = parameters.precisions[0]
        scatters = np.tril(products - sums.moments[:, :, :1] * parameters.means[:, None, :])
        # The lower triangle stands for the upper one too.
        squares = (scatters * (precision * (2 - np.eye(width)))).sum(axis=(1, 2))
        scales = (squares + _SCALE_PRIOR * width) / ((sums.sizes + _SCALE_PRIOR) * width)
        blurred = self.blur @ np.diag(precision)
        parameters.roots[:] /= np.sqrt(scales)[:, None, None]
        derive(parameters)
        parameters.log_peaks[:] -= blurred / scales / 2
        return parameters

    def score(self, labels: Indices, k: int) -> float:
        """The log-likelihood for each row, less BIC's penalty."""
        layout = self.observations.layout
        (own,) = self.observations.sums(self._fitted(labels, k), labels).log_likelihood
        parameters = k * (2 + len(layout.numbers) + layout.starts[-1] - len(layout.categories))
        return float((own - parameters * np.log(len(labels)) / 2) / len(labels))

    def _refined(self, labels: Indices, k: int) -> Indices:
        for _ in range(_REFINEMENTS):
            likeliest = self.observations.posterior(self._fitted(labels, k)).labels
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
        if len(self.blur):
            by_numbers = self._fitted(labels, k)
            by_numbers.log_levels[:] = 0
            by_numbers.log_peaks[:] -= np.log(by_numbers.shares)
            starts.append(self.observations.posterior(by_numbers).labels)
        return max(self.score(self._refined(start, k), k) for start in starts)
