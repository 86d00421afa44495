"""What all plots share: colours, sizes, legends, and writing a figure out."""

import io
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agrupa.context import assigned
from agrupa.render.plots.labels import labels, wrapped

# Okabe and Ito's palette, then four of Paul Tol's. Past twelve, colours repeat with other markers.
PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00",
    "#332288", "#999933", "#882255", "#44AA99", "#DDCC77", "#000000",
)  # fmt: skip
_MARKERS = "os^Dv"
STYLES = len(_MARKERS) * len(PALETTE)
INK = "#222222"
GREY = "#8a8a8a"
MOST_IN_LEGEND = 24
# In inches. On a phone, the narrow width makes text of 8 points about 10 pixels high.
_WIDTH = 8.0
_NARROW_WIDTH = 3.8
_is_narrow = ContextVar("is_narrow", default=False)
Choice = TypeVar("Choice")

_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "agrupa",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.titlesize": 10,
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


def is_narrow() -> bool:
    """Whether the figure that is being drawn is for a phone."""
    return _is_narrow.get()


def for_width(wide: Choice, narrow: Choice) -> Choice:
    """The one of two settings that suits the figure that is being drawn."""
    return narrow if is_narrow() else wide


def new_figure(height: float) -> Figure:
    """An empty figure, with its height in inches."""
    return Figure((for_width(_WIDTH, _NARROW_WIDTH), height), layout="constrained")


def add_title(figure: Figure, title: str) -> None:
    """At the figure's left edge, where long names beside the axes cannot push it off."""
    figure.suptitle(wrapped(title, for_width(90, 42)), x=0.01, horizontalalignment="left", fontsize=11)


def add_legend(figure: Figure, clusters: Sequence[object], extra: Sequence[Line2D] = ()) -> None:
    """Name the clusters' colours, if there are few enough. The figure grows to hold them."""
    if not 1 < len(clusters) <= MOST_IN_LEGEND:
        return
    handles = [Line2D([], [], color=colour(i), marker=marker(i), linestyle="") for i in range(len(clusters))]
    names = labels(clusters, 20) + [str(handle.get_label()) for handle in extra]
    # In characters, of which a key and the gap after it take five.
    columns = max(1, for_width(105, 50) // (max(map(len, names[: len(clusters)])) + 7))
    figure.set_figheight(figure.get_figheight() + 0.25 + 0.2 * math.ceil(len(names) / columns))
    figure.legend(
        [*handles, *extra],
        names,
        loc="outside lower center",
        title="Cluster",
        ncols=columns,
        handletextpad=0,
        columnspacing=0.8,
    )


def rendered(draw: Callable[[], Figure], kind: str, narrow: bool = False) -> bytes:
    """The figure that `draw` makes in our style, as svg or png. A `narrow` one is for a phone."""
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), assigned(_is_narrow, narrow):
        metadata = (
            {"Date": None, "Creator": None, "Format": None, "Type": None}
            if kind == "svg"
            else {"Software": None}
        )
        draw().savefig(file, format=kind, dpi=130, metadata=metadata)
    content = file.getvalue()
    return content[content.index(b"<svg") :] if kind == "svg" else content
