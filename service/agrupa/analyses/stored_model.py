"""A `model`: making one of a fit, and opening one that a caller sends back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agrupa.context import hold
from agrupa.errors import OptionError
from agrupa.evaluate.baseline import Baseline
from agrupa.evaluate.groups import Groups
from agrupa.evaluate.numbering import Numbering
from agrupa.methods.base import NOISE, Clustering, Method
from agrupa.methods.predictors import Assignment, Predictor, assignment
from agrupa.methods.registry import METHODS
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measuring import Measuring
from agrupa.prepare.pipeline import load_preprocessor
from agrupa.prepare.scaling import Scaling
from agrupa.prepare.steps import Preprocessor
from agrupa.prepare.stored import require
from agrupa.schemas.model import VERSION, FitOptions, Model


def _fit_options(dataset: Dataset, method: Method[Any]) -> FitOptions:
    plan = dataset.preprocessor.step(Scaling).plan
    assert plan, "it was fitted to this dataset"
    fields: dict[str, Any] = {"scale": plan.scale, **method.settings()}
    fields["weight_column"] = next((own.name for own in dataset.columns if own.role == "weight"), None)
    if plan.scales_parts and any(feature.part_of for feature in dataset.features):
        fields["scales_parts"] = True
    return FitOptions(**fields).sparse()


def model_of(
    dataset: Dataset, method: Method[Any], clustering: Clustering, groups: Groups | None, numbering: Numbering
) -> Model | None:
    """None for precomputed distances, and where there is no cluster."""
    predictor = clustering.predictor
    if predictor is None or groups is None or dataset.metric.is_precomputed:
        return None
    fields = dataset.preprocessor.save(dataset.columns) | predictor.save()
    numbers = sum(value.size for value in fields.values() if isinstance(value, np.ndarray))
    hold(costs.returned(numbers, "some clusters"))
    if numbering.has_gaps:
        fields["clusters"] = numbering.numbers.tolist()
    # A tree's model need not repeat its labels.
    sizes = None if clustering.tree else groups.sizes
    return Model(
        version=VERSION,
        method=method.name,
        names=numbering.names,
        **fields,
        options=_fit_options(dataset, method),
        baseline=Baseline.of(dataset, predictor, sizes, method.options.seed).save(),
    )


class Scored(NamedTuple):
    """What a model says of some rows. Without a baseline, none is far."""

    found: Assignment
    is_far: NDArray[np.bool_]

    @property
    def is_unusual(self) -> NDArray[np.bool_]:
        """Far, or noise."""
        return np.asarray(self.is_far | (self.found.labels == NOISE))


@dataclass(frozen=True)
class OpenModel:
    """A stored model's steps, and what labels the rows that they have prepared."""

    model: Model
    preprocessor: Preprocessor
    predictor: Predictor
    numbering: Numbering
    baseline: Baseline | None

    def score(self, batch: Batch) -> Scored:
        """For prepared rows, of which there may be none."""
        found = assignment(self.predictor, batch)
        if self.baseline is None:
            return Scored(found, np.zeros(len(batch), bool))
        return Scored(found, self.baseline.far_rows(self.predictor, batch, found))


def check_names(names: list[str | None] | None, k: int, option: str) -> None:
    """Refuse names that are not one for each of k clusters."""
    if names is not None and len(names) != k:
        raise OptionError(
            f"There are {len(names):,} `names` for {k:,} clusters. Give one for each, or null for one that has none.",
            option=option,
        )


def open_model(model: Model, missing: str | None = None) -> OpenModel:
    """With another policy for gaps, if `missing` is given. Raises if the model is damaged."""
    model = model.updated(missing=missing or model.missing)
    require(model.method in METHODS, "`method` is unknown")
    preprocessor = load_preprocessor(model)
    predictor = METHODS[model.method].predictor.load(model, preprocessor.step(Measuring).width)
    k = predictor.k
    numbers = model.clusters or list(range(k))
    require(len(numbers) == k and numbers == sorted(set(numbers)), "`clusters` do not fit")
    check_names(model.names, k, "model")
    return OpenModel(
        model, preprocessor, predictor, Numbering(np.array(numbers), model.names), Baseline.load(model, k)
    )
