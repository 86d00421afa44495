"""`k: "auto"`: the sweep, and the choice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.study import Study
from agrupa.context import collect_warnings, warn, warn_undefined
from agrupa.errors import OptionError, TooLargeError, listed
from agrupa.evaluate.embedding import material_of
from agrupa.evaluate.methods import Method
from agrupa.evaluate.outliers import outlying_rows, tiny_clusters
from agrupa.evaluate.verdict import (
    elbow,
    judge,
    mean_silhouettes,
    sample_of,
)
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity import centroids
from agrupa.parallel import stage
from agrupa.schemas.clustering import ClusteringOptions

MAX_SWEEP = 100


def checked_range(options: ClusteringOptions) -> tuple[int, int]:
    if options.k_range and options.k != "auto":
        raise OptionError('`k_range` belongs to `k` "auto".', option="k_range")
    low, high = options.k_range or (1, 10)
    if low > high:
        raise OptionError("`k_range` is [low, high], with low no larger than high.", option="k_range")
    if high > MAX_SWEEP:
        raise TooLargeError(
            f"`k_range` may reach {MAX_SWEEP} at most. Give a larger `k` as a number.", option="k_range"
        )
    return low, high


def warn_of_tiny_clusters(study: Study, rows: Indices, consequence: str) -> None:
    if len(rows):
        names = listed([study.table.rows.id_of(row) for row in rows[:200]], 12)
        warn("tiny_cluster", f"A few outlying rows ({names}) {consequence}. Check them, or leave them out.")


def _sweep_entry(points: Matrix, labels: Indices, k: int, width: float) -> dict[str, Any]:
    moments = group_moments(points, labels, k)
    with collect_warnings() as undefined:
        entry = {
            "k": k,
            "wcss": float(moments.squares.sum()),
            "silhouette": width if k > 1 else None,
            "calinski_harabasz": centroids.calinski_harabasz(moments),
            "davies_bouldin": centroids.davies_bouldin(
                moments, centroids.summed_radii(points, labels, moments)
            ),
        }
    if k > 1 and (undefined or None in entry.values()):
        warn_undefined("An index in the sweep", "at some k the clusters have no spread, or share a centre")
    return entry


def _with_room_for_outliers(labels_at: Callable[[int], Indices], groups: int, high: int) -> int:
    """The least k that leaves `groups` clusters once outlying rows have taken theirs."""
    best, most = groups, 0
    for k in range(groups, high + 1):
        if (found := k - len(tiny_clusters(labels_at(k)))) > most:
            best, most = k, found
        if most >= groups:
            break
    return best


def choose_k(
    study: Study,
    options: ClusteringOptions,
    method: Method,
    tree: Tree | None = None,
    labels_at: Callable[[int], Indices] | None = None,
    decides: bool = True,
) -> dict[str, Any]:
    """The response's `selection`. `labels_at` clusters all rows, which a sampled sweep has not seen."""
    (low, high), count, rng = checked_range(options), len(study.table), np.random.default_rng(options.seed)
    rows = sample_of(count, method.sweep_rows, rng)
    space = study.space_of(rows)
    most = min(
        count_distinct(np.nan_to_num(study.rows[rows], nan=-1) if study.recipe else space.rows, high),
        max(count - 1, 1),
    )
    if low > (high := min(high, most)):
        raise OptionError(
            f"`k_range` starts at {low}, but the distinct rows allow only {most}.", option="k_range"
        )
    costs.sweep(space, method, high)
    if len(rows) < count:
        warn(
            "sampled",
            f"The sweep over k scored a seeded sample of {len(rows):,} rows. The labels are for all rows.",
        )
    material, ks = material_of(study, rows), range(1, high + 1)
    with stage("sweep", 0):
        labelings = (
            [tree.cut(k)[rows] for k in ks] if tree else method.labelings(space, ks, rng, careful=True)
        )
        widths = mean_silhouettes(space, labelings)
    sweep = [_sweep_entry(material.points, *entry) for entry in zip(labelings, ks, widths, strict=True)]
    if not decides:
        return {"sweep": sweep}
    k, structure, reason, gaps = 1, "none", "the rows or `k_range` allow no more", np.zeros((1, 2))
    if high > 1:
        verdict = judge(space, material, method, labelings, widths, low, rng)
        structure, reason = verdict.structure, verdict.reason
        gaps = np.column_stack([verdict.baseline.gap, verdict.baseline.gap_error])
        if structure != "none" or low > 1:
            on_all = labels_at if labels_at and (tree or len(rows) < count) else lambda k: labelings[k - 1]
            k = _with_room_for_outliers(on_all, verdict.groups, high)
            reason += f"; {k - verdict.groups} more hold only outlying rows" * (k > verdict.groups)
            reason += "; `k_range` rules out 1" * (structure == "none")
        else:
            best = labelings[1 + int(widths[1:].argmax())]
            warn_of_tiny_clusters(
                study, rows[outlying_rows(best)], "would take a cluster, which is not structure"
            )
    for entry, (gap, error) in zip(sweep, gaps, strict=True):
        entry |= {"gap": gap, "gap_se": error}
    selection = {"k": k, "structure": structure, "reason": f"k = {k}: {reason}.", "rows_scored": len(rows)}
    if tree:
        heights = np.append(tree.heights[::-1][:high], 0)[:high]
        for entry, height in zip(sweep[1:], heights, strict=False):
            entry["height"] = height
        jumps = -np.diff(heights)[max(low, 2) - 2 :]
        selection["jump_k"] = int(jumps.argmax()) + max(low, 2) if len(jumps) else None
    shown = sweep[low - 1 :]
    return selection | {"elbow_k": elbow(ks[low - 1 :], [entry["wcss"] for entry in shown]), "sweep": shown}
