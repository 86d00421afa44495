"""The tree, on its side so that names can be read."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.render.plots.style import GREY, INK, add_legend, colour, label, new_figure

# Up to this many rows each has a leaf of its own. A larger tree shows its top branches.
_MOST_ROWS = 80
_TOP_BRANCHES = 40


class _Node(NamedTuple):
    """`cluster` is None where a node holds several."""

    place: float
    height: float
    cluster: int | None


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


def dendrogram(
    tree: Tree,
    name_of: Callable[[int], object],
    labels: Indices | None,
    clusters: Sequence[object],
    cut: float | None,
) -> Figure:
    """Branches in their cluster's colour, and a line at the height of the `cut`."""
    count = len(tree.matrix) + 1
    shown = count if count <= _MOST_ROWS else min(max(_TOP_BRANCHES, len(clusters)), _MOST_ROWS)
    steps = range(count - shown, count - 1)
    leaves, _ = tree.layout
    nodes: dict[int, _Node] = {}
    names = []
    start = 0
    for place, tip in enumerate(_tips(tree, steps)):
        size = 1 if tip < count else int(tree.matrix[tip - count, 3])
        nodes[tip] = _Node(place, 0.0, _only_cluster(labels, leaves[start : start + size]))
        names.append(label(name_of(tip)) if size == 1 else f"({size:,} rows)")
        start += size
    lines = []
    colours = []
    for step in steps:
        left, right = (nodes[int(child)] for child in tree.matrix[step, :2])
        height = float(tree.matrix[step, 2])
        merged = _Node(
            (left.place + right.place) / 2, height, left.cluster if left.cluster == right.cluster else None
        )
        nodes[count + step] = merged
        lines.append([(height, left.place), (height, right.place)])
        lines += [[(child.height, child.place), (height, child.place)] for child in (left, right)]
        colours += [GREY if node.cluster is None else colour(node.cluster) for node in (merged, left, right)]

    figure = new_figure(max(2.6, 1.2 + 0.155 * shown))
    axes = figure.subplots()
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.5, capstyle="projecting"))
    top = max(float(tree.heights[steps.start :].max()), cut or 0) or 1.0
    # The top merges of a chain are all of nearly one height, and would blur into a single line.
    lowest = min(float(tree.heights[steps.start :].min()), top if cut is None else cut)
    bottom = lowest - 0.1 * (top - lowest) if shown < count and 0.7 * top < lowest < top else 0
    axes.set(xlim=(bottom, top + 0.04 * (top - bottom)), ylim=(shown - 0.4, -0.6), xlabel="Height")
    axes.set_yticks(range(shown), names, fontsize=8)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    title = "Dendrogram" if shown == count else f"Dendrogram: the top {shown - 1} merges of {count:,} rows"
    if cut is not None:
        axes.axvline(cut, color=INK, linestyle="--", linewidth=1)
        title += f", cut into {len(clusters):,}"
    axes.set_title(title)
    add_legend(figure, clusters)
    return figure
