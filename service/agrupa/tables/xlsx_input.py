"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from agrupa.context import warn
from agrupa.errors import OptionError, TableError, UnreadableError, listed
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.grid import HEAD_ROWS, find_layout, trimmed
from agrupa.tables.limits import admit_unpacked
from agrupa.tables.raw import RawTable, as_text, cells_of

_CELL_COLUMN = re.compile(rb"""r=["']([A-Z]{1,3})\d""")
_CELL_ROW = re.compile(rb"""r=["'][A-Z]*(\d{1,9})["']""")
_FAR_CELL = re.compile(rb"""r=["'](?:[A-Z]{2}|[A-Z]?\d{6})""")
_NEAR_CELLS = 26 * 100_000


def _extent(sheet: bytes) -> int:
    """At least the number of cells in the rectangle up to the farthest one."""
    if len(sheet) > _NEAR_CELLS and not _FAR_CELL.search(sheet):
        return _NEAR_CELLS
    letters = max(set(_CELL_COLUMN.findall(sheet)), key=lambda text: (len(text), text), default=b"A")
    width: int = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return width * max(map(int, set(_CELL_ROW.findall(sheet))), default=0)


def _admit(data: bytes) -> None:
    """The reader fills that whole rectangle, however few cells there are."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        admit_unpacked(sum(entry.file_size for entry in archive.infolist()), "The workbook", 4, 25)
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                admit_unpacked(8 * _extent(archive.read(name)), "A sheet, up to its farthest cell,", 12, 10)


def _rows(workbook: Any, name: str) -> list[list[Any]]:
    rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
    return [row for row in rows if row.count("") < len(row) and any(str(cell).strip() for cell in row)]


def _read_sheet(data: bytes, sheet: str | int | None) -> list[list[Any]]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = workbook.sheet_names
    if sheet is None:
        visible = [
            entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible
        ]
        sheets = {name: rows for name in visible if (rows := _rows(workbook, name))}
        # A cover sheet has text in one column only.
        tables = [name for name, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1] or list(sheets)
        if len(sheets) > 1:
            warn(
                "sheet_chosen", f"Sheet '{tables[0]}' was read. For another of {listed(names)}, set `sheet`."
            )
        return sheets[tables[0]] if tables else []
    by_position = {str(place): name for place, name in enumerate(names)}
    name = sheet if sheet in names else by_position.get(str(sheet))
    if name is None:
        raise OptionError(f"There is no `sheet` '{sheet}'. The workbook has {listed(names)}.", option="sheet")
    return _rows(workbook, str(name))


def read_xlsx(data: Any, options: ReadingOptions) -> RawTable:
    data = bytes(data)
    try:
        _admit(data)
        rows = _read_sheet(data, options.sheet)
    except (zipfile.BadZipFile, zlib.error, CalamineError, EOFError, ValueError, RuntimeError, OverflowError):
        raise UnreadableError(
            "The body is not an xlsx workbook. Save it as .xlsx, with no password."
        ) from None
    names, first = find_layout(
        [list(map(as_text, row)) for row in rows[:HEAD_ROWS]], options.header, options.title_rows
    )
    if first == len(rows):
        raise TableError("The sheet has a header but no rows.", option="sheet")
    blank_to_none: dict[Any, None] = {"": None}
    columns = zip(*rows[first:], strict=True)
    return trimmed(names, [cells_of(list(map(blank_to_none.get, cells, cells)), "") for cells in columns])
