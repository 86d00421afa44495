"""Checking a linkage matrix that the caller made."""

import numpy as np
from numpy.typing import NDArray

from agrupa.errors import OptionError
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Matrix

# Sums of heights stay finite below this.
_LARGEST_HEIGHT = 1e300


def _require_of_each_row(holds: NDArray[np.bool_] | np.bool_, rule: str) -> None:
    if not holds.all():
        raise OptionError(
            f"`linkage_matrix` must {rule}, unlike its row {int(holds.argmin())}.", option="linkage_matrix"
        )


def checked_tree(matrix: Matrix, count: int) -> Tree:
    """A caller's linkage matrix, if it is a valid tree over `count` rows."""
    if matrix.shape != (count - 1, 4):
        raise OptionError(
            f"`linkage_matrix` must have {count - 1:,} rows of 4 numbers for {count:,} rows of data.",
            option="linkage_matrix",
        )
    is_in_range = (matrix >= 0) & (matrix <= _LARGEST_HEIGHT)
    _require_of_each_row(is_in_range.all(axis=1), "hold finite numbers that are not negative")
    children = matrix[:, :2]
    exists = (children % 1 == 0) & (children < count + np.arange(count - 1)[:, None])
    _require_of_each_row(
        exists.all(axis=1), "join only clusters that exist by then, numbered from 0 as in SciPy"
    )
    nodes = children.astype(np.int64)
    _require_of_each_row((np.bincount(nodes.ravel())[nodes] == 1).all(axis=1), "join each cluster once")
    sizes = np.append(np.ones(count), matrix[:, 3])
    _require_of_each_row(
        sizes[nodes].sum(axis=1) == matrix[:, 3], "give the size of each merged cluster in its last column"
    )
    return Tree(np.ascontiguousarray(matrix))
