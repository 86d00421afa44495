"""The quality figures that a request asks for, or gets by default."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.study import Study
from agrupa.context import warn, warn_undefined
from agrupa.evaluate.manova import manova
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.linear_algebra import within_root
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.kernels.validity import centroids
from agrupa.kernels.validity.cophenetic import cophenetic_correlation
from agrupa.kernels.validity.silhouette import silhouette

DEFAULT_QUALITY_ROWS = 5_000
CENTROID_FIGURES = ("calinski_harabasz", "davies_bouldin", "manova")


def wanted_figures(
    asked: Sequence[str] | None, count: int, has_labels: bool, has_tree: bool
) -> Collection[str]:
    """For the clustering endpoints, where figures that take a pass over all pairs are not free."""
    if asked is not None:
        return asked
    usual = ["silhouette"] * has_labels + ["cophenetic"] * has_tree
    if count <= DEFAULT_QUALITY_ROWS:
        return usual
    names = ", ".join(f'"{name}"' for name in usual)
    warn(
        "quality_skipped",
        f"Above {DEFAULT_QUALITY_ROWS:,} rows, quality figures are computed on request: set `quality` to [{names}].",
    )
    return ()


def _pair_figures(
    study: Study, wanted: Collection[str], labels: Indices, names: Sequence[Any] | None
) -> dict[str, Any]:
    costs.silhouette(study.space)
    found, fields = silhouette(study.space, labels, "dunn" in wanted), dict[str, Any]()
    if "silhouette" in wanted:
        by_cluster = np.bincount(labels, found.values) / np.maximum(np.bincount(labels), 1)
        neighbors = found.neighbors if names is None else np.array(names, object)[found.neighbors]
        fields["silhouette"] = {
            "mean": found.values.mean(),
            "by_cluster": by_cluster,
            "values": study.by_input_row(found.values),
            "neighbors": study.by_input_row(neighbors),
        }
    if "dunn" in wanted and found.widest_within == 0:
        warn_undefined("dunn", "no cluster has any spread")
    elif "dunn" in wanted:
        fields["dunn"] = found.narrowest_between / found.widest_within
    return fields


def manova_of(points: Matrix, labels: Indices, moments: Moments) -> Any:
    if len(points) - len(moments.size) < 1:
        return warn_undefined("manova", "there are too few rows")
    costs.square_of_columns(
        len(points), points.shape[1], "Use fewer columns, or leave `manova` out of `quality`."
    )
    return manova(moments, within_root(points, labels, moments))


def _centroid_figures(points: Matrix, wanted: Collection[str], labels: Indices) -> dict[str, Any]:
    k = int(labels.max()) + 1
    costs.copies(30, k, points.shape[1])
    moments, fields = group_moments(points, labels, k), dict[str, Any]()
    if "calinski_harabasz" in wanted:
        fields["calinski_harabasz"] = centroids.calinski_harabasz(moments)
    if "davies_bouldin" in wanted:
        costs.copies(4, len(points) + k * min(k, 2**20 // k + 32), 1)
        fields["davies_bouldin"] = centroids.davies_bouldin(
            moments, centroids.summed_radii(points, labels, moments)
        )
    for name, reason in (
        ("calinski_harabasz", "no cluster has any spread"),
        ("davies_bouldin", "two clusters have the same centre"),
    ):
        if name in wanted and fields[name] is None:
            warn_undefined(name, reason)
    if "manova" in wanted:
        fields["manova"] = manova_of(points, labels, moments)
    return fields


def quality_fields(
    study: Study,
    wanted: Collection[str],
    labels: Indices | None,
    tree: Tree | None = None,
    names: Sequence[Any] | None = None,
) -> dict[str, Any]:
    """`names` are the labels as the caller gave them."""
    by_labels = [name for name in wanted if name != "cophenetic"]
    fields: dict[str, Any] = dict.fromkeys(["silhouette", *by_labels])
    if tree or "cophenetic" in wanted:
        fields["cophenetic_correlation"] = None
    if "cophenetic" in wanted and tree is None:
        warn_undefined("cophenetic_correlation", "it needs a tree")
    elif "cophenetic" in wanted and tree:
        costs.pass_over_pairs(study.space, per_row=150)
        fields["cophenetic_correlation"] = cophenetic_correlation(study.space, tree)
        if fields["cophenetic_correlation"] is None:
            warn_undefined("cophenetic_correlation", "the distances, or the heights, are all equal")
    if labels is None or labels.min() == labels.max():
        for name in by_labels:
            warn_undefined(name, "it needs labels" if labels is None else "there is only one cluster")
        return fields
    if "silhouette" in wanted or "dunn" in wanted:
        fields |= _pair_figures(study, wanted, labels, names)
    if by_centroids := [name for name in wanted if name in CENTROID_FIGURES]:
        if (points := study.points) is not None:
            return fields | _centroid_figures(points, wanted, labels)
        for name in by_centroids:
            warn_undefined(name, "it needs complete numeric rows, not categories or precomputed distances")
    return fields


def row_table(study: Study, fields: dict[str, Any], labels: Any) -> dict[str, Any]:
    """The tabular form of a clustering: one row for each input row."""
    count = study.table.rows.sent
    columns = {
        "id": study.row_ids,
        "cluster": np.ma.masked_all(count, np.int64) if labels is None else labels,
    }
    widths = fields["silhouette"]["values"] if fields.get("silhouette") else np.broadcast_to(np.nan, count)
    return columns | {"silhouette": widths}
