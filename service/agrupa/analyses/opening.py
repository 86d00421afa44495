"""From a request to a Dataset: a table in memory, or a source in batches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agrupa.analyses.request import Request
from agrupa.context import Cost, collect_warnings, hold, scope
from agrupa.errors import OptionError
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.missing import account_for_rows, without_rows
from agrupa.prepare.partitioned import Partitioned
from agrupa.prepare.pipeline import choose_metric, plan_for, prepare
from agrupa.prepare.scaling import warn_of_spread
from agrupa.prepare.weights import with_weights
from agrupa.schemas import media
from agrupa.schemas.measure import MeasureOptions
from agrupa.schemas.table import ReadingOptions, TableOptions
from agrupa.tables import interpret, stored_types
from agrupa.tables.given import given_labels, given_numbers
from agrupa.tables.names import column_names, declared_names
from agrupa.tables.raw import Cells, RawTable
from agrupa.tables.sources import column_types
from agrupa.tables.table import Column, Table
from agrupa.tables.text_sizes import cost_of_typing, text_bytes
from agrupa.tables.vectors import sent_names


def read_raw(request: Request[Any], name: str = "data") -> RawTable:
    """A table's cells, with the memory held that it takes once it is typed."""
    if not request.has(name):
        raise OptionError("There is no table. Send it as `data`, or as a file.", option="data")
    raw = request.table(name)
    rows = len(raw)
    columns = len(raw.columns)
    # Each row also has an id and a label, as numbers and as JSON. Each column is a few Python objects.
    memory = rows * (costs.FLOAT_BYTES * columns + 64) + 2_000 * columns
    hold(Cost(memory, 3 * rows * columns + 5_000 * columns))
    with request.reading.collecting():
        hold(cost_of_typing(raw.columns))
    return raw


def _id_bytes(raw: RawTable, table: Table, options: ReadingOptions) -> int:
    name = next((column.name for column in table.columns if column.role == "id"), None)
    if name is None:
        return sum(len(given) for given in table.rows.ids if isinstance(given, str))
    return text_bytes(raw.columns[column_names(raw, declared_names(options)).index(name)])


def _in_memory(request: Request[Any], raw: RawTable, table: Table) -> InMemory:
    if isinstance(table.rows.ids, list):
        # Each id is a Python string, and then JSON or Arrow.
        hold(Cost(64 * table.rows.sent + 4 * _id_bytes(raw, table, request.options)))
    sent = None
    if request.options.includes("table"):
        # Text goes back in the type that it was sent in, or as numbers. CSV takes it as it is.
        text = Cost(0 if request.accept == media.CSV else 2 * sum(map(text_bytes, raw.columns)))
        hold(costs.copies(4, len(raw), len(raw.columns)).plus(text)._replace(advice="Leave out `table`."))
        sent = raw
    return InMemory(Batch.of(table, sent))


def _with_given_weights(table: Table, cells: Cells) -> Table:
    if any(column.role == "weight" for column in table.columns):
        raise OptionError("Give `weights` or `weight_column`, not both.", option="weights")
    return with_weights(table, given_numbers(cells, table.rows.sent, "weights")[table.rows.numbers()])


def read_dataset(
    request: Request[TableOptions],
    label_column: str | None = None,
    check: Callable[[Table], None] = lambda table: None,
) -> Dataset:
    """The request's table, typed but not prepared. `check` sees it first, or the first rows of a source."""
    options = request.options
    if request.batches_from:
        source, runner = request.batches_from
        with scope():
            head = column_types.head_of(source)
            hold(cost_of_typing(head.columns))
            typed = interpret.interpret(head, options, options.features, None, label_column)
            check(typed)
            headers = [column.header() for column in typed.columns]
            stored = stored_types.by_name(head, source.schema.names)
            del head, typed
        columns = column_types.with_all_levels(headers, stored, source, runner, options)
        return Partitioned(source, runner, columns, options)
    raw = read_raw(request)
    table = interpret.interpret(raw, options, options.features, request.cells("ids"), label_column)
    check(table)
    if (cells := request.cells("weights")) is not None:
        table = _with_given_weights(table, cells)
    dataset = _in_memory(request, raw, table)
    request.release_body()
    return dataset


def read_dataset_like(request: Request[ReadingOptions], features: list[Column], order: list[str]) -> Dataset:
    """The request's table, with the features of a model, whose training table had columns in this `order`."""
    options = request.options
    if request.batches_from:
        source, runner = request.batches_from
        # The batches give any warnings again.
        with collect_warnings(), scope():
            raw = column_types.head_of(source)
            hold(cost_of_typing(raw.columns))
            head = interpret.interpret_like(raw, options, features, order, "model")
        names = sent_names(features)
        file_names = dict(
            zip(names, interpret.matching_names(source.schema.names, names, "model"), strict=True)
        )
        return Partitioned(source, runner, [column.header() for column in head.columns], options, file_names)
    raw = read_raw(request)
    table = interpret.interpret_like(raw, options, features, order, "model", request.cells("ids"))
    dataset = _in_memory(request, raw, table)
    request.release_body()
    return dataset


def with_given_labels(request: Request[Any], dataset: Dataset) -> tuple[Dataset, Column | None]:
    """The dataset less the rows whose entry in `labels` is null, and those labels, for each row as sent."""
    cells = request.cells("labels")
    if cells is None:
        return dataset, None
    if any(column.role == "label" for column in dataset.columns):
        raise OptionError("Give `labels` or `label_column`, not both.", option="labels")
    batch = dataset.whole
    assert batch is not None, "a list of labels loads a source"
    given = given_labels(cells, batch.rows.sent, "labels")
    request.release_body()
    is_unlabelled = np.isnan(given.values[batch.rows.numbers()])
    if not is_unlabelled.any():
        return dataset, given
    table = without_rows(batch.table, is_unlabelled, "for a missing label")
    if not batch.metric.is_precomputed:
        return InMemory(batch.with_table(table)), given
    points = batch.points[~is_unlabelled]
    dataset = InMemory(batch.but(table=table, coded=points, points=points))
    account_for_rows(dataset.summary)
    return dataset, given


def measured(dataset: Dataset, options: MeasureOptions, metric: str | None = None) -> Dataset:
    """The dataset prepared as the options say: under `metric`, or else the measure that they choose."""
    if dataset.whole is not None and dataset.metric.is_precomputed:
        return dataset
    plan = plan_for(dataset.features, options, metric or choose_metric(dataset.features, options))
    dataset = prepare(dataset, plan)
    warn_of_spread(dataset, plan)
    return dataset
