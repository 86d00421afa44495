"""Checking a linkage matrix that the caller made."""

from typing import Any

import numpy as np

from agrupa.errors import OptionError
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Matrix


def checked_tree(matrix: Matrix, count: int) -> Tree:
    """A caller's linkage matrix, if it is a valid tree over `count` rows."""

    def refusal(fault: str, faulty: Any = None) -> OptionError:
        place = "" if faulty is None else f", unlike its row {int(faulty.argmax())}"
        return OptionError(f"`linkage_matrix` must {fault}{place}.", option="linkage_matrix")

    if matrix.shape != (count - 1, 4):
        raise refusal(f"have {count - 1:,} rows of 4 numbers for {count:,} rows of data")
    if (faulty := ~((matrix >= 0) & (matrix <= 1e300)).all(axis=1)).any():
        raise refusal("hold finite numbers that are not negative", faulty)
    children = matrix[:, :2]
    if (
        faulty := ((children % 1 != 0) | (children >= count + np.arange(count - 1)[:, None])).any(axis=1)
    ).any():
        raise refusal("join only clusters that exist by then, numbered from 0 as in SciPy", faulty)
    nodes = children.astype(np.int64)
    if (faulty := (np.bincount(nodes.ravel())[nodes] > 1).any(axis=1)).any():
        raise refusal("join each cluster once", faulty)
    if (faulty := np.append(np.ones(count), matrix[:, 3])[nodes].sum(axis=1) != matrix[:, 3]).any():
        raise refusal("give the size of each merged cluster in its last column", faulty)
    return Tree(np.ascontiguousarray(matrix))
