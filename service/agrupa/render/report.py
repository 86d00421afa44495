"""The report: one page that needs nothing from elsewhere."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined

from agrupa.render.plots.style import colour
from agrupa.render.whole_text import claimed
from agrupa.schemas.base import Answer

# For each character: in its piece, in the page (two bytes, with its Greek letters), and twice while it is encoded.
_PAGE_COPIES = 6
_CAPTIONS = {
    "scatter": "Each dot is a row. Rows that lie close together are alike.",
    "profiles": "What sets the clusters apart, strongest first. Dots to the right are above the overall average.",
    "silhouette": "How well each row fits its cluster. Near 1 is a clear fit; below 0, another cluster is nearer.",
    "elbow": "How the fit changes with the number of clusters.",
    "dendrogram": "The order in which rows were joined. Long branches mean distinct groups.",
    "heatmap": "Dark squares along the diagonal are groups of rows that resemble each other.",
}


def _figure(value: float | None, form: str | None = None) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return format(value, form or (",.0f" if 100 <= abs(value) < 1e15 else ".3g"))


_templates = Environment(
    loader=PackageLoader("agrupa.render", "."), autoescape=True, undefined=StrictUndefined
)
_templates.filters |= {"figure": _figure, "colour": colour}


def report(answer: Answer, pictures: dict[str, str]) -> str:
    """The page for an answer of /analyze. `pictures` holds our own SVG, in which users' text is escaped."""
    figures = [(pictures[name], caption) for name, caption in _CAPTIONS.items() if name in pictures]
    pieces = _templates.get_template("report.html").generate(vars(answer), figures=figures)
    return "".join(
        claimed(pieces, _PAGE_COPIES, "Use shorter column names and levels, or ask for no report.")
    )
