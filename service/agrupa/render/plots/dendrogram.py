"""The tree, on its side so that names can be read."""

from collections.abc import Callable, Sequence

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.render.plots.style import GREY, INK, add_legend, colour, label, new_figure

_MOST_ROWS = 80
_TOP_BRANCHES = 40


def dendrogram(
    tree: Tree,
    name_of: Callable[[int], object],
    labels: Indices | None,
    clusters: Sequence[object],
    cut: float | None,
) -> Figure:
    count = len(tree.matrix) + 1
    shown = count if count <= _MOST_ROWS else min(max(_TOP_BRANCHES, len(clusters)), _MOST_ROWS)
    steps, tips = range(count - shown, count - 1), [2 * count - 2]
    for step in reversed(steps):
        place = tips.index(count + step)
        tips[place : place + 1] = map(int, tree.matrix[step, :2])

    # Each node's place, height and cluster, which is None where it holds several.
    nodes: dict[int, tuple[float, float, int | None]] = {}
    names, start = [], 0
    for place, tip in enumerate(tips):
        size = 1 if tip < count else int(tree.matrix[tip - count, 3])
        rows, start = tree.layout[0][start : start + size], start + size
        is_pure = labels is not None and (labels[rows] == labels[rows[0]]).all()
        nodes[tip] = place, 0.0, int(labels[rows[0]]) if labels is not None and is_pure else None
        names.append(label(name_of(tip)) if size == 1 else f"({size:,} rows)")
    lines, colours = [], []
    for step in steps:
        left, right = (nodes[int(child)] for child in tree.matrix[step, :2])
        height, cluster = float(tree.matrix[step, 2]), left[2] if left[2] == right[2] else None
        nodes[count + step] = (left[0] + right[0]) / 2, height, cluster
        lines += [
            [(height, left[0]), (height, right[0])],
            *([(low, at), (height, at)] for at, low, _ in (left, right)),
        ]
        colours += [GREY if own is None else colour(own) for own in (cluster, left[2], right[2])]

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
