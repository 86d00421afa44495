"""The scatter plot and the distance heat map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agrupa.kernels.jit import Indices, Matrix
from agrupa.methods.base import NOISE
from agrupa.render.plots.style import (
    GREY,
    INK,
    MOST_IN_LEGEND,
    STYLES,
    add_legend,
    colour,
    label,
    marker,
    new_figure,
)

# More names would run into each other.
MOST_NAMED_POINTS = 30
MOST_NAMED_CELLS = 40


@dataclass(frozen=True)
class Projection:
    """Rows and cluster centres on one axis or two."""

    points: Matrix
    centres: Matrix
    axis_names: list[str]
    title: str


def scatter(view: Projection, labels: Indices, clusters: Sequence[object], names: Sequence[object]) -> Figure:
    """A dot for each row and a cross for each centre. Rows in no cluster are grey.

    On one axis, each cluster has a strip of its own.
    """
    is_noise = labels == NOISE
    points = view.points
    centres = view.centres
    is_strip = len(view.axis_names) == 1
    if is_strip:
        # The golden ratio spreads rows evenly across their cluster's band.
        spread = (np.arange(len(points)) * 0.618034 % 1 - 0.5) * 0.6
        points = np.column_stack([points, labels + spread])
        centres = np.column_stack([centres, np.arange(len(centres))])
    strips = range(NOISE if is_noise.any() else 0, len(centres))
    figure = new_figure(min(7, 2 + 0.4 * len(strips)) if is_strip else 5.6)
    axes = figure.subplots()
    # Dots shrink as they crowd.
    size = float(np.clip(70 / len(points) ** 0.42, 2.4, 7))
    dot: dict[str, Any] = {"marker": "o", "color": GREY, "markeredgewidth": 0, "linestyle": ""}
    if is_noise.any():
        axes.plot(*points[is_noise].T, markersize=size, alpha=0.6, **dot)
    for style in np.unique(labels[~is_noise] % STYLES).tolist():
        own = points[~is_noise & (labels % STYLES == style)]
        axes.plot(
            *own.T,
            marker(style),
            color=colour(style),
            markersize=size if len(own) > 10 else 7,
            markeredgewidth=0,
            alpha=0.75,
        )
    for name, point in zip(names, points, strict=False):
        axes.annotate(label(name, 20), point, (4, 4), textcoords="offset points", fontsize=7.5)
    cross: dict[str, Any] = {
        "marker": "X",
        "color": INK,
        "markeredgecolor": "white",
        "markersize": 10,
        "linestyle": "",
    }
    if 1 < len(clusters) <= 100:
        axes.plot(*centres.T, **cross)
    axes.set(title=view.title, xlabel=label(view.axis_names[0], 70))
    axes.margins(0.07)
    if not is_strip:
        axes.set_ylabel(label(view.axis_names[1], 60))
        axes.grid()
    elif len(clusters) <= MOST_IN_LEGEND:
        ticks = strips if clusters else range(0)
        axes.set_yticks(ticks, ["noise" if strip == NOISE else label(clusters[strip], 20) for strip in ticks])
        axes.set(ylabel="Cluster" if clusters else "", ylim=(strips.stop - 0.5, strips.start - 0.5))
    keys = [Line2D([], [], label="centre", **cross)]
    if is_noise.any():
        keys.insert(0, Line2D([], [], label="noise", **dot))
    add_legend(figure, clusters, keys)
    return figure


def heatmap(
    distances: Matrix, labels: Indices | None, clusters: Sequence[object], names: Sequence[object], title: str
) -> Figure:
    """A square matrix in greys, with a band of the clusters' colours beside it."""
    count = len(distances)
    figure = new_figure(7.4)
    axes = figure.subplots()
    picture = axes.imshow(distances, cmap="Greys_r", interpolation="none", vmin=0, aspect="auto")
    figure.colorbar(picture, ax=axes, label="Distance", shrink=0.5, location="bottom", pad=0.02)
    if labels is not None:
        band = np.array([[to_rgb(colour(cluster))] for cluster in labels.tolist()])
        thickness = 0.03 * count
        axes.imshow(
            band,
            extent=(-0.5 - 1.3 * thickness, -0.5 - 0.3 * thickness, count - 0.5, -0.5),
            interpolation="none",
            aspect="auto",
        )
        axes.set_xlim(-0.5 - 1.3 * thickness, count - 0.5)
    axes.set_yticks(range(len(names)), [label(name) for name in names], fontsize=7.5)
    axes.set_xticks(range(len(names)), [label(name, 18) for name in names], fontsize=7.5, rotation=90)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(title)
    add_legend(figure, clusters)
    return figure
