"""The tree, on its side so that names can be read; and the clustermap, which is the values beside two trees."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.render.plots.branches import Branches, top_branches
from agrupa.render.plots.labels import labels
from agrupa.render.plots.style import INK, add_legend, add_title, for_width, new_figure

# Up to this many rows each has a leaf of its own. A larger tree shows its top branches.
MOST_LEAVES = 300
_TOP_BRANCHES = 40
# In inches, for a name of 8 points.
_LEAF_HEIGHT = 0.15
_MOST_NAMED_COLUMNS = 40
# Colours span this share of the values, so that a few far ones do not pale the rest.
_COLOURED_SHARE = 0.98

NameOf = Callable[[int], object]


def shown_branches(tree: Tree, k: int, row_labels: Indices | None) -> Branches:
    """Every leaf of a small tree; and of a large one, enough branches for its k clusters."""
    count = len(tree.matrix) + 1
    return top_branches(
        tree, count if count <= MOST_LEAVES else min(max(_TOP_BRANCHES, k), MOST_LEAVES), row_labels
    )


def _tip_names(branches: Branches, name_of: NameOf, most: int) -> list[str]:
    names = (name_of(int(rows[0])) if len(rows) == 1 else f"({len(rows):,} rows)" for rows in branches.tips)
    return labels(names, most)


def _name_rows(axes: Axes, names: list[str], is_right: bool = False) -> None:
    """As plain text, which is several times as fast as ticks."""
    axes.set_yticks([])
    edge, side = (1.01, "left") if is_right else (-0.01, "right")
    for place, name in enumerate(names):
        axes.text(edge, place, name, transform=axes.get_yaxis_transform(), ha=side, va="center", fontsize=8)


def dendrogram(
    tree: Tree, name_of: NameOf, row_labels: Indices | None, clusters: Sequence[object], cut: float | None
) -> Figure:
    """Branches in their cluster's colour, and a line at the height of the `cut`."""
    count = len(tree.matrix) + 1
    branches = shown_branches(tree, len(clusters), row_labels)
    shown = len(branches.tips)
    figure = new_figure(max(2.6, 1.2 + _LEAF_HEIGHT * shown))
    axes = figure.subplots()
    axes.add_collection(branches.collection(1.5))
    heights = tree.heights[count - shown :]
    top = max(float(heights.max()), cut or 0) or 1.0
    # The top merges of a chain are all of nearly one height, and would blur into a single line.
    lowest = min(float(heights.min()), top if cut is None else cut)
    bottom = lowest - 0.1 * (top - lowest) if shown < count and 0.7 * top < lowest < top else 0
    axes.set(xlim=(bottom, top + 0.04 * (top - bottom)), ylim=(shown - 0.4, -0.6), xlabel="Height")
    # A tall tree needs its scale at both ends.
    axes.tick_params(axis="x", top=shown > _TOP_BRANCHES, labeltop=shown > _TOP_BRANCHES)
    _name_rows(axes, _tip_names(branches, name_of, for_width(48, 24)))
    axes.spines["left"].set_visible(False)
    title = "Dendrogram" if shown == count else f"Dendrogram: the top {shown - 1} merges of {count:,} rows"
    if cut is not None:
        axes.axvline(cut, color=INK, linestyle="--", linewidth=1)
        title += f", cut into {len(clusters):,}"
    add_title(figure, title)
    add_legend(figure, clusters)
    return figure


def _add_tree(axes: Axes, branches: Branches, is_upright: bool) -> None:
    axes.add_collection(branches.collection(1, is_upright))
    top = 1.03 * max((height for line in branches.lines for height, _ in line), default=0) or 1.0
    count = len(branches.tips)
    if is_upright:
        axes.set(xlim=(-0.5, count - 0.5), ylim=(0, top))
    else:
        axes.set(xlim=(top, 0), ylim=(count - 0.5, -0.5))
    axes.set_axis_off()


def clustermap(
    values: Matrix,
    rows: Branches,
    columns: Branches,
    name_of: NameOf,
    column_names: Sequence[str],
    clusters: Sequence[object],
    title: str,
) -> Figure:
    """`values` has a line for each tip of `rows`, and the columns in their own order."""
    order = [int(tip[0]) for tip in columns.tips]
    names = labels((column_names[place] for place in order), 28) if len(order) <= _MOST_NAMED_COLUMNS else []
    height = max(2.0, _LEAF_HEIGHT * len(values))
    figure = new_figure(height + 1.7 + 0.07 * max(map(len, names), default=0))
    grid = figure.add_gridspec(2, 2, width_ratios=(1, 4), height_ratios=(0.9, height), wspace=0, hspace=0)
    _add_tree(figure.add_subplot(grid[1, 0]), rows, is_upright=False)
    _add_tree(figure.add_subplot(grid[0, 1]), columns, is_upright=True)

    known = values[np.isfinite(values)]
    low, high = np.quantile(known, (1 - _COLOURED_SHARE, _COLOURED_SHARE)) if len(known) else (0, 1)
    if low == high:
        low, high = known.min(), known.max()
    is_signed = low < 0 < high
    if is_signed:
        high = max(high, -low)
        low = -high
    axes = figure.add_subplot(grid[1, 1])
    picture = axes.imshow(
        values[:, order],
        "RdBu_r" if is_signed else "viridis",
        vmin=low,
        vmax=high,
        aspect="auto",
        interpolation="none",
    )
    _name_rows(axes, _tip_names(rows, name_of, 28), is_right=True)
    axes.set_xticks(range(len(names)), names, fontsize=8, rotation=90)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    corner = figure.add_subplot(grid[0, 0])
    corner.set_axis_off()
    figure.colorbar(
        picture, corner.inset_axes((0.05, 0.5, 0.8, 0.18)), orientation="horizontal", extend="both"
    )
    add_title(figure, title)
    add_legend(figure, clusters)
    return figure
