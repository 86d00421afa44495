"""What all plots share: colours, safe labels, and writing a figure out."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette, then four of Paul Tol's. Past twelve, colours repeat with other markers.
PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00",
    "#332288", "#999933", "#882255", "#44AA99", "#DDCC77", "#000000",
)  # fmt: skip
_MARKERS = "os^Dv"
STYLES = len(_MARKERS) * len(PALETTE)
INK = "#222222"
GREY = "#8a8a8a"
# Two columns of a legend.
MOST_IN_LEGEND = 24
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")

_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "agrupa",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.titlepad": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "text.color": INK,
}


def colour(cluster: int) -> str:
    """A cluster's colour in every plot."""
    return PALETTE[cluster % len(PALETTE)]


def marker(cluster: int) -> str:
    """Its marker, which tells clusters of one colour apart."""
    return _MARKERS[cluster // len(PALETTE) % len(_MARKERS)]


def label(text: object, most: int = 32) -> str:
    """A user's text on one line. Long names lose their middle, since they often differ only at the end."""
    line = _UNPRINTABLE.sub(" ", str(text))
    return line if len(line) <= most else f"{line[: most - 10]}…{line[-9:]}"


def new_figure(height: float, width: float = 8) -> Figure:
    """An empty figure, with its size in inches."""
    return Figure((width, height), layout="constrained")


def add_legend(figure: Figure, clusters: Sequence[object], extra: Sequence[Line2D] = ()) -> None:
    """Name the clusters' colours, if there are few enough."""
    if 1 < len(clusters) <= MOST_IN_LEGEND:
        handles = [
            Line2D([], [], color=colour(i), marker=marker(i), linestyle="") for i in range(len(clusters))
        ]
        names = [label(name, 20) for name in clusters] + [str(handle.get_label()) for handle in extra]
        figure.legend(
            [*handles, *extra],
            names,
            loc="outside right upper",
            title="Cluster",
            ncols=1 + len(clusters) // 15,
        )


def rendered(draw: Callable[[], Figure], kind: str) -> bytes:
    """The figure that `draw` makes in our style, as svg or png."""
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        metadata = (
            {"Date": None, "Creator": None, "Format": None, "Type": None}
            if kind == "svg"
            else {"Software": None}
        )
        draw().savefig(file, format=kind, dpi=130, metadata=metadata)
    content = file.getvalue()
    return content[content.index(b"<svg") :] if kind == "svg" else content
