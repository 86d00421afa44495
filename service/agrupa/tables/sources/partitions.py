"""A source as partitions: runs of row groups, each read in batches of a bounded size."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import TableError
from agrupa.parallel import spans
from agrupa.tables.arrow.arrow_cells import column_cells
from agrupa.tables.arrow.arrow_declarations import Declarations
from agrupa.tables.arrow.arrow_input import from_arrow, raw_table
from agrupa.tables.arrow.pandas_metadata import range_column
from agrupa.tables.arrow.parquet_file import has_nested_dictionaries
from agrupa.tables.arrow.parquet_text import TextMeter, TextSize, cost_of_pages, rows_within, text_places
from agrupa.tables.raw import RawTable, as_arrow, find_empty_rows
from agrupa.tables.sources.common_types import common_schema, conformed, unlike
from agrupa.tables.sources.discovery import find_files
from agrupa.tables.sources.footers import SourceFile, declared_in_all, has_long_numbers, read_footers
from agrupa.tables.text_sizes import RUN_BYTES, decoded_size, text_lengths

# 8 MiB of numbers in a batch, which bounds memory, and ten batches in a task, which hides Dask's overhead.
BATCH_CELLS = 2**20
_PARTITION_CELLS = 10 * 2**20
# In shorter batches, the cost of each column would outweigh that of its cells.
_LEAST_BATCH_ROWS = 256
# The batch before, and the next one as it is decoded and then joined.
_BUFFERED_BATCHES = 3
# For each column, a page as stored and as unpacked, and a dictionary. Writers end each at about this size.
_BUFFERED_PAGES = 3
_PAGE_BYTES = 2**20
# The first rows are read in groups of columns, whose pages take about this much.
_HEAD_PAGE_MEMORY = 2**25
# However large a source's rows are, this many are enough to type its columns.
LEAST_HEAD_ROWS = 256


@dataclass(frozen=True)
class Partition:
    """`first_row` counts through the whole source, and `first_in_file` through the file."""

    file: SourceFile
    # The source's.
    schema: Any
    row_groups: list[int]
    first_row: int
    first_in_file: int
    rows: int
    # For each column that holds lists, their mean length in the row group where that is largest.
    lengths: Mapping[str, int]
    # The text that has been measured, by its column's place in the file and the rows that were asked for.
    _texts: dict[tuple[int, float], TextSize] = field(default_factory=dict, compare=False, repr=False)

    def width(self, columns: Sequence[str]) -> int:
        """The cells of a row in some columns, where each entry of a list counts as one."""
        return sum(self.lengths.get(name, 1) for name in columns)

    def _column(self, name: str, batch: Any, first: int) -> Any:
        """A column in the source's type, for a batch that starts at the file's row `first`."""
        if name in self.file.constants:
            array = pa.repeat(self.file.constants[name], len(batch))
        elif name in self.file.ranges:
            array = range_column(self.file.ranges[name][first : first + len(batch)])
        else:
            array = batch[name]
        try:
            return conformed(array, self.schema.field(name))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            fault = f"has a value in '{name}' that the other files' type cannot hold"
            raise unlike(self.file.name, fault, name) from None

    def _text_sizes(self, file: Any, metadata: Any, places: list[int], rows: float) -> list[TextSize]:
        """For some of the file's flat columns, in the first `rows` or more."""
        if unknown := [place for place in places if (place, rows) not in self._texts]:
            meter = TextMeter(file, metadata, unknown)
            for place in unknown:
                self._texts[place, rows] = meter.measure(self.row_groups, place, enough_rows=rows)
        return [self._texts[place, rows] for place in places]

    def text_size(self, columns: Sequence[str]) -> float:
        """The most bytes of text in some columns."""
        with self.file.opened() as (file, parquet):
            places = text_places(parquet.metadata, columns)
            return sum(text.total for text in self._text_sizes(file, parquet.metadata, places, math.inf))

    def _batch_rows(self, columns: Sequence[str], least_width: int = 1) -> int:
        return max(_LEAST_BATCH_ROWS, BATCH_CELLS // max(self.width(columns), least_width))

    @property
    def page_memory(self) -> int:
        """What Arrow's reader keeps of each column that it is reading."""
        return _BUFFERED_PAGES * min(8 * self.rows, _PAGE_BYTES)

    def cost_of_reading(self, columns: Sequence[str]) -> Cost:
        """What the reader of some columns holds beside the batch that is in use."""
        batch = 8 * min(self._batch_rows(columns), self.rows) * self.width(columns)
        memory = _BUFFERED_BATCHES * batch + self.page_memory * len(columns)
        return Cost(memory, 0, "Name fewer `features`, or write the source in smaller files.")

    def _batches(self, parquet: Any, size: int, stored: list[str]) -> Iterator[Any]:
        one_by_one = has_nested_dictionaries(map(parquet.schema_arrow.field, stored))
        for groups in [[group] for group in self.row_groups] if one_by_one else [self.row_groups]:
            yield from parquet.iter_batches(size, groups, stored, use_threads=False)

    def tables(self, columns: Sequence[str], least_width: int = 1, wanted: float = math.inf) -> Iterator[Any]:
        """Some columns, as Arrow tables of a bounded size. Once typed, a row has `least_width` cells or more.

        The caller must stop once it has the rows that it `wanted`.
        """
        size = self._batch_rows(columns, least_width)
        schema = pa.schema(map(self.schema.field, columns))
        stored = [
            name for name in columns if name not in self.file.constants and name not in self.file.ranges
        ]
        first = self.first_in_file
        with self.file.opened() as (file, parquet):
            places = text_places(parquet.metadata, stored)
            # The last batch may reach as far again.
            texts = self._text_sizes(file, parquet.metadata, places, 2 * wanted)
            size = rows_within(texts, RUN_BYTES, int(min(size, wanted)))
            buffers = self.cost_of_reading(stored)
            with context.reserve(buffers.plus(cost_of_pages(parquet.metadata, self.row_groups, places))):
                for batch in self._batches(parquet, size, stored):
                    context.current().checkpoint()
                    batch.validate(full=True)
                    yield pa.table([self._column(name, batch, first) for name in columns], schema)
                    first += len(batch)
            if first != self.first_in_file + self.rows:
                raise OSError

    def empty_rows(self, columns: Sequence[str]) -> NDArray[np.bool_]:
        """For each row, whether it has nothing in any of the columns. They are read only until that is settled."""
        is_empty = np.ones(self.rows, bool)
        for name in columns:
            is_blank = np.zeros(self.rows, bool)
            first = 0
            for table in self.tables([name]):
                with context.scope():
                    is_blank[first + find_empty_rows(from_arrow(table).columns)] = True
                first += len(table)
            is_empty &= is_blank
            if not is_empty.any():
                break
        return is_empty


def flat_column(table: Any, name: str) -> Any:
    """A batch's ids or categories as one Arrow array, of a plain type that is the same in every batch."""
    kind = table.field(name).type
    if pa.types.is_decimal(kind):
        # As cells, their type depends on their values. Arrow finds the distinct ones only from 128 bits on.
        wide = kind if pa.types.is_decimal256(kind) else pa.decimal128(kind.precision, kind.scale)
        return table[name].combine_chunks().cast(wide)
    return as_arrow(column_cells(table.field(name), table[name]))


@dataclass(frozen=True)
class Source:
    """Parquet files with the same columns. `schema` has types that hold those of every file."""

    partitions: list[Partition]
    schema: Any
    unpacked_bytes: int
    declared: Declarations

    @property
    def rows(self) -> int:
        """The number of rows in all files."""
        return self.partitions[-1].first_row + self.partitions[-1].rows

    def _first_rows(self, columns: list[str], count: int, most_text: float) -> Any:
        tables: list[Any] = []
        rows = 0
        text = 0
        parts = (part.tables(columns, wanted=count) for part in self.partitions)
        for table in chain.from_iterable(parts):
            # As it was read, and joined into one array.
            size = sum(map(decoded_size, table.columns))
            context.hold(Cost(2 * size, size, "Leave the columns of long text out of the files."))
            if size and most_text < math.inf:
                ends = text + np.cumsum(sum(text_lengths(column.chunk(0)) for column in table.columns))
                text = ends[-1]
                if text > most_text:
                    count = min(count, max(LEAST_HEAD_ROWS, rows + int(np.count_nonzero(ends <= most_text))))
            tables.append(table[: count - rows])
            rows += len(table)
            if rows >= count:
                break
        return pa.concat_tables(tables)

    def head(self, count: int, most_text: float = math.inf) -> RawTable:
        """The first rows, however the files are split. Fewer, if they hold more than `most_text` bytes of text."""
        plain = [own.name for own in self.schema if pa.types.is_primitive(own.type)]
        others = [own.name for own in self.schema if not pa.types.is_primitive(own.type)]
        at_once = _HEAD_PAGE_MEMORY // max(partition.page_memory for partition in self.partitions)
        groups = [others, *(plain[first:last] for first, last in spans(len(plain), at_once))]
        columns: dict[str, Any] = {}
        for names in filter(None, groups):
            table = self._first_rows(names, count, most_text)
            count = len(table)
            columns.update(zip(names, table.columns, strict=True))
        whole = pa.table([columns[name] for name in self.schema.names], self.schema)
        return raw_table(whole, self.schema, self.declared)


def _runs_of_row_groups(group_rows: list[int], width: int) -> Iterator[tuple[list[int], int]]:
    """A file's partitions: the row groups of each, and its number of rows."""
    groups = []
    rows = 0
    for group, count in enumerate(group_rows):
        groups.append(group)
        rows += count
        if rows and (rows * width >= _PARTITION_CELLS or group == len(group_rows) - 1):
            yield groups, rows
            groups = []
            rows = 0


def open_source(pattern: str) -> Source:
    """The files that a `source` names. Reads only their footers, and the dictionaries of ordered columns."""
    footers = read_footers(find_files(pattern))
    schema = common_schema(
        {footer.file.name: footer.file.with_added_columns(footer.schema) for footer in footers},
        lambda column: any(has_long_numbers(footer, column) for footer in footers),
    )
    partitions = []
    cells = 0
    first_row = 0
    for footer in footers:
        width = len(schema) - len(footer.lengths) + sum(footer.lengths.values())
        first_in_file = 0
        for groups, rows in _runs_of_row_groups(footer.group_rows, width):
            partitions.append(
                Partition(footer.file, schema, groups, first_row, first_in_file, rows, footer.lengths)
            )
            first_row += rows
            first_in_file += rows
            cells += rows * width
    if not partitions or not schema.names:
        raise TableError("The `source` has no rows.", option="source")
    unpacked_bytes = max(sum(footer.unpacked_bytes for footer in footers), 8 * cells)
    return Source(partitions, schema, unpacked_bytes, declared_in_all(footers))
