"""A result for each row, as a table: beside the rows' ids, or beside the whole table as it was sent."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.analyses.request import Request
from agrupa.analyses.result import Batches
from agrupa.context import Cost, current, hold, warn
from agrupa.evaluate.numbering import Numbering
from agrupa.kernels.jit import Indices, Matrix
from agrupa.methods.base import SoftPredictor
from agrupa.methods.predictors import Predictor
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.partitioned import Partitioned
from agrupa.schemas import media
from agrupa.schemas.quality import Silhouette
from agrupa.schemas.table import ReadingOptions, TableAnswer
from agrupa.tables.arrow_output import arrow_array, record_batch
from agrupa.tables.sent import as_sent
from agrupa.tables.sources.output import write_parquet

# An id and two results, and what is left of making them.
_ROW_BYTES = 32
# The share of the budget that a source's results may take while they wait to be sent.
_MOST_HELD_SHARE = 0.5

# From a batch to named arrays, each with an entry for every row that the batch was sent with.
RowResults = Callable[[Batch], dict[str, Any]]


def clusters_and_widths(labels: Any, silhouette: Silhouette | None) -> RowResults:
    """For rows in memory, from a response's labels and silhouette. Either may be None, for a column of nulls."""

    def results(batch: Batch) -> dict[str, Any]:
        sent = batch.rows.sent
        return {
            "cluster": np.ma.masked_all(sent, np.int64) if labels is None else labels,
            "silhouette": np.broadcast_to(np.nan, sent) if silhouette is None else silhouette.values,
        }

    return results


def membership_columns(
    batch: Batch, memberships: Matrix, numbering: Numbering, with_probabilities: bool
) -> dict[str, Any]:
    """Each row's highest probability and, if wanted, a column for each cluster's."""
    columns = {"certainty": batch.rows.spread(memberships.max(axis=1))}
    if with_probabilities:
        for number, own in zip(numbering.numbers, memberships.T, strict=True):
            columns[f"probability_{number}"] = batch.rows.spread(own)
    return columns


def name_column(batch: Batch, labels: Indices, numbering: Numbering) -> dict[str, Any]:
    """The name of each row's cluster, if the clusters have names."""
    if numbering.names is None:
        return {}
    # Noise has the last.
    names = pa.array([*numbering.names, None], pa.string())
    return {"cluster_name": names.take(arrow_array(batch.rows.spread(labels % len(names))))}


def predicted_memberships(predictor: Predictor | None, batch: Batch) -> Matrix | None:
    """rows × k, if the predictor gives probabilities. The batch may have no rows left."""
    if not isinstance(predictor, SoftPredictor):
        return None
    return predictor.memberships(batch) if len(batch) else np.zeros((0, predictor.k))


def free_name(name: str, taken: list[str]) -> str:
    """The caller's own columns keep their names, so a second `cluster` is `cluster_2`."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def _beside_table(batch: Batch, results: dict[str, Any], options: ReadingOptions, for_csv: bool) -> Any:
    assert batch.sent is not None
    table = as_sent(batch.sent, options, for_csv)
    has_id_column = any(column.role == "id" for column in batch.table.columns) or batch.metric.is_precomputed
    if batch.rows.ids is not None and not has_id_column and not options.source:
        table = table.add_column(0, free_name("id", table.column_names), arrow_array(batch.rows.ids))
    for name, values in results.items():
        table = table.append_column(free_name(name, table.column_names), arrow_array(values))
    return pa.record_batch([column.combine_chunks() for column in table.columns], table.schema)


def row_table(
    request: Request[ReadingOptions],
    dataset: Dataset,
    results: RowResults,
    numbering: Numbering | None = None,
) -> Batches:
    """One row for each row that was sent, in order. `numbering` is that of any names or probabilities in it."""
    options = request.options
    with_table = options.includes("table")
    for_csv = request.accept == media.CSV

    def tabulate(batch: Batch) -> Any:
        if with_table:
            return _beside_table(batch, results(batch), options, for_csv)
        return record_batch({"id": batch.rows.sent_ids()} | results(batch))

    def batches() -> Iterator[Any]:
        name_bytes = max(
            (len(name.encode()) for name in (numbering and numbering.names) or () if name), default=0
        )
        if isinstance(dataset, Partitioned):
            probabilities = len(numbering.numbers) if numbering and options.includes("probabilities") else 0
            row_bytes = _ROW_BYTES + 2 * (costs.FLOAT_BYTES * probabilities + name_bytes)
            cost = dataset.cost_of_outcomes(row_bytes, with_table)
            if cost.memory > _MOST_HELD_SHARE * current().settings.budget:
                return dataset.map_in_turn(tabulate, "labels", with_table)
            hold(cost)
        elif name_bytes and dataset.whole is not None:
            hold(Cost((_ROW_BYTES + 2 * name_bytes) * dataset.whole.rows.sent, 0, "Use shorter `names`."))
        return dataset.map(tabulate, "labels", as_sent=with_table)

    return batches


def delivered(request: Request[Any], answer: TableAnswer, table: Batches) -> TableAnswer:
    """A source's labels are too many for JSON. Write them to any `destination`, or say how to get them."""
    if request.batches_from is None:
        return answer
    if destination := getattr(request.options, "destination", None):
        write_parquet(destination, table())
        return answer.updated(destination=destination)
    if request.accept not in (media.ARROW, media.CSV):
        warn(
            "labels_omitted",
            "A source's labels are not sent as JSON. Accept an Arrow stream, or give a `destination`.",
        )
    return answer
