"""What the clustering endpoints do alike."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study, Subject
from agrupa.context import warn, warn_undefined
from agrupa.errors import OptionError
from agrupa.evaluate.methods import Method
from agrupa.evaluate.outliers import outlying_rows
from agrupa.evaluate.profiles import profiles
from agrupa.evaluate.quality import quality_fields, row_table, wanted_figures
from agrupa.evaluate.selection import MAX_SWEEP, choose_k, warn_of_tiny_clusters
from agrupa.evaluate.stability import RESAMPLES, mean_jaccard, resample_size
from agrupa.evaluate.verdict import sample_of
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.kernels.partition.prototypes import central_rows, nearest_to_means
from agrupa.methods.models import Prototypes, model_json
from agrupa.schemas.clustering import ClusteringOptions
from agrupa.tables.table import Table


@dataclass
class Clustering:
    """`fields` are the response's fields that are particular to the method. An uncut tree has no labels."""

    method: Method
    labels: Indices | None = None
    k: int | None = None
    prototypes: Prototypes | None = None
    medoids: Indices | None = None
    tree: Tree | None = None
    fields: dict[str, Any] = field(default_factory=dict)


def check_k(k: int, count: int) -> None:
    if k > count:
        raise OptionError(f"`k` is {k:,}, but the table has only {count:,} rows.", option="k")


def _stability(study: Study, labels: Indices, k: int, method: Method, seed: int) -> dict[str, Any]:
    count, size, rng = len(labels), resample_size(method, k), np.random.default_rng(seed)
    if count > size:
        warn("sampled", f"`stability` clustered resamples of {size:,} rows.")
    rows = sample_of(count, RESAMPLES * size, rng)
    space = study.space_of(rows)
    costs.trials(space, method, min(count, size), k, RESAMPLES)
    by_cluster = mean_jaccard(space, labels[rows], k, method, rng)
    if np.isnan(by_cluster).any():
        warn_undefined("A cluster's `stability`", "no resample held any of its rows")
    return {"by_cluster": by_cluster, "mean": np.nanmean(by_cluster), "resamples": RESAMPLES}


def _typical_rows(study: Study, clustering: Clustering, labels: Indices, k: int) -> Indices:
    if clustering.medoids is not None:
        return clustering.medoids
    return (
        nearest_to_means(study.rows, labels, k)
        if study.is_euclidean
        else central_rows(study.space, labels, k)
    )


def clustering_result(
    study: Study,
    clustering: Clustering,
    options: ClusteringOptions,
    include: Collection[str],
    described: Table | None = None,
    missing: str | None = None,
) -> Result:
    """`described` is the table to profile, and `missing` the model's policy, where they are not the study's."""
    labels, k, tree = clustering.labels, clustering.k, clustering.tree
    fields = (
        study.answer(include)
        | {"metric": study.metric, "labels": None, "k": k, "sizes": None}
        | clustering.fields
    )
    wanted = wanted_figures(options.quality, len(study.table), labels is not None, tree is not None)
    fields |= quality_fields(study, wanted, labels, tree)
    if labels is not None and k:
        fields |= {
            "labels": study.by_input_row(labels),
            "sizes": np.bincount(labels, minlength=k),
            "model": None,
        }
        warn_of_tiny_clusters(study, outlying_rows(labels), "took a cluster of their own")
        if "stability" in include:
            fields["stability"] = _stability(study, labels, k, clustering.method, options.seed)
        if "profiles" in include:
            costs.by_group(study.table, k)
            fields["profiles"] = profiles(
                described or study.table, labels, k, _typical_rows(study, clustering, labels, k)
            )
    elif needy := sorted({"stability", "profiles"}.intersection(include)):
        raise OptionError(f"`{needy[0]}` needs clusters: give `k` or `height`.", option="include")
    if clustering.prototypes:
        transform = study.fitted.transform
        costs.returned(
            clustering.prototypes.rows.size + (0 if transform is None else transform.size), "some clusters"
        )
        names = [column.name for column in study.table.columns]
        fields["model"] = model_json(study.fitted, clustering.prototypes, names, missing or options.missing)

    def sweep() -> dict[str, Any]:
        high = min(max(10, (k or 0) + 3), MAX_SWEEP)
        automatic = options.model_copy(update={"k": "auto", "k_range": [1, high]})
        return choose_k(study, automatic, clustering.method, tree, decides=False)

    subject = Subject(study, labels, range(k or 0), tree, getattr(options, "height", None), sweep)
    return Result(fields, lambda: row_table(study, fields, fields["labels"]), subject=subject)
