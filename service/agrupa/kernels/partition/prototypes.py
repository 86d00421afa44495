"""Each cluster's members, and the row that best stands for it."""

import numpy as np

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.matrix import square_matrix
from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.jit import Indices

# A medoid takes a matrix of distances, which this many members keep to 8 MB.
MOST_CANDIDATES = 1_000


def sorted_by_cluster(labels: Indices, k: int) -> tuple[Indices, Indices]:
    """The rows in order of their labels (n,), and bounds (k + 1,): where each cluster begins, then the end."""
    # NumPy's stable sort is a radix sort on integers of up to 16 bits.
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(labels, minlength=k)))
    return order, bounds


def members_of(labels: Indices, k: int) -> list[Indices]:
    """For each of the k clusters, its rows in order."""
    order, bounds = sorted_by_cluster(labels, k)
    return np.split(order, bounds[1:-1])


def _medoid(space: Space, members: Indices) -> int:
    # Of two members, neither is the more central.
    if len(members) <= 2:
        return int(members[0])
    candidates = members[evenly_spaced(len(members), MOST_CANDIDATES)]
    total_distances = square_matrix(subspace(space, candidates)).sum(axis=1)
    return int(candidates[total_distances.argmin()])


def central_rows(space: Space, labels: Indices, k: int) -> Indices:
    """Each cluster's medoid (k,); in a large cluster, that of evenly spaced members. None may be empty."""
    return np.array([_medoid(space, members) for members in members_of(labels, k)])
