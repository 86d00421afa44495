"""The word for some clusters, by how far apart their closest two are."""

import numpy as np

from agrupa.context import reserve
from agrupa.evaluate.outliers import tiny_clusters
from agrupa.evaluate.structure.labelings import MOSTLY_SAME, SAME, agreement, renumbered
from agrupa.evaluate.structure.sample import Sample
from agrupa.evaluate.structure.separated import judged_points
from agrupa.evaluate.structure.ties import category_scores
from agrupa.evaluate.structure.valleys import CLEAR_SEPARATION, confirmed, pairs_cost, pairs_of
from agrupa.evaluate.structure.views import Candidate, View, seen
from agrupa.kernels.jit import Indices
from agrupa.schemas.clustering import Structure


def least_separation(sample: Sample, labels: Indices, view: View, rng: np.random.Generator) -> float:
    """That of the closest two clusters, by their numbers or their categories; 0 unless every two are apart."""
    k = int(labels.max()) + 1
    widest = np.zeros((k, k))
    if sample.numbers.size:
        points = judged_points(seen(sample.numbers, view))
        with reserve(pairs_cost(points, k)):
            pairs = pairs_of(points, labels)
            if sample.even is not None:
                pairs = confirmed(pairs, judged_points(seen(sample.even, view)), labels)
        widest = np.where(pairs.are_apart, pairs.separation, 0)
    np.fill_diagonal(widest, np.inf)
    for first, second in zip(*np.nonzero(np.triu(widest == 0)), strict=True):
        if sample.codes.shape[1] < 2:
            return 0.0
        rows = np.flatnonzero((labels == first) | (labels == second))
        sides = (labels[rows] == second).astype(np.int64)
        scores = category_scores(sample.codes[rows], sides.astype(float), rng)
        pairs = pairs_of(judged_points(scores), sides)
        if not pairs.are_apart.all():
            return 0.0
        widest[first, second] = widest[second, first] = pairs.separation.min()
    return float(widest.min())


def grade(
    sample: Sample, labels: Indices, separated: Candidate | None, view: View, rng: np.random.Generator
) -> Structure:
    """For the first rows of a sample that has groups, of which those that are `separated` are known."""
    rows = np.flatnonzero(~np.isin(labels, tiny_clusters(np.bincount(labels))))
    clusters = renumbered(labels[rows])
    if not clusters.any():
        return "none"
    likeness = agreement(labels, separated.labels) if separated else 0.0
    if separated and likeness >= SAME and clusters.max() < separated.k:
        return "strong" if separated.is_clear else "moderate"
    separation = least_separation(sample.take(rows), clusters, view, rng)
    if separation >= CLEAR_SEPARATION:
        return "strong"
    return "moderate" if separation or likeness >= MOSTLY_SAME else "weak"
