"""An analysis's verdict in plain words, which never claim more than its figures show."""

from typing import Any

import numpy as np

from agrupa.evaluate.selection import NEAR_A_BORDER
from agrupa.schemas.clustering import ClusteringOptions, ClusteringResponse, Selection, Stability, Structure

_CLARITY = {
    "strong": "They are clearly separated.",
    "moderate": "They are real, though they overlap somewhat.",
    "weak": "They overlap a good deal, so treat their borders with care.",
    "none": "They are no more distinct than those in data with no groups, so they are only convenient slices.",
}
_SHAPES = "They are real, but follow bent or nested shapes, which means and silhouettes describe poorly."
# Hennig's guide to mean Jaccard similarities: stable from 0.75, and not to be trusted below 0.6.
_FIRM = 0.75
_DISSOLVED = 0.6
_MOST_NAMED = 20


def _dissolving(stability: Stability) -> list[int]:
    return [
        cluster
        for cluster, value in enumerate(stability.by_cluster)
        if value is not None and value < _DISSOLVED
    ]


def _width(answer: ClusteringResponse) -> float:
    """The lower of the mean and the median silhouette width, or infinity if there is none."""
    silhouette = answer.silhouette
    if silhouette is None:
        return np.inf
    widths = [silhouette.mean] if silhouette.values is None else silhouette.values
    return float(min(silhouette.mean, np.nanmedian(np.asarray(widths, float))))


def tempered(structure: Structure, answer: ClusteringResponse) -> Structure:
    """The structure, lowered where the clusters' own stability or silhouette speak against it."""
    if structure in ("weak", "none"):
        return structure
    dissolving = _dissolving(answer.stability) if answer.stability else []
    if answer.sizes is not None and sum(answer.sizes[cluster] for cluster in dissolving) > answer.n / 2:
        return "weak"
    width = _width(answer)
    if dissolving and width < NEAR_A_BORDER:
        return "weak"
    return "moderate" if dissolving or width < NEAR_A_BORDER else structure


def _under_resampling(stability: Stability, numbers: Any) -> str | None:
    if shaky := _dissolving(stability):
        named = ", ".join(str(numbers[cluster]) for cluster in shaky[:_MOST_NAMED])
        subject = (
            f"cluster {named} often dissolves" if len(shaky) == 1 else f"clusters {named} often dissolve"
        )
        return f"When the rows are resampled, {subject}."
    if len(stability.by_cluster) > 1 and all(
        value is not None and value >= _FIRM for value in stability.by_cluster
    ):
        return "All of them hold under resampling."
    return None


def _no_clusters(count: int, selection: Selection | None) -> str:
    words = f"No clusters: these {count:,} rows form one group. Any split of them would be arbitrary."
    if selection and selection.working_k:
        words += (
            f" If you need segments anyway, ask for {selection.working_k} clusters, as convenient slices. "
            "To look again, choose other columns, or add some that might tell the rows apart."
        )
    return words


def summary(answer: ClusteringResponse, options: ClusteringOptions, follows_shapes: bool) -> str:
    """A few sentences on how many clusters there are, and how real."""
    selection = answer.selection
    clusters = "1 cluster" if answer.k == 1 else f"{answer.k} clusters"
    if answer.changes:
        sentences = [
            f"The {answer.n:,} rows fall into {clusters}. Against the previous model, "
            f"{answer.changes.moved_share:.0%} of the rows have moved."
        ]
    elif options.k != "auto":
        sentences = [f"The {answer.n:,} rows were split into {clusters}, as requested."]
    elif options.k_range:
        low, high = options.k_range
        sentences = [
            f"Within the range of k from {low} to {high}, the {answer.n:,} rows fall into {clusters}."
        ]
    elif answer.k == 1:
        return _no_clusters(answer.n, selection)
    else:
        sentences = [f"The {answer.n:,} rows fall into {clusters}."]
    if selection is None:
        sentences.append("Whether so many are real was not tested.")
    elif follows_shapes and selection.structure == "moderate" and _width(answer) < NEAR_A_BORDER:
        sentences.append(_SHAPES)
    elif answer.k != 1:
        sentences.append(_CLARITY[selection.structure])
    numbers = range(answer.k or 0) if answer.clusters is None else answer.clusters
    if answer.stability and (sentence := _under_resampling(answer.stability, numbers)):
        sentences.append(sentence)
    return " ".join(sentences)
