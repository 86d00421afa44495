"""The scatter plot and the distance heat map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from agrupa.kernels.jit import Indices, Matrix
from agrupa.methods.base import NOISE
from agrupa.render.plots import labels as short
from agrupa.render.plots.style import (
    GREY,
    INK,
    MOST_IN_LEGEND,
    STYLES,
    add_legend,
    add_title,
    colour,
    for_width,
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


def _name_points(figure: Figure, axes: Axes, points: Matrix, names: list[str]) -> None:
    """Each name goes in the first free corner of its point. One that would cover another is left out."""
    if not names:
        return
    figure.draw_without_rendering()
    frame = axes.get_window_extent()
    taken: list[Bbox] = []
    for name, point in zip(names, points, strict=True):
        for across, up in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            text = axes.annotate(
                name,
                point,
                (3 * across, 3 * up),
                textcoords="offset points",
                fontsize=8,
                ha="left" if across > 0 else "right",
                va="bottom" if up > 0 else "top",
                in_layout=False,
            )
            box = text.get_window_extent()
            if frame.x0 <= box.x0 and box.x1 <= frame.x1 and not any(map(box.overlaps, taken)):
                taken.append(box)
                break
            text.remove()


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
    figure = new_figure(min(7, 2 + 0.4 * len(strips)) if is_strip else for_width(5.4, 3.8))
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
    cross: dict[str, Any] = {
        "marker": "X",
        "color": INK,
        "markeredgecolor": "white",
        "markersize": 10,
        "linestyle": "",
    }
    if 1 < len(clusters) <= 100:
        axes.plot(*centres.T, **cross)
    add_title(figure, view.title)
    axis_names = [short.wrapped(name, for_width(70, 40)) for name in short.labels(view.axis_names, 80)]
    axes.set_xlabel(axis_names[0])
    axes.margins(0.07)
    if not is_strip:
        axes.set_ylabel(axis_names[1])
        axes.grid()
    elif len(clusters) <= MOST_IN_LEGEND:
        ticks = strips if clusters else range(0)
        axes.set_yticks(
            ticks, short.labels(("noise" if strip == NOISE else clusters[strip] for strip in ticks), 20)
        )
        axes.set(ylabel="Cluster" if clusters else "", ylim=(strips.stop - 0.5, strips.start - 0.5))
    keys = [Line2D([], [], label="centre", **cross)]
    if is_noise.any():
        keys.insert(0, Line2D([], [], label="noise", **dot))
    add_legend(figure, clusters, keys)
    _name_points(figure, axes, points, short.labels(names, for_width(24, 16)))
    return figure


def heatmap(
    distances: Matrix, labels: Indices | None, clusters: Sequence[object], names: Sequence[object], title: str
) -> Figure:
    """A square matrix in greys, with a band of the clusters' colours beside it."""
    count = len(distances)
    figure = new_figure(for_width(7.0, 4.4))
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
    names = names if count <= for_width(MOST_NAMED_CELLS, 12) else []
    axes.set_yticks(range(len(names)), short.labels(names, for_width(32, 14)), fontsize=8)
    axes.set_xticks(range(len(names)), short.labels(names, for_width(18, 10)), fontsize=8, rotation=90)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    add_title(figure, title)
    add_legend(figure, clusters)
    return figure
