"""Excel workbooks: xlsx and xls."""

import io
import struct
import zipfile
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

from agrupa.context import warn
from agrupa.errors import OptionError, TableError, UnreadableError, listed
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.grids.grid import Lines, trimmed
from agrupa.tables.grids.layout import HEAD_ROWS, find_layout
from agrupa.tables.grids.matrix_grid import read_matrix
from agrupa.tables.raw import Cells, RawTable, as_text, cells_of
from agrupa.tables.workbooks.merged_cells import Merge, fill_merges, merges_of
from agrupa.tables.workbooks.xls_size import admit_xls
from agrupa.tables.workbooks.xlsx_size import admit_xlsx

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_BROKEN = (
    CalamineError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


class _Sheet(NamedTuple):
    """A rectangle of cells, with "" for an empty one, whose top row is at `first_line`."""

    rows: list[list[Any]]
    first_line: int
    # The indices of the rows that are not empty.
    filled: list[int]
    merges: list[Merge]


def _read_sheet(workbook: Any, name: str, with_merges: bool) -> _Sheet:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=with_merges)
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
    return _Sheet(rows, rows_above + 1, filled, merges_of(sheet) if with_merges else [])


def _first_sheet_with_table(workbook: Any, with_merges: bool) -> _Sheet:
    visible = [entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
    sheets = {name: sheet for name in visible if (sheet := _read_sheet(workbook, name, with_merges)).filled}
    if not sheets:
        return _Sheet([], 1, [], [])
    # A cover sheet has text in one row or one column only.
    tables = [name for name, sheet in sheets.items() if len(sheet.filled) > 1 and len(sheet.rows[0]) > 1]
    chosen = (tables or list(sheets))[0]
    if len(sheets) > 1:
        names = listed(workbook.sheet_names)
        warn("sheet_chosen", f"Sheet '{chosen}' was read. For another of {names}, set `sheet`.")
    return sheets[chosen]


def _choose_sheet(data: bytes, wanted: str | int | None) -> tuple[_Sheet, list[str]]:
    """The sheet, and the names of all."""
    if data.startswith(XLS_SIGNATURE):
        admit_xls(data)
        with_merges = True
    else:
        # To look for merged cells, calamine parses an xlsx sheet a second time.
        with_merges = admit_xlsx(data)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = workbook.sheet_names
    if wanted is None:
        return _first_sheet_with_table(workbook, with_merges), names
    by_position = {str(position): name for position, name in enumerate(names)}
    name = wanted if wanted in names else by_position.get(str(wanted))
    if name is None:
        raise OptionError(
            f"There is no `sheet` '{wanted}'. The workbook has {listed(names)}.", option="sheet"
        )
    return _read_sheet(workbook, str(name), with_merges), names


def _column(values: tuple[Any, ...]) -> Cells:
    return cells_of([None if value == "" else value for value in values], "")


def read_workbook(data: Any, options: ReadingOptions) -> RawTable:
    """The table on the sheet that `options` names, or else on the first visible one that has a table."""
    try:
        sheet, sheets = _choose_sheet(bytes(data), options.sheet)
    except PasswordError:
        raise UnreadableError("The workbook has a password. Save a copy without one.") from None
    except BaseException as error:
        # calamine may also panic, with an exception whose class cannot be imported.
        if not isinstance(error, _BROKEN) and type(error).__name__ != "PanicException":
            raise
        raise UnreadableError("The body is not an xlsx or xls workbook, or is damaged.") from None
    return replace(_table_on(sheet, options), sheets=sheets)


def _table_on(sheet: _Sheet, options: ReadingOptions) -> RawTable:
    if getattr(options, "distances", None) == "square":
        return read_matrix((list(map(as_text, row)) for row in sheet.rows), options, sheet.first_line)
    head = [list(map(as_text, sheet.rows[index])) for index in sheet.filled[:HEAD_ROWS]]
    names, first = find_layout(head, options)
    if first == len(sheet.filled):
        raise TableError("The sheet has a header but no rows.", option="sheet")
    # Empty rows count from the header on. With no header, the table starts at its first filled row.
    top = sheet.filled[first - 1] + 1 if names else sheet.filled[first]
    fill_merges(sheet.rows, top, sheet.merges)
    columns = zip(*sheet.rows[top : sheet.filled[-1] + 1], strict=True)
    return trimmed(names, list(map(_column, columns)), Lines(sheet.first_line + top))
