"""/assign"""

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.fitting import study_like
from agrupa.analyses.gappy import relabel_gappy_rows, without_empty_rows
from agrupa.analyses.opening import read_raw
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study
from agrupa.context import collect_warnings, warn
from agrupa.errors import OptionError
from agrupa.kernels.jit import Indices, Vector
from agrupa.methods.models import Prototypes, nearest_prototype, open_model
from agrupa.operations.request import Request
from agrupa.prepare.missing import features_with_gaps
from agrupa.prepare.recipe import Recipe
from agrupa.schemas.assign import AssignRequest
from agrupa.tables.interpret import interpret_like
from agrupa.tables.table import Table


def assign_rows(
    table: Table, recipe: Recipe, prototypes: Prototypes, missing: str
) -> tuple[Study, Indices, Vector]:
    if missing != "nearest" or recipe.metric == "gower" or not features_with_gaps(table):
        study = study_like(table, recipe, missing)
        return study, *nearest_prototype(study, prototypes)
    if recipe.metric != "euclidean" or (recipe.transform is not None and recipe.transform.ndim > 1):
        raise OptionError("`missing` nearest needs a Euclidean model. Use mean or drop.", option="missing")
    table = without_empty_rows(table)
    with collect_warnings():
        study = study_like(table, recipe, "mean")
    labels, distances = nearest_prototype(study, prototypes)
    relabel_gappy_rows(table, recipe, prototypes, labels, distances)
    warn("cells_filled", "Rows with missing cells were assigned, and measured, by the cells that they have.")
    return study, labels, distances


def assign(request: Request[AssignRequest]) -> Result:
    options, model = request.options, request.options.model
    recipe, prototypes = open_model(model)
    table = interpret_like(
        read_raw(request), options, recipe.features, model.table_columns, "model", request.cells("ids")
    )
    costs.kmeans(len(table), len(recipe.weights), len(prototypes.rows), 1, False)
    study, labels, distances = assign_rows(table, recipe, prototypes, options.missing or model.missing)
    fields = study.answer(options.include) | {
        "labels": study.by_input_row(labels),
        "distance": study.by_input_row(distances),
    }
    fields["sizes"] = np.bincount(labels, minlength=len(prototypes.rows))
    return Result(
        fields,
        lambda: {"id": study.row_ids, "cluster": fields["labels"], "distance": fields["distance"]},
        tabulated=("ids", "labels", "distance"),
    )
