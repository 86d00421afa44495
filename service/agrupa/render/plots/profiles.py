"""Cluster profiles: how far each cluster lies from the whole, on the variables that separate them best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from agrupa.kernels.jit import Vector
from agrupa.render.plots.style import GREY, MOST_IN_LEGEND, add_legend, colour, label, marker, new_figure
from agrupa.schemas.clustering import Profile

# As many as fit on a page.
_MOST_LINES = 20


class _Line(NamedTuple):
    """A number or a level, with every cluster's difference from the whole, in its SDs."""

    name: str
    effects: Vector


def _lines(profiles: list[Profile]) -> list[_Line]:
    count = sum(profile.size for profile in profiles)
    # In population SDs, so that weighted squares add up to the share of the variance explained.
    stretch = (count / max(count - 1, 1)) ** 0.5
    lines = [
        _Line(label(numbers[0].name), stretch * np.array([number.effect for number in numbers]))
        for numbers in zip(*(profile.numeric for profile in profiles), strict=True)
    ]
    for categories in zip(*(profile.categorical for profile in profiles), strict=True):
        by_level = list(zip(*(category.levels for category in categories), strict=True))
        # Of two levels, one says it all.
        for levels in by_level[1:] if len(by_level) == 2 else by_level:
            overall = levels[0].overall_share
            shares = np.array([level.share for level in levels])
            if overall is not None and 0 < overall < 1:
                name = f"{label(categories[0].name, 22)} = {label(levels[0].level, 16)}"
                lines.append(_Line(name, (shares - overall) / (overall * (1 - overall)) ** 0.5))
    return lines


def cluster_profiles(profiles: list[Profile], clusters: Sequence[object]) -> Figure:
    """A line for each of the variables that explain most, with a dot for each cluster."""
    shares = np.array([profile.share for profile in profiles])

    def explained(line: _Line) -> float:
        return float(np.nansum(shares * line.effects**2))

    shown = sorted(_lines(profiles), key=lambda line: -explained(line))[:_MOST_LINES]
    figure = new_figure(max(2.6, 1.3 + 0.3 * len(shown), 0.8 + 0.2 * min(len(clusters), 15)))
    axes = figure.subplots()
    effects = np.array([line.effects for line in shown]).reshape(len(shown), len(profiles))
    largest = np.sort(np.argsort(-shares, kind="stable")[:MOST_IN_LEGEND]).tolist()
    # Each cluster sits a little off the line, so that equal values do not hide each other.
    for cluster, offset in zip(largest, np.linspace(-0.2, 0.2, len(largest) + 2)[1:-1], strict=True):
        axes.plot(
            effects[:, cluster],
            np.arange(len(shown)) + offset,
            marker(cluster),
            color=colour(cluster),
            markersize=7,
            markeredgecolor="white",
            markeredgewidth=0.5,
        )
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(shown)), [f"{line.name}  ({explained(line):.0%})" for line in shown])
    part = f", {len(largest)} largest clusters" if len(largest) < len(profiles) else ""
    axes.set(
        title=f"Profiles, by variance explained{part}", xlabel="Difference from the overall mean, in SDs"
    )
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")
    add_legend(figure, clusters)
    return figure
