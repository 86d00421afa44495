"""From a request with precomputed distances to a Dataset."""

import numpy as np

from agrupa.analyses.request import Request
from agrupa.context import hold
from agrupa.errors import OptionError
from agrupa.kernels.jit import Matrix
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.metric import Metric
from agrupa.prepare.precomputed import checked_distances, rows_covered
from agrupa.prepare.weights import with_weights
from agrupa.schemas.measure import MeasureOptions
from agrupa.tables import interpret
from agrupa.tables.given import given_ids, given_numbers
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


def _given_matrix(request: Request[MeasureOptions]) -> tuple[Matrix, Rows, RawTable | None]:
    """The square or condensed distances, their rows, and the file that they came in, if that has those rows."""
    layout = request.bulk["distances"]
    is_file = isinstance(layout, str) and layout in ("square", "condensed")
    if request.has("data") != is_file:
        raise OptionError("Send either `data` or `distances`.", option="distances")
    if not is_file:
        given = request.numbers("distances")
    else:
        del request.bulk["distances"]
        raw = request.table("data")
        if layout == "condensed" and len(raw.columns) == 1 and isinstance(raw.columns[0], np.ndarray):
            given = raw.columns[0]
        else:
            request.reading.hold(costs.copies(1, len(raw), len(raw.columns)))
            ids = request.cells("ids") if layout == "square" else None
            table = interpret.interpret(raw, request.options, ids=ids)
            if layout == "square":
                rows_covered(table.numbers)
                return table.numbers, table.rows, raw
            if table.numbers.shape[1] != 1:
                raise OptionError("Condensed `distances` are one column of numbers.", option="distances")
            table.rows.omissions().warn()
            given = table.numbers[:, 0]
    count = rows_covered(given)
    return given, Rows(count, ids=given_ids(request.cells("ids"), count)), None


def read_distances(request: Request[MeasureOptions]) -> Dataset:
    """Precomputed distances, as a dataset that needs no preparing."""
    options = request.options
    for name in _FOR_TABLES:
        if getattr(options, name) not in (type(options).model_fields[name].default, "none"):
            raise OptionError(f"`{name}` applies to `data`, not to precomputed `distances`.", option=name)
    given, rows, raw = _given_matrix(request)
    if options.includes("table") and raw is None:
        raise OptionError("`table` needs `data`, or a file of square `distances`.", option="include")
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
