"""The row that best stands for each cluster."""

import numpy as np

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.matrix import square_matrix
from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.statistics.moments import group_moments, squares_to_centre

MOST_CANDIDATES = 1_000


def sorted_by_cluster(labels: Indices, k: int) -> tuple[Indices, Indices]:
    """The rows in order of their labels, and where each cluster begins, then the end."""
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    return order, np.append(0, np.cumsum(np.bincount(labels, minlength=k)))


def members_of(labels: Indices, k: int) -> list[Indices]:
    order, bounds = sorted_by_cluster(labels, k)
    return np.split(order, bounds[1:-1])


def nearest_to_means(rows: Matrix, labels: Indices, k: int) -> Indices:
    squares = squares_to_centre(rows, labels, group_moments(rows, labels, k))
    return np.array(
        [members[squares[members].argmin()] if len(members) else 0 for members in members_of(labels, k)]
    )


def central_rows(space: Space, labels: Indices, k: int) -> Indices:
    """Each cluster's medoid; in a large cluster, that of evenly spaced members."""

    def medoid(members: Indices) -> int:
        if len(members) <= 2:
            return int(members[0])
        members = members[evenly_spaced(len(members), MOST_CANDIDATES)]
        return int(members[square_matrix(subspace(space, members)).sum(axis=1).argmin()])

    return np.array([medoid(members) for members in members_of(labels, k)])
