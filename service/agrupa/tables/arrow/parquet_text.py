"""How much text a Parquet file's rows hold. Its footer cannot say: a text that repeats is stored only once."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agrupa import context
from agrupa.context import Cost
from agrupa.kernels.jit import Vector
from agrupa.tables.arrow.parquet_file import open_parquet
from agrupa.tables.text_sizes import decoded_size, text_lengths

# So much text is decoded at a time to measure it, and so much may be taken as evenly spread without a look.
_STEP_BYTES = 2**23
# A step costs some 10 µs. This many steps, or steps of this many rows, cost little beside the decoding.
_STEPS = 1024
_MOST_STEP_ROWS = 1024
# Values of a fixed size up to this count as numbers: they are decimals or UUIDs.
_NUMBER_BYTES = 32
# With no longer entry in a dictionary, little is lost by taking every row to hold the longest.
_SHORT_ENTRY_BYTES = 128
# Arrow ends a page only after a multiple of this many values, however long they are.
_VALUES_PER_PAGE = 1024
# Small, since most looks need only the first pages of a column.
_BUFFER_BYTES = 2**16


class TextSize(NamedTuple):
    """In a column, the first `rows[i]` rows hold up to about `sizes[i]` bytes."""

    rows: Vector
    sizes: Vector

    @property
    def total(self) -> float:
        """The bytes in all rows."""
        return float(self.sizes[-1])


def text_places(metadata: Any, names: Sequence[str]) -> list[int]:
    """The places, among the file's flat columns, of the text and bytes in or inside some named columns."""
    named = set(names)
    nested = tuple(f"{name}." for name in names)
    return [
        place
        for place, column in enumerate(metadata.schema)
        if column.physical_type == "BYTE_ARRAY" or column.length > _NUMBER_BYTES
        if column.path in named or column.path.startswith(nested)
    ]


def _chunks(metadata: Any, groups: Sequence[int], place: int) -> Iterator[Any]:
    return (metadata.row_group(group).column(place) for group in groups)


def is_delta_encoded(metadata: Any, place: int) -> bool:
    """Whether a flat column has a delta encoding anywhere. Arrow cannot read those as a dictionary."""
    chunks = _chunks(metadata, range(metadata.num_row_groups), place)
    return any(encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings)


def cost_of_pages(metadata: Any, groups: Sequence[int], places: Sequence[int]) -> Cost:
    """For each of some flat columns, a page as stored and as unpacked, and a dictionary twice."""

    def page_size(chunk: Any) -> float:
        return float(chunk.total_uncompressed_size / max(chunk.num_values / _VALUES_PER_PAGE, 1))

    size = sum(max(map(page_size, _chunks(metadata, groups, place)), default=0) for place in places)
    return Cost(4 * size, 0, "Leave the longest text out of the file.")


def _longest_entry(array: Any) -> int | None:
    """The bytes of the longest entry in a flat column's dictionary, if it came as one."""
    while array.type.num_fields:
        array = array.field(0) if pa.types.is_struct(array.type) else array.values
    if not pa.types.is_dictionary(array.type):
        return None
    return int(text_lengths(array.dictionary).max(initial=0))


class TextMeter:
    """Measures the flat columns at some `places` of a file, in little memory."""

    def __init__(self, file: Any, metadata: Any, places: Sequence[int]) -> None:
        self._metadata = metadata
        paths = [metadata.schema.column(place).path for place in places]
        options = {"metadata": metadata, "buffer_size": _BUFFER_BYTES, "pre_buffer": False}
        self._decoding = open_parquet(file, **options)
        self._as_dictionary = open_parquet(file, read_dictionary=paths, **options)

    def _longest_repeat(self, group: int, place: int, chunk: Any) -> int | None:
        """The most bytes that a value takes beyond those that it is stored in. None if only decoding can tell."""
        column = self._metadata.schema.column(place)
        if column.physical_type != "BYTE_ARRAY":
            return int(column.length)
        # Each value borrows the start of the one before it.
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            return None
        if not any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings):
            return 0
        # The whole dictionary comes with the first row.
        first = next(self._as_dictionary.reader.iter_batches(1, [group], [place], use_threads=False), None)
        return None if first is None else _longest_entry(first.column(0))

    def _stretches(self, group: int, place: int) -> Iterator[tuple[int, float]]:
        """A row group as runs of rows: the length of each, and its bytes of text."""
        rows = self._metadata.row_group(group).num_rows
        if not rows:
            return
        chunk = self._metadata.row_group(group).column(place)
        stored = max(chunk.total_uncompressed_size, 1)
        longest = self._longest_repeat(group, place, chunk)
        # No value is longer than all that is stored, but steps that are sure to be small may be too many.
        step = min(max(_STEP_BYTES // stored, rows // _STEPS), _MOST_STEP_ROWS)
        if longest is not None:
            most = stored + longest * chunk.num_values
            if most <= _STEP_BYTES or (stored <= _STEP_BYTES and longest <= _SHORT_ENTRY_BYTES):
                yield rows, most
                return
            step = min(step, _STEP_BYTES * rows // most)
        for batch in self._decoding.reader.iter_batches(max(step, 1), [group], [place], use_threads=False):
            context.current().checkpoint()
            yield len(batch), max(decoded_size(batch.column(0)), batch.get_total_buffer_size())

    def measure(
        self, groups: Sequence[int], place: int, enough_rows: float = math.inf, enough_bytes: float = math.inf
    ) -> TextSize:
        """A flat column's text in some row groups, or in as many of their rows as show enough."""
        rows = [0]
        sizes = [0.0]
        with context.reserve(cost_of_pages(self._metadata, groups, [place])):
            for length, size in (stretch for group in groups for stretch in self._stretches(group, place)):
                rows.append(rows[-1] + length)
                sizes.append(sizes[-1] + size)
                if rows[-1] >= enough_rows or sizes[-1] > enough_bytes:
                    break
        return TextSize(np.array(rows, float), np.array(sizes))


def rows_within(texts: Sequence[TextSize], most_bytes: int, most_rows: int) -> int:
    """A length for batches of these columns at which none holds more than `most_bytes`; or 1."""
    length = most_rows
    while texts and length > 1:
        starts = np.arange(0, max(text.rows[-1] for text in texts) + length, length)
        before = sum(np.interp(starts, text.rows, text.sizes) for text in texts)
        if np.diff(before).max(initial=0) <= most_bytes:
            break
        length //= 2
    return length
