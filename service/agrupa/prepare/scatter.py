"""The centres and the covariance of a dataset's coded rows, each repeated by its weight."""

import numpy as np

from agrupa.context import reserve
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.linear_algebra import stack_roots, within_root
from agrupa.kernels.statistics.moments import Moments
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.centres import harmless_centre, merge_probes, probe_of
from agrupa.prepare.dataset import Dataset


def coded_moments(dataset: Dataset) -> Moments:
    """1 × coded columns."""
    return dataset.moments_of(lambda batch: batch.coded)


def coded_centre(dataset: Dataset, usual: Vector, moments: Moments) -> Vector:
    """The `usual` centre of each coded column, or another where that would cost its values their digits."""
    probe = dataset.reduce(lambda batch: probe_of(batch.coded, batch.rows), merge_probes, "means")
    return harmless_centre(usual, probe, moments)


def merge_roots(first: Matrix, second: Matrix) -> Matrix:
    """The root of the sums of squares and products of two batches together."""
    return stack_roots([first, second])


def scatter_root(dataset: Dataset, advice: str) -> Matrix:
    """R with RᵀR the sample covariance. `advice` is the way out if it takes too much memory."""
    moments = coded_moments(dataset)

    def root_of(batch: Batch) -> Matrix:
        with reserve(costs.decomposition(len(batch), batch.coded.shape[1], advice)):
            return within_root(batch.coded, np.zeros(len(batch), np.int64), moments, batch.weights)

    root = dataset.reduce(root_of, merge_roots, "covariance")
    if dataset.weighing:
        root = root * np.sqrt(dataset.weighing.to_repeats)
    return np.asarray(root / np.sqrt(max(moments.size[0, 0] - 1, 1)))
