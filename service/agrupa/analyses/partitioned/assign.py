"""/assign on a source."""

from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.analyses.assign import assign_rows
from agrupa.analyses.partitioned.labels import with_labels
from agrupa.analyses.partitioned.reader import Batch
from agrupa.analyses.partitioned.survey import HEAD_ROWS, Survey, reader_for
from agrupa.analyses.result import Result
from agrupa.context import collect_warnings, warn
from agrupa.methods.models import Prototypes, open_model
from agrupa.operations.request import Request
from agrupa.schemas.assign import AssignRequest
from agrupa.tables.interpret import interpret_like, matching_names
from agrupa.tables.sources.partitions import Source
from agrupa.tables.sources.runners import Runner


def _assigned(prototypes: Prototypes, missing: str, batch: Batch) -> dict[str, Any]:
    study, labels, distances = assign_rows(batch.table, batch.study.fitted, prototypes, missing)
    return {"cluster": study.by_input_row(labels), "distance": study.by_input_row(distances)}


def _counts(prototypes: Prototypes, missing: str, batch: Batch) -> Any:
    """The clusters' sizes, then the number of missing cells."""
    labels = assign_rows(batch.table, batch.study.fitted, prototypes, missing)[1]
    gaps = sum(np.count_nonzero(np.isnan(column.values)) for column in batch.table.features)
    return np.append(np.bincount(labels, minlength=len(prototypes.rows)), gaps)


def assign(request: Request[AssignRequest], source: Source, runner: Runner) -> Result:
    options, model = request.options, request.options.model
    (recipe, prototypes), missing = open_model(model), options.missing or model.missing
    names = matching_names(source.schema.names, [feature.name for feature in recipe.features], "model")
    features = [feature._replace(name=name) for feature, name in zip(recipe.features, names, strict=True)]
    recipe = replace(
        recipe, features=features, fills=dict(zip(names, (recipe.fills or {}).values(), strict=False))
    )
    with collect_warnings():
        head = interpret_like(source.head(HEAD_ROWS), options, features, model.table_columns, "model")
    # The reader only drops rows; what else `missing` asks for is done in assigning them.
    reader = replace(reader_for(head, options, "drop" if missing == "drop" else "keep"), recipe=recipe)
    survey = Survey(source, runner, head, reader)
    counts = survey.scan(partial(_counts, prototypes, missing), add, "assigning")
    sizes = np.zeros(len(prototypes.rows), np.int64) if counts is None else counts[:-1]
    survey.count = int(sizes.sum())
    survey.warn_of_dropped_rows()
    if counts is not None and counts[-1] and missing in ("mean", "nearest"):
        warn("cells_filled", f"{counts[-1]:,} missing cells were handled by `missing` {missing}.")
    fields, columns = (
        survey.answer() | {"labels": None, "distance": None, "sizes": sizes},
        {"cluster": pa.int64(), "distance": pa.float64()},
    )
    return with_labels(
        survey, fields, partial(_assigned, prototypes, missing), columns, options.destination, request.accept
    )
