"""From a request to a Study."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.fitting import (
    choose_encoding,
    choose_metric,
    kept_labels,
    screened,
    study_table,
    warn_of_columns,
    without_gaps,
)
from agrupa.analyses.study import Study
from agrupa.errors import OptionError
from agrupa.kernels.distances.space import precomputed_space, subspace
from agrupa.operations.request import Request
from agrupa.prepare.precomputed import checked_distances
from agrupa.schemas.clustering import ClusteringOptions
from agrupa.schemas.measure import MeasureOptions
from agrupa.schemas.table import TableOptions
from agrupa.tables import interpret, json_input
from agrupa.tables.raw import RawTable
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column, Table


def read_raw(request: Request[Any]) -> RawTable:
    if not request.has("data"):
        raise OptionError("There is no table. Send it as `data`, or as a file.", option="data")
    raw = request.table("data")
    costs.table(len(raw), len(raw.columns))
    return raw


def read_table(request: Request[TableOptions], label_column: str | None = None) -> Table:
    raw = read_raw(request)
    table = interpret.interpret(
        raw, request.options, request.options.features, request.cells("ids"), label_column
    )
    table.rows.omissions().warn()
    return table


def read_labels(request: Request[TableOptions], table: Table) -> Column | None:
    column = next((column for column in table.columns if column.role == "label"), None)
    if (cells := request.cells("labels")) is None:
        return column
    if column:
        raise OptionError("Give `labels` or `label_column`, not both.", option="labels")
    return interpret.given_labels(cells, table.rows.sent, "labels")


def _read_distances(request: Request[MeasureOptions]) -> Study:
    options, given = request.options, request.bulk.pop("distances")
    is_file = isinstance(given, str) and given in ("square", "condensed")
    if request.has("data") != is_file:
        raise OptionError("Send either `data` or `distances`.", option="distances")
    for name in ("metric", "scale", "encode", "p", "weight_matrix", "features"):
        if getattr(options, name) not in (type(options).model_fields[name].default, "none"):
            raise OptionError(f"`{name}` applies to `data`, not to precomputed `distances`.", option=name)
    if is_file:
        raw = request.table("data")
        bare = len(raw.columns) == 1 and isinstance(raw.columns[0], np.ndarray) and not request.has("ids")
        costs.copies(0 if bare else 1, len(raw), len(raw.columns))
        read = None if bare else interpret.interpret(raw, options)
        numbers, ids = (raw.columns[0][:, None], None) if read is None else (read.numbers, read.rows.ids)
        if given == "condensed" and numbers.shape[1] != 1:
            raise OptionError("Condensed `distances` are one column of numbers.", option="distances")
        given, ids = (numbers[:, 0], None) if given == "condensed" else (numbers, ids)
    else:
        given, ids = json_input.read_numbers(given, "distances"), None
    costs.copies(1, given.size, 1)
    space = precomputed_space(checked_distances(given))
    ids = interpret.given_ids(request.cells("ids"), space.targets) if request.has("ids") else ids
    table = Table([], np.empty((space.targets, 0)), Rows(space.targets, ids=ids))
    if labels := read_labels(request, table):
        table = without_gaps(table, "error", labels, tolerated=True)
    space = space if table.rows.kept is None else subspace(space, table.rows.kept)
    return Study(table, None, labels and kept_labels(labels, table), space)


def open_study(
    request: Request[MeasureOptions],
    label_column: str | None = None,
    needs_euclidean: bool = False,
    check: Callable[[str], None] | None = None,
) -> Study:
    """`check` sees the measure's name, and may refuse it before anything else is held against the table."""
    if request.has("distances"):
        if label_column is not None:
            raise OptionError("With `distances`, give `labels`.", option="label_column")
        return _read_distances(request)
    options, table = request.options, read_table(request, label_column)
    metric = choose_metric(table, options, needs_euclidean)
    if check:
        check(metric)
    if isinstance(options, ClusteringOptions) and options.k == "auto":
        table = screened(table, options)
    encode, labels = choose_encoding(table, options, metric), read_labels(request, table)
    study = study_table(table, options, metric, encode, labels, options.p or 2, options.weight_matrix)
    warn_of_columns(study.fitted, study.table.summary, options.scale, options.weight_matrix)
    return study
