"""The silhouette plot, and the curves for choosing k."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.jit import Indices, Vector
from agrupa.kernels.partition.prototypes import members_of
from agrupa.render.plots import labels as short
from agrupa.render.plots.style import GREY, INK, add_title, colour, for_width, is_narrow, new_figure
from agrupa.schemas.clustering import SweepEntry

# More bands would have no room for their names, and more steps would be finer than a pixel.
_MOST_BANDS = 30
_STEPS = 1_500


def silhouette(widths: Vector, labels: Indices, clusters: Sequence[object], sizes: Indices) -> Figure:
    """`sizes` are those of the whole clusters, of which `widths` may be a sample."""
    groups = [(cluster, rows) for cluster, rows in enumerate(members_of(labels, len(clusters))) if len(rows)]
    shown = sorted(sorted(groups, key=lambda group: -len(group[1]))[:_MOST_BANDS], key=lambda group: group[0])
    count = sum(len(rows) for _, rows in shown)
    figure = new_figure(max(3.6, 1.4 + 0.3 * len(shown)))
    axes = figure.subplots()
    # Small clusters get room for their names.
    least = count / len(shown) / (1 if len(shown) > 8 else 2.5)
    gap = count / len(shown) / 12
    cluster_names = short.labels(clusters, 20)
    gap_in_name = "\n" if is_narrow() and max(map(len, cluster_names)) > 3 else "  "
    ticks = []
    names = []
    top = 0.0
    for cluster, rows in shown:
        ordered = np.sort(widths[rows])[::-1][evenly_spaced(len(rows), max(8, _STEPS * len(rows) // count))]
        room = max(len(rows), least)
        edges = top + (room - len(rows)) / 2 + np.linspace(0, len(rows), len(ordered) + 1)
        axes.stairs(
            ordered,
            edges,
            orientation="horizontal",
            fill=True,
            color=colour(cluster),
            linewidth=0.5,
            edgecolor=colour(cluster),
        )
        ticks.append(top + room / 2)
        names.append(
            f"{cluster_names[cluster]}{gap_in_name}({sizes[cluster]:,} rows, mean {widths[rows].mean():.2f})"
        )
        top += room + gap
    axes.axvline(widths.mean(), color=INK, linestyle="--", linewidth=1)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set(xlim=(min(float(widths.min()), 0) - 0.03, 1), ylim=(top, -gap), xlabel="Silhouette width")
    axes.set_yticks(ticks, names, fontsize=8)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    part = f"; the {len(shown)} largest clusters" if len(shown) < len(groups) else ""
    if len(widths) < sizes.sum():
        part += f"; {len(widths):,} of {sizes.sum():,} rows"
    add_title(figure, f"Silhouette: mean {widths.mean():.2f}{part}")
    return figure


def elbow(sweep: list[SweepEntry], chosen: int | None) -> Figure:
    """WCSS and the mean silhouette against k, with the chosen k ringed."""
    figure = new_figure(for_width(3.3, 4.6))
    ks = [entry.k for entry in sweep]
    for axes, name, title in zip(
        figure.subplots(*for_width((1, 2), (2, 1))),
        ("wcss", "silhouette"),
        ("Within-cluster sum of squares", "Mean silhouette"),
        strict=True,
    ):
        values = np.array([getattr(entry, name) for entry in sweep], float)
        axes.plot(ks, values, color=INK, marker="o", markersize=4, linewidth=1.2)
        if chosen in ks:
            axes.axvline(chosen, color=GREY, linestyle="--", linewidth=1)
            axes.plot(
                chosen,
                values[ks.index(chosen)],
                "o",
                markersize=11,
                markerfacecolor="none",
                color=INK,
                label=f"k = {chosen}",
            )
            axes.legend(loc="best")
        axes.set(title=title, xlabel="Number of clusters, k")
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
        axes.set_xlim(ks[0] - 0.5, ks[-1] + 0.5)
        axes.yaxis.set_major_formatter("{x:,.6g}")
        axes.grid(axis="y")
    return figure
