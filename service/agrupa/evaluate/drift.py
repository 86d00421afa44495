"""Drift: whether new rows differ from a model's baseline by more than chance, and by enough to matter.

A G-test says whether they differ, and allows for the size of both samples. The population stability index says how
much, with the thresholds that are usual in credit scoring.
"""

from typing import get_args

import numpy as np
from scipy import special

from agrupa.context import warn
from agrupa.errors import listed
from agrupa.evaluate.baseline import Baseline, Tally
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.methods.predictors import Predictor
from agrupa.prepare.dataset import Summary
from agrupa.schemas.model import Model
from agrupa.schemas.segments import ColumnDrift, Drift, DriftLevel, ShareDrift

_LEVELS: tuple[DriftLevel, ...] = get_args(DriftLevel)
NONE, MODERATE, LARGE = range(3)
_LEAST_INDEXES = (0.1, 0.25)
# The chance of a false alarm, which all of a batch's tests share.
_ALPHA = 0.002
_FEWEST_ROWS = 10
# Up to this share of new rows may be beyond the fences, however few training rows were.
_USUAL_FAR_SHARE = 0.05
# With fewer training rows for each fitted number of a column, a model's own shares and distances are too flattering.
_ROWS_PER_PARAMETER = 10
_MOST_COLUMNS = 20


def compared(expected: Matrix, observed: Matrix, tests: int = 1) -> tuple[Indices, Vector]:
    """For each line of counts, its level and its index. `tests` are made in all."""
    before = np.maximum(expected.sum(axis=1, keepdims=True), 1)
    now = np.maximum(observed.sum(axis=1, keepdims=True), 1)
    is_used = expected + observed > 0
    pooled = np.where(is_used, (expected + observed) / (before + now), 1)
    statistics = 2 * (
        special.xlogy(expected, expected / (before * pooled))
        + special.xlogy(observed, observed / (now * pooled))
    ).sum(axis=1)
    freedom = np.maximum(is_used.sum(axis=1) - 1, 1)
    # One row that is spread as both samples are keeps the logarithm finite.
    old = (expected + pooled) / (before + 1)
    new = (observed + pooled) / (now + 1)
    indexes = ((new - old) * np.log(new / old) * is_used).sum(axis=1)
    indexes = np.maximum(indexes - freedom * (1 / before + 1 / now)[:, 0], 0)
    is_significant = special.chdtrc(freedom, np.maximum(statistics, 0)) < _ALPHA / tests
    return np.searchsorted(_LEAST_INDEXES, indexes, "right") * is_significant, indexes


def _columns(model: Model, levels: Indices, indexes: Vector, observed: Summary) -> list[ColumnDrift]:
    columns = sorted(model.columns, key=lambda column: column.type != "numeric")
    drifted = np.flatnonzero(levels)
    found = []
    for place in drifted[np.argsort(-indexes[drifted], kind="stable")][:_MOST_COLUMNS]:
        column = columns[place]
        own = ColumnDrift(name=column.name, level=_LEVELS[levels[place]], psi=indexes[place])
        if column.type == "numeric":
            own = own.updated(expected_mean=column.fill, observed_mean=observed.moments.mean[place])
        found.append(own)
    return found


def _levels_by_model(baseline: Baseline, sizes: Indices, far: int, count: int, tests: int) -> tuple[int, int]:
    """That of the clusters' shares, and that of the distances."""
    of_shares, _ = compared(baseline.rows * baseline.shares[None], sizes[None].astype(float), tests)
    usual = max(baseline.far / baseline.rows, _USUAL_FAR_SHARE)
    if far <= usual * count:
        return int(of_shares[0]), NONE
    of_distances, _ = compared(
        baseline.rows * np.array([[1 - usual, usual]]), np.array([[count - far, far]]), tests
    )
    return int(of_shares[0]), int(of_distances[0])


def drift_of(
    model: Model, baseline: Baseline, predictor: Predictor, sizes: Indices, tally: Tally, observed: Summary
) -> Drift:
    """For all the new rows, of which each cluster has `sizes`. Warns if they have drifted."""
    count = observed.count
    columns = []
    of_shares = of_distances = NONE
    if count >= _FEWEST_ROWS:
        tests = len(baseline.counts) + 2
        columns = _columns(model, *compared(baseline.counts, tally.counts, tests), observed)
        if baseline.rows >= _ROWS_PER_PARAMETER * predictor.k * predictor.parameters_per_column:
            of_shares, of_distances = _levels_by_model(baseline, sizes, tally.far, count, tests)
    level = max(of_shares, of_distances, _LEVELS.index(columns[0].level) if columns else NONE)
    if level:
        signs = [f"{listed([column.name for column in columns])} changed"] if columns else []
        if of_shares:
            signs.append("the clusters' shares changed")
        if of_distances:
            signs.append(f"{tally.unusual / count:.0%} of the rows are unusual")
        warn(
            "drift",
            f"These rows show {_LEVELS[level]} drift from those that the model was fitted on: {'; '.join(signs)}. "
            "Check their units and source. If the change is real, fit again with the model as `previous`.",
        )
    numbers = model.clusters or range(predictor.k)
    entries = zip(numbers, baseline.shares.tolist(), (sizes / max(sizes.sum(), 1)).tolist(), strict=True)
    return Drift(
        level=_LEVELS[level],
        shares=[ShareDrift(cluster=own, expected=before, observed=now) for own, before, now in entries],
        unusual_share=tally.unusual / count,
        columns=columns,
    )
