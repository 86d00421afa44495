"""Cluster profiles: how far each cluster lies from the whole, on the variables that separate them best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agrupa.kernels.jit import Matrix, Vector
from agrupa.render.plots.labels import labels, wrapped
from agrupa.render.plots.style import (
    GREY,
    INK,
    MOST_IN_LEGEND,
    add_legend,
    add_title,
    colour,
    for_width,
    is_narrow,
    marker,
    new_figure,
)
from agrupa.schemas.clustering import Profile

# As many as fit on a page.
_MOST_LINES = 16
# More dots would hide each other, so more clusters get a grid of colours.
_MOST_DOTS = 4
# In SDs. Colours go no further, so that one far cluster does not pale the rest.
_FULL_COLOUR = 2.0
_MEANING = "Difference from the overall mean, in SDs"


class _Line(NamedTuple):
    """A number or a level, with every cluster's difference from the whole, in its SDs."""

    name: str
    effects: Vector


def _lines(profiles: list[Profile]) -> list[_Line]:
    count = sum(profile.size for profile in profiles)
    # In population SDs, so that weighted squares add up to the share of the variance explained.
    stretch = (count / max(count - 1, 1)) ** 0.5
    lines = [
        _Line(numbers[0].name, stretch * np.array([number.effect for number in numbers], float))
        for numbers in zip(*(profile.numeric for profile in profiles), strict=True)
    ]
    for categories in zip(*(profile.categorical for profile in profiles), strict=True):
        name = categories[0].name
        if categories[0].scale:
            lines.append(_Line(name, np.array([category.effect for category in categories], float)))
            continue
        by_level = list(zip(*(category.levels for category in categories), strict=True))
        # Of two levels, one says it all.
        for levels in by_level[1:] if len(by_level) == 2 else by_level:
            overall = levels[0].overall_share
            shares = np.array([level.share for level in levels])
            if overall is not None and 0 < overall < 1:
                lines.append(
                    _Line(
                        f"{name} = {levels[0].level}", (shares - overall) / (overall * (1 - overall)) ** 0.5
                    )
                )
    return lines


def _as_dots(axes: Axes, effects: Matrix) -> None:
    count, k = effects.shape
    # Each cluster has a lane of its own, so that equal values do not hide each other.
    for cluster in range(k):
        lanes = np.arange(count) + 0.21 * (cluster - (k - 1) / 2)
        axes.plot(effects[:, cluster], lanes, marker(cluster), color=colour(cluster), markersize=6)
    for line in range(0, count, 2):
        axes.axhspan(line - 0.5, line + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    axes.axvline(0, color=GREY, linewidth=0.8)


def _as_grid(figure: Figure, axes: Axes, effects: Matrix, names: Sequence[object], row_height: float) -> None:
    count, k = effects.shape
    picture = axes.imshow(
        effects, "RdBu_r", vmin=-_FULL_COLOUR, vmax=_FULL_COLOUR, aspect="auto", interpolation="none"
    )
    if k <= for_width(14, 0):
        for (line, cluster), effect in np.ndenumerate(effects):
            ink = "white" if abs(effect) > 0.6 * _FULL_COLOUR else INK
            if np.isfinite(effect):
                axes.text(cluster, line, f"{effect:z.1f}", ha="center", va="center", fontsize=8, color=ink)
    short = labels(names, 16)
    is_turned = k * (max(map(len, short)) + 1) > for_width(72, 24)
    axes.set_xticks(range(k), short, fontsize=8, rotation=90 * is_turned)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_xlabel("Cluster")
    axes.xaxis.set_label_position("top")
    axes.spines[:].set_visible(False)
    bar = figure.colorbar(
        picture, ax=axes, location="bottom", extend="both", aspect=35, pad=0.15 / (count * row_height)
    )
    bar.set_label(wrapped(_MEANING, for_width(60, 26)))


def cluster_profiles(profiles: list[Profile], clusters: Sequence[object]) -> Figure:
    """A line for each of the variables that explain most, with a dot or a coloured cell for each cluster."""
    shares = np.array([profile.share for profile in profiles])

    def explained(line: _Line) -> float:
        return float(np.nansum(shares * line.effects**2))

    shown = sorted(_lines(profiles), key=lambda line: -explained(line))[:_MOST_LINES]
    largest = np.sort(np.argsort(-shares, kind="stable")[: for_width(2 * MOST_IN_LEGEND, MOST_IN_LEGEND)])
    effects = np.array([line.effects for line in shown]).reshape(len(shown), len(profiles))[:, largest]
    is_grid = len(profiles) > _MOST_DOTS and bool(shown)
    width = for_width(40, 15 if len(largest) > 12 else 20)
    short = labels((line.name for line in shown), (3 if is_narrow() else 2) * width - 12)
    names = [
        wrapped(f"{name} ({explained(line):.0%})", width) for name, line in zip(short, shown, strict=True)
    ]
    text_lines = max((name.count("\n") + 1 for name in names), default=1)
    row_height = max(0.1 + 0.14 * text_lines, 0.26 if is_grid else 0.42)
    figure = new_figure(for_width(1.1, 1.4) + 0.7 * is_grid + row_height * max(len(shown), 2))
    axes = figure.subplots()
    if is_grid:
        _as_grid(figure, axes, effects, [clusters[place] for place in largest], row_height)
    else:
        _as_dots(axes, effects)
        axes.set_xlabel(wrapped(_MEANING, for_width(60, 26)))
        add_legend(figure, clusters)
    axes.set_yticks(range(len(shown)), names, fontsize=for_width(9, 8))
    axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    part = f", {len(largest)} largest clusters" if len(largest) < len(profiles) else ""
    add_title(figure, f"Profiles, by variance explained{part}")
    return figure
