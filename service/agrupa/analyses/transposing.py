"""`transpose`: a request's table turned over, so that its columns are what is clustered."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from agrupa.analyses.given_distances import read_measurements
from agrupa.analyses.request import Request
from agrupa.analyses.table_answer import table_answer
from agrupa.context import hold
from agrupa.errors import OptionError, listed
from agrupa.prepare import costs
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.pipeline import prepare
from agrupa.prepare.steps import Plan
from agrupa.schemas.measure import MeasureOptions
from agrupa.schemas.table import ColumnReading, ColumnSpec, ReadingOptions, TableOptions
from agrupa.tables.raw import as_text, from_matrix
from agrupa.tables.rows import Rows

# These speak of the rows as they were sent.
_NOT_WITH_IT = ("distances", "against", "weights", "weight_column", "label_column", "previous", "destination")
# The options that have done their work once the table is read and scaled.
_SPENT = (ReadingOptions.model_fields.keys() | {"features", "transpose"}) - {"timeout", "seed", "csv_style"}


def _check(request: Request[MeasureOptions]) -> None:
    options = request.options
    for name in _NOT_WITH_IT:
        if request.has(name) or getattr(options, name, None) is not None:
            raise OptionError(f"`transpose` does not go with `{name}`.", option="transpose")
    if options.includes("table"):
        raise OptionError(
            "`transpose` gives a result for each column, so it cannot add one to `table`.", option="transpose"
        )


def _row_names(rows: Rows) -> list[str]:
    """As names of columns, which must all differ."""
    ids = ("" if (own := rows.id_of(position)) is None else as_text(own) for position in range(len(rows)))
    names = list(ids)
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} (row {number})"
        for name, number in zip(names, rows.numbers(), strict=True)
    ]


def _prepared(request: Request[MeasureOptions]) -> Dataset:
    options: TableOptions = request.options
    dataset = read_measurements(request)
    if others := [own.name for own in dataset.features if own.is_categorical or own.weight != 1]:
        raise OptionError(
            f"`transpose` needs numeric features with no `weight`. Leave {listed(others)} out with `features`.",
            column=others[0],
            option="transpose",
        )
    # Under auto, the gaps are left for the method. Only a transform that was asked for is applied.
    missing = options.missing if options.missing in ("error", "drop", "mean", "zero") else "skip"
    transform = options.transform if "transform" in options.model_fields_set else "none"
    return prepare(dataset, Plan("euclidean", missing, options.scale, transform=transform, scales_parts=True))


def transpose(request: Request[MeasureOptions]) -> list[ColumnReading]:
    """Put the turned table in the request, with options to match. Returns how the columns were read."""
    _check(request)
    dataset = _prepared(request)
    batch = dataset.in_memory(request.options.seed)
    hold(costs.copies(1, *batch.coded.shape))
    names = _row_names(batch.rows)
    request.bulk["data"] = replace(from_matrix(np.ascontiguousarray(batch.coded.T)), names=names)
    request.bulk["ids"] = pa.array([feature.name for feature in dataset.features])
    declared = type(request.options).model_fields
    fields = {name: declared[name].default for name in _SPENT} | {
        "features": names,
        "columns": [ColumnSpec.model_construct(name=name, type="numeric") for name in names],
        "missing_values": [],
        "transform": "none",
        "scale": "none",
    }
    request.options = request.options.model_copy(update=fields)
    return table_answer(dataset, ReadingOptions()).columns
