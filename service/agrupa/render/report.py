"""The report: one page that needs nothing from elsewhere, for a screen, a phone and paper."""

import math
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from agrupa.analyses.analyze import AnalyzeResponse
from agrupa.evaluate.wording import in_words, share_in_words
from agrupa.methods.registry import METHODS
from agrupa.render.pictures import Artist
from agrupa.render.plain_words import choice_in_words, remarks
from agrupa.render.plots.style import colour
from agrupa.render.whole_text import claimed
from agrupa.schemas.clustering import Profile
from agrupa.tables.raw import as_text

# For each character: in its piece, in the page (two bytes, with its dashes), and twice while it is encoded.
_PAGE_COPIES = 6
_MOST_CLUSTERS = 30
# A table has at most this many clusters side by side, which fit across a sheet of paper.
_CLUSTERS_ACROSS = 8
_CAPTIONS = {
    "scatter": "Each dot is a row. Rows that lie close together are alike.",
    "profiles": "What sets the clusters apart, strongest first. Above 0 is above the overall average. In brackets: how "
    "much of that column's variation the clusters account for.",
    "silhouette": "How well each row fits its cluster. Near 1 is a clear fit; below 0, another cluster is nearer.",
    "elbow": "How the fit changes with the number of clusters. The sum of squares always falls, and only a sharp bend "
    "marks real groups. A higher silhouette is better.",
    "dendrogram": "The order in which rows were joined. The longer a branch, the more it stands apart.",
    "heatmap": "The distance between every two rows, sorted by cluster. Darker is more alike. Sorting gives any table "
    "some dark squares, so only sharp edges show separate groups.",
    "clustermap": "Each row's values, with similar rows and similar columns side by side.",
}


class _Figure(NamedTuple):
    """Our own SVG, in which users' text is escaped."""

    wide: str
    narrow: str
    caption: str


class _Line(NamedTuple):
    """A column or a level, with a cell for each cluster and then one for all rows."""

    name: str
    note: str
    cells: list[str]


class _Strength(NamedTuple):
    """How closely a column goes with the clusters, from 0 to 1; and its p-value, if it was not clustered on."""

    name: str
    strength: float
    chance: str


def _lines(profiles: list[Profile]) -> list[_Line]:
    lines = []
    for numbers in zip(*(profile.numeric for profile in profiles), strict=True):
        lines.append(
            _Line(numbers[0].name, "", in_words([*(own.mean for own in numbers), numbers[0].overall_mean]))
        )
    for categories in zip(*(profile.categorical for profile in profiles), strict=True):
        first = categories[0]
        if first.scale:
            means = in_words([*(own.mean for own in categories), first.overall_mean])
            lines.append(_Line(first.name, f"mean, {first.scale}", means))
            continue
        for levels in zip(*(category.levels for category in categories), strict=True):
            shares = [*(own.share for own in levels), levels[0].overall_share]
            lines.append(
                _Line(f"{first.name}: {as_text(levels[0].level)}", "", list(map(share_in_words, shares)))
            )
    return lines


def _chance(p_value: float | None) -> str:
    if p_value is None or math.isnan(p_value):
        return "–"
    return "below 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _strengths(answer: AnalyzeResponse) -> list[_Strength]:
    """η for numbers and Cramér's V for categories, which are both correlations, and equal for two levels."""
    if answer.anova is None:
        return []
    clustered = {column.name for column in answer.columns if column.role == "feature"}
    tests = [
        (own.name, own.eta_squared and own.eta_squared**0.5, own.p_adjusted) for own in answer.anova.variables
    ]
    tests += [(own.name, own.cramers_v, own.p_adjusted) for own in answer.anova.categorical]
    found = [
        _Strength(name, strength, "" if name in clustered else _chance(p_value))
        for name, strength, p_value in tests
        if strength is not None and not math.isnan(strength)
    ]
    return sorted(found, key=lambda own: -own.strength)


def _runs(count: int) -> list[range]:
    """The clusters of each table, in even numbers."""
    size = math.ceil(count / math.ceil(count / _CLUSTERS_ACROSS))
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _figures(artist: Artist, drawn: dict[str, str]) -> list[_Figure]:
    wanted = {*artist.report_plots, *drawn}
    return [
        _Figure(
            drawn.get(name) or artist.draw(name, "svg").decode(),
            artist.draw(name, "svg", narrow=True).decode(),
            caption,
        )
        for name, caption in _CAPTIONS.items()
        if name in wanted
    ]


def _method(answer: AnalyzeResponse) -> str:
    title = METHODS[answer.method].title
    return f"{title}, {answer.linkage.capitalize()} linkage" if answer.linkage else title


_templates = Environment(
    loader=PackageLoader("agrupa.render", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters |= {"share": share_in_words, "colour": colour}


def report(answer: AnalyzeResponse, artist: Artist, file_name: str | None) -> str:
    """The page for an answer of /analyze, with any plots that it holds and the usual ones."""
    figures = _figures(artist, answer.plots or {})
    profiles = (answer.profiles or [])[:_MOST_CLUSTERS]
    fields: dict[str, Any] = {
        "answer": answer,
        "file_name": file_name,
        "today": datetime.now(UTC).date().isoformat(),
        "method": _method(answer),
        "has_clusters": (answer.k or 0) > 1,
        "remarks": remarks(answer.warnings),
        "profiles": profiles,
        "figures": figures,
        "lines": _lines(profiles),
        "runs": _runs(len(profiles)),
        "strengths": _strengths(answer),
        "choices": list(map(choice_in_words, answer.choices)),
    }
    pieces = _templates.get_template("report.html").generate(fields)
    return "".join(
        claimed(pieces, _PAGE_COPIES, "Use shorter column names and levels, or ask for no report.")
    )
