"""The textbook view of a tree: the reduced distance matrix after each merge."""

from collections.abc import Iterator

import numpy as np

from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.matrix import square_matrix
from agrupa.kernels.distances.space import Space
from agrupa.kernels.hierarchy.linkages import GEOMETRIC, LINKAGES, lance_williams, share_of_second
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Matrix, Vector, kernel


@kernel
def _merge(matrix: Matrix, sizes: Vector, linkage: int, a: int, b: int) -> None:
    """Give row and column `a` the distances to a ∪ b."""
    share = share_of_second(linkage, sizes[a], sizes[b])
    between = matrix[a, b]
    merged_size = sizes[a] + sizes[b]
    for other in range(len(matrix)):
        to_a = matrix[a, other]
        to_b = matrix[b, other]
        distance = lance_williams(linkage, to_a, to_b, between, share, merged_size, sizes[other])
        matrix[a, other] = distance
        matrix[other, a] = distance
    matrix[a, a] = 0.0
    sizes[a] = merged_size


def reduced_matrices(space: Space, tree: Tree, linkage: str) -> Iterator[tuple[list[list[int]], Matrix]]:
    """After each merge: the members of the m clusters, in order of first row, and their distances (m × m)."""
    needs_squaring = linkage in GEOMETRIC and space.kind != SQUARES
    matrix = square_matrix(space)
    if needs_squaring:
        matrix **= 2
    sizes = np.ones(space.targets)
    members = {row: [row] for row in range(space.targets)}
    # By node of the tree: the leaves, and then one for each merge.
    first_rows = list(members)
    for left, right in tree.matrix[:, :2].astype(int).tolist():
        a, b = sorted((first_rows[left], first_rows[right]))
        _merge(matrix, sizes, LINKAGES[linkage], a, b)
        members[a] = sorted(members[a] + members.pop(b))
        first_rows.append(a)
        reduced = matrix[np.ix_(list(members), list(members))]
        if needs_squaring:
            reduced = np.sqrt(reduced)
        yield list(members.values()), reduced
