"""Clusters that hold only a few outlying rows."""

import numpy as np

from agrupa.kernels.jit import Indices


def tiny_clusters(labels: Indices) -> Indices:
    """Clusters of a few rows, where others are far larger."""
    sizes, count = np.bincount(labels), len(labels)
    few = max(min(0.04 * count, 10), 0.002 * count, 1)
    return np.flatnonzero((sizes > 0) & (sizes <= few) & (12 * sizes <= sizes.max()))


def outlying_rows(labels: Indices) -> Indices:
    return np.flatnonzero(np.isin(labels, tiny_clusters(labels)))
