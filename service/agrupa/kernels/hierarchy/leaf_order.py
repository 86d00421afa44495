"""The optimal leaf order (Bar-Joseph, Gifford and Jaakkola 2001): the flips of a tree's branches after which the
distances between neighbouring leaves add up to the least.

Rows go by their places in the tree's present order, so the leaves below any node are a run of places.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Matrix, Vector, inline, kernel
from agrupa.parallel import parallel_map, progress, spans

# The steps in one task: about a millisecond.
_TASK_STEPS = 4_000_000


class _Branch(NamedTuple):
    """The leaves from `start` to `stop`. Its second half begins at `middle`; a leaf's is at its `start`."""

    start: int
    middle: int
    stop: int


@inline
def _other_half(start: int, middle: int, stop: int, leaf: int) -> tuple[int, int]:
    """Where an order of a branch can end, if it begins with `leaf`."""
    if stop - start == 1:
        return start, stop
    return (middle, stop) if leaf < middle else (start, middle)


@inline
def _lower(out: Vector, base: float, added: Vector) -> None:
    for i in range(len(out)):
        out[i] = min(out[i], base + added[i])


@kernel
def _join(
    distances: Matrix, paths: Matrix, left: _Branch, right: _Branch, top: int, bottom: int, room: Vector
) -> None:
    """Write the shortest `paths` through both branches, from left leaves `top` to `bottom` to each right leaf."""
    for first in range(top, bottom):
        # The shortest way through the left branch, and on to each leaf of the right.
        room[:] = np.inf
        low, high = _other_half(left.start, left.middle, left.stop, first)
        for last in range(low, high):
            _lower(room, paths[first, last], distances[last, right.start : right.stop])
        paths[first, right.start : right.stop] = np.inf
        for entry in range(right.start, right.stop):
            low, high = _other_half(right.start, right.middle, right.stop, entry)
            _lower(paths[first, low:high], room[entry - right.start], paths[entry, low:high])


def _branches(tree: Tree) -> list[_Branch]:
    """For each node, by SciPy's numbering."""
    leaves, _ = tree.layout
    branches = [_Branch(place, place, place + 1) for place in np.argsort(leaves).tolist()]
    for left, right in tree.matrix[:, :2].astype(int).tolist():
        branches.append(_Branch(branches[left].start, branches[right].start, branches[right].stop))
    return branches


def _fill_paths(distances: Matrix, paths: Matrix, left: _Branch, right: _Branch) -> None:
    width = right.stop - right.start
    steps = width * (right.stop - left.start)

    def join(span: tuple[int, int]) -> None:
        _join(distances, paths, left, right, left.start + span[0], left.start + span[1], np.empty(width))

    count = left.stop - left.start
    parallel_map(join, spans(count, _TASK_STEPS // steps + 1), count * steps / 4)
    own, other = slice(left.start, left.stop), slice(right.start, right.stop)
    paths[other, own] = paths[own, other].T


def _ends(branch: _Branch, leaf: int) -> slice:
    return slice(*_other_half.py_func(*branch, leaf))  # type: ignore[attr-defined]


def optimally_ordered(tree: Tree, distances: Matrix) -> Tree:
    """The same tree with some merges' two sides swapped. `distances` (n, n) are between its leaves, in their order."""
    count = len(distances)
    branches = _branches(tree)
    children = tree.matrix[:, :2].astype(int).tolist()
    paths = np.zeros((count, count))
    for step, (left, right) in enumerate(children):
        progress("leaf order", step / count)
        _fill_paths(distances, paths, branches[left], branches[right])

    matrix = tree.matrix.copy()
    middle = branches[-1].middle
    first, last = divmod(int(paths[:middle, middle:].argmin()), count - middle)
    # Each node, with the leaves that its order begins and ends with.
    waiting = [(2 * count - 2, first, middle + last)]
    while waiting:
        node, first, last = waiting.pop()
        if node < count:
            continue
        before, after = children[node - count][:: 1 if first < last else -1]
        matrix[node - count, :2] = before, after
        exits, entries = _ends(branches[before], first), _ends(branches[after], last)
        lengths = paths[first, exits, None] + distances[exits, entries] + paths[last, entries]
        way_out, way_in = divmod(int(lengths.argmin()), lengths.shape[1])
        waiting += [(before, first, exits.start + way_out), (after, entries.start + way_in, last)]
    return Tree(matrix)
