"""How every batch of a source is read. A Reader travels with each task, so it holds no rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agrupa.analyses.study import Study
from agrupa.errors import AgrupaError
from agrupa.prepare import missing as gaps
from agrupa.prepare.coding import Feature
from agrupa.prepare.recipe import Recipe
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow_input import from_arrow
from agrupa.tables.interpret import interpret_like
from agrupa.tables.sources.partitions import Partition
from agrupa.tables.table import Column, Table


@dataclass(frozen=True)
class Batch:
    """`table` has lost any dropped rows, and may be empty. `arrow` is the batch as it was read."""

    first_row: int
    table: Table
    recipe: Recipe | None
    arrow: Any

    @property
    def study(self) -> Study:
        return Study(self.table, self.recipe)

    @property
    def row_numbers(self) -> Any:
        return self.first_row + self.table.rows.number(np.arange(len(self.table)))

    @property
    def labels(self) -> Any:
        return next(column for column in self.table.columns if column.role == "label").values.astype(np.int64)


@dataclass(frozen=True)
class Reader:
    """`columns` have the types, roles and levels of the whole source, and no values."""

    columns: list[Column]
    options: ReadingOptions
    missing: str
    tolerates_gaps: bool = False
    recipe: Recipe | None = None
    id_column: str | None = None
    reads_ids: bool = False

    def only(self, *roles: str) -> "Reader":
        return replace(self, columns=[column for column in self.columns if column.role in roles])

    def with_ids(self) -> "Reader":
        return replace(self, reads_ids=True)

    def _table(self, arrow: Any) -> Table:
        names = [column.name for column in self.columns]
        features = [Feature(column.name, column.type, column.levels) for column in self.columns]
        table = interpret_like(from_arrow(arrow.select(names)), self.options, features, names, "source")
        columns = [
            read._replace(role=c.role, weight=c.weight)
            for read, c in zip(table.columns, self.columns, strict=True)
        ]
        is_same = all(column.role == "feature" or column.type != "numeric" for column in columns)
        table = Table(columns, table.numbers, table.rows) if is_same else Table.of(columns, table.rows)
        required = [column for column in table.columns if column.role == "label"]
        table = gaps.drop_incomplete(
            table, required + (gaps.features_with_gaps(table) if self.missing == "drop" else [])
        )
        if self.missing == "error" and not self.tolerates_gaps:
            gaps.refuse_gaps(table, "Set `missing` to drop or mean.")
        return (
            gaps.fill_gaps(table, self.recipe.fills)
            if self.missing == "mean" and self.recipe and self.recipe.fills
            else table
        )

    def visit(self, partition: Partition, task: Callable[[Batch], Any]) -> Iterator[Any]:
        first_row, ids = partition.first_row, [self.id_column] if self.reads_ids and self.id_column else []
        for arrow in partition.tables(list(dict.fromkeys([*(column.name for column in self.columns), *ids]))):
            try:
                yield task(Batch(first_row, self._table(arrow), self.recipe, arrow))
            except AgrupaError as error:
                place = (
                    f"In the file '{partition.name}'"
                    + f", counting from row {first_row:,} of the source" * bool(first_row)
                )
                error.detail = f"{place}: {error.detail}"
                for entry in error.errors:
                    entry |= {
                        "message": error.detail,
                        "row": None if entry["row"] is None else first_row + entry["row"],
                    }
                raise
            first_row += len(arrow)


def folded(add: Callable[[Any, Any], Any], parts: Iterator[Any]) -> Any:
    """None stands for a part with no rows."""
    whole = None
    for part in parts:
        if part is not None:
            whole = part if whole is None else add(whole, part)
    return whole


def _unless_empty(task: Callable[[Batch], Any]) -> Callable[[Batch], Any]:
    return lambda batch: task(batch) if len(batch.table) else None


def fold_partition(
    reader: Reader, task: Callable[[Batch], Any], add: Callable[[Any, Any], Any], partition: Partition
) -> Any:
    return folded(add, reader.visit(partition, _unless_empty(task)))
