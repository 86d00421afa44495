"""What a mixture takes from a prepared table, and its figures in that table's own terms."""

from dataclasses import dataclass
from operator import add
from typing import Self

import numpy as np

from agrupa.context import reserve
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.mixture.em import Observations
from agrupa.kernels.mixture.floors import column_steps, variance_floors
from agrupa.kernels.mixture.model import Layout
from agrupa.kernels.statistics.moments import group_moments
from agrupa.methods.mixture_fitting import SEARCH_ROWS, Scoring, weighing_of
from agrupa.methods.mixture_predictor import MixturePredictor, layout_of, points_with_gaps
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import Dataset, merge_each, merge_moments, sample_of
from agrupa.prepare.measuring import Measuring
from agrupa.prepare.missing import DonorFill, Fill, MissingRows
from agrupa.prepare.scaling import Scaling
from agrupa.schemas.mixture import LevelProbabilities

# After only these steps, a prepared column is a straight-line function of the original one.
_LINEAR_STEPS = (MissingRows, DonorFill, Fill, Scaling, Coding, Measuring)


def weighted_rows(batch: Batch, layout: Layout) -> Observations:
    """The rows that have a weight above 0, with their gaps."""
    observations = Observations(points_with_gaps(batch), layout, batch.weights)
    if batch.weights is None or batch.weights.all():
        return observations
    return observations.take(np.flatnonzero(batch.weights))


@dataclass(frozen=True)
class Reading:
    """The `layout` of a table's points, the `floors` of their variances, and the `scoring` of fits to all rows."""

    layout: Layout
    floors: Vector
    scoring: Scoring

    @classmethod
    def of(cls, dataset: Dataset, sample: Batch, seed: int) -> Self:
        """Numbers that do not vary tell no rows apart and have no density, so they are left out."""
        features = dataset.features
        metric = dataset.metric
        moments = dataset.reduce(
            lambda batch: group_moments(points_with_gaps(batch), weights=batch.weights),
            merge_moments,
            "means",
        ).group(0)
        is_gaussian = moments.high > moments.low
        log_units = np.zeros(len(is_gaussian))
        if metric.name == "gower":
            is_numeric = dataset.preprocessor.step(Coding).is_numeric
            is_gaussian &= is_numeric & (metric.weights > 0)
            # Gower's scaling to the range is not the caller's choice, so the likelihood is given without it.
            log_units[is_numeric] = -np.log(dataset.preprocessor.step(Scaling).spread)
        numbers = np.flatnonzero(is_gaussian)
        layout = layout_of(features, metric.name, numbers)
        observations = weighted_rows(sample, layout)
        positions = sample_of(len(observations.rows), SEARCH_ROWS, np.random.default_rng(seed))
        steps = column_steps(observations.rows[positions][:, numbers]) if len(positions) else 0
        floors = variance_floors(np.where(steps, steps, (moments.high - moments.low)[numbers]))
        weighing = dataset.weighing or weighing_of(dataset.count)
        counts = [dataset.summary.level_counts[features[place].name] for place in layout.categories]
        free_levels = sum(max(int(np.count_nonzero(own)) - 1, 0) for own in counts)
        log_unit = float((log_units * moments.size)[numbers].sum()) / weighing.total
        return cls(layout, floors, Scoring(weighing, log_unit, free_levels))


def _means_of_known_cells(dataset: Dataset, components: MixturePredictor) -> Matrix:
    """clusters × numeric features: rows count by their probabilities."""

    def sums_of(batch: Batch) -> list[Matrix]:
        numbers = batch.observed.numbers
        with reserve(costs.copies(2, len(batch), numbers.shape[1] + components.k)):
            weights = components.memberships(batch)
            if batch.weights is not None:
                weights *= batch.weights[:, None]
            parts = np.nan_to_num(numbers), ~np.isnan(numbers)
            return [np.einsum("nk,np->kp", weights, part) for part in parts]

    totals, sizes = dataset.reduce(sums_of, merge_each(add), "means")
    return np.asarray(totals / np.where(sizes > 0, sizes, np.nan))


def original_means(dataset: Dataset, components: MixturePredictor) -> Matrix:
    """clusters × numeric features. Where preparing can be undone they are the model's own, which allow for gaps."""
    preprocessor = dataset.preprocessor
    is_numeric = preprocessor.step(Coding).is_numeric
    numbers = components.layout.numbers
    if not is_numeric.any():
        return np.zeros((components.k, 0))
    is_linear = all(isinstance(step, _LINEAR_STEPS) for step in preprocessor.steps)
    if not is_linear or preprocessor.step(Measuring).transform is not None:
        return _means_of_known_cells(dataset, components)
    scaling = preprocessor.step(Scaling)
    points = np.full((components.k, len(is_numeric)), np.nan)
    points[:, numbers] = components.parameters.means[np.argsort(components.labels)]
    means = points[:, is_numeric] * scaling.spread + scaling.centre
    if np.isnan(means).any():
        return np.where(np.isnan(means), _means_of_known_cells(dataset, components), means)
    return np.asarray(means)


def level_probabilities(dataset: Dataset, components: MixturePredictor) -> list[LevelProbabilities]:
    """For each categorical feature."""
    layout = components.layout
    probabilities = np.exp(components.parameters.log_levels[:, np.argsort(components.labels)]).T
    features = [dataset.features[place] for place in layout.categories]
    return [
        LevelProbabilities(
            name=feature.name, levels=list(feature.levels), probabilities=probabilities[:, a:b]
        )
        for feature, a, b in zip(features, layout.starts, layout.starts[1:], strict=False)
    ]
