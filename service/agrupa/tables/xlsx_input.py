"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from agrupa.context import warn
from agrupa.errors import OptionError, TableError, UnreadableError, listed
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.grid import Lines, trimmed
from agrupa.tables.layout import HEAD_ROWS, find_layout
from agrupa.tables.limits import admit_unpacked
from agrupa.tables.raw import Cells, RawTable, as_text, cells_of

# A cell's address in a sheet's XML, such as r="B7".
_CELL_COLUMN = re.compile(rb"""r=["']([A-Z]{1,3})\d""")
_CELL_ROW = re.compile(rb"""r=["'][A-Z]*(\d{1,9})["']""")
# A far cell is beyond column Z or row 99,999. One search for it is faster than collecting every address.
_FAR_CELL = re.compile(rb"""r=["'](?:[A-Z]{2}|[A-Z]?\d{6})""")
_LETTERS = 26
_NEAR_CELLS = _LETTERS * 100_000
_BROKEN = (zipfile.BadZipFile, zlib.error, CalamineError, EOFError, ValueError, RuntimeError, OverflowError)


class _Sheet(NamedTuple):
    """A rectangle of cells, with "" for an empty one, whose top row is at `first_line`."""

    rows: list[list[Any]]
    first_line: int
    # The indices of the rows that are not empty.
    filled: list[int]


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = _LETTERS * number + letter - ord("A") + 1
    return number


def _extent(xml: bytes) -> int:
    """At least the number of cells in the rectangle up to the farthest one."""
    if len(xml) > _NEAR_CELLS and not _FAR_CELL.search(xml):
        return _NEAR_CELLS
    width = max(map(_column_number, set(_CELL_COLUMN.findall(xml))), default=1)
    height = max(map(int, set(_CELL_ROW.findall(xml))), default=0)
    return width * height


def _admit(data: bytes) -> None:
    """The reader fills that whole rectangle, however few cells there are."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        admit_unpacked(size, "The workbook", memory_per_byte=4, work_per_byte=25)
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                size = 8 * _extent(archive.read(name))
                admit_unpacked(
                    size, "A sheet, up to its farthest cell,", memory_per_byte=12, work_per_byte=10
                )


def _read_sheet(workbook: Any, name: str) -> _Sheet:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python()
    filled = []
    for index, row in enumerate(rows):
        # Counting is much the faster test, and settles most empty rows.
        if row.count("") == len(row):
            continue
        if any(str(cell).strip() for cell in row):
            filled.append(index)
        else:
            # Spaces would turn a column of numbers into text.
            rows[index] = [""] * len(row)
    rows_above = sheet.start[0] if sheet.start else 0
    return _Sheet(rows, rows_above + 1, filled)


def _first_sheet_with_table(workbook: Any) -> _Sheet:
    visible = [entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
    sheets = {name: sheet for name in visible if (sheet := _read_sheet(workbook, name)).filled}
    if not sheets:
        return _Sheet([], 1, [])
    # A cover sheet has text in one row or one column only.
    tables = [name for name, sheet in sheets.items() if len(sheet.filled) > 1 and len(sheet.rows[0]) > 1]
    chosen = (tables or list(sheets))[0]
    if len(sheets) > 1:
        names = listed(workbook.sheet_names)
        warn("sheet_chosen", f"Sheet '{chosen}' was read. For another of {names}, set `sheet`.")
    return sheets[chosen]


def _choose_sheet(data: bytes, wanted: str | int | None) -> _Sheet:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    if wanted is None:
        return _first_sheet_with_table(workbook)
    names = workbook.sheet_names
    by_position = {str(position): name for position, name in enumerate(names)}
    name = wanted if wanted in names else by_position.get(str(wanted))
    if name is None:
        raise OptionError(
            f"There is no `sheet` '{wanted}'. The workbook has {listed(names)}.", option="sheet"
        )
    return _read_sheet(workbook, str(name))


def _column(values: tuple[Any, ...]) -> Cells:
    return cells_of([None if value == "" else value for value in values], "")


def read_xlsx(data: Any, options: ReadingOptions) -> RawTable:
    """The table on the sheet that `options` names, or else on the first visible one that has a table."""
    data = bytes(data)
    try:
        _admit(data)
        sheet = _choose_sheet(data, options.sheet)
    except _BROKEN:
        raise UnreadableError(
            "The body is not an xlsx workbook. Save it as .xlsx, with no password."
        ) from None
    head = [list(map(as_text, sheet.rows[index])) for index in sheet.filled[:HEAD_ROWS]]
    names, first = find_layout(head, options)
    if first == len(sheet.filled):
        raise TableError("The sheet has a header but no rows.", option="sheet")
    # Empty rows count from the header on. With no header, the table starts at its first filled row.
    top = sheet.filled[first - 1] + 1 if names else sheet.filled[first]
    columns = zip(*sheet.rows[top : sheet.filled[-1] + 1], strict=True)
    return trimmed(names, list(map(_column, columns)), Lines(sheet.first_line + top))
