"""From a result to its plots: what each shows, and which rows stand for a large table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agrupa import context, parallel
from agrupa.analyses import costs
from agrupa.analyses.result import Result
from agrupa.analyses.study import Subject
from agrupa.context import Cost, warn
from agrupa.errors import OptionError
from agrupa.evaluate.profiles import profiles
from agrupa.kernels.distances.coordinates import evenly_spaced, principal_axes, principal_coordinates
from agrupa.kernels.distances.matrix import square_matrix
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.prototypes import members_of
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity.silhouette import silhouette
from agrupa.render.plots import maps, quality
from agrupa.render.plots.dendrogram import dendrogram
from agrupa.render.plots.profiles import cluster_profiles
from agrupa.render.plots.style import rendered
from agrupa.render.report import report
from agrupa.schemas import media

_SCATTER_ROWS, _HEATMAP_ROWS, _SILHOUETTE_ROWS = 3_000, 300, 10_000
_REPORT_PLOTS = ("scatter", "profiles", "silhouette", "elbow", "dendrogram", "heatmap")


def _not_drawable(name: str, need: str) -> OptionError:
    return OptionError(f"The {name} plot needs {need}.", option="plots")


@dataclass
class _Artist:
    subject: Subject
    fields: dict[str, Any]

    @property
    def labels(self) -> Indices:
        given = self.subject.labels
        return np.zeros(len(self.subject.study.table), np.int64) if given is None else given

    def _some_rows(self, name: str, most: int) -> Indices:
        """Each cluster in proportion, and none left out while there is room."""
        count, k = len(self.labels), max(len(self.subject.clusters), 1)
        if count <= most:
            return np.arange(count)
        warn("sampled", f"The {name} plot shows about {most:,} of the {count:,} rows.")
        rng, groups = (
            np.random.default_rng(0),
            members_of(self.labels, k) if 4 * k < most else [np.arange(count)],
        )
        drawn = [rng.choice(rows, -(-len(rows) * most // count), replace=False) for rows in groups]
        return np.sort(np.concatenate(drawn))

    def _names(self, rows: Indices, most: int) -> list[object]:
        return [self.subject.study.table.rows.id_of(row) for row in rows] if len(rows) <= most else []

    def dendrogram(self) -> Figure:
        subject, k = self.subject, len(self.subject.clusters)
        if subject.tree is None:
            raise _not_drawable("dendrogram", "a tree: use /hierarchical")
        cut = subject.height
        if cut is None and k > 1 and "linkage" in self.fields:
            cut = float(np.append(0, subject.tree.heights)[-k:][:2].mean())
        return dendrogram(subject.tree, subject.study.table.rows.id_of, subject.labels, subject.clusters, cut)

    def silhouette(self) -> Figure:
        study, labels = self.subject.study, self.labels
        if labels.min() == labels.max():
            raise _not_drawable("silhouette", "two clusters or more")
        if self.fields.get("silhouette"):
            widths = self.fields["silhouette"]["values"][study.table.rows.number(np.arange(len(labels)))]
        else:
            rows = self._some_rows("silhouette", _SILHOUETTE_ROWS)
            costs.silhouette(space := study.space_of(rows))
            widths, labels = silhouette(space, labels[rows]).values, labels[rows]
        return quality.silhouette(widths, labels, self.subject.clusters, np.bincount(self.labels))

    def elbow(self) -> Figure:
        if self.subject.sweep is None:
            raise _not_drawable("elbow", "a clustering endpoint")
        return quality.elbow(
            (self.fields.get("selection") or self.subject.sweep())["sweep"], self.fields.get("k")
        )

    def _coordinates(self, rows: Indices) -> tuple[Matrix, list[str], str]:
        study, table = self.subject.study, self.subject.study.table
        if 0 < len(table.numeric_features) == len(table.features) <= 2:
            return table.numbers[rows], [column.name for column in table.features], "Rows"
        if study.is_euclidean:
            costs.square_of_columns(len(rows), study.rows.shape[1], "Leave out the scatter plot.")
            centred = study.rows[rows] - study.rows[rows].mean(axis=0)
            axes = principal_axes(centred[evenly_spaced(len(rows), max(300, 10**6 // centred.shape[1]))])[1]
            points, kind = centred @ axes[:2].T, "component"
            shares = np.square(points).sum(axis=0) / (np.square(centred).sum() or 1)
        else:
            (points, shares), kind = principal_coordinates(study.space_of(rows), 2), "coordinate"
        names = [
            f"Principal {kind} {axis} ({share:.0%} of the variance)" for axis, share in enumerate(shares, 1)
        ]
        return points, names, f"Rows on their principal {kind}s"

    def scatter(self) -> Figure:
        rows, k = self._some_rows("scatter", _SCATTER_ROWS), max(len(self.subject.clusters), 1)
        (points, axis_names, title), labels = self._coordinates(rows), self.labels[rows]
        title += f": {len(rows):,} of {len(self.labels):,}" * (len(rows) < len(self.labels))
        view = maps.Projection(
            points, group_moments(np.ascontiguousarray(points), labels, k).mean, axis_names, title
        )
        names = self._names(
            rows, maps.MOST_NAMED_POINTS if self.subject.study.table.rows.ids is not None else 0
        )
        return maps.scatter(view, labels, self.subject.clusters, names)

    def heatmap(self) -> Figure:
        subject, rows = self.subject, self._some_rows("heat map", _HEATMAP_ROWS)
        if subject.tree:
            rows = rows[np.argsort(np.argsort(subject.tree.layout[0])[rows])]
        elif len(rows) > 1:
            rows = rows[build_tree(subject.study.space_of(rows), "average").layout[0]]
            rows = rows[np.argsort(self.labels[rows], kind="stable")]
        distances = square_matrix(subject.study.space_of(rows))
        title = "Distances, in leaf order" + f": {len(rows):,} of {len(self.labels):,} rows" * (
            len(rows) < len(self.labels)
        )
        labels = None if subject.labels is None else subject.labels[rows]
        return maps.heatmap(
            distances, labels, subject.clusters, self._names(rows, maps.MOST_NAMED_CELLS), title
        )

    def profiles(self) -> Figure:
        table, k = self.subject.study.table, len(self.subject.clusters)
        if not k or not table.columns:
            raise _not_drawable("profiles", "clusters, and `data`")
        costs.by_group(table, k)
        described = self.fields.get("profiles") or profiles(table, self.labels, k, np.zeros(k, np.int64))
        return cluster_profiles(described, self.subject.clusters)


def illustrate(
    result: Result, subject: Subject, names: Sequence[str], accept: str, with_report: bool
) -> None:
    """Add the plots to the result's fields or, for an image or the report, make that its body."""
    context.hold(Cost(2**27, 3e8, "Leave out `plots`."))
    fields = result.fields
    artist = _Artist(subject, fields)

    def draw(name: str, kind: str) -> bytes:
        parallel.progress("plots", _REPORT_PLOTS.index(name) / len(_REPORT_PLOTS))
        figure: Callable[[], Figure] = getattr(artist, name)
        return rendered(figure, kind)

    if accept in (media.SVG, media.PNG):
        usual = "dendrogram" if subject.tree else "heatmap" if subject.labels is None else "scatter"
        result.body = draw(names[0] if names else usual, "svg" if accept == media.SVG else "png")
        return
    pictures = {name: draw(name, "svg").decode() for name in dict.fromkeys(names)}
    if names:
        fields["plots"] = dict(pictures)
    if with_report:
        skipped = {
            "dendrogram": not subject.tree,
            "silhouette": fields["k"] < 2,
            "profiles": fields["k"] < 2 or not fields["columns"],
        }
        pictures |= {
            name: draw(name, "svg").decode()
            for name in _REPORT_PLOTS
            if name not in pictures and not skipped.get(name)
        }
        fields["report"] = report(fields, pictures)
        result.body = fields["report"].encode() if accept == media.HTML else None
