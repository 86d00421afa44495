"""A Dataset of Parquet files, which is read anew, batch by batch, in each pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.context import Cost, hold
from agrupa.kernels.jit import Indices, Matrix
from agrupa.parallel import progress
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, Merge, Part, Task
from agrupa.prepare.measuring import Measuring
from agrupa.prepare.metric import Metric
from agrupa.prepare.missing import MissingRows
from agrupa.prepare.reader import BatchReader, Item
from agrupa.prepare.steps import Preprocessor, Step
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.rows import Rows
from agrupa.tables.sources.partitions import Source
from agrupa.tables.sources.runners import Runner, outcomes_held
from agrupa.tables.table import Column, Table
from agrupa.tables.vectors import sent_names

# Five times what a sweep over k looks at, and still only megabytes.
SAMPLE_ROWS = 50_000
# Text is decoded into buffers that grow with some to spare.
_TEXT_GROWTH = 1.5


def _merged(merge: Merge[Part], outcomes: Iterable[Part | None]) -> Part | None:
    """None stands for no rows."""
    whole = None
    for outcome in outcomes:
        if outcome is not None:
            whole = outcome if whole is None else merge(whole, outcome)
    return whole


@dataclass
class Partitioned(Dataset):
    """`file_names` gives the files' name for each column that a model spells otherwise."""

    source: Source
    runner: Runner
    columns: list[Column]
    # Only its ways to read a cell apply to the batches.
    options: ReadingOptions
    file_names: dict[str, str] = field(default_factory=dict)
    preprocessor: Preprocessor = field(default_factory=Preprocessor)
    # What stands for the partitions, once their points are kept in memory.
    kept: Sequence[Item] | None = None
    _samples: dict[tuple[int, int], Batch] = field(default_factory=dict, init=False)

    @property
    def metric(self) -> Metric:
        return self.preprocessor.step(Measuring).metric

    def _with_step(self, step: Step) -> "Partitioned":
        return replace(self, preprocessor=self.preprocessor.then(step))

    def with_columns(self, change: Callable[[Column], Column]) -> "Partitioned":
        return replace(self, columns=[change(column) for column in self.columns], preprocessor=Preprocessor())

    def _reader(self, described: bool = False, with_ids: bool = False) -> BatchReader:
        roles = ("feature", "label", "weight", "describe") if described else ("feature", "label", "weight")
        columns = [column for column in self.columns if column.role in roles and column.has_values]
        names = [self.file_names.get(name, name) for name in sent_names(columns)]
        id_column = next((column.name for column in self.columns if with_ids and column.role == "id"), None)
        options = ReadingOptions(decimal=self.options.decimal, stray_cells=self.options.stray_cells)
        return BatchReader(self.source.schema, columns, names, options, self.preprocessor, id_column)

    def _runner(self, reader: BatchReader) -> Runner:
        largest = max(self.source.partitions, key=lambda partition: partition.rows)
        return self.runner.for_tasks_of(largest.cost_of_reading(reader.file_columns).memory)

    def _reduce(self, reader: BatchReader, task: Task[Part | None], merge: Merge[Part], stage: str) -> Part:
        items = self.source.partitions if self.kept is None else self.kept
        runner = self._runner(reader) if self.kept is None else self.runner
        outcomes = runner.map(lambda item: _merged(merge, reader.visit(item, task)), items, stage)
        whole: Part | None = _merged(merge, outcomes)
        assert whole is not None, "a dataset with no rows is refused once its summary is known"
        return whole

    def reduce(
        self,
        task: Task[Part],
        merge: Merge[Part],
        stage: str,
        described: bool = False,
        with_empty: bool = False,
    ) -> Part:
        reader = self._reader(described, with_ids=described)
        return self._reduce(
            reader, lambda batch: task(batch) if with_empty or len(batch) else None, merge, stage
        )

    def _row_reader(self, as_sent: bool) -> BatchReader:
        return replace(self._reader(with_ids=True), keeps_sent=as_sent)

    def map(self, task: Task[Part], stage: str, as_sent: bool = False) -> Iterator[Part]:
        reader = self._row_reader(as_sent)
        partitions = self.source.partitions
        for outcomes in self._runner(reader).map(
            lambda item: list(reader.visit(item, task)), partitions, stage
        ):
            yield from outcomes
            del outcomes

    def map_in_turn(self, task: Task[Part], stage: str, as_sent: bool) -> Iterator[Part]:
        """As `map`, but on this thread alone, which holds one batch's outcome at a time."""
        reader = self._row_reader(as_sent)
        for partition in self.source.partitions:
            progress(stage, partition.first_row / self.source.rows)
            yield from reader.visit(partition, task)

    def _gather(self, count: int, choose: Callable[[Batch], Indices]) -> Batch:
        """About `count` rows: in each batch, those at the positions that `choose` gives."""
        # Only the steps that drop rows bear on which are chosen.
        dropping = tuple(step for step in self.preprocessor.steps if isinstance(step, MissingRows))
        reader = replace(self._reader(), preprocessor=Preprocessor(dropping))
        hold(costs.copies(3, count, len(reader.columns) + 1)._replace(advice="Name fewer `features`."))

        def pick(batch: Batch) -> list[Any]:
            chosen = choose(batch)
            return [np.array([batch.rows.number(chosen), *(c.values[chosen] for c in batch.table.columns)])]

        numbers, *values = np.hstack(self._reduce(reader, pick, add, "sample"))
        columns = [column._replace(values=own) for column, own in zip(reader.columns, values, strict=True)]
        table = Table.of(columns, Rows(self.source.rows, numbers.astype(np.int64)))
        return self.preprocessor.apply(Batch.of(table))

    def take(self, positions: Indices) -> Batch:
        sizes = self.summary.batch_sizes
        starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))

        def choose(batch: Batch) -> Indices:
            start = starts[batch.rows.first]
            first, last = np.searchsorted(positions, [start, start + len(batch)])
            return positions[first:last] - start

        return self._gather(len(positions), choose)

    def points_of(self, numbers: Sequence[int], option: str) -> Matrix:
        found = self._gather(
            len(numbers), lambda batch: np.flatnonzero(np.isin(batch.rows.numbers(), numbers))
        )
        return found.points[found.rows.positions(numbers, option)]

    def in_memory(self, seed: int, at_least: int = 0) -> Batch:
        size = max(SAMPLE_ROWS, at_least)
        if (size, seed) not in self._samples:
            self._samples[size, seed] = self.sample(size, np.random.default_rng(seed))
        return self._samples[size, seed]

    def for_many_passes(self) -> "Partitioned":
        reader = self._reader()

        def points_of(item: Item) -> list[Batch]:
            return list(
                reader.visit(
                    item,
                    lambda batch: Batch.of_points(
                        batch.points, batch.metric, Rows(len(batch), weights=batch.weights)
                    ),
                )
            )

        width = self.preprocessor.step(Measuring).width
        if any(column.role == "weight" for column in self.columns):
            width += 1
        size = costs.FLOAT_BYTES * self.count * width
        resident = replace(self, kept=self._runner(reader).keep(points_of, self.source.partitions, size))
        resident.summary = self.summary
        return resident

    def cost_of_outcomes(self, bytes_per_row: float, as_sent: bool) -> Cost:
        """The outcomes that `map` holds at once, if each has the rows' ids or all their columns, and this besides."""
        partitions = self.source.partitions
        reader = self._row_reader(as_sent)
        sizes = [bytes_per_row * partition.rows for partition in partitions]
        if as_sent:
            # A cell's number or offset, and its copy as it was read.
            names = reader.file_columns
            cells = [partition.rows * partition.width(names) for partition in partitions]
            sizes = [size + 2 * costs.FLOAT_BYTES * count for size, count in zip(sizes, cells, strict=True)]
        else:
            names = [reader.id_column] if reader.id_column else []
        if not all(pa.types.is_primitive(self.source.schema.field(name).type) for name in names):
            texts = self.runner.map(lambda partition: partition.text_size(names), partitions, "text")
            sizes = [size + _TEXT_GROWTH * text for size, text in zip(sizes, texts, strict=True)]
        return Cost(sum(sorted(sizes)[-outcomes_held() :]))
