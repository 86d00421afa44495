"""What an SPSS file's header and dictionary show of damage that pyreadstat passes over, or crashes on.

The records are described in PSPP's developers' guide, under "System File Format".
"""

import io
import struct
from contextlib import suppress
from typing import NamedTuple

_HEADER_BYTES = 176
# A 2 or a 3 stands here, in the file's byte order.
_LAYOUT_CODE_OFFSET = 64
_ROW_COUNT_OFFSET = 80
_COMPRESSION_OFFSET = 72
_VARIABLE = 2
_VALUE_LABELS = 3
_DOCUMENTS = 6
_EXTENSION = 7
_DOCUMENT_LINE_BYTES = 80
# In place of a variable's type, for a record that only continues a text variable.
_CONTINUATION = -1
# A number, or a piece of a text, takes one slot of this size.
_SLOT_BYTES = 8
_UNCOMPRESSED = 0
_ZLIB = 2
# In a block of eight codes: no slot; the end of the data; and a slot that follows the block.
_PADDING = 0
_END = b"\xfc"
_LITERAL = 253


class Dictionary(NamedTuple):
    """`slots` make one row. The rows begin at `end`."""

    slots: int
    end: int
    # Whether a set of value labels belongs to no variable.
    has_ownerless_labels: bool


def _byte_order(data: bytes) -> str:
    return ">" if data.startswith(b"\0", _LAYOUT_CODE_OFFSET) else "<"


def declared_rows(data: bytes) -> int:
    """The header's count of rows, or -1 for none. pyreadstat takes a huge count for none too."""
    return int(struct.unpack_from(_byte_order(data) + "i", data, _ROW_COUNT_OFFSET)[0])


def read_dictionary(data: bytes) -> Dictionary:
    """As far as it can be read. Other damage is left for pyreadstat to find."""
    stream = io.BytesIO(data)
    stream.seek(_HEADER_BYTES)
    order = _byte_order(data)

    def take(layout: str) -> tuple[int, ...]:
        return struct.unpack(order + layout, stream.read(struct.calcsize(order + layout)))

    def skip(size: int) -> None:
        stream.seek(min(size, len(data)), io.SEEK_CUR)

    # Whether each record, counted from 1, begins a variable.
    is_variable = [False]
    has_ownerless_labels = False
    with suppress(struct.error):
        while (record := take("i")[0]) in (_VARIABLE, _VALUE_LABELS, _DOCUMENTS, _EXTENSION):
            if record == _VARIABLE:
                kind, has_label, missing_codes = take("iii16x")
                is_variable.append(kind > _CONTINUATION)
                if has_label:
                    # It is padded to a multiple of 4 bytes.
                    skip((take("I")[0] + 3) // 4 * 4)
                skip(8 * abs(missing_codes))
            elif record == _VALUE_LABELS:
                (label_count,) = take("I")
                for _ in range(label_count):
                    # A code, and a label that is padded with its length to a multiple of 8 bytes.
                    skip(take("8xB")[0] // 8 * 8 + 7)
                (owner_count,) = take("4xI")
                owners = [take("I")[0] for _ in range(owner_count)]
                has_owner = any(owner < len(is_variable) and is_variable[owner] for owner in owners)
                has_ownerless_labels |= label_count > 0 and not has_owner
            elif record == _DOCUMENTS:
                skip(_DOCUMENT_LINE_BYTES * take("I")[0])
            else:
                size, count = take("4xII")
                skip(size * count)
        # The record that ends the dictionary has a filler.
        skip(4)
    return Dictionary(len(is_variable) - 1, stream.tell(), has_ownerless_labels)


def is_cut_short(data: bytes) -> bool:
    """Whether a .zsav ends before its trailer does, or a file with no row count in the middle of a row."""
    dictionary = read_dictionary(data)
    order = _byte_order(data)
    (compression,) = struct.unpack_from(order + "i", data, _COMPRESSION_OFFSET)
    if compression == _ZLIB:
        # Its rows begin with their own offset, and then the trailer's offset and size.
        trailer = data[dictionary.end + 8 : dictionary.end + 24]
        return len(trailer) < 16 or sum(struct.unpack(order + "QQ", trailer)) > len(data)
    if declared_rows(data) >= 0:
        return False
    row_slots = max(dictionary.slots, 1)
    if compression == _UNCOMPRESSED:
        return (len(data) - dictionary.end) % (_SLOT_BYTES * row_slots) > 0
    slots = 0
    place = dictionary.end
    has_ended = False
    while place < len(data) and not has_ended:
        codes, end, _ = data[place : place + _SLOT_BYTES].partition(_END)
        has_ended = bool(end)
        slots += len(codes) - codes.count(_PADDING)
        place += _SLOT_BYTES * (1 + codes.count(_LITERAL))
    return place > len(data) or slots % row_slots > 0
