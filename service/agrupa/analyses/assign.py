"""/assign: labels for new rows, from a stored model."""

from typing import Any

import numpy as np

from agrupa.analyses.opening import read_dataset_like
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.row_table import delivered, membership_columns, predicted_memberships, row_table
from agrupa.analyses.table_answer import table_answer
from agrupa.context import hold
from agrupa.errors import OptionError
from agrupa.kernels.jit import Indices
from agrupa.methods.base import NOISE, SoftPredictor
from agrupa.methods.predictors import Assignment, Predictor, assignment
from agrupa.methods.registry import METHODS
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Summary
from agrupa.prepare.measuring import Measuring
from agrupa.prepare.pipeline import account_for_new_rows, load_preprocessor, model_features, prepare_like
from agrupa.prepare.steps import Preprocessor
from agrupa.prepare.stored import require
from agrupa.schemas.assign import Assigned, AssignRequest, AssignResponse
from agrupa.schemas.model import Model

_Counts = tuple[Indices, Summary]


def open_model(model: Model) -> tuple[Preprocessor, Predictor]:
    """A stored model's steps, and what labels the rows that they have prepared. Raises if it is damaged."""
    require(model.method in METHODS, "`method` is unknown")
    preprocessor = load_preprocessor(model)
    return preprocessor, METHODS[model.method].predictor.load(model, preprocessor.step(Measuring).width)


def _merge_counts(first: _Counts, second: _Counts) -> _Counts:
    return first[0] + second[0], first[1].merge(second[1])


def assign(request: Request[AssignRequest]) -> Result:
    """Prepare the rows as the training rows were, and give each its cluster."""
    options = request.options
    model = options.model.updated(missing=options.missing or options.model.missing)
    preprocessor, predictor = open_model(model)
    with_probabilities = options.includes("probabilities")
    if with_probabilities and not isinstance(predictor, SoftPredictor):
        raise OptionError("Only a model from /mixture gives `probabilities`.", option="include")
    dataset = prepare_like(
        read_dataset_like(request, model_features(model), model.table_columns), preprocessor
    )
    # Rows in memory are assigned once. A source's are assigned for the sizes, and again as they are sent.
    found = None if dataset.whole is None else assignment(predictor, dataset.whole)
    memberships = None
    if dataset.whole is not None and isinstance(predictor, SoftPredictor):
        hold(costs.copies(2, dataset.count, predictor.k))
        memberships = predicted_memberships(predictor, dataset.whole)

    def assigned(batch: Batch) -> Assignment:
        return found or assignment(predictor, batch)

    def counts(batch: Batch) -> _Counts:
        labels = assigned(batch).labels
        return np.bincount(labels[labels != NOISE], minlength=predictor.k), Summary.of(batch.observed)

    def by_row(batch: Batch) -> dict[str, Any]:
        labels, distances = assigned(batch)
        columns = {"cluster": batch.rows.spread(labels), "distance": batch.rows.spread(distances)}
        soft = predicted_memberships(predictor, batch) if memberships is None else memberships
        return columns if soft is None else columns | membership_columns(batch, soft, with_probabilities)

    sizes, observed = dataset.reduce(counts, _merge_counts, "assigning", with_empty=True)
    account_for_new_rows(dataset, observed)
    own = Assigned(labels=None, distance=None, sizes=sizes)
    if dataset.whole is not None:
        hold(costs.returned(dataset.whole.rows.sent, "some rows"))
        results = by_row(dataset.whole)
        own = Assigned(labels=results["cluster"], distance=results["distance"], sizes=sizes)
        if memberships is not None:
            hold(costs.returned(dataset.whole.rows.sent, "some rows"))
            own = own.updated(certainty=results["certainty"])
        if with_probabilities:
            hold(costs.returned(dataset.whole.rows.sent * predictor.k, "`probabilities`"))
            own = own.updated(probabilities=dataset.whole.rows.spread(memberships))
    answer = AssignResponse.joined(table_answer(dataset, options, observed.count), own)
    table = row_table(request, dataset, by_row, predictor.k)
    return Result(
        delivered(request, answer, table), table, ("ids", "labels", "distance", "certainty", "probabilities")
    )
