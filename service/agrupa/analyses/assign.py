"""/assign: labels for new rows from a stored model, and whether those rows have drifted."""

from typing import Any, NamedTuple

import numpy as np

from agrupa.analyses.opening import read_dataset_like
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.row_table import (
    delivered,
    membership_columns,
    name_column,
    predicted_memberships,
    row_table,
)
from agrupa.analyses.stored_model import OpenModel, Scored, open_model
from agrupa.analyses.table_answer import table_answer
from agrupa.context import hold, warn
from agrupa.errors import OptionError
from agrupa.evaluate.baseline import Tally
from agrupa.evaluate.drift import drift_of
from agrupa.kernels.jit import Indices
from agrupa.methods.base import SoftPredictor
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Summary
from agrupa.prepare.pipeline import account_for_new_rows, model_features, prepare_like
from agrupa.schemas.assign import Assigned, AssignRequest, AssignResponse

_IN_TABLE = ("ids", "labels", "distance", "unusual", "certainty", "probabilities")


class _Counts(NamedTuple):
    """Of some rows: each cluster's, their cells as they were sent, and their tally if there is a baseline."""

    sizes: Indices
    observed: Summary
    tally: Tally | None

    @classmethod
    def of(cls, opened: OpenModel, batch: Batch, scored: Scored) -> "_Counts":
        # Noise is counted first, and left out.
        sizes = np.bincount(scored.found.labels + 1, minlength=opened.predictor.k + 1)[1:]
        tally = opened.baseline.tally(batch, scored.is_far, scored.is_unusual) if opened.baseline else None
        return cls(sizes, Summary.of(batch.observed), tally)

    def merge(self, later: "_Counts") -> "_Counts":
        tally = self.tally and later.tally and self.tally.merge(later.tally)
        return _Counts(self.sizes + later.sizes, self.observed.merge(later.observed), tally)


def _as_a_whole(opened: OpenModel, counts: _Counts) -> Assigned:
    """All but the fields with an entry for each row."""
    drift = None
    if opened.baseline and counts.tally:
        drift = drift_of(
            opened.model, opened.baseline, opened.predictor, counts.sizes, counts.tally, counts.observed
        )
    else:
        warn(
            "no_baseline",
            "This model has no baseline, so `unusual` and `drift` are null. To get one, fit again with the model as "
            "`previous`.",
        )
    return Assigned(
        labels=None,
        clusters=opened.model.clusters,
        names=opened.numbering.names,
        sizes=counts.sizes,
        distance=None,
        unusual=None,
        drift=drift,
    ).sparse()


def assign(request: Request[AssignRequest]) -> Result:
    """Prepare the rows as the training rows were, and give each its cluster."""
    options = request.options
    opened = open_model(options.model, options.missing)
    model = opened.model
    predictor = opened.predictor
    with_probabilities = options.includes("probabilities")
    if with_probabilities and not isinstance(predictor, SoftPredictor):
        raise OptionError("Only a model from /mixture gives `probabilities`.", option="include")
    dataset = prepare_like(
        read_dataset_like(request, model_features(model), model.table_columns), opened.preprocessor
    )
    # Rows in memory are scored once. A source's are scored for the counts, and again as they are sent.
    in_memory = None if dataset.whole is None else opened.score(dataset.whole)
    memberships = None
    if dataset.whole is not None and isinstance(predictor, SoftPredictor):
        hold(costs.copies(2, dataset.count, predictor.k))
        memberships = predicted_memberships(predictor, dataset.whole)

    def score(batch: Batch) -> Scored:
        return in_memory or opened.score(batch)

    def by_row(batch: Batch, with_names: bool = True) -> dict[str, Any]:
        scored = score(batch)
        labels, distances = scored.found
        spread = batch.rows.spread
        columns = {"cluster": spread(opened.numbering.shown(labels)), "distance": spread(distances)}
        soft = predicted_memberships(predictor, batch) if memberships is None else memberships
        if soft is not None:
            columns |= membership_columns(batch, soft, opened.numbering, with_probabilities)
        if opened.baseline:
            columns["unusual"] = spread(scored.is_unusual)
        return columns | name_column(batch, labels, opened.numbering) if with_names else columns

    counts = dataset.reduce(
        lambda batch: _Counts.of(opened, batch, score(batch)),
        _Counts.merge,
        "assigning",
        with_empty=True,
    )
    account_for_new_rows(dataset, counts.observed)
    own = _as_a_whole(opened, counts)
    if dataset.whole is not None:
        hold(costs.returned(dataset.whole.rows.sent, "some rows"))
        results = by_row(dataset.whole, with_names=False)
        own = own.updated(
            labels=results["cluster"], distance=results["distance"], unusual=results.get("unusual")
        )
        if memberships is not None:
            hold(costs.returned(dataset.whole.rows.sent, "some rows"))
            own = own.updated(certainty=results["certainty"])
        if with_probabilities:
            hold(costs.returned(dataset.whole.rows.sent * predictor.k, "`probabilities`"))
            own = own.updated(probabilities=dataset.whole.rows.spread(memberships))
    answer = AssignResponse.joined(table_answer(dataset, options, counts.observed.count), own)
    table = row_table(request, dataset, by_row, opened.numbering)
    return Result(delivered(request, answer, table), table, _IN_TABLE)
