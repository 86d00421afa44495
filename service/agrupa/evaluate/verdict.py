"""Choosing k, and saying how real the clusters are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agrupa.evaluate import latent_classes
from agrupa.evaluate.embedding import Embedding
from agrupa.evaluate.null_test import Baseline, compare_with_references, wcss_and_separation
from agrupa.evaluate.outliers import outlying_rows
from agrupa.kernels.jit import Indices, Vector
from agrupa.kernels.validity.silhouette import silhouettes
from agrupa.methods.base import Method
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import sample_of
from agrupa.schemas.clustering import Structure

# Groups 5 SDs apart have a separation of 2.5; this leaves a little room for chance.
_STRONG_SEPARATION = 2.4
# Kaufman and Rousseeuw's "reasonable structure".
_REASONABLE_SILHOUETTE = 0.5
# On mixed tables, more clusters must raise the log-likelihood by this much for each row.
_WORTHWHILE_GAIN = 0.03
# The least gain for each word, as a share of the most that k labels can tell.
_GAINS: dict[Structure, float] = {"strong": 0.8, "moderate": 0.4, "weak": 0.15}
# Setting outliers aside can uncover more, but seldom more than twice.
_OUTLIER_ROUNDS = 3


def mean_silhouettes(batch: Batch, labelings: Sequence[Indices]) -> Vector:
    """The mean silhouette width under each labeling."""
    return np.array([widths.mean() for widths in silhouettes(batch.space, labelings)])


def trial_size(method: Method[Any], high: int) -> int:
    """The rows in each reference table: with twenty for each cluster, if that is more than the method's own."""
    return max(method.trial_rows, 20 * high)


@dataclass(frozen=True)
class Sweep:
    """Some rows, clustered for k = 1, 2, …, with the mean silhouette `widths` of those `labelings`."""

    batch: Batch
    embedding: Embedding
    labelings: list[Indices]
    widths: Vector


@dataclass(frozen=True)
class Verdict:
    """`k` leaves out clusters that outlying rows would take. With no structure, it is the likeliest above 1."""

    k: int
    structure: Structure
    reason: str
    baseline: Baseline


def _judge_numbers(sweep: Sweep, baseline: Baseline, allowed: range) -> Verdict:
    """`allowed` holds places in the sweep, each one less than its k."""
    separations = np.array(
        [wcss_and_separation(sweep.embedding.points, labels)[1] for labels in sweep.labelings]
    )
    best = max(allowed, key=lambda place: sweep.widths[place])
    if not any(baseline.is_tighter[place] or separations[place] > baseline.sure[place] for place in allowed):
        reason = "no clustering is tighter or better separated than in reference data with no groups"
        return Verdict(best + 1, "none", reason, baseline)
    finest = max((place for place in allowed if separations[place] > baseline.likely[place]), default=0)
    reason = "it is the most clusters of which every two are better separated than in reference data"
    if finest and separations[finest] >= _STRONG_SEPARATION:
        return Verdict(finest + 1, "strong", reason, baseline)
    if finest >= best:
        return Verdict(finest + 1, "moderate", reason, baseline)
    reason = "it has the best silhouette, and the table clusters better than reference data with no groups"
    return Verdict(
        best + 1, "moderate" if sweep.widths[best] >= _REASONABLE_SILHOUETTE else "weak", reason, baseline
    )


def _judge_mixed(sweep: Sweep, baseline: Baseline, allowed: range, rng: np.random.Generator) -> Verdict:
    rows = sample_of(len(sweep.batch), latent_classes.MOST_ROWS, rng)
    model = latent_classes.LatentClasses(sweep.embedding.take(rows))
    scores = np.array([model.refined_score(labels[rows]) for labels in sweep.labelings])
    best = next(place for place in allowed if scores[place] >= scores[allowed].max() - _WORTHWHILE_GAIN)
    gain = (scores[best] - scores[0]) / np.log(best + 1)
    for structure, least in _GAINS.items():
        if gain >= least and baseline.is_tighter.any():
            reason = "it explains the numbers and categories together best, and beats reference data with no groups"
            return Verdict(best + 1, structure, reason, baseline)
    reason = "the clusters only repeat categories, or are no tighter than in reference data"
    return Verdict(best + 1, "none", reason, baseline)


def _without_outliers(sweep: Sweep, method: Method[Any], rng: np.random.Generator) -> Sweep:
    """Outlying rows use up clusters and flatter every figure, so the verdict is on the other rows."""
    ks = range(1, len(sweep.labelings) + 1)
    core = np.arange(len(sweep.batch))
    batch = sweep.batch
    labelings = sweep.labelings
    for _ in range(_OUTLIER_ROUNDS):
        outlying = np.unique(np.concatenate([outlying_rows(labels) for labels in labelings]))
        # A quarter of the rows are no outliers, however small their clusters.
        if not 0 < len(outlying) < len(core) / 4:
            break
        core = np.delete(core, outlying)
        batch = sweep.batch.bare(core)
        labelings = method.trial_labels(batch, ks, rng, "sweep")
    if batch is sweep.batch:
        return sweep
    return Sweep(batch, sweep.embedding.take(core), labelings, mean_silhouettes(batch, labelings))


def judge(sweep: Sweep, method: Method[Any], low: int, rng: np.random.Generator) -> Verdict:
    """The verdict on a sweep that reaches k = 2 at least, among the ks from `low` on."""
    high = len(sweep.labelings)
    sweep = _without_outliers(sweep, method, rng)
    trial = sweep.embedding.take(sample_of(len(sweep.batch), trial_size(method, high), rng))
    baseline = compare_with_references(trial, method, range(1, high + 1), rng)
    allowed = range(max(low, 2) - 1, high)
    if sweep.embedding.categories:
        return _judge_mixed(sweep, baseline, allowed, rng)
    return _judge_numbers(sweep, baseline, allowed)
