"""Fitting a recipe to a table: the missing-cell policy, scaling, coding and the measure."""

from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.study import Study
from agrupa.context import warn
from agrupa.errors import OptionError, TableError, listed
from agrupa.evaluate.verdict import sample_of
from agrupa.kernels.distances.formulas import HALF_SQUARES
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.prepare import missing as gaps
from agrupa.prepare.coding import quartiles, scaled_features, warn_of_spread
from agrupa.prepare.measures import find_measure
from agrupa.prepare.recipe import Recipe, scatter_of
from agrupa.prepare.screening import unrelated_categories
from agrupa.schemas.clustering import ClusteringOptions
from agrupa.schemas.measure import MeasureOptions
from agrupa.schemas.table import TableOptions
from agrupa.tables.table import Column, Table

_SCREENED_ROWS = 3_000


def kept_labels(labels: Column, table: Table) -> Column:
    """The labels of the kept rows, with only the levels that occur."""
    codes = (labels.values if table.rows.kept is None else labels.values[table.rows.kept]).astype(np.int64)
    used = np.bincount(codes, minlength=len(labels.levels)) > 0
    levels = [level for level, is_used in zip(labels.levels, used, strict=True) if is_used]
    return labels._replace(values=(np.cumsum(used) - 1).astype(float)[codes], levels=levels)


def without_gaps(table: Table, missing: str, labels: Column | None, tolerated: bool) -> Table:
    """Drop unlabelled rows, and drop or refuse incomplete ones as `missing` says."""
    required = [labels] if labels and np.isnan(labels.values).any() else []
    if missing == "drop":
        required += gaps.features_with_gaps(table)
    if required:
        costs.copies(2, len(table), len(table.columns))
        table = gaps.drop_incomplete(table, required)
    if not len(table):
        raise TableError("Every row has a missing cell or label, so none is left.", code="missing_value")
    if missing not in ("drop", "mean") and not tolerated:
        gaps.refuse_gaps(table, "Set `missing` to drop or mean.")
    return table


def choose_metric(table: Table, options: MeasureOptions, needs_euclidean: bool) -> str:
    if options.metric != "auto":
        return options.metric
    all_numeric = len(table.numeric_features) == len(table.features)
    return "euclidean" if all_numeric or (needs_euclidean and options.encode) else "gower"


def choose_encoding(table: Table, options: MeasureOptions, metric: str) -> str | None:
    measure = find_measure(metric, options.p or 2)
    for option, owner in (("p", "minkowski"), ("weight_matrix", "weighted_euclidean")):
        if getattr(options, option) is not None and metric != owner:
            raise OptionError(f"`{option}` belongs to `metric` {owner}, not to {metric}.", option=option)
    categorical = [column.name for column in table.features if column.is_categorical]
    if metric == "gower" or not categorical:
        return None
    if measure.is_numeric and not options.encode:
        raise OptionError(
            f"{metric} needs numbers, but {listed(categorical)} holds categories. Use `metric` gower, set "
            "`encode` to onehot or dummy, or leave it out with `features`.",
            column=categorical[0],
            option="encode",
        )
    return options.encode or "onehot"


def screened(table: Table, options: ClusteringOptions) -> Table:
    """With unrelated categories set to describe, unless nothing else would be left."""
    if not options.screen_categories or options.weight_matrix is not None:
        return table
    rows = sample_of(len(table), _SCREENED_ROWS, np.random.default_rng(options.seed))
    columns = [c._replace(values=c.values[rows]) for c in table.features if c.weight > 0]
    costs.screening(columns)
    names = unrelated_categories(columns) if columns else []
    if not names or len(names) >= sum(not np.isnan(column.values).all() for column in columns):
        return table
    kept = [column for column in columns if column.name not in names]
    # With none but presence flags left, Gower could find nothing to compare.
    if all(
        column.type == "asymmetric" or (column.is_categorical and np.isnan(column.values).any())
        for column in kept
    ):
        return table
    warn(
        "columns_set_aside",
        f"These categories are related to no other column, so they would only split groups: {listed(names)}. "
        "They describe the clusters instead. To cluster on them, set `screen_categories` to false.",
    )
    marked = [
        column._replace(role="describe") if column.name in names else column for column in table.columns
    ]
    return Table.of(marked, table.rows)


def scale_for(metric: str, p: float, asked: str) -> str:
    """Gower has its own scaling, and binary measures none."""
    return "range" if metric == "gower" else asked if find_measure(metric, p).is_numeric else "none"


def study_table(
    table: Table,
    options: TableOptions,
    metric: str,
    encode: str | None = None,
    labels: Column | None = None,
    p: float = 2,
    weight_matrix: Any = None,
) -> Study:
    measure = find_measure(metric, p)
    table = without_gaps(table, options.missing, labels, tolerated=metric == "gower")
    counts = {column.name: gaps.level_counts(column) for column in table.features if column.is_categorical}
    fills = gaps.usual_values(table.features, table.summary, counts, measure.is_binary)
    if options.missing == "mean":
        costs.copies(2, len(table), len(table.columns))
        table = gaps.fill_gaps(table, fills)
    scale = scale_for(metric, p, options.scale)
    features = scaled_features(table.features, table.summary, scale, lambda: quartiles(table.numbers))
    recipe = Recipe(features, metric, encode, p, fills)
    study = Study(table, recipe, labels and kept_labels(labels, table))
    width = len(recipe.weights)
    is_plain = metric in ("euclidean", "sqeuclidean", "manhattan") and (recipe.weights == 1).all()
    copies = (
        (scale != "none")
        + 3 * (len(table.numeric_features) < len(features))
        + (0 if is_plain else 4 if measure.kind == HALF_SQUARES else 2)
    )
    costs.copies(copies, len(table), width)
    if metric == "mahalanobis" or weight_matrix is not None:
        costs.square_of_columns(len(table), width, "Use another measure, or fewer columns.")
    study.recipe = recipe.fitted(
        weight_matrix, lambda: group_moments(study.coded).group(0), lambda: scatter_of(study.coded)
    )
    return study


def warn_of_columns(recipe: Recipe, summary: Moments, scale: str, weight_matrix: Any) -> None:
    measure, numeric = recipe.measure, [feature for feature in recipe.features if feature.type == "numeric"]
    if not measure.is_binary and measure.kind != HALF_SQUARES:
        is_raw = (
            scale == "none"
            and measure.shift_free
            and recipe.metric != "mahalanobis"
            and weight_matrix is None
        )
        weights = np.array([feature.weight for feature in numeric]) if is_raw else None
        warn_of_spread([feature.name for feature in numeric], summary, weights)


def study_like(table: Table, recipe: Recipe, missing: str) -> Study:
    """New rows under an existing recipe. Gaps take the first table's means, if it kept them."""
    costs.copies(6, len(table), len(recipe.weights))
    if missing == "mean" and recipe.fills:
        table = gaps.fill_gaps(table, recipe.fills)
    return Study(
        without_gaps(table, "drop" if missing == "drop" else "error", None, recipe.metric == "gower"), recipe
    )
