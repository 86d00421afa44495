"""Choosing k, and saying how real the clusters are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agrupa.evaluate.latent_classes import Mixture
from agrupa.evaluate.methods import Method
from agrupa.evaluate.null_test import (
    Baseline,
    compare_with_references,
    wcss_and_separation,
)
from agrupa.evaluate.outliers import outlying_rows
from agrupa.evaluate.references import Material
from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.jit import Indices, Vector
from agrupa.kernels.validity.silhouette import silhouettes

_STRONG_SEPARATION = 2.4
# On mixed tables, more clusters must raise the log-likelihood by this much for each row.
_WORTHWHILE_GAIN = 0.03
MIXTURE_ROWS = 2_000


def sample_of(count: int, most: int, rng: np.random.Generator) -> Indices:
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def mean_silhouettes(space: Space, labelings: Sequence[Indices]) -> Vector:
    return np.array([widths.mean() for widths in silhouettes(space, labelings)])


@dataclass(frozen=True)
class Verdict:
    """`groups` leaves out clusters that outlying rows would take. With no structure, it is the likeliest above 1."""

    groups: int
    structure: str
    reason: str
    baseline: Baseline


def _judge_numbers(
    material: Material, labelings: list[Indices], widths: Vector, baseline: Baseline, allowed: Indices
) -> tuple[int, str, str]:
    separations = np.array([wcss_and_separation(material.points, labels)[1] for labels in labelings])
    best = max(allowed, key=lambda place: widths[place])
    if not (baseline.is_tighter | (separations > baseline.sure))[allowed].any():
        return (
            best,
            "none",
            "no clustering is tighter or better separated than in reference data with no groups",
        )
    finest = max((place for place in allowed if separations[place] > baseline.likely[place]), default=0)
    reason = "it is the most clusters of which every two are better separated than in reference data"
    if finest and separations[finest] >= _STRONG_SEPARATION:
        return finest, "strong", reason
    if finest >= best:
        return finest, "moderate", reason
    reason = "it has the best silhouette, and the table clusters better than reference data with no groups"
    return best, "moderate" if widths[best] >= 0.5 else "weak", reason


def _judge_mixed(
    material: Material,
    labelings: list[Indices],
    baseline: Baseline,
    allowed: Indices,
    rng: np.random.Generator,
) -> tuple[int, str, str]:
    rows = sample_of(len(material.points), MIXTURE_ROWS, rng)
    mixture = Mixture(material.take(rows))
    scores = np.array([mixture.refined_score(labels[rows]) for labels in labelings])
    best = next(place for place in allowed if scores[place] >= scores[allowed].max() - _WORTHWHILE_GAIN)
    # What the clusters explain beyond their own labels, in units of the most that k labels can tell.
    gain = (scores[best] - scores[0]) / np.log(best + 1)
    if gain < 0.15 or not baseline.is_tighter.any():
        return best, "none", "the clusters only repeat categories, or are no tighter than in reference data"
    reason = "it explains the numbers and categories together best, and beats reference data with no groups"
    return best, "strong" if gain >= 0.8 else "moderate" if gain >= 0.4 else "weak", reason


def judge(
    space: Space,
    material: Material,
    method: Method,
    labelings: list[Indices],
    widths: Vector,
    low: int,
    rng: np.random.Generator,
) -> Verdict:
    """`labelings` and their mean silhouette `widths` are for k = 1, 2, …, and there are at least two."""
    ks, core = range(1, len(labelings) + 1), np.arange(space.targets)
    # Outlying rows use up clusters and flatter every figure, so the verdict is on the other rows.
    for _ in range(3):
        outlying = np.unique(np.concatenate([outlying_rows(labels) for labels in labelings]))
        if not 0 < len(outlying) < len(core) / 4:
            break
        core = np.delete(core, outlying)
        labelings = method.labelings(subspace(space, core), ks, rng, careful=True)
    if len(core) < space.targets:
        material, widths = material.take(core), mean_silhouettes(subspace(space, core), labelings)
    trial = material.take(sample_of(len(core), max(method.trial_rows, 20 * len(ks)), rng))
    baseline, allowed = compare_with_references(trial, method, ks, rng), np.arange(max(low, 2) - 1, len(ks))
    if material.categories:
        best, structure, reason = _judge_mixed(material, labelings, baseline, allowed, rng)
    else:
        best, structure, reason = _judge_numbers(material, labelings, widths, baseline, allowed)
    return Verdict(int(best) + 1, structure, reason, baseline)


def elbow(ks: Sequence[int], wcss: Sequence[float]) -> int | None:
    """The k where the WCSS curve lies farthest below the line between its ends."""
    if len(ks) < 3 or wcss[0] <= wcss[-1]:
        return None
    return ks[int(np.argmax(np.linspace(wcss[0], wcss[-1], len(ks)) - wcss))]
