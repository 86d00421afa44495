"""/anova and /validate on a source, by its label column."""

from functools import partial
from typing import Any

import numpy as np

from agrupa.analyses import anova as in_memory
from agrupa.analyses.fitting import choose_encoding, choose_metric, warn_of_columns
from agrupa.analyses.partitioned.groups import Groups, by_column
from agrupa.analyses.partitioned.reader import Batch
from agrupa.analyses.partitioned.survey import Survey, open_survey
from agrupa.analyses.result import Result
from agrupa.context import warn_undefined
from agrupa.errors import OptionError
from agrupa.evaluate.quality import CENTROID_FIGURES
from agrupa.kernels.jit import Matrix
from agrupa.kernels.validity.agreement import Crossing
from agrupa.operations.request import Request
from agrupa.schemas.anova import AnovaRequest
from agrupa.schemas.validate import ValidateRequest
from agrupa.tables.sources.partitions import Source
from agrupa.tables.sources.runners import Runner


def _open(options: AnovaRequest | ValidateRequest, source: Source, runner: Runner) -> Survey:
    if options.label_column is None:
        raise OptionError(
            "With a `source`, name the groups' column in `label_column`.", option="label_column"
        )
    return open_survey(source, runner, options, options.label_column)


def _groups(survey: Survey) -> tuple[Groups, Any]:
    """The groups that have rows left, and their sizes."""
    column = next(column for column in survey.head.columns if column.role == "label")
    sizes = survey.level_counts[column.name]
    names = [level for level, size in zip(column.levels, sizes, strict=True) if size]
    return Groups(survey, partial(by_column, np.cumsum(sizes > 0) - 1), names), sizes[sizes > 0]


def _numbers(batch: Batch) -> Matrix:
    return batch.table.numbers


def _scaled_numbers(batch: Batch) -> Matrix:
    return in_memory.scaled_numbers(batch.study)


def anova(request: Request[AnovaRequest], source: Source, runner: Runner) -> Result:
    options = request.options
    survey = _open(options, source, runner)
    survey.fit(options.scale, "euclidean")
    (groups, sizes), variables, manova = _groups(survey), [], None
    in_memory.check_groups(survey.count, len(sizes))
    if names := [column.name for column in survey.head.numeric_features]:
        moments = groups.moments_of(_scaled_numbers)
        means = (moments if options.scale == "none" else groups.moments_of(_numbers)).mean
        variables, manova = (
            in_memory.variable_tables(names, moments, means, options.alpha),
            groups.manova(moments, _scaled_numbers),
        )
        warn_undefined("kruskal_wallis", "it would need all rows of the source sorted")
        if "pairwise" in options.include:
            in_memory.add_comparisons(variables, moments, groups.names, options.alpha)
    categorical = []
    for name, _, counts in groups.level_counts("feature"):
        rows, columns = np.nonzero(counts)
        crossing = Crossing(rows, columns, counts[rows, columns].astype(np.int64))
        categorical.append(in_memory.categorical_table(name, crossing, options.alpha))
    tables = {
        "groups": groups.names,
        "sizes": sizes,
        "variables": variables,
        "manova": manova,
        "categorical": categorical,
    }
    return in_memory.tabulated(
        survey.answer() | tables | {"most_discriminant": in_memory.most_discriminant(variables)}
    )


def validate(request: Request[ValidateRequest], source: Source, runner: Runner) -> Result:
    options = request.options
    survey = _open(options, source, runner)
    head, metric = survey.head, choose_metric(survey.head, options, needs_euclidean=False)
    summary = survey.fit(
        options.scale, metric, choose_encoding(head, options, metric), options.p or 2, options.weight_matrix
    )
    warn_of_columns(survey.recipe, summary, options.scale, options.weight_matrix)
    groups, sizes = _groups(survey)
    has_points = metric != "gower" or (
        len(head.numeric_features) == len(head.features) and summary.size.min() == survey.count
    )
    fields: dict[str, Any] = survey.answer() | {
        "metric": metric,
        "clusters": groups.names,
        "k": len(sizes),
        "sizes": sizes,
    }
    fields |= dict.fromkeys(["dunn", *CENTROID_FIGURES]) | {
        "wcss": groups.moments.squares.sum() if has_points else None
    }
    usual = ["silhouette", *(CENTROID_FIGURES if has_points else ())]
    fields |= groups.quality(usual if options.quality is None else options.quality, has_points, options.seed)
    widths = fields["silhouette"]["by_cluster"] if fields["silhouette"] else np.full(len(sizes), np.nan)
    return Result(fields, lambda: {"cluster": groups.names, "size": sizes, "silhouette": widths})
