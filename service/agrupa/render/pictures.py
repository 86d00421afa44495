"""From a result to its plots: what each shows, and which rows stand for a large table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agrupa.analyses.result import Subject
from agrupa.context import Cost, hold, scope, warn
from agrupa.errors import OptionError
from agrupa.evaluate.profiles import TypicalRow, profiles
from agrupa.evaluate.quality import silhouette_cost
from agrupa.kernels.distances.coordinates import evenly_spaced, principal_axes, principal_coordinates
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.matrix import square_matrix
from agrupa.kernels.distances.space import Space, make_space
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.prototypes import members_of
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity.silhouette import silhouette
from agrupa.methods.base import NOISE
from agrupa.parallel import progress
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.pipeline import as_shown
from agrupa.render.plots import maps, quality
from agrupa.render.plots.branches import Branches, top_branches
from agrupa.render.plots.dendrogram import MOST_LEAVES, clustermap, dendrogram, shown_branches
from agrupa.render.plots.profiles import cluster_profiles
from agrupa.render.plots.style import rendered
from agrupa.schemas.clustering import SweepEntry

# More rows would not show, and would make the SVG larger than a megabyte.
_SCATTER_ROWS = 3_000
_HEATMAP_ROWS = 300
_SILHOUETTE_ROWS = 10_000
_CLUSTERMAP_COLUMNS = 300
# Principal axes come from about this many cells, and this many rows at least.
_AXIS_CELLS = 10**6
_AXIS_ROWS = 300
_ALL_PLOTS = ("scatter", "profiles", "silhouette", "elbow", "dendrogram", "heatmap", "clustermap")
# Loading Matplotlib, and one figure.
_DRAWING = Cost(2**27, 3e8, "Leave out `plots`.")


def _not_drawable(name: str, need: str) -> OptionError:
    return OptionError(f"The {name} plot needs {need}.", option="plots")


def _names(batch: Batch, rows: Indices, most: int) -> list[object]:
    return [batch.rows.id_of(row) for row in rows] if len(rows) <= most else []


def _own_branches(space: Space, labels: Indices | None = None) -> Branches:
    """Of a tree by average linkage, which is made for a picture."""
    if space.targets == 1:
        return Branches([np.zeros(1, np.int64)], [], [])
    return top_branches(build_tree(space, "average"), space.targets, labels)


class Artist:
    """Draws a subject's plots. Each has a method of its own name."""

    def __init__(self, subject: Subject) -> None:
        hold(_DRAWING)
        self.subject = subject
        # The rows in clusters. Only the scatter plot shows the subject's others, which are noise.
        self.batch = subject.groups.in_memory()[0] if subject.groups else subject.batch
        self.clusters: Sequence[Any] = subject.groups.names if subject.groups else ()
        # Rows with no groups are drawn as one.
        self.labels = (
            subject.groups.label(self.batch) if subject.groups else np.zeros(len(self.batch), np.int64)
        )
        self.k = max(len(self.clusters), 1)
        self._sweep: list[SweepEntry] = []

    @property
    def usual_plot(self) -> str:
        """The plot to draw if none is named."""
        if self.subject.tree:
            return "dendrogram"
        return "scatter" if self.subject.groups else "heatmap"

    @property
    def report_plots(self) -> list[str]:
        """All the plots that have something to show."""
        is_empty = {
            "dendrogram": not self.subject.tree,
            "elbow": self.subject.sweep is None,
            # Any order of noise shows blocks, which a reader would take for groups.
            "heatmap": self.k < 2,
            "clustermap": True,
            "silhouette": self.k < 2,
            "profiles": self.k < 2 or not self.batch.table.columns,
        }
        return [name for name in _ALL_PLOTS if not is_empty.get(name)]

    def draw(self, name: str, kind: str, narrow: bool = False) -> bytes:
        """One plot, as svg or png. A `narrow` one is for a phone."""
        progress("plots", _ALL_PLOTS.index(name) / len(_ALL_PLOTS))
        figure: Callable[[], Figure] = getattr(self, name)
        if not self.batch.metric.is_euclidean:
            # Every plot's rows are cut from this, so it outlasts the first.
            _ = (self.subject.batch if name == "scatter" else self.batch).space
        with scope():
            return rendered(figure, kind, narrow)

    def _some_rows(self, name: str, most: int, labels: Indices) -> Indices:
        """Each cluster and any noise in proportion, and none left out while there is room."""
        count = len(labels)
        hold(costs.copies(3, min(count, most), self.batch.points.shape[1]))
        if count <= most:
            return np.arange(count)
        warn("sampled", f"The {name} plot shows about {most:,} of the {count:,} rows.")
        rng = np.random.default_rng(0)
        # Noise is the last stratum.
        strata = members_of(labels % (self.k + 1), self.k + 1) if 4 * self.k < most else [np.arange(count)]
        drawn = [rng.choice(rows, -(-len(rows) * most // count), replace=False) for rows in strata]
        return np.sort(np.concatenate(drawn))

    def dendrogram(self) -> Figure:
        """The tree and its cut."""
        subject = self.subject
        if subject.tree is None:
            raise _not_drawable("dendrogram", "a tree: use /hierarchical")
        labels = self.labels if subject.groups else None
        return dendrogram(subject.tree, self.batch.rows.id_of, labels, self.clusters, subject.cut_height)

    def silhouette(self) -> Figure:
        """Each row's width, from the response if it has them."""
        labels = self.labels
        if labels.min() == labels.max():
            raise _not_drawable("silhouette", "two clusters or more")
        if self.subject.silhouette:
            widths = np.asarray(self.subject.silhouette.values)[self.batch.rows.numbers()]
        else:
            rows = self._some_rows("silhouette", _SILHOUETTE_ROWS, labels)
            space = self.batch.bare(rows).space
            hold(silhouette_cost(space, self.k))
            labels = labels[rows]
            widths = silhouette(space, labels).values
        return quality.silhouette(widths, labels, self.clusters, np.bincount(self.labels))

    def elbow(self) -> Figure:
        """WCSS and silhouette against k."""
        if self.subject.sweep is None:
            raise _not_drawable("elbow", "a clustering method that takes `k`")
        self._sweep = self._sweep or self.subject.sweep()
        return quality.elbow(self._sweep, len(self.clusters) or None)

    def _coordinates(self, rows: Indices) -> tuple[Matrix, list[str], str]:
        """Some rows on one axis or two, the axes' names, and a title."""
        batch = self.subject.batch
        table = batch.table
        if 0 < len(table.numeric_features) == len(table.features) <= 2:
            return table.numbers[rows], [column.name for column in table.features], "Rows"
        if batch.metric.is_euclidean:
            kind = "component"
            width = batch.points.shape[1]
            hold(costs.decomposition(len(rows), width, "Leave out the scatter plot."))
            centred = batch.points[rows] - batch.points[rows].mean(axis=0)
            _, axes = principal_axes(centred[evenly_spaced(len(rows), max(_AXIS_ROWS, _AXIS_CELLS // width))])
            points = centred @ axes[:2].T
            shares = np.square(points).sum(axis=0) / (np.square(centred).sum() or 1)
        else:
            kind = "coordinate"
            points, shares = principal_coordinates(batch.bare(rows).space, 2)
        names = [
            f"Principal {kind} {axis} ({share:.0%} of the variance)" for axis, share in enumerate(shares, 1)
        ]
        return points, names, f"Rows on their principal {kind}s"

    def _labels_with_noise(self) -> Indices:
        """For all of the subject's rows. Those that are in no group are noise."""
        everything = self.subject.batch
        hold(costs.copies(4, len(everything), 1))
        labels = np.full(everything.rows.sent, NOISE)
        if self.subject.groups:
            labels[self.batch.rows.numbers()] = self.labels
        return labels[everything.rows.numbers()]

    def scatter(self) -> Figure:
        """The rows on two axes."""
        batch = self.subject.batch
        labels = self._labels_with_noise()
        rows = self._some_rows("scatter", _SCATTER_ROWS, labels)
        labels = labels[rows]
        points, axis_names, title = self._coordinates(rows)
        if len(rows) < len(batch):
            title += f": {len(rows):,} of {len(batch):,}"
        # Noise is the last group, and has no centre.
        means = group_moments(np.ascontiguousarray(points), labels % (self.k + 1), self.k + 1).mean
        view = maps.Projection(points, means[: len(self.clusters)], axis_names, title)
        names = [] if batch.rows.ids is None else _names(batch, rows, maps.MOST_NAMED_POINTS)
        return maps.scatter(view, labels, self.clusters, names)

    def heatmap(self) -> Figure:
        """Distances, with the rows in the order of the tree's leaves, or of one made for the purpose."""
        rows = self._some_rows("heat map", _HEATMAP_ROWS, self.labels)
        if self.subject.tree:
            leaves, _ = self.subject.tree.layout
            rows = rows[np.argsort(np.argsort(leaves)[rows])]
        elif len(rows) > 1:
            leaves, _ = build_tree(self.batch.bare(rows).space, "average").layout
            rows = rows[leaves]
            rows = rows[np.argsort(self.labels[rows], kind="stable")]
        title = "Distances, in leaf order" if self.subject.tree else "Distances, sorted by cluster"
        if len(rows) < len(self.labels):
            title += f": {len(rows):,} of {len(self.labels):,} rows"
        distances = square_matrix(self.batch.bare(rows).space)
        labels = self.labels[rows] if self.subject.groups else None
        return maps.heatmap(
            distances, labels, self.clusters, _names(self.batch, rows, maps.MOST_NAMED_CELLS), title
        )

    def clustermap(self) -> Figure:
        """The values as they were clustered, between a tree of the rows and one of the columns."""
        batch = self.batch
        if batch.metric.is_precomputed:
            raise _not_drawable("clustermap", "`data`")
        labels = self.labels if self.subject.groups else None
        title = "Values as they were clustered"
        if self.subject.tree:
            branches = shown_branches(self.subject.tree, self.k, labels)
            if len(branches.tips) < len(batch):
                title += f": the means of the top {len(branches.tips)} branches"
        else:
            rows = self._some_rows("clustermap", MOST_LEAVES, self.labels)
            branches = _own_branches(batch.bare(rows).space, None if labels is None else labels[rows])
            branches = branches._replace(tips=[rows[tip] for tip in branches.tips])
        hold(costs.copies(2, len(batch), batch.coded.shape[1]))
        means = [group_moments(batch.coded[tip]).mean[0] for tip in branches.tips]
        values = as_shown(batch.preprocessor, np.array(means))
        moments = group_moments(values)
        kept = np.sort(np.argsort(-moments.variance[0], kind="stable")[:_CLUSTERMAP_COLUMNS])
        if len(kept) < values.shape[1]:
            warn(
                "sampled",
                f"The clustermap shows the {len(kept)} of {values.shape[1]:,} columns that vary most.",
            )
        filled = np.where(np.isnan(values), np.nan_to_num(moments.mean), values)[:, kept]
        columns = _own_branches(make_space(EUCLIDEAN, np.ascontiguousarray(filled.T)))
        names = batch.preprocessor.coded_names
        return clustermap(
            values[:, kept],
            branches,
            columns,
            batch.rows.id_of,
            [names[own] for own in kept],
            self.clusters,
            title,
        )

    def profiles(self) -> Figure:
        """The variables that separate the clusters best."""
        groups = self.subject.groups
        if groups is None or not self.batch.table.columns:
            raise _not_drawable("profiles", "clusters, and `data`")
        return cluster_profiles(
            self.subject.profiles or profiles(groups, [TypicalRow()] * groups.k), self.clusters
        )
