"""/anova"""

from dataclasses import asdict
from typing import Any

import numpy as np

from agrupa import context
from agrupa.analyses import costs
from agrupa.analyses.fitting import study_table
from agrupa.analyses.opening import read_labels, read_table
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study, Subject
from agrupa.context import Cost, warn, warn_undefined
from agrupa.errors import OptionError, TableError, listed
from agrupa.evaluate.quality import manova_of
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.statistics.anova import Anova, kruskal_wallis, one_way, ranks_by_f, tukey, welch
from agrupa.kernels.statistics.chi_square import chi_square
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.kernels.validity.agreement import Crossing, cross
from agrupa.operations.request import Request
from agrupa.schemas.anova import AnovaRequest
from agrupa.tables.table import Column

MAX_COMPARISONS = 5_000
_TABLE_FIELDS = (
    "name",
    "f",
    "p_value",
    "df_between",
    "df_within",
    "ss_between",
    "ss_within",
    "eta_squared",
    "rank",
)


def check_groups(count: int, k: int) -> None:
    if k < 2:
        raise TableError("The labels name only one group, and there must be two to compare.", option="labels")
    if count <= k:
        raise TableError("Every row is a group of its own, so nothing varies within groups.", option="labels")


def _warn_of_nulls(names: list[str], table: Anova, welch_f: Matrix) -> None:
    for figure, flags, reason in (
        ("f", np.isinf(table.f), "they separate the groups perfectly"),
        ("f", np.isnan(table.f), "they are constant"),
        ("welch", np.isfinite(table.f) & ~np.isfinite(welch_f), "a group has no variance there"),
    ):
        if flags.any():
            warn_undefined(
                f"`{figure}` of the columns {listed([names[i] for i in np.flatnonzero(flags)])}", reason
            )


def variable_tables(names: list[str], moments: Moments, means: Matrix, alpha: float) -> list[dict[str, Any]]:
    """One entry for each numeric column. `means` are in original units."""
    table, (welch_f, welch_df, welch_p), k = one_way(moments), welch(moments), len(means)
    _warn_of_nulls(names, table, welch_f)
    parts = vars(table) | {"significant": table.p_value < alpha, "rank": ranks_by_f(table.f)}
    parts |= {name: parts[name].astype(int) for name in ("df_between", "df_within")}
    parts = {name: values.tolist() for name, values in parts.items()}
    return [
        {"name": name}
        | {part: values[i] for part, values in parts.items()}
        | {
            "means": means[:, i],
            "welch": {"f": welch_f[i], "df1": k - 1, "df2": welch_df[i], "p_value": welch_p[i]},
        }
        | {"kruskal_wallis": None}
        for i, name in enumerate(names)
    ]


def add_comparisons(variables: list[dict[str, Any]], moments: Moments, groups: Any, alpha: float) -> None:
    count = len(variables) * len(groups) * (len(groups) - 1) // 2
    if count > MAX_COMPARISONS:
        raise OptionError(
            f"`pairwise` would make {count:,} comparisons, and the limit is {MAX_COMPARISONS:,}. Use `features`.",
            option="include",
        )
    context.hold(Cost(2**26, 1e9 + 1e7 * count, "Leave out `pairwise`."))
    found = tukey(moments, one_way(moments), alpha)
    pairs = [[groups[a], groups[b]] for a, b in zip(found.first, found.second, strict=True)]
    for variable, *parts in zip(variables, found.difference.T, found.margin.T, found.p_value.T, strict=True):
        variable["pairwise"] = [
            {"groups": pair, "difference": gap, "low": gap - margin, "high": gap + margin, "p_value": p_value}
            for pair, gap, margin, p_value in zip(pairs, *parts, strict=True)
        ]


def cross_with(column: Column, labels: Indices) -> Crossing:
    known = ~np.isnan(column.values)
    return cross(labels[known], column.values[known].astype(np.int64))


def categorical_table(name: str, crossing: Crossing, alpha: float) -> dict[str, Any]:
    test = chi_square(crossing)
    if test.p_value is None:
        warn_undefined(f"`chi_square` of column '{name}'", "it has only one level")
    return {"name": name, **asdict(test), "significant": test.p_value is not None and test.p_value < alpha}


def most_discriminant(variables: list[dict[str, Any]]) -> str | None:
    return next((v["name"] for v in variables if v["rank"] == 1 and v["f"] == v["f"]), None)


def anova_tables(
    columns: list[Column],
    numbers: Matrix,
    scaled: Matrix,
    labels: Indices,
    groups: Any,
    alpha: float,
    pairwise: bool = False,
) -> dict[str, Any]:
    """`numbers` and `scaled` hold the numeric ones among `columns`. Each test skips its column's gaps."""
    k, names = len(groups), [column.name for column in columns if column.type == "numeric"]
    tables: dict[str, Any] = {
        "groups": groups,
        "sizes": np.bincount(labels, minlength=k),
        "variables": [],
        "manova": None,
    }
    if names:
        moments = group_moments(scaled, labels, k)
        means = (moments if scaled is numbers else group_moments(numbers, labels, k)).mean
        tables["variables"] = variables = variable_tables(names, moments, means, alpha)
        for variable, h, p_value in zip(variables, *kruskal_wallis(numbers, labels, k), strict=True):
            variable["kruskal_wallis"] = {"h": h, "df": k - 1, "p_value": p_value}
        if pairwise:
            add_comparisons(variables, moments, groups, alpha)
        if not (complete := moments.size.sum(axis=0) == len(labels)).all():
            scaled = np.ascontiguousarray(scaled[:, complete])
            moments = group_moments(scaled, labels, k)
            warn("columns_set_aside", "MANOVA leaves out the columns that have missing cells.")
        tables["manova"] = manova_of(scaled, labels, moments) if complete.any() else None
    categorical = [
        categorical_table(c.name, cross_with(c, labels), alpha) for c in columns if c.is_categorical
    ]
    return tables | {"most_discriminant": most_discriminant(tables["variables"]), "categorical": categorical}


def tabulated(fields: dict[str, Any], subject: Subject | None = None) -> Result:
    """As a table, the result has one row for each column that was tested."""

    def columns() -> dict[str, Any]:
        tests = fields["variables"] + fields["categorical"]
        names = _TABLE_FIELDS + (("chi_square", "cramers_v") if fields["categorical"] else ())
        return {
            name: [None if (v := test.get(name)) in (np.inf,) or v != v else v for test in tests]
            for name in names
        }

    return Result(fields, columns, tabulated=("ids",), subject=subject)


def scaled_numbers(study: Study) -> Matrix:
    numeric = [feature.type == "numeric" for feature in study.fitted.features]
    return study.coded if all(numeric) else np.ascontiguousarray(study.coded[:, numeric])


def anova(request: Request[AnovaRequest]) -> Result:
    options = request.options
    if not request.has("labels") and options.label_column is None:
        raise OptionError("Give the groups as `labels` or `label_column`.", option="labels")
    table = read_table(request, options.label_column)
    study = study_table(table, options, "euclidean", labels=read_labels(request, table))
    assert study.labels
    table, groups = study.table, study.labels.levels
    check_groups(len(table), len(groups))
    costs.by_group(table, len(groups))
    scaled = scaled_numbers(study)
    tables = anova_tables(
        table.features,
        table.numbers,
        scaled,
        study.label_codes,
        groups,
        options.alpha,
        "pairwise" in options.include,
    )
    # Distances on the raw codes of categories would mean nothing.
    drawn = study_table(table, options, "gower") if options.plots and scaled is not study.coded else study
    return tabulated(study.answer(options.include) | tables, Subject(drawn, study.label_codes, groups))
