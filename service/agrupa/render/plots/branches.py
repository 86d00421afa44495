"""A tree as lines to draw: all of it, or its top branches."""

from typing import NamedTuple

from matplotlib.collections import LineCollection

from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.render.plots.style import GREY, colour

_Point = tuple[float, float]


class _Node(NamedTuple):
    """`cluster` is None where a node holds several."""

    place: float
    height: float
    cluster: int | None


class Branches(NamedTuple):
    """`tips` has the rows at the end of each branch, in order. The `lines` run through (height, place) points."""

    tips: list[Indices]
    lines: list[list[_Point]]
    colours: list[str]

    def collection(self, width: float, is_upright: bool = False) -> LineCollection:
        """For axes with the height across or, if it `is_upright`, upward."""
        lines = [[point[::-1] for point in line] for line in self.lines] if is_upright else self.lines
        return LineCollection(lines, colors=self.colours, linewidths=width, capstyle="projecting")


def _tips(tree: Tree, steps: range) -> list[int]:
    """The nodes that the last merges, `steps`, join, in leaf order."""
    count = len(tree.matrix) + 1
    tips = [2 * count - 2]
    for step in reversed(steps):
        place = tips.index(count + step)
        tips[place : place + 1] = map(int, tree.matrix[step, :2])
    return tips


def _only_cluster(labels: Indices | None, rows: Indices) -> int | None:
    if labels is None or (labels[rows] != labels[rows[0]]).any():
        return None
    return int(labels[rows[0]])


def top_branches(tree: Tree, shown: int, labels: Indices | None = None) -> Branches:
    """The merges that join the last `shown` clusters. One within a cluster of `labels` has its colour."""
    count = len(tree.matrix) + 1
    steps = range(count - shown, count - 1)
    leaves, _ = tree.layout
    branches = Branches([], [], [])
    nodes: dict[int, _Node] = {}
    start = 0
    for place, tip in enumerate(_tips(tree, steps)):
        size = 1 if tip < count else int(tree.matrix[tip - count, 3])
        branches.tips.append(leaves[start : start + size])
        nodes[tip] = _Node(place, 0.0, _only_cluster(labels, branches.tips[-1]))
        start += size
    for step in steps:
        left, right = (nodes[int(child)] for child in tree.matrix[step, :2])
        height = float(tree.matrix[step, 2])
        merged = _Node(
            (left.place + right.place) / 2, height, left.cluster if left.cluster == right.cluster else None
        )
        nodes[count + step] = merged
        branches.lines.append([(height, left.place), (height, right.place)])
        branches.lines.extend([(child.height, child.place), (height, child.place)] for child in (left, right))
        branches.colours.extend(
            GREY if node.cluster is None else colour(node.cluster) for node in (merged, left, right)
        )
    return branches
