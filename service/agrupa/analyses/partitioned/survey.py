"""The first passes over a source: its columns and levels, its recipe, and samples of its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa import context
from agrupa.analyses.fitting import scale_for
from agrupa.analyses.partitioned.reader import Batch, Reader, fold_partition, folded
from agrupa.analyses.study import Study, describe_table
from agrupa.context import Cost, warn
from agrupa.errors import TableError, TooLargeError
from agrupa.evaluate.verdict import sample_of
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.linear_algebra import stack_roots, within_root
from agrupa.kernels.statistics.moments import ONE_GROUP, Moments, combine, group_moments
from agrupa.kernels.statistics.quantiles import Brackets, add_histograms, exact_quantiles, histograms
from agrupa.prepare import missing as gaps
from agrupa.prepare.coding import scaled_features
from agrupa.prepare.measures import find_measure
from agrupa.prepare.recipe import Recipe
from agrupa.schemas.table import ColumnSpec, ReadingOptions, TableOptions
from agrupa.tables import categories
from agrupa.tables.arrow_input import from_arrow
from agrupa.tables.cells import parse_columns
from agrupa.tables.column_types import declared, inferred
from agrupa.tables.interpret import interpret
from agrupa.tables.rows import Rows
from agrupa.tables.sources.partitions import Partition, Source
from agrupa.tables.sources.runners import Runner
from agrupa.tables.table import Column, Table

HEAD_ROWS = 10_000
MAX_LEVELS = 10_000


def add_moments(a: Moments, b: Moments) -> Moments:
    return combine([a, b])


def add_roots(a: Matrix, b: Matrix) -> Matrix:
    return stack_roots([a, b])


def add_each(adders: Sequence[Callable[[Any, Any], Any]], a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    return [adder(x, y) for adder, x, y in zip(adders, a, b, strict=True)]


def _union(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
    return {name: pc.unique(pa.concat_arrays([a[name], b[name]]))[: MAX_LEVELS + 1] for name in a}


def _distinct(schema: Any, partition: Partition) -> Any:
    tables = (table.cast(schema, safe=False) for table in partition.tables(schema.names))
    return folded(_union, ({name: pc.unique(table[name]) for name in schema.names} for table in tables))


def _summarise(batch: Batch) -> list[Any]:
    table = batch.table
    counts = [gaps.level_counts(column) for column in table.columns if column.is_categorical]
    return [len(table), group_moments(table.numbers), *counts]


def _pick(rows: Indices, batch: Batch) -> list[Matrix]:
    numbers = batch.row_numbers
    near = rows[slice(*np.searchsorted(rows, [numbers[0], numbers[-1] + 1]))]
    places = np.searchsorted(numbers, near)
    places = places[numbers[places] == near]
    return [np.array([numbers[places], *(column.values[places] for column in batch.table.columns)])]


def _feature_histograms(brackets: Brackets, batch: Batch) -> Any:
    return histograms(batch.table.numbers, ONE_GROUP, brackets)


def _coded_moments(batch: Batch) -> Moments:
    return group_moments(batch.study.coded)


def _coded_root(moments: Moments, batch: Batch) -> Matrix:
    return within_root(batch.study.coded, np.zeros(len(batch.table), np.int64), moments)


@dataclass
class Survey:
    """`head` is the first rows, whose columns have the whole source's types and levels."""

    source: Source
    runner: Runner
    head: Table
    reader: Reader
    count: int = 0

    @property
    def recipe(self) -> Recipe:
        assert self.reader.recipe
        return self.reader.recipe

    def scan(
        self,
        task: Callable[[Batch], Any],
        add: Callable[[Any, Any], Any],
        stage: str,
        reader: Reader | None = None,
    ) -> Any:
        """One pass. `task` and `add` must be picklable."""
        work = partial(fold_partition, reader or self.reader.only("feature", "label"), task, add)
        return folded(add, self.runner.map(work, self.source.partitions, stage))

    def rows(self, numbers: Indices, reader: Reader | None = None) -> Study:
        """The given rows of the source, less any dropped ones."""
        reader = reader or self.reader.only("feature", "label")
        context.hold(Cost(40 * len(numbers) * len(reader.columns), 0, "Name fewer `features`."))
        kept, *values = np.hstack(self.scan(partial(_pick, np.unique(numbers)), add, "sample", reader))
        columns = [column._replace(values=own) for column, own in zip(reader.columns, values, strict=True)]
        labels = next((column for column in columns if column.role == "label"), None)
        return Study(Table.of(columns, Rows(self.source.rows, kept.astype(np.int64))), reader.recipe, labels)

    def sample(self, size: int, seed: int) -> Study:
        """The same rows however the files are split."""
        wanted = -(-size * self.source.rows // self.count)
        return self.rows(sample_of(self.source.rows, wanted, np.random.default_rng(seed)))

    @cached_property
    def _totals(self) -> list[Any]:
        reader = self.reader.only("feature", "label")
        adders = [add, add_moments, *[add] * sum(column.is_categorical for column in reader.columns)]
        totals: list[Any] | None = self.scan(_summarise, partial(add_each, adders), "summary")
        if totals is None:
            raise TableError("Every row has a missing cell or label, so none is left.", code="missing_value")
        return totals

    @property
    def level_counts(self) -> dict[str, Indices]:
        names = [c.name for c in self.reader.only("feature", "label").columns if c.is_categorical]
        return dict(zip(names, self._totals[2:], strict=True))

    def fit(
        self, scale: str, metric: str, encode: str | None = None, p: float = 2, weight_matrix: Any = None
    ) -> Moments:
        """Give the reader its recipe. Returns the moments of the numeric features."""
        self.reader = replace(self.reader, tolerates_gaps=metric == "gower")
        (self.count, moments, *_), features = self._totals, self.head.features
        self.warn_of_dropped_rows()
        fills = gaps.usual_values(
            features, moments.group(0), self.level_counts, find_measure(metric, p).is_binary
        )
        self.reader = replace(self.reader, recipe=Recipe([], metric, fills=fills))
        known = [*moments.size[0], *(counts.sum() for counts in self.level_counts.values())]
        if self.reader.missing == "mean" and min(known) < self.count:
            warn("cells_filled", "Missing cells took their column's mean, or its commonest level.")
            moments = moments._replace(size=np.full_like(moments.size, self.count))

        def quartiles() -> Matrix:
            def count(brackets: Brackets) -> Any:
                return self.scan(partial(_feature_histograms, brackets), add_histograms, "quartiles")

            return exact_quantiles(moments, (0.25, 0.5, 0.75), count)[0].T  # type: ignore[no-any-return]

        def scatter() -> Matrix:
            root = self.scan(
                partial(_coded_root, self.scan(_coded_moments, add_moments, "means")), add_roots, "covariance"
            )
            return np.asarray(root / max(self.count - 1, 1) ** 0.5)

        recipe = Recipe(
            scaled_features(features, moments.group(0), scale_for(metric, p, scale), quartiles),
            metric,
            encode,
            p,
            fills,
        )
        self.reader = replace(self.reader, recipe=recipe)
        recipe = recipe.fitted(
            weight_matrix, lambda: self.scan(_coded_moments, add_moments, "means").group(0), scatter
        )
        self.reader = replace(self.reader, recipe=recipe)
        return moments.group(0)  # type: ignore[no-any-return]

    def warn_of_dropped_rows(self) -> None:
        if dropped := self.source.rows - self.count:
            warn(
                "rows_dropped",
                f"{dropped:,} of {self.source.rows:,} rows were dropped for a missing cell or label.",
            )

    def answer(self) -> dict[str, Any]:
        return describe_table(self.head) | {"n": self.count, "ids": None}


def reader_for(head: Table, options: ReadingOptions, missing: str) -> Reader:
    columns = [
        c._replace(values=np.zeros(0)) for c in head.columns if c.is_categorical or c.type == "numeric"
    ]
    ids = tuple(column.name for column in head.columns if column.role == "id")
    return Reader(
        columns, ReadingOptions(decimal=options.decimal), missing, id_column=ids[0] if ids else None
    )


def _with_all_levels(column: Column, values: Any, options: TableOptions) -> Column:
    if len(values) > MAX_LEVELS:
        if column.role == "describe":
            return column._replace(type="text", levels=())
        raise TooLargeError(
            f"Column '{column.name}' has more than {MAX_LEVELS:,} levels, the limit on a `source`.",
            column=column.name,
        )
    parsed = parse_columns(from_arrow(pa.table({column.name: values})), [column.name], options.decimal)[0]
    spec = next(
        (
            spec
            for spec in options.columns or ()
            if categories.folded(spec.name) == categories.folded(column.name)
        ),
        None,
    )
    if spec and (spec.type or spec.levels):
        whole = declared(parsed, spec)
    elif column.type == "binary":
        whole = inferred(parsed, False, True)
    else:
        whole = declared(parsed, ColumnSpec(name=column.name))
    return column._replace(type=whole.type, levels=whole.levels)


def open_survey(
    source: Source, runner: Runner, options: TableOptions, label_column: str | None = None
) -> Survey:
    """Types come from the first rows, and levels from all of them."""
    head = interpret(source.head(HEAD_ROWS), options, options.features, None, label_column)
    if fields := [source.schema.field(column.name) for column in head.columns if column.is_categorical]:
        distinct = folded(
            _union, runner.map(partial(_distinct, pa.schema(fields)), source.partitions, "levels")
        )
        columns = [
            _with_all_levels(c, distinct[c.name], options) if c.is_categorical else c for c in head.columns
        ]
        head = replace(head, columns=columns)
    return Survey(source, runner, head, reader_for(head, options, options.missing))
