"""/validate"""

from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.given_tree import checked_tree
from agrupa.analyses.opening import open_study
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study, Subject
from agrupa.context import warn, warn_undefined
from agrupa.errors import OptionError
from agrupa.evaluate.quality import CENTROID_FIGURES, quality_fields, row_table
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity.agreement import adjusted_rand, cross, normalized_mutual_information
from agrupa.operations.request import Request
from agrupa.schemas.validate import ValidateRequest
from agrupa.tables import json_input
from agrupa.tables.interpret import given_labels
from agrupa.tables.raw import Cells


def _agreement(study: Study, cells: Cells) -> dict[str, float] | None:
    if study.labels is None:
        raise OptionError("`reference_labels` need `labels` to be compared with.", option="reference_labels")
    table = study.table
    reference = given_labels(cells, table.rows.sent, "reference_labels").values[
        table.rows.number(np.arange(len(table)))
    ]
    known = ~np.isnan(reference)
    if not known.any():
        warn_undefined("agreement", "no row has a reference label")
        return None
    if not known.all():
        warn("rows_dropped", f"`agreement` leaves out {(~known).sum():,} rows that have no reference label.")
    crossing = cross(study.label_codes[known], reference[known].astype(np.int64))
    return {"adjusted_rand": adjusted_rand(crossing), "nmi": normalized_mutual_information(crossing)}


def validate(request: Request[ValidateRequest]) -> Result:
    options = request.options
    if not (request.has("labels") or request.has("linkage_matrix") or options.label_column is not None):
        raise OptionError("Give `labels`, `label_column` or a `linkage_matrix` to judge.", option="labels")
    study = open_study(request, options.label_column)
    fields: dict[str, Any] = study.answer(options.include) | {"metric": study.metric}
    tree, labels, names, applicable = None, None, None, []
    if request.has("linkage_matrix"):
        tree = checked_tree(
            json_input.read_numbers(request.bulk["linkage_matrix"], "linkage_matrix"), len(study.table)
        )
        applicable.append("cophenetic")
    if study.labels:
        labels, names = study.label_codes, study.labels.levels
        costs.copies(30, len(names), len(study.table.features) + 1)
        fields |= {"clusters": names, "k": len(names), "sizes": np.bincount(labels), "wcss": None}
        fields |= dict.fromkeys(["dunn", *CENTROID_FIGURES])
        applicable += ["silhouette", "dunn"]
        if (points := study.points) is not None:
            fields["wcss"] = group_moments(points, labels, len(names)).squares.sum()
            applicable += CENTROID_FIGURES
    if request.has("reference_labels"):
        fields["agreement"] = _agreement(study, request.cells("reference_labels"))
    fields |= quality_fields(
        study, applicable if options.quality is None else options.quality, labels, tree, names
    )

    def columns() -> dict[str, Any]:
        given = None if labels is None else study.by_input_row(np.array(names, object)[labels])
        return row_table(study, fields, given)

    return Result(fields, columns, subject=Subject(study, labels, names or (), tree))
