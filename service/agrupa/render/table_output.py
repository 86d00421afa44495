"""Arrow and CSV responses."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from agrupa.analyses.result import LazyMatrix, Result
from agrupa.context import Cost, current, hold, reserve, scope
from agrupa.parallel import spans
from agrupa.prepare import costs
from agrupa.render.json_output import BLOCK_ENTRIES, json_pieces
from agrupa.render.whole_text import claimed
from agrupa.tables.arrow_output import arrow_array
from agrupa.tables.lists import as_json_text, cell_count, holds_lists, is_list_type, is_number_type
from agrupa.tables.raw import as_text
from agrupa.tables.text_sizes import decoded_size

# A spreadsheet runs a cell that starts so as a formula. A leading apostrophe keeps it text.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
# But a number with a sign is no formula, nor is a dash for a missing one.
_SIGNED_NUMBER = r"^ *[-+][ \d.,']*([eE][-+]?\d+)? ?%? *$"
# A batch costs something for each of a square matrix's many columns, so its blocks are larger.
_SQUARE_BLOCK_ENTRIES = 16 * BLOCK_ENTRIES
# Arrow is stored by columns, so there a square matrix is one batch, if that takes at most this share of the budget.
_ONE_BATCH_SHARE = 0.5
# For each column of a square matrix: its array, its field, and what the writer keeps of it.
_MEMORY_PER_COLUMN = 2_000
# As it is made, in the schema and its copies, and in the message that carries that.
_METADATA_COPIES = 6
# Text is guarded, and then quoted in the writer's buffer. So many more copies are made of one column at a time.
_CSV_TEXT_COPIES = 2
# A number has up to 25 characters, which are copied once more.
_CSV_NUMBER_BYTES = 50
# Arrow's writer makes the text of this many rows at a time.
_CSV_WRITER_ROWS = 1024


class _Stream(io.RawIOBase):
    """A function that writes, as the file that Arrow wants."""

    def __init__(self, write: Callable[[Any], object]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(data)
        return len(data)


def _condensed_batches(matrix: LazyMatrix) -> Iterator[Any]:
    for block in matrix.blocks(BLOCK_ENTRIES):
        values = pa.Array.from_buffers(pa.float64(), len(block), [None, pa.py_buffer(block)])
        yield pa.RecordBatch.from_arrays([values], [matrix.value_name])


def _square_batches(matrix: LazyMatrix, for_arrow: bool) -> Iterator[Any]:
    """A column of ids, then one for each target."""
    names = ["id", *map(as_text, matrix.column_ids.tolist())]
    ids = arrow_array(matrix.row_ids)
    entries = len(matrix.row_ids) * len(matrix.column_ids)
    # Each name is in the schema of two batches, and in the header that is written.
    hold(Cost(_MEMORY_PER_COLUMN * len(names) + _METADATA_COPIES * sum(map(len, names))))
    whole = costs.copies(1, entries, 1)
    if for_arrow and (
        entries <= _SQUARE_BLOCK_ENTRIES or whole.memory <= _ONE_BATCH_SHARE * current().settings.budget
    ):
        hold(whole)
        columns = next(matrix.transposed(np.iinfo(np.int64).max)).reshape(len(names) - 1, -1)
        yield pa.RecordBatch.from_arrays([ids, *map(arrow_array, columns)], names)
        return
    # A block as it is computed, and two of them by columns.
    hold(costs.copies(3, max(matrix.block_lengths(_SQUARE_BLOCK_ENTRIES)), 1))
    done = 0
    for block in matrix.blocks(_SQUARE_BLOCK_ENTRIES):
        rows = block.reshape(-1, len(names) - 1)
        yield pa.RecordBatch.from_arrays([ids[done : done + len(rows)], *map(arrow_array, rows.T)], names)
        done += len(rows)


def _batches(result: Result, for_arrow: bool) -> Iterator[Any]:
    if not isinstance(result.table, LazyMatrix):
        return result.table()
    if result.table.column_ids is None:
        return _condensed_batches(result.table)
    return _square_batches(result.table, for_arrow)


def _write_stream(result: Result, sink: Any) -> None:
    summary = result.answer.without(*result.tabulated)
    if silhouette := getattr(summary, "silhouette", None):
        summary = summary.updated(silhouette=silhouette.without("values", "neighbors"))
    metadata = io.BytesIO()
    metadata.writelines(claimed(json_pieces(summary), _METADATA_COPIES, "Ask for a JSON response."))
    batches = _batches(result, for_arrow=True)
    first = next(batches)
    with pa.ipc.new_stream(sink, first.schema.with_metadata({"agrupa": metadata.getvalue()})) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)


def write_arrow(result: Result, write: Callable[[Any], object]) -> None:
    """The rest of the JSON response travels in the schema's metadata, under `agrupa`."""
    _write_stream(result, _Stream(write))


def arrow_size(result: Result) -> int | None:
    """For a condensed matrix, from a dry run. A response of known length is sent with one copy fewer."""
    matrix = result.table
    if not isinstance(matrix, LazyMatrix) or matrix.column_ids is not None:
        return None
    lengths = matrix.block_lengths(BLOCK_ENTRIES)
    blank = np.empty(max(lengths))
    blank_matrix = replace(matrix, blocks=lambda _: (blank[:length] for length in lengths))
    counter = pa.MockOutputStream()
    with scope():
        _write_stream(replace(result, table=blank_matrix), counter)
    return int(counter.size())


def _for_spreadsheet(values: Any, decimal_comma: bool = False, keeps_numbers: bool = False) -> Any:
    """Lists of numbers are left as they are, since their text is too large to make all at once."""
    if is_list_type(values.type):
        if is_number_type(values.type.value_type):
            return values
        values = as_json_text(values)
    if not pa.types.is_primitive(values.type) and not pa.types.is_decimal(values.type):
        values = values.cast(pa.string())
    if pa.types.is_string(values.type):
        guarded = pc.replace_substring_regex(values, _FORMULA, r"'\1")
        if keeps_numbers:
            return pc.if_else(pc.match_substring_regex(values, _SIGNED_NUMBER), values, guarded)
        return guarded
    if decimal_comma and is_number_type(values.type) and not pa.types.is_integer(values.type):
        return pc.replace_substring(values.cast(pa.string()), ".", ",")
    return values


def _header(names: list[str], delimiter: str, texts: list[Any]) -> bytes:
    """Excel needs a byte-order mark to see UTF-8. Programs are happier without, so ASCII `texts` get none."""
    guarded = _for_spreadsheet(pa.array(names)).to_pylist()
    header = delimiter.join(
        name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in guarded
    )
    is_ascii = header.isascii() and all(
        pc.all(pc.string_is_ascii(values), min_count=0).as_py() for values in texts
    )
    return f"{header}\n".encode("utf-8" if is_ascii else "utf-8-sig")


def _need_quotes(texts: list[Any], delimiter: str) -> bool:
    return any(pc.any(pc.match_substring_regex(values, f'["\r\n{delimiter}]')).as_py() for values in texts)


def _with_lists_as_text(columns: list[Any]) -> Iterator[list[Any]]:
    """The columns in runs of rows."""
    count = len(columns[0])
    entries = sum(cell_count(values) for values in columns if holds_lists(values))
    if not entries:
        yield columns
        return
    for start, stop in spans(count, max(1, count * BLOCK_ENTRIES // entries)):
        run = [values[start:stop] for values in columns]
        yield [as_json_text(values) if holds_lists(values) else values for values in run]


def _csv_cost(batch: Any, decimal_comma: bool) -> Cost:
    """With a decimal comma, all of a batch's numbers become text at once."""
    rows = len(batch) if decimal_comma else min(len(batch), _CSV_WRITER_ROWS)
    others = [place for place, kind in enumerate(batch.schema.types) if not pa.types.is_primitive(kind)]
    sizes = [decoded_size(batch.column(place)) for place in others]
    text = sum(sizes) + max(sizes, default=0)
    memory = _CSV_TEXT_COPIES * text + _CSV_NUMBER_BYTES * rows * batch.num_columns
    return Cost(memory, 0, "Ask for an Arrow response.")


def _later_texts(result: Result) -> list[Any]:
    """The ids of `neighbors`, or the clusters' names, which the first batch may not show all of."""
    fields = vars(result.answer)
    ids = [fields.get("ids"), fields.get("against_ids")] if "neighbors" in fields else [fields.get("names")]
    arrays = [arrow_array(own) for own in ids if isinstance(own, list)]
    return [array for array in arrays if pa.types.is_string(array.type)]


def write_csv(result: Result, write: Callable[[Any], object], style: str, is_as_sent: bool) -> None:
    """With `is_as_sent`, text may be the caller's numbers as they were typed, and those must stay numbers."""
    decimal_comma = style == "semicolon"
    delimiter = ";" if decimal_comma else ","

    def write_batch(batch: Any, is_first: bool) -> None:
        columns = [_for_spreadsheet(values, decimal_comma, is_as_sent) for values in batch.columns]
        texts = [values for values in columns if pa.types.is_string(values.type)]
        if is_first:
            write(_header(batch.schema.names, delimiter, texts + _later_texts(result)))
        # Arrow quotes all text, or none.
        is_bare = is_as_sent and not any(map(holds_lists, columns)) and not _need_quotes(texts, delimiter)
        quoting = "none" if is_bare else "needed"
        options = arrow_csv.WriteOptions(
            include_header=False, batch_size=_CSV_WRITER_ROWS, delimiter=delimiter, quoting_style=quoting
        )
        for run in _with_lists_as_text(columns):
            arrow_csv.write_csv(pa.RecordBatch.from_arrays(run, batch.schema.names), _Stream(write), options)

    for place, batch in enumerate(_batches(result, for_arrow=False)):
        with reserve(_csv_cost(batch, decimal_comma)):
            write_batch(batch, is_first=place == 0)
