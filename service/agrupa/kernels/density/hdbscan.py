"""HDBSCAN's clusters (Campello, Moulavi and Sander 2013): the condensed tree, and its excess of mass.

Density is one over height. Going down the tree, a cluster sheds the branches that are too small to be clusters,
until it splits into two that are large enough, or nothing is left.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.hierarchy.tree import Tree, node_size
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel

NOISE = -1
# The density of a node that has not been shed.
_ATTACHED = -1.0


class _Condensed(NamedTuple):
    """Cluster 0 is the root, and a cluster comes after its parent."""

    # By node of the tree: the last cluster that it belongs to, and the density at which it is shed from that.
    clusters: Indices
    shed_at: Vector
    # By cluster:
    parents: Indices
    births: Vector
    deaths: Vector
    masses: Vector  # over its rows, how far above its birth each stays in it


class Selected(NamedTuple):
    """By row. Labels are NOISE, or numbers with gaps between them."""

    labels: Indices
    strengths: Vector  # from 0 to 1, as scikit-learn's `probabilities_`
    heights: Vector  # at which the row is shed


@inline
def _leave(condensed: _Condensed, cluster: int, size: int, density: float) -> None:
    condensed.masses[cluster] += (density - condensed.births[cluster]) * size
    condensed.deaths[cluster] = density


@kernel
def _condense(matrix: Matrix, min_cluster_size: int, condensed: _Condensed) -> int:
    """Fill `condensed` from a linkage matrix. Returns the number of clusters."""
    count = len(matrix) + 1
    made = 1
    for step in range(count - 2, -1, -1):
        node = count + step
        cluster = condensed.clusters[node]
        children = (int(matrix[step, 0]), int(matrix[step, 1]))
        density = 1 / matrix[step, 2] if matrix[step, 2] > 0 else np.inf
        splits = min(node_size(matrix, children[0]), node_size(matrix, children[1])) >= min_cluster_size
        for child in children:
            size = node_size(matrix, child)
            condensed.clusters[child] = cluster
            if condensed.shed_at[node] != _ATTACHED:
                condensed.shed_at[child] = condensed.shed_at[node]
            elif splits:
                _leave(condensed, cluster, size, density)
                condensed.clusters[child] = made
                condensed.parents[made] = cluster
                condensed.births[made] = density
                made += 1
            elif size < min_cluster_size:
                _leave(condensed, cluster, size, density)
                condensed.shed_at[child] = density
    return made


@kernel
def _select(parents: Indices, masses: Vector, below: Vector, chosen: Indices) -> None:
    """Give each cluster the chosen one that holds it, if any. `below` is room for the best mass under each."""
    for cluster in range(len(chosen) - 1, 0, -1):
        if below[cluster] > masses[cluster]:
            below[parents[cluster]] += below[cluster]
        else:
            below[parents[cluster]] += masses[cluster]
            chosen[cluster] = cluster
    for cluster in range(1, len(chosen)):
        if chosen[parents[cluster]] != NOISE:
            chosen[cluster] = chosen[parents[cluster]]


def excess_of_mass(tree: Tree, min_cluster_size: int) -> Selected:
    """The disjoint clusters, of 2 rows or more, with the most mass in all. The root is never one."""
    count = len(tree.matrix) + 1
    most = 2 * (count // min_cluster_size) + 1
    condensed = _Condensed(
        clusters=indices(2 * count - 1),
        shed_at=np.full(2 * count - 1, _ATTACHED),
        parents=indices(most),
        births=np.zeros(most),
        deaths=np.zeros(most),
        masses=np.zeros(most),
    )
    made = _condense(tree.matrix, min_cluster_size, condensed)
    chosen = indices(made, NOISE)
    _select(condensed.parents, condensed.masses, np.zeros(made), chosen)

    labels = chosen[condensed.clusters[:count]]
    densities = condensed.shed_at[:count]
    deaths = condensed.deaths[labels]
    is_member = labels != NOISE
    strengths = np.divide(
        densities, deaths, out=is_member.astype(float), where=is_member & (densities < deaths)
    )
    return Selected(labels, strengths, 1 / densities)
