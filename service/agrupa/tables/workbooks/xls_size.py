"""What an xls workbook takes to read, from a walk over its records. calamine cannot say, and sets no limit.

The records are those of Microsoft's [MS-XLS]. A damaged file raises `struct.error`, `LookupError`, `OSError`
or `ValueError`.
"""

import io
import struct
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, takewhile

from python_calamine import PasswordError

from agrupa.tables.cell_costs import admit_sheet, admit_text
from agrupa.tables.limits import admit_unpacked

_BEGIN = 0x809
_END = 0x0A
_FILE_PASSWORD = 0x2F
_SHEET_OFFSET = 0x85
_SHARED_STRINGS = 0xFC
_CONTINUE = 0x3C
_DIMENSIONS = 0x200
_SHARED_STRING_CELL = 0xFD
_RUN_OF_NUMBERS = 0xBD
# These begin with a row and a column: Formula, RString, Number, Label, BoolErr, RK and the two above.
_VALUES = {0x06, 0xD6, 0x203, 0x204, 0x205, 0x27E, _SHARED_STRING_CELL, _RUN_OF_NUMBERS}
# The bytes of each number in a run.
_NUMBER_BYTES = 6
# A Dimensions record of this many bytes has 32-bit rows. Excel 95's is shorter.
_LONG_DIMENSIONS = 14
# The format's own limits.
_MOST_ROWS = 2**16
_MOST_COLUMNS = 2**8
# A string's flags: two bytes to a character; phonetic text follows; formatting runs, of 4 bytes each, follow.
_IS_WIDE = 1
_HAS_PHONETICS = 4
_HAS_RUNS = 8
_RUN_BYTES = 4
# A wide character takes up to this many bytes in UTF-8.
_UTF8_BYTES = 3

_Record = tuple[int, bytes]


def _workbook_stream(data: bytes) -> bytes:
    """The records, out of the container that they share with macros and properties."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as container:
        # An xlsx with a password is wrapped in the same container.
        if container.exists("EncryptedPackage"):
            raise PasswordError
        name = "Workbook" if container.exists("Workbook") else "Book"
        if container.get_type(name) != olefile.STGTY_STREAM or container.get_size(name) > len(data):
            raise ValueError("The container holds no workbook.")
        return container.openstream(name).read()


def _records(stream: bytes, offset: int) -> Iterator[_Record]:
    """The kind and content of each record of the part that begins at `offset`, with any charts inside it."""
    depth = 0
    while True:
        kind, size = struct.unpack_from("<HH", stream, offset)
        offset += 4 + size
        depth += (kind == _BEGIN) - (kind == _END)
        if depth <= 0:
            return
        yield kind, stream[offset - size : offset]


def _string_sizes(pieces: list[bytes]) -> list[int]:
    """At least the bytes of each shared string in UTF-8. The table is cut into `pieces`, even within a string."""
    table = b"".join(pieces)
    cuts = list(accumulate(map(len, pieces)))
    sizes = []
    # The table opens with two counts, which some programs get wrong.
    offset = 8
    while offset < len(table):
        length, flags = struct.unpack_from("<HB", table, offset)
        counts = struct.Struct("<" + "H" * bool(flags & _HAS_RUNS) + "I" * bool(flags & _HAS_PHONETICS))
        extras = counts.unpack_from(table, offset + 3)
        trailing = _RUN_BYTES * extras[0] if flags & _HAS_RUNS else 0
        trailing += extras[-1] if flags & _HAS_PHONETICS else 0
        offset += 3 + counts.size
        size = 0
        while True:
            width = 2 if flags & _IS_WIDE else 1
            cut = cuts[bisect_left(cuts, offset)]
            taken = min(length, (cut - offset) // width)
            size += taken * (_UTF8_BYTES if flags & _IS_WIDE else 1)
            offset += taken * width
            length -= taken
            if not length:
                break
            # After a cut, the characters have flags of their own.
            flags = table[cut]
            offset = cut + 1
        sizes.append(size)
        offset += trailing
    return sizes


def _shared_string_pieces(records: list[_Record]) -> list[bytes]:
    for place, (kind, content) in enumerate(records):
        if kind == _SHARED_STRINGS:
            continued = takewhile(lambda record: record[0] == _CONTINUE, records[place + 1 :])
            return [content, *(piece for _, piece in continued)]
    return []


def _check_dimensions(content: bytes) -> None:
    """calamine sets addresses aside for all the cells that a sheet declares, and aborts if it cannot."""
    layout = "<IIHH" if len(content) == _LONG_DIMENSIONS else "<HHHH"
    top, bottom, left, right = struct.unpack_from(layout, content)
    if max(top, bottom) > _MOST_ROWS or max(left, right) > _MOST_COLUMNS + 1:
        raise ValueError("The sheet declares more cells than the format has.")


def _admit_records(records: Iterator[_Record], string_sizes: list[int]) -> None:
    height = 0
    width = 0
    text = 0
    for kind, content in records:
        if kind in _VALUES:
            row, column = struct.unpack_from("<HH", content)
            cells = len(content) // _NUMBER_BYTES - 1 if kind == _RUN_OF_NUMBERS else 1
            height = max(height, row + 1)
            width = max(width, column + cells)
            if kind == _SHARED_STRING_CELL:
                text += string_sizes[struct.unpack_from("<6xI", content)[0]]
        elif kind == _DIMENSIONS:
            _check_dimensions(content)
    admit_sheet(height * width)
    admit_text(text)


def admit_xls(data: bytes) -> None:
    """Refuse, or claim the memory to read every sheet, as calamine does on opening the workbook."""
    admit_unpacked(len(data), "The workbook", memory_per_byte=8, work_per_byte=50)
    stream = _workbook_stream(data)
    records = list(_records(stream, 0))
    if any(kind == _FILE_PASSWORD for kind, _ in records):
        raise PasswordError
    string_sizes = _string_sizes(_shared_string_pieces(records))
    for kind, content in records:
        if kind == _SHEET_OFFSET:
            (offset,) = struct.unpack_from("<I", content)
            _admit_records(_records(stream, offset), string_sizes)
