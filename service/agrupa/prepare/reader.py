"""How the batches of a source are read. A reader travels with each task, so it holds no rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrupa.context import Cost, hold, reserve, scope
from agrupa.errors import AgrupaError
from agrupa.kernels.jit import Indices
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Part, Task
from agrupa.prepare.steps import Preprocessor
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow.arrow_input import from_arrow
from agrupa.tables.interpret import interpret_like
from agrupa.tables.raw import find_empty_rows
from agrupa.tables.sources.partitions import Partition, flat_column
from agrupa.tables.table import Column, Table
from agrupa.tables.text_sizes import cost_of_typing

# A partition, or its batches where they have been kept in memory.
Item = Partition | list[Batch]


@dataclass(frozen=True)
class BatchReader:
    """Reads `columns`, which have no cells, from the files' columns `names`: in order, one for each vector."""

    # Of the whole source.
    schema: Any
    columns: list[Column]
    names: list[str]
    options: ReadingOptions
    preprocessor: Preprocessor
    id_column: str | None = None
    keeps_sent: bool = False

    @property
    def file_columns(self) -> list[str]:
        """The names of all the columns that are read."""
        if self.keeps_sent:
            return list(self.schema.names)
        return list(dict.fromkeys(self.names if self.id_column is None else [*self.names, self.id_column]))

    def _empty_rows(self, arrow: Any, start: int, in_partition: Callable[[], NDArray[np.bool_]]) -> Indices:
        """Only a row that is empty in the columns that were read calls for a look at the others."""
        if len(self.schema) == 1:
            return np.zeros(0, np.int64)
        candidates = find_empty_rows(from_arrow(arrow).columns)
        return candidates[in_partition()[start + candidates]] if len(candidates) else candidates

    def _batch(self, arrow: Any, first_row: int, empty_rows: Indices) -> Batch:
        raw = from_arrow(arrow.select(self.names), first_row, empty_rows)
        with reserve(cost_of_typing(raw.columns)):
            table = interpret_like(raw, self.options, self.columns, self.names, "source")
        columns = [
            own.with_values(read.values) for own, read in zip(self.columns, table.columns, strict=True)
        ]
        rows = table.rows
        if self.id_column:
            rows = replace(rows, ids=flat_column(arrow, self.id_column))
        # Every column was read as a feature, so the numbers are right unless some only describe.
        if all(column.role == "feature" or column.type != "numeric" for column in columns):
            table = Table(columns, table.numbers, rows)
        else:
            hold(Cost(table.numbers.nbytes))
            table = Table.of(columns, rows)
        sent = from_arrow(arrow) if self.keeps_sent else None
        return self.preprocessor.apply(Batch.of(table, sent))

    def _read(self, partition: Partition, task: Task[Part]) -> Iterator[Part]:
        empty_in_partition = cache(lambda: partition.empty_rows(self.schema.names))
        start = 0
        for arrow in partition.tables(self.file_columns, least_width=len(self.columns)):
            try:
                with scope():
                    # As Arrow, as numbers column by column, and as a matrix. A vector claims its own parts.
                    hold(Cost(arrow.nbytes + 16 * len(arrow) * len(self.names)))
                    empty_rows = self._empty_rows(arrow, start, empty_in_partition)
                    outcome = task(self._batch(arrow, partition.first_row + start, empty_rows))
            except AgrupaError as error:
                if error.errors:
                    error.detail = f"In the file '{partition.file.name}': {error.detail}"
                    error.errors = [entry | {"message": error.detail} for entry in error.errors]
                raise
            yield outcome
            start += len(arrow)

    def visit(self, item: Item, task: Task[Part]) -> Iterator[Part]:
        """The outcome of each batch. A batch's memory is released as soon as its task is done."""
        return self._read(item, task) if isinstance(item, Partition) else map(task, item)
