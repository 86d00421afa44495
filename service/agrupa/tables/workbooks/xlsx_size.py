"""What an xlsx workbook takes to read, from a search of its XML. calamine cannot say, and sets no limit."""

import io
import re
import zipfile
from collections import Counter

from agrupa.context import Cost, hold, reserve
from agrupa.errors import UnreadableError
from agrupa.tables.cell_costs import admit_sheet, admit_text
from agrupa.tables.limits import admit_unpacked

_LETTERS = 26
# A part as it is unpacked and joined, or beside the pieces that it is split into.
_COPIES_WHILE_SEARCHED = 3
# In calamine, in Python, and in Arrow.
_COPIES_OF_KEPT_XML = 4
# About that of <c r="B700"><v>1.25</v></c>. The memory of a cell allows for so much text.
_MARKUP_PER_CELL = 32
# Some programs put a prefix on every tag, as in <x:c>.
_TAG = rb"<(?:\w+:)?"
# The rest of an opening tag, if its element is not empty. A cell that only has a format is empty.
_WITH_CONTENT = rb"[^<>]*+(?<!/)>(?!\s*</)"
_ANY_CELL = re.compile(_TAG + rb"c[\s>/]")
# A cell with a value, and the letters and digits of its address, such as B7, if it gives one.
_CELL = re.compile(_TAG + rb"""c(?=[\s>])(?:[^<>]*?\sr=["']([A-Z]{1,3})(\d{1,9})["'])?""" + _WITH_CONTENT)
_ROW = re.compile(_TAG + rb"""row(?=[\s>/])(?:[^<>]*?\sr=["'](\d{1,9})["'])?""")
# The last column and row that a sheet declares. They count cells that only have a format, and may be wrong.
_DIMENSION = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
# Rounding the declared size up makes it at most 4 times as large, and a table has some gaps.
_MOST_CELLS_PER_VALUE = 5
_SHARED_STRING = re.compile(_TAG + rb"si[\s>/]")
# In a cell that shows a shared string, the string's index.
_STRING_INDEX = re.compile(rb"""t=["']s["'][^<>]*+>\s*(?:<[^<>]*+>[^<>]*+){0,2}?<(?:\w+:)?v>\s*(\d{1,9})""")


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = _LETTERS * number + letter - ord("A") + 1
    return number


def _extent_by_rows(xml: bytes, last_column: int, last_row: int) -> int:
    """A cell with no address follows the one before it, and so does a row with no number."""
    _, *numbers_and_contents = _ROW.split(xml)
    row = 0
    height = last_row
    most_cells = 0
    for number, content in zip(numbers_and_contents[::2], numbers_and_contents[1::2], strict=True):
        row = int(number) if number else row + 1
        if _CELL.search(content):
            height = max(height, row)
            most_cells = max(most_cells, len(_ANY_CELL.findall(content)))
    return (last_column + most_cells) * height


def _up_to(last: bytes, symbols: bytes) -> bytes:
    """A pattern for what is shorter than `last`, or as long and begins no later. `symbols` is a range."""
    return b"[%s-%s]?[%s]{0,%d}" % (symbols[:1], last[:1], symbols, len(last) - 1)


def _declared_extent(xml: bytes) -> int | None:
    """The declared rectangle, rounded up, if it is well filled and no cell lies outside. One search shows that."""
    declared = _DIMENSION.search(xml)
    if declared is None:
        return None
    column, row = declared.groups()
    extent = _column_number(column[:1].ljust(len(column), b"Z")) * int(row[:1].ljust(len(row), b"9"))
    outside = rb'<c(?! r="%s%s")[\s>]' % (_up_to(column, b"A-Z"), _up_to(row, b"0-9"))
    is_filled = extent <= _MOST_CELLS_PER_VALUE * xml.count(b"</c>")
    return extent if is_filled and not re.search(outside, xml) else None


def _extent(xml: bytes) -> int:
    """At least the number of cells in the rectangle up to the farthest value."""
    columns = set()
    rows = set()
    for cell in _CELL.finditer(xml):
        columns.add(cell[1])
        rows.add(cell[2])
    last_column = max(map(_column_number, columns - {None}), default=0)
    last_row = max(map(int, rows - {None}), default=0)
    return _extent_by_rows(xml, last_column, last_row) if None in columns else last_column * last_row


def _string_sizes(archive: zipfile.ZipFile) -> list[int]:
    """The bytes of each shared string, with its markup."""
    names = [name for name in archive.namelist() if name.lower().endswith("sharedstrings.xml")]
    return [len(string) for name in names for string in _SHARED_STRING.split(archive.read(name))[1:]]


def _shared_text(xml: bytes, string_sizes: list[int]) -> int:
    """The bytes of the shared strings in all of a sheet's cells."""
    if not string_sizes:
        return 0
    uses = Counter(map(int, _STRING_INDEX.findall(xml)))
    return sum(string_sizes[index] * count for index, count in uses.items() if index < len(string_sizes))


def admit_xlsx(data: bytes) -> bool:
    """Refuse, or claim the memory to read every sheet. Returns whether any may have merged cells."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        # calamine would read these too, but their size cannot be told beforehand.
        if "content.xml" in names or "xl/workbook.bin" in names:
            raise UnreadableError("An .ods or .xlsb workbook cannot be read. Save it as .xlsx.")
        size = sum(entry.file_size for entry in archive.infolist())
        admit_unpacked(size, "The workbook", memory_per_byte=0, work_per_byte=25)
        has_merges = False
        sheets = []
        # The parts that are kept whole, such as shared strings and styles. calamine reads a sheet as a stream.
        kept = 0
        with reserve(Cost(_COPIES_WHILE_SEARCHED * size)):
            string_sizes = _string_sizes(archive)
            for xml in map(archive.read, names):
                if b"sheetData" in xml:
                    sheets.append((_declared_extent(xml) or _extent(xml), _shared_text(xml, string_sizes)))
                    has_merges |= b"mergeCell" in xml
                    # Beyond the markup that any cell has, a sheet may hold text itself.
                    kept += max(len(xml) - _MARKUP_PER_CELL * xml.count(b"</c>"), 0)
                else:
                    kept += len(xml)
    hold(Cost(_COPIES_OF_KEPT_XML * kept))
    for extent, shared in sheets:
        admit_sheet(extent)
        admit_text(shared)
    return has_merges
