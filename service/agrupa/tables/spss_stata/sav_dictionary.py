"""What an SPSS file's header and dictionary show of damage that pyreadstat passes over, or crashes on.

The records are described in PSPP's developers' guide, under "System File Format".
"""

import io
import struct

_HEADER_BYTES = 176
# A 2 or a 3 stands here, in the file's byte order.
_LAYOUT_CODE_OFFSET = 64
_ROW_COUNT_OFFSET = 80
_VARIABLE = 2
_VALUE_LABELS = 3
# In place of a variable's type, for a record that only continues a text variable.
_CONTINUATION = -1


def _byte_order(data: bytes) -> str:
    return ">" if data.startswith(b"\0", _LAYOUT_CODE_OFFSET) else "<"


def declared_rows(data: bytes) -> int:
    """The header's count of rows, or -1 for none. pyreadstat takes a huge count for none too."""
    return int(struct.unpack_from(_byte_order(data) + "i", data, _ROW_COUNT_OFFSET)[0])


def has_ownerless_labels(data: bytes) -> bool:
    """Whether a set of value labels belongs to no variable. Other damage is left for pyreadstat to find."""
    stream = io.BytesIO(data)
    stream.seek(_HEADER_BYTES)
    order = _byte_order(data)

    def take(layout: str) -> tuple[int, ...]:
        return struct.unpack(order + layout, stream.read(struct.calcsize(order + layout)))

    def skip(size: int) -> None:
        stream.seek(size, io.SEEK_CUR)

    # Whether each record, counted from 1, begins a variable.
    is_variable = [False]
    try:
        while (record := take("i")[0]) in (_VARIABLE, _VALUE_LABELS):
            if record == _VARIABLE:
                kind, has_label, missing_codes = take("iii16x")
                is_variable.append(kind > _CONTINUATION)
                if has_label:
                    # It is padded to a multiple of 4 bytes.
                    skip((take("I")[0] + 3) // 4 * 4)
                skip(8 * abs(missing_codes))
                continue
            (label_count,) = take("I")
            for _ in range(label_count):
                # A code, and a label that is padded with its length to a multiple of 8 bytes.
                skip(take("8xB")[0] // 8 * 8 + 7)
            (owner_count,) = take("4xI")
            owners = [take("I")[0] for _ in range(owner_count)]
            if label_count and not any(owner < len(is_variable) and is_variable[owner] for owner in owners):
                return True
    except struct.error:
        return False
    return False
