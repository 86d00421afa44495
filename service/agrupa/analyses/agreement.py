"""Comparing two labelings of the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agrupa.analyses.request import Request
from agrupa.analyses.result import Result, one_batch
from agrupa.context import hold, warn, warn_undefined
from agrupa.errors import OptionError
from agrupa.kernels.jit import Indices
from agrupa.kernels.validity.agreement import adjusted_rand, best_pairs, cross, normalized_mutual_information
from agrupa.prepare import costs
from agrupa.schemas import media
from agrupa.schemas.validate import Agreement, Match, ValidateRequest, ValidateResponse
from agrupa.tables.given import given_ids, given_labels
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column

# The matching takes cubic time, about a second at this size.
_MOST_CELLS = 4_000_000


def agreement(labels: Indices, names: Sequence[Any], reference: Column) -> Agreement | None:
    """`labels` are positions in `names`, for the same rows as the cells of `reference`."""
    known = ~np.isnan(reference.values)
    if not known.any():
        warn_undefined("agreement", "no row has a reference label")
        return None
    if not known.all():
        warn("rows_dropped", f"`agreement` leaves out {(~known).sum():,} rows that have no reference label.")
    hold(costs.copies(5, len(labels), 1))
    crossing = cross(labels[known], reference.values[known].astype(np.int64))
    table = matching = matched_share = None
    if len(names) * len(reference.levels) > _MOST_CELLS:
        warn_undefined("`agreement.table`", f"it would have over {_MOST_CELLS:,} cells")
    else:
        hold(costs.returned(len(names) * len(reference.levels), "some labels"))
        table = np.zeros((len(names), len(reference.levels)), np.int64)
        table[crossing.rows, crossing.columns] = crossing.counts
        matching = [
            Match(label=names[row], reference_label=reference.levels[column], rows=int(table[row, column]))
            for row, column in best_pairs(table)
        ]
        matched_share = sum(pair.rows for pair in matching) / int(known.sum())
    return Agreement(
        adjusted_rand=adjusted_rand(crossing),
        nmi=normalized_mutual_information(crossing),
        labels=names,
        reference_labels=reference.levels,
        table=table,
        matching=matching,
        matched_share=matched_share,
    )


def compare_labelings(request: Request[ValidateRequest]) -> Result:
    """/validate with no table. Its tabular form has a line for each pair of labels that some row has."""
    options = request.options
    needy = [name for name in ("quality", "plots", "include", "weight_column") if getattr(options, name)]
    needy += [name for name in ("linkage_matrix", "weights") if request.has(name)]
    if request.accept in (media.SVG, media.PNG):
        needy.append("plots")
    if needy:
        raise OptionError(f"`{needy[0]}` needs a table. Send it as `data`, or as a file.", option=needy[0])
    cells = request.cells("labels")
    reference_cells = request.cells("reference_labels")
    assert cells is not None
    assert reference_cells is not None
    count = len(cells)
    hold(costs.copies(6, count, 1))
    given = given_labels(cells, count, "labels")
    reference = given_labels(reference_cells, count, "reference_labels")
    rows = Rows(count, ids=given_ids(request.cells("ids"), count))
    rows = rows.drop(np.flatnonzero(np.isnan(given.values)), "for a missing label")
    if not len(rows):
        raise OptionError("`labels` has no label.", option="labels")
    rows.omissions().warn()
    kept = rows.numbers()
    labels = given.values[kept].astype(np.int64)
    reference = reference.with_values(reference.values[kept])
    answer = ValidateResponse(
        n=len(rows),
        ids=rows.ids,
        columns=[],
        warnings=[],
        silhouette=None,
        clusters=given.levels,
        k=len(given.levels),
        sizes=np.bincount(labels),
        agreement=agreement(labels, given.levels, reference),
    )

    def pairs() -> dict[str, Any]:
        known = ~np.isnan(reference.values)
        crossing = cross(labels[known], reference.values[known].astype(np.int64))
        return {
            "label": np.array(given.levels, object)[crossing.rows],
            "reference_label": np.array(reference.levels, object)[crossing.columns],
            "rows": crossing.counts,
        }

    return Result(answer, one_batch(pairs))
