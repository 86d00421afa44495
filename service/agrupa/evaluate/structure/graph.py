"""Each row's nearest rows, and what they say of a clustering."""

from dataclasses import dataclass

import numpy as np

from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.neighbors import nearest, nearest_target
from agrupa.kernels.distances.space import make_space, toward
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector

# A row is isolated if it must reach this many times as far for its neighbours as they must for theirs.
_ISOLATION = 4


@dataclass(frozen=True)
class Graph:
    """Both are rows × neighbours, nearest first."""

    neighbours: IndexMatrix
    distances: Matrix

    @classmethod
    def of(cls, points: Matrix, count: int) -> "Graph":
        """With `count` neighbours, or all other rows if those are fewer."""
        space = make_space(EUCLIDEAN, np.ascontiguousarray(points))
        return cls(*nearest(space, min(count, len(points) - 1), skip_self=True))

    def isolated(self) -> Indices:
        """The rows that lie far out: alone, or in a lump of no more rows than a row has neighbours."""
        reaches = self.distances[:, -1]
        usual = np.maximum(reaches[self.neighbours[:, -1]], np.median(reaches))
        return np.flatnonzero(reaches > _ISOLATION * usual)

    def leaks(self, labels: Indices, count: int) -> Vector:
        """(k,): the share of each cluster's first `count` neighbours that lie in other clusters."""
        leaves = (labels[self.neighbours[:, :count]] != labels[:, None]).mean(axis=1)
        return np.asarray(np.bincount(labels, leaves) / np.maximum(np.bincount(labels), 1))

    def cohesion(self, labels: Indices) -> float:
        """The mean of modularity, which favours many clusters, and assortativity, which favours few (Newman 2003)."""
        theirs = labels[self.neighbours]
        by_chance = np.bincount(labels)[theirs].mean() / len(labels)
        modularity = (theirs == labels[:, None]).mean() - by_chance
        return float(modularity + modularity / max(1 - by_chance, 1e-9)) / 2


def extended(labels: Indices, points: Matrix) -> Indices:
    """Labels for all the points, from those of the first: each other row takes its nearest row's."""
    count = len(labels)
    if count == len(points):
        return labels
    found, _ = nearest_target(toward(make_space(EUCLIDEAN, points[count:]), points[:count]))
    return np.append(labels, labels[found])
