"""CSV and TSV files. Cells are read as text, so that no sniffer turns one odd cell into categories."""

import csv
import re
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import TableError, UnreadableError
from agrupa.schemas.columns import ColumnsRequest
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow.arrow_input import cells_from_arrow
from agrupa.tables.grids.grid import Lines, trimmed
from agrupa.tables.grids.header_rows import Row, filled
from agrupa.tables.grids.layout import find_layout
from agrupa.tables.grids.matrix_grid import read_matrix_text
from agrupa.tables.ids import may_head_ids
from agrupa.tables.number_text import looks_numeric
from agrupa.tables.raw import RawTable, check_width, is_text
from agrupa.tables.rows import Rows
from agrupa.tables.text import csv_cleaning, csv_scanner, csv_text
from agrupa.tables.text.csv_delimiter import choose_delimiter

_EXCEL_HINT = re.compile(r'"?sep=([\t!#-~])"?[^\w\r\n]*\r?\n', re.IGNORECASE)
# Above this many characters, it pays to convert decimals while reading.
_LARGE_TEXT = 2**16
# The rows that show which columns hold decimals. A wrong guess only costs a second reading.
_DECIMAL_ROWS = 20
_WHOLE_OR_EMPTY = re.compile(r"(0|-?[1-9][0-9]{0,14})?")
# These options may use a cell as it is spelled: as an id, a level or a code for a gap.
_OPTIONS_ON_SPELLING = ("id_column", "columns", "missing_values", "model", "previous")
# What each of Arrow's threads parses at a time. No row may be longer.
_BLOCK_BYTES = 2**21
# The bytes and nanoseconds that Python's reader takes for each character, and for each cell of an empty row.
_IRREGULAR_COST = 40
_PADDING_COST = 16


class _Body(NamedTuple):
    """The file from its first row on, which is at `first_line`. The table has `width` columns."""

    text: str
    first_line: int
    delimiter: str
    width: int


class _Decimals(NamedTuple):
    """A decimal mark, and the places of the columns to convert with it while reading."""

    mark: str | None = None
    places: tuple[int, ...] = ()


def _find_decimals(rows: list[Row], decimal: str | None) -> _Decimals:
    """A decimal mark that the first rows prove, and the columns that hold only plain decimals there."""
    columns = list(zip(*rows[:_DECIMAL_ROWS], strict=False))
    for mark in decimal or ".,":
        plain = re.compile(rf"(-?\d+([{mark}]\d+)?)?")
        # Three digits after the mark could be thousands.
        proof = re.compile(rf"[{mark}](\d\d?|\d{{4,}})$")
        places = tuple(
            place
            for place, cells in enumerate(columns)
            if all(map(plain.fullmatch, cells)) and any(map(proof.search, cells))
        )
        if places:
            return _Decimals(mark, places)
    return _Decimals()


def _column_kinds(
    names: list[str], rows: list[Row], decimals: _Decimals, options: ReadingOptions
) -> list[int]:
    """What the scanner is to read each column as. Whole numbers stay text wherever that could matter."""
    kinds = [csv_scanner.TEXT] * len(rows[0])
    for place in decimals.places:
        kinds[place] = csv_scanner.DECIMAL
    shows_cells = isinstance(options, ColumnsRequest)
    if shows_cells or any(getattr(options, option, None) for option in _OPTIONS_ON_SPELLING):
        return kinds
    for place, cells in enumerate(zip(*rows[:_DECIMAL_ROWS], strict=False)):
        is_whole = any(cells) and all(map(_WHOLE_OR_EMPTY.fullmatch, cells))
        if is_whole and not (names and may_head_ids(names[place].strip())):
            kinds[place] = csv_scanner.WHOLE
    return kinds


def _read_with_arrow(data: bytes, delimiter: str, cell_count: int, decimals: _Decimals) -> list[Any] | None:
    """The columns, or None unless every row has `cell_count` cells."""
    types = {str(place): pa.string() for place in range(cell_count)}
    types.update({str(place): pa.float64() for place in decimals.places})
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(
                column_names=list(types), use_threads=context.current().threads() > 1, block_size=_BLOCK_BYTES
            ),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in data),
            arrow_csv.ConvertOptions(
                column_types=types,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
                decimal_point=decimals.mark or ".",
            ),
        )
    except pa.ArrowInvalid:
        if decimals.places:
            # The fault may be one odd cell among the decimals.
            return _read_with_arrow(data, delimiter, cell_count, _Decimals())
        return None
    return list(table.columns)


def _read_regular(body: _Body, cell_count: int, decimals: _Decimals) -> tuple[list[Any], Lines] | None:
    """The fast reader, for rows that all have `cell_count` cells. None leaves the file to the other."""
    text = body.text
    if '"' in text and (text.count('"') % 2 or f'{body.delimiter} "' in text[: csv_text.SAMPLE_CHARACTERS]):
        return None
    data = text.encode()
    columns = _read_with_arrow(data, body.delimiter, cell_count, decimals)
    if columns is None:
        return None
    if any(not is_text(cells) or cells.null_count < len(cells) for cells in columns[body.width :]):
        return None
    # With one column, Arrow takes a line of spaces for a row.
    if cell_count == 1 and is_text(columns[0]) and pc.any(pc.utf8_is_space(columns[0])).as_py():
        return None
    return columns, Lines(body.first_line, csv_text.find_blank_lines(data, body.delimiter))


def _is_ragged(cells: Row, width: int) -> bool:
    if len(cells) >= width:
        return bool(filled(cells[width:]))
    # Lone text may be a note.
    return len(cells) > 1 or looks_numeric(cells[0])


def _read_irregular(body: _Body) -> tuple[list[Any], Lines]:
    """For rows of uneven length, and spaces before quotes, which Arrow's reader does not take."""
    text, first_line, delimiter, width = body
    advice = "Give every row the same number of cells."
    context.hold(Cost(_IRREGULAR_COST * len(text), _IRREGULAR_COST * len(text), advice))
    rows: list[Row] = []
    blanks: list[int] = []
    ragged = None
    is_below_gap = False

    def lines() -> Lines:
        return Lines(first_line, np.array(blanks, np.int64))

    def next_row() -> str:
        return Rows(len(rows) + 1, line_of=lines()).describe(len(rows))

    try:
        # The strict reader would refuse a space after a closing quote.
        for _, cells in csv_text.split_lines(text, delimiter, strict='" ' not in text):
            if not cells:
                blanks.append(len(rows))
                is_below_gap = True
            elif not any(map(str.strip, cells)):
                rows.append(())
                is_below_gap = True
            else:
                if ragged is None and len(cells) != width and _is_ragged(cells, width):
                    ragged = TableError(
                        f"The table has {width} columns, but {next_row()} has {len(cells)} cells. Quote any "
                        f"cell that holds {delimiter!r}, or set `delimiter`.",
                        row=len(rows),
                    )
                # Below a gap, short rows of words are notes, unless more of the table follows.
                is_below_gap = is_below_gap and len(cells) < width and not any(map(looks_numeric, cells))
                if ragged and not is_below_gap:
                    raise ragged
                rows.append(cells[:width])
    except csv.Error as error:
        raise UnreadableError(
            f"The CSV file is broken at {next_row()}: {error}. Check its quotes.", row=len(rows)
        ) from None
    while rows and not rows[-1]:
        rows.pop()
    padding = _PADDING_COST * width * rows.count(())
    context.hold(Cost(padding, padding, "Remove the empty rows."))
    columns = zip_longest(*rows, fillvalue="")
    return [pa.array([cell or None for cell in cells], pa.string()) for cells in columns], lines()


def _used_width(row: Row) -> int:
    """The number of cells up to the last that is filled. Any later ones come from trailing delimiters."""
    return max(place + 1 for place, cell in enumerate(row) if cell.strip())


def _lacks_index_header(names: list[str], rows: list[Row]) -> bool:
    width = len(names) + 1
    return all(len(row) == width for row in rows) and max(map(_used_width, rows)) == width


def _table_width(top_row: Row, rows: list[Row]) -> int:
    """That of the header or first row, whose empty cells at the end count only if a row below fills them."""
    widest = max(map(_used_width, rows))
    return max(_used_width(top_row), min(len(top_row), widest))


def _is_matrix(options: ReadingOptions) -> bool:
    return getattr(options, "distances", None) == "square"


def _text_and_delimiter(data: Any, options: ReadingOptions) -> tuple[str, str]:
    text = csv_text.decode(data, options.encoding)
    if "\0" in text:
        raise UnreadableError("The body is not CSV text. Check its Content-Type, or set `encoding`.")
    delimiter = options.delimiter
    if delimiter in ("tab", r"\t"):
        delimiter = "\t"
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() :]
        delimiter = delimiter or hint[1]
    delimiter = delimiter or choose_delimiter(
        csv_cleaning.below_comments(text), options.decimal, _is_matrix(options)
    )
    if delimiter == " ":
        text = csv_cleaning.with_single_spaces(text)
    elif delimiter == "\t":
        text = csv_cleaning.with_literal_quotes(text)
    # `title_rows` counts the lines that the caller sees.
    return csv_cleaning.without_comments(text, delimiter, keeps_leading=bool(options.title_rows)), delimiter


def read_csv(data: Any, options: ReadingOptions, keep_text: bool = False) -> RawTable:
    """The table in a CSV file. Large columns of plain numbers come as numbers, unless `keep_text` is set."""
    text, delimiter = _text_and_delimiter(data, options)
    if _is_matrix(options):
        return read_matrix_text(text, delimiter, options)
    head = csv_text.read_head(text, delimiter)
    head_rows = [row.cells for row in head]
    check_width(max(map(len, head_rows), default=0))
    names, first = find_layout(head_rows, options)
    if first == len(head):
        raise TableError(
            "The file has a header but no rows. If that is data, set `header` to false.", option="header"
        )
    rows = head_rows[first:]
    # R writes no header over its row names, which it quotes. Between spaces, an empty one cannot be written.
    may_have_row_names = delimiter == " " or text.startswith('"', head[first].start.offset)
    if names and may_have_row_names and _lacks_index_header(names, rows):
        names = ["", *names]
    width = _table_width(names or rows[0], rows)

    # Empty rows count from the header on. With no header, the table starts at its first filled row.
    start = head[first].start_with_empty if names else head[first].start
    decimals = _Decimals()
    columns = None
    lines = Lines(start.line)
    if len(text) - start.offset > _LARGE_TEXT and not keep_text:
        decimals = _find_decimals(rows, options.decimal)
        if width == len(rows[0]):
            kinds = _column_kinds(names or [], rows, decimals, options)
            columns = csv_scanner.read_plain(text, start.offset, delimiter, decimals.mark or ".", kinds)
    if columns is None:
        text = text[start.offset :]
        body = _Body(text, start.line, delimiter, width)
        regular = None
        if _used_width(rows[0]) <= width <= len(rows[0]):
            regular = _read_regular(body, len(rows[0]), decimals)
        columns, lines = regular or _read_irregular(body)

    # Trimming comes first, while an empty cell still differs from a typed "NaN".
    raw = trimmed(names, columns, lines)
    columns = [
        cells if isinstance(cells, np.ndarray) else cells_from_arrow("", cells) for cells in raw.columns
    ]
    return replace(raw, columns=columns, delimiter=delimiter, proven_decimal=decimals.mark)
