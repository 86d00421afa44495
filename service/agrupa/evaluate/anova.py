"""Which columns set the groups apart: a test for each column, and MANOVA for all."""

from collections.abc import Collection, Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from agrupa.context import Cost, current, hold, reserve, scope, warn, warn_undefined
from agrupa.errors import OptionError, listed
from agrupa.evaluate.groups import Groups, Values
from agrupa.evaluate.manova import manova
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.anova import (
    Anova,
    false_discovery_adjusted,
    kruskal_wallis,
    one_way,
    ranks_by_f,
    tukey,
    welch,
)
from agrupa.kernels.statistics.chi_square import chi_square, residuals
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.kernels.validity.agreement import Crossing, cross
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import merge_each
from agrupa.schemas.anova import AnovaTables, Categorical, Comparison, KruskalWallis, Variable, Welch
from agrupa.schemas.quality import Manova
from agrupa.tables.table import Column

# So many make about 30 MB of JSON, in a few seconds.
MAX_COMPARISONS = 200_000
# The bytes and nanoseconds of one comparison, as Python objects and as JSON.
_COMPARISON_MEMORY = 900
_COMPARISON_WORK = 15_000
_MOST_RESIDUALS = 100_000
# The integrals' working arrays, on each thread.
_INTEGRAL_MEMORY = 2**23


class Numbers(NamedTuple):
    """The numeric columns in `original` units, and as they are `tested`: with those named in `transformed` changed.

    Scaling alters no test, so it is left to the end: sums of squares are divided by the squared `spreads`.
    """

    original: Values
    tested: Values
    transformed: Collection[str] = ()
    spreads: Vector | float = 1.0


def _warn_of_nulls(names: list[str], table: Anova, welch_f: Vector) -> None:
    for figure, flags, reason in (
        ("f", np.isinf(table.f), "they separate the groups perfectly"),
        ("f", np.isnan(table.f) & (table.df_within > 0), "they are constant"),
        ("f", np.isnan(table.f) & (table.df_within == 0), "there are too few rows"),
        ("welch", np.isfinite(table.f) & ~np.isfinite(welch_f), "a group has no variance there"),
    ):
        if flags.any():
            columns = listed([names[place] for place in np.flatnonzero(flags)])
            warn_undefined(f"`{figure}` of the columns {columns}", reason)


def _rank_tests(groups: Groups, original: Values, width: int) -> Sequence[KruskalWallis | None]:
    if groups.dataset.whole is None:
        warn_undefined("kruskal_wallis", "it would need all rows of the source sorted")
        return [None] * width
    batch, labels = groups.in_memory()
    with scope():
        # Each thread holds a column, its order and their labels.
        hold(costs.copies(5, len(batch), current().most_threads))
        weights = None if batch.weights is None else batch.weights * groups.to_effective
        statistics, p_values = kruskal_wallis(original(batch), labels, groups.k, weights)
    return [KruskalWallis(h=h, df=groups.k - 1, p_value=p) for h, p in zip(statistics, p_values, strict=True)]


def _comparisons(groups: Groups, moments: Moments, table: Anova, alpha: float) -> list[list[Comparison]]:
    """For each column, Tukey's comparison of every two groups."""
    count = len(table.f) * groups.k * (groups.k - 1) // 2
    if count > MAX_COMPARISONS:
        raise OptionError(
            f"`pairwise` would make {count:,} comparisons, and the limit is {MAX_COMPARISONS:,}. Use `features`.",
            option="include",
        )
    advice = "Leave out `pairwise`."
    hold(Cost(_COMPARISON_MEMORY * count, _COMPARISON_WORK * count, advice))
    with reserve(Cost(_INTEGRAL_MEMORY * (1 + current().most_threads), advice=advice)):
        found = tukey(moments, table, alpha)
    pairs = [[groups.names[a], groups.names[b]] for a, b in zip(found.first, found.second, strict=True)]
    by_column = []
    for differences, margins, p_values in zip(
        found.difference.T.tolist(), found.margin.T.tolist(), found.p_value.T.tolist(), strict=True
    ):
        by_column.append(
            [
                Comparison(groups=pair, difference=gap, low=gap - margin, high=gap + margin, p_value=p_value)
                for pair, gap, margin, p_value in zip(pairs, differences, margins, p_values, strict=True)
            ]
        )
    return by_column


def _variables(
    groups: Groups, names: list[str], numbers: Numbers, moments: Moments, alpha: float, pairwise: bool
) -> list[Variable]:
    tested_means = moments.mean
    means = groups.moments_of(numbers.original).mean if numbers.transformed else tested_means
    units = np.broadcast_to(np.square(numbers.spreads), len(names))
    table = one_way(moments, groups.to_effective)
    effective = moments.times(groups.to_effective)
    welch_f, welch_df, welch_p = welch(effective)
    _warn_of_nulls(names, table, welch_f)
    ranks = ranks_by_f(table.f)
    rank_tests = _rank_tests(groups, numbers.original, len(names))
    variables = [
        Variable(
            name=name,
            f=table.f[i],
            p_value=table.p_value[i],
            df_between=int(table.df_between[i]),
            df_within=table.df_within[i] if groups.dataset.weighing else int(table.df_within[i]),
            ss_between=table.ss_between[i] / units[i],
            ss_within=table.ss_within[i] / units[i],
            ms_between=table.ms_between[i] / units[i],
            ms_within=table.ms_within[i] / units[i],
            eta_squared=table.eta_squared[i],
            significant=bool(table.p_value[i] < alpha),
            rank=int(ranks[i]),
            means=means[:, i],
            welch=Welch(f=welch_f[i], df1=groups.k - 1, df2=welch_df[i], p_value=welch_p[i]),
            kruskal_wallis=rank_tests[i],
        )
        for i, name in enumerate(names)
    ]
    for i, name in enumerate(names):
        if name in numbers.transformed:
            variables[i] = variables[i].updated(transformed_means=tested_means[:, i])
    if not pairwise:
        return variables
    comparisons = _comparisons(groups, effective, one_way(effective), alpha)
    return [variable.updated(pairwise=own) for variable, own in zip(variables, comparisons, strict=True)]


def _manova_of_complete(groups: Groups, tested: Values, moments: Moments) -> Manova | None:
    counts = moments.size
    if groups.dataset.weighing:
        counts = groups.reduce(lambda batch, _: group_moments(tested(batch)).size, add, "means")
    is_complete = counts.sum(axis=0) == groups.dataset.count
    if is_complete.all():
        return manova(groups, tested, moments)
    warn("columns_set_aside", "MANOVA leaves out the columns that have missing cells.")
    if not is_complete.any():
        return None

    def complete(batch: Batch) -> Matrix:
        hold(costs.copies(2, len(batch), len(is_complete)))
        return np.ascontiguousarray(tested(batch)[:, is_complete])

    return manova(groups, complete, groups.moments_of(complete))


def _merge_crossings(first: Crossing, second: Crossing) -> Crossing:
    rows, columns, counts = (np.concatenate(parts) for parts in zip(first, second, strict=True))
    cells, cell_of = np.unique(np.array([rows, columns]), axis=1, return_inverse=True)
    return Crossing(cells[0], cells[1], np.bincount(cell_of, counts).astype(counts.dtype))


def _crossing(column: Column, labels: Indices, weights: Vector | None) -> Crossing:
    known = ~np.isnan(column.values)
    return cross(
        labels[known], column.values[known].astype(np.int64), None if weights is None else weights[known]
    )


def _residuals(crossing: Crossing, k: int, column: Column) -> tuple[Matrix, Matrix] | tuple[None, None]:
    if k * len(column.levels) > _MOST_RESIDUALS:
        warn_undefined(f"`residuals` of column '{column.name}'", f"there would be over {_MOST_RESIDUALS:,}")
        return None, None
    hold(costs.returned(2 * k * len(column.levels), "some columns with many levels"))
    return residuals(crossing, (k, len(column.levels)))


def _categorical(groups: Groups, columns: list[Column], alpha: float) -> list[Categorical]:
    if not columns:
        return []
    tested = {column.name for column in columns}
    to_effective = groups.to_effective

    def crossings(batch: Batch, labels: Indices) -> list[Crossing]:
        hold(costs.copies(5, len(batch), 1))
        weights = None if batch.weights is None else batch.weights * to_effective
        return [_crossing(column, labels, weights) for column in batch.table.columns if column.name in tested]

    tests = []
    for column, crossing in zip(
        columns, groups.reduce(crossings, merge_each(_merge_crossings), "levels"), strict=True
    ):
        name = column.name
        test = chi_square(crossing)
        pearson, adjusted = _residuals(crossing, groups.k, column)
        if test.p_value is None:
            warn_undefined(f"`chi_square` of column '{name}'", "it has only one level")
        tests.append(
            Categorical(
                name=name,
                chi_square=test.chi_square,
                df=test.df,
                p_value=test.p_value,
                cramers_v=test.cramers_v,
                significant=test.p_value is not None and test.p_value < alpha,
                levels=list(column.levels),
                residuals=pearson,
                adjusted_residuals=adjusted,
            )
        )
    return tests


def anova_tables(
    groups: Groups,
    columns: list[Column],
    numbers: Numbers,
    alpha: float,
    pairwise: bool = False,
    with_manova: bool = True,
) -> AnovaTables:
    """Tests of the `columns`, each of which skips its gaps. `numbers` gives the numeric ones."""
    hold(groups.cost_of_statistics())
    names = [column.name for column in columns if column.type == "numeric"]
    variables = []
    tests = None
    if names:
        moments = groups.moments_of(numbers.tested)
        variables = _variables(groups, names, numbers, moments, alpha, pairwise)
        if with_manova:
            tests = _manova_of_complete(groups, numbers.tested, moments)
        else:
            warn_undefined("manova", "there are too many columns; /anova can test some of them")
    categorical = _categorical(groups, [column for column in columns if column.is_categorical], alpha)
    p_values = [own.p_value for own in variables] + [own.p_value for own in categorical]
    adjusted = iter(false_discovery_adjusted(np.array(p_values, float)).tolist())
    variables = [own.updated(p_adjusted=next(adjusted)) for own in variables]
    first = next((variable for variable in variables if variable.rank == 1), None)
    return AnovaTables(
        groups=list(groups.names),
        sizes=groups.sizes,
        variables=variables,
        most_discriminant=first.name if first and first.f is not None and not np.isnan(first.f) else None,
        categorical=[own.updated(p_adjusted=next(adjusted)) for own in categorical],
        manova=tests,
        weighted_sizes=groups.weighted_sizes,
        effective_size=weighing.effective_size if (weighing := groups.dataset.weighing) else None,
    ).sparse()
