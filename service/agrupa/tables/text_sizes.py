"""How many bytes of text there are in Arrow arrays, where one long text may stand for many cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.context import Cost
from agrupa.kernels.jit import Indices
from agrupa.tables.lists import is_list_type
from agrupa.tables.raw import Cells, is_text

# Text is worked on in runs of about this many bytes, since each step makes a copy.
RUN_BYTES = 2**22
# While a column is typed: trimmed, without its blanks, in lower case, and its distinct values.
_COPIES_WHILE_TYPED = 3.5
# A view is four 32-bit integers, of which the first is its length.
_INTEGERS_PER_VIEW = 4


def is_text_type(kind: Any) -> bool:
    """Whether an Arrow type is one of its kinds of string."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary_type(kind: Any) -> bool:
    """Whether an Arrow type is one of its kinds of bytes."""
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or type(kind) is pa.FixedSizeBinaryType


def is_view_type(kind: Any) -> bool:
    """Whether it is text or bytes whose cells point into a buffer, where any number may share one value."""
    return kind in (pa.string_view(), pa.binary_view())


def entries_of(array: Any) -> tuple[Any, Any]:
    """A dictionary or run-end encoded array as its values, and each cell's index among them."""
    if pa.types.is_dictionary(array.type):
        return array.dictionary, array.indices
    runs = np.searchsorted(array.run_ends.to_numpy(), array.offset + np.arange(len(array)), "right")
    return array.values, pa.array(runs)


def _holds_text(kind: Any) -> bool:
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return _holds_text(kind.value_type)
    return is_text_type(kind) or is_binary_type(kind)


def text_lengths(array: Any) -> Indices:
    """The bytes in each cell of an array of text or bytes, however it is encoded. Other cells count as 0."""
    kind = array.type
    if not len(array) or not _holds_text(kind):
        return np.zeros(len(array), np.int64)
    if is_view_type(kind):
        views = np.frombuffer(array.buffers()[1], np.uint32, _INTEGERS_PER_VIEW * (array.offset + len(array)))
        return views[::_INTEGERS_PER_VIEW][array.offset :].astype(np.int64)
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        values, indices = entries_of(array)
        lengths = pa.array(text_lengths(values)).take(indices)
    else:
        lengths = pc.binary_length(array)
    return np.asarray(lengths.fill_null(0), np.int64)


def decoded_size(array: Any) -> int:
    """The bytes of text and bytes in an array, chunked or nested, once every cell has a copy of its own."""
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        return sum(map(decoded_size, array.chunks))
    if isinstance(kind, pa.BaseExtensionType):
        return decoded_size(array.storage)
    if pa.types.is_struct(kind):
        return sum(map(decoded_size, array.flatten()))
    if is_list_type(kind) or pa.types.is_map(kind):
        return decoded_size(array.values)
    if pa.types.is_string(kind):
        return int(array.nbytes)
    return int(text_lengths(array).sum()) if _holds_text(kind) else 0


def text_bytes(cells: Cells) -> int:
    """The size of a raw table's column, if it is text."""
    return int(cells.nbytes) if is_text(cells) else 0


def cost_of_typing(columns: list[Cells]) -> Cost:
    """For the columns that are not floats yet: their numbers or codes, and copies of one's text at a time."""
    converted = [cells for cells in columns if not isinstance(cells, np.ndarray)]
    sizes = list(map(text_bytes, converted))
    memory = 8 * sum(map(len, converted)) + sum(sizes) + _COPIES_WHILE_TYPED * max(sizes, default=0)
    return Cost(memory, sum(sizes), "Leave out the columns of long text.")


def runs_of_text(lengths: Indices) -> Iterator[tuple[int, int]]:
    """Spans of the rows that have so many bytes each. A span has `RUN_BYTES` at most, beside its first row."""
    ends = np.cumsum(lengths)
    start = 0
    while start < len(lengths):
        stop = int(np.searchsorted(ends, ends[start] + RUN_BYTES, "right"))
        yield start, stop
        start = stop
