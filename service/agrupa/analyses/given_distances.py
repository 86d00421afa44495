"""From a request with precomputed distances to a Dataset."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from agrupa.analyses.opening import read_dataset
from agrupa.analyses.request import Request
from agrupa.context import hold, warn
from agrupa.errors import OptionError
from agrupa.kernels.jit import Matrix, Vector
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.lookalike import refuse_distances_as_data
from agrupa.prepare.metric import Metric
from agrupa.prepare.precomputed import checked_distances, rows_covered
from agrupa.prepare.squaring import Square, squared
from agrupa.prepare.weights import with_weights
from agrupa.schemas.measure import MeasureOptions
from agrupa.tables import interpret
from agrupa.tables.given import given_ids, given_numbers
from agrupa.tables.matrix_columns import interpret_matrix
from agrupa.tables.raw import RawTable
from agrupa.tables.rows import Rows

_FOR_TABLES = (
    "metric",
    "scale",
    "encode",
    "p",
    "weight_matrix",
    "features",
    "transform",
    "components",
    "weight_column",
)


class _Given(NamedTuple):
    """Square or condensed distances, their rows, and the file that they came in, if that has those rows."""

    distances: Matrix
    rows: Rows
    raw: RawTable | None = None


def _of_square(square: Square, ids: list[Any] | None = None) -> _Given:
    """With a row for each of the square's. `ids` are those of the rows that were sent."""
    count = rows_covered(square.cells)
    if square.added is not None and square.name is None:
        warn(
            "diagonal_assumed",
            f"`distances` was read as a triangle that leaves out its diagonal, and so covers {count:,} rows.",
        )
    if square.added is not None and ids is not None:
        are_whole = all(isinstance(name, int) for name in ids) and str(square.name).isdecimal()
        ids.insert(square.added, int(str(square.name)) if are_whole else square.name)
    return _Given(square.cells, Rows(count, ids=ids))


def _square_file(raw: RawTable, options: MeasureOptions) -> _Given:
    table = interpret_matrix(raw, options)
    rows = table.rows
    ids = None if rows.ids is None else [rows.id_of(position) for position in range(len(rows))]
    names = [column.name for column in table.numeric_features] if raw.names else None
    square = squared(table.numbers, ids, names)
    if square.added is not None:
        return _of_square(square, ids)
    rows_covered(square.cells)
    return _Given(square.cells, rows, raw)


def _condensed_file(raw: RawTable, options: MeasureOptions) -> Vector:
    table = interpret.interpret(raw, options)
    if table.numbers.shape[1] != 1:
        raise OptionError("Condensed `distances` are one column of numbers.", option="distances")
    table.rows.omissions().warn()
    return table.numbers[:, 0]


def _padded(value: Any) -> Any:
    """A list of rows of uneven length, with nulls after the short ones. Any other value stays as it is."""
    if not isinstance(value, list) or not all(isinstance(row, list) for row in value):
        return value
    width = max(map(len, value), default=0)
    hold(costs.copies(1, len(value), width))
    return [[*row, *[None] * (width - len(row))] if len(row) < width else row for row in value]


def _given_matrix(request: Request[MeasureOptions]) -> _Given:
    layout = request.bulk["distances"]
    is_file = isinstance(layout, str) and layout in ("square", "condensed")
    if request.has("data") != is_file:
        raise OptionError("Send either `data` or `distances`.", option="distances")
    if not is_file:
        with request.reading.collecting():
            request.bulk["distances"] = _padded(layout)
        given = request.numbers("distances")
        if given.ndim == 2:
            return _of_square(squared(given))
    else:
        del request.bulk["distances"]
        raw = request.table("data")
        if layout == "condensed" and len(raw.columns) == 1 and isinstance(raw.columns[0], np.ndarray):
            given = raw.columns[0]
        else:
            request.reading.hold(costs.copies(1, len(raw), len(raw.columns)))
            if layout == "square":
                return _square_file(raw, request.options)
            given = _condensed_file(raw, request.options)
    return _Given(given, Rows(rows_covered(given)))


def read_measurements(request: Request[MeasureOptions], label_column: str | None = None) -> Dataset:
    """The request's table, unless it holds distances and `features` does not say that they are meant as data."""
    if request.options.features is None:
        return read_dataset(request, label_column, refuse_distances_as_data)
    return read_dataset(request, label_column)


def read_distances(request: Request[MeasureOptions]) -> Dataset:
    """Precomputed distances, as a dataset that needs no preparing."""
    options = request.options
    for name in _FOR_TABLES:
        if getattr(options, name) not in (type(options).model_fields[name].default, "none"):
            raise OptionError(f"`{name}` applies to `data`, not to precomputed `distances`.", option=name)
    given, rows, raw = _given_matrix(request)
    if (cells := request.cells("ids")) is not None:
        if options.id_column is not None:
            raise OptionError("Give `ids` or `id_column`, not both.", option="ids")
        rows = replace(rows, ids=given_ids(cells, rows.sent))
    if options.includes("table") and raw is None:
        raise OptionError(
            "`table` needs `data`, or a file of square `distances` that leaves no row out.", option="include"
        )
    hold(costs.copies(1, given.size, 1))
    metric = Metric.precomputed(checked_distances(given, rows))
    points = np.arange(len(rows), dtype=float).reshape(-1, 1)
    batch = Batch.of_points(points, metric, rows).but(sent=raw if options.includes("table") else None)
    if (cells := request.cells("weights")) is not None:
        weights = given_numbers(cells, rows.sent, "weights")[rows.numbers()]
        if np.isnan(weights).any():
            raise OptionError("With `distances`, `weights` may have no null.", option="weights")
        batch = batch.but(table=with_weights(batch.table, weights))
    rows.omissions().warn()
    request.release_body()
    return InMemory(batch)
