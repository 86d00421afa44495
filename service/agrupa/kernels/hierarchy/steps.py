"""The textbook view of a tree: the reduced distance matrix after each merge."""

from collections.abc import Iterator

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.matrix import square_matrix
from agrupa.kernels.distances.space import Space
from agrupa.kernels.hierarchy.linkages import GEOMETRIC, LINKAGES, second_share, to_merged
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Matrix, Vector, kernel


@kernel
def _merge(matrix: Matrix, sizes: Vector, linkage: int, a: int, b: int) -> None:
    share, between, merged = second_share(linkage, sizes[a], sizes[b]), matrix[a, b], sizes[a] + sizes[b]
    for other in range(len(matrix)):
        distance = to_merged(
            linkage, matrix[a, other], matrix[b, other], between, share, merged, sizes[other]
        )
        matrix[a, other] = matrix[other, a] = distance
    matrix[a, a], sizes[a] = 0.0, merged


def reduced_matrices(space: Space, tree: Tree, linkage: str) -> Iterator[tuple[list[list[int]], Matrix]]:
    """After each merge: the members of each cluster, by first row, and the distances between clusters."""
    squared = linkage in GEOMETRIC and space.kind != SQUARES
    matrix, sizes = square_matrix(space) ** (2 if squared else 1), np.ones(space.targets)
    members = {row: [row] for row in range(space.targets)}
    first_rows = list(members)
    for left, right in tree.matrix[:, :2].astype(int).tolist():
        a, b = sorted((first_rows[left], first_rows[right]))
        _merge(matrix, sizes, LINKAGES[linkage], a, b)
        members[a] = sorted(members[a] + members.pop(b))
        first_rows.append(a)
        reduced = matrix[np.ix_(list(members), list(members))]
        yield list(members.values()), np.sqrt(reduced) if squared else reduced
