"""What the clustering endpoints do alike."""

from typing import Any

import numpy as np

from agrupa.compute.hierarchy.tree import Tree
from agrupa.compute.jit import Indices
from agrupa.errors import OptionError
from agrupa.formats.result import Result
from agrupa.operations.quality import quality_fields, row_table, wanted_figures
from agrupa.operations.study import Study
from agrupa.schemas.clustering import ClusteringOptions


def check_k(k: int, count: int) -> None:
    if k > count:
        raise OptionError(f"`k` is {k:,}, but the table has only {count:,} rows.", option="k")


def clustering_result(
    study: Study,
    options: ClusteringOptions,
    include: Any,
    labels: Indices | None,
    k: int | None,
    own: dict[str, Any],
    tree: Tree | None = None,
) -> Result:
    """`own` holds the fields that are particular to the method."""
    fields = study.answer(include) | {"metric": study.metric, "labels": None, "k": k, "sizes": None} | own
    if labels is not None:
        fields |= {"labels": study.by_input_row(labels), "sizes": np.bincount(labels, minlength=k or 0)}
    wanted = wanted_figures(options.quality, len(study.table), labels is not None, tree is not None)
    fields |= quality_fields(study, wanted, labels, tree)
    return Result(fields, lambda: row_table(study, fields, fields["labels"]))
