"""CSV and TSV files. Cells are read as text, so that no sniffer turns one odd cell into categories."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv
from bs4 import UnicodeDammit

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import OptionError, TableError, UnreadableError
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow_input import from_arrow
from agrupa.tables.cells import is_text
from agrupa.tables.grid import HEAD_ROWS, Row, filled, find_layout, trimmed
from agrupa.tables.number_text import looks_numeric
from agrupa.tables.raw import RawTable, check_width

_HEAD_CHARACTERS = 2**21
_LARGE_TEXT = 2**16
_EXCEL_HINT = re.compile(r'"?sep=([\t!#-~])"?[^\w\r\n]*\r?\n', re.IGNORECASE)


def _decode(data: Any, encoding: str | None) -> str:
    if encoding is None and len(data):
        return UnicodeDammit(bytes(data), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    try:
        return str(data, encoding or "utf-8").encode().decode("utf-8-sig")
    except (LookupError, ValueError):
        raise OptionError(
            f"The file cannot be read with the `encoding` '{encoding}'.", option="encoding"
        ) from None


def _head(text: str, delimiter: str) -> tuple[list[Row], list[int]]:
    """The first rows that are not empty, and the place in the text where each begins."""
    lines = io.StringIO(text[:_HEAD_CHARACTERS], newline="")
    rows: list[Row] = []
    starts, start = [], 0
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            if any(map(str.strip, row)):
                rows.append(row)
                starts.append(start)
            start = lines.tell()
            if len(rows) == HEAD_ROWS or (start > 2**16 and len(rows) >= 10):
                break
    except csv.Error:
        return [], []
    return rows, starts


def _choose_delimiter(text: str, decimal: str | None) -> str:
    """The one that splits most rows alike. Commas come last, since they may be decimal marks."""
    shares, heads = {}, {}
    for delimiter in "\t;|,":
        heads[delimiter] = rows = _head(text, delimiter)[0] if delimiter in text[: 2**16] else []
        widths = Counter(len(row) for row in rows if len(row) > 1)
        shares[delimiter] = widths.total() / max(len(rows), 1)
    best = max(shares, key=lambda mark: shares[mark] * (0.55 if mark == "," else 1))
    lines = [
        line.strip() for line in islice(io.StringIO(text[: 2**16], newline=None), HEAD_ROWS) if line.strip()
    ]
    if not shares[best]:
        spaced = [line.split() for line in lines[1:]]
        is_aligned = len(set(map(len, spaced))) == 1 and sum(map(looks_numeric, spaced[0])) > 1
        return " " if is_aligned and not looks_numeric(lines[1]) else ","
    # One named column of numbers with decimal commas.
    if best == "," and all(map(looks_numeric, lines[1:])):
        if decimal == "," or ("," not in lines[0] and any(len(row) == 1 for row in heads[","][1:])):
            return ";"
        if "," not in lines[0]:
            raise TableError(
                "The file could be one column with decimal commas, or two under a title. Set `decimal` to ',' "
                "or `delimiter` to ','.",
                code="ambiguous_number",
                option="decimal",
            )
    return best


def _decimal_columns(rows: list[Row], decimal: str | None) -> tuple[str | None, list[int]]:
    """A decimal mark that the first rows prove, and the columns that hold only plain decimals there."""
    for mark in decimal or ".,":
        plain, proof = re.compile(rf"(-?\d+([{mark}]\d+)?)?"), re.compile(rf"[{mark}](\d\d?|\d{{4,}})$")
        columns = enumerate(zip(*rows[:20], strict=False))
        if places := [
            i for i, cells in columns if all(map(plain.fullmatch, cells)) and any(map(proof.search, cells))
        ]:
            return mark, places
    return None, []


def _read_regular(
    text: bytes, delimiter: str, width: int, mark: str | None, decimals: list[int]
) -> list[Any] | None:
    """Converting `decimals` while reading is much faster, but must be given up if any cell is odd."""
    types = {str(place): pa.string() for place in range(width)} | {
        str(place): pa.float64() for place in decimals
    }
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text),
            arrow_csv.ReadOptions(
                column_names=list(types), use_threads=context.current().threads() > 1, block_size=2**21
            ),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in text),
            arrow_csv.ConvertOptions(
                column_types=types,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
                decimal_point=mark or ".",
            ),
        )
    except pa.ArrowInvalid:
        return _read_regular(text, delimiter, width, None, []) if decimals else None
    return from_arrow(table).columns


def _read_irregular(text: str, delimiter: str, width: int) -> list[Any]:
    """For rows of uneven length, and spaces before quotes, which Arrow's reader does not take."""
    context.hold(Cost(40 * len(text), 40 * len(text), "Give every row the same number of cells."))
    rows: list[Row] = []
    try:
        for row in csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict='" ' not in text
        ):
            if not any(map(str.strip, row)):
                continue
            if filled(row[width:]) or (len(row) < width and (len(row) > 1 or looks_numeric(row[0]))):
                raise TableError(
                    f"Row {len(rows)} has {len(row)} cells, but the table has {width} columns. Quote any cell "
                    f"that holds {delimiter!r}, or set `delimiter`.",
                    row=len(rows),
                )
            rows.append(row[:width])
    except csv.Error as error:
        raise UnreadableError(
            f"The CSV file is broken at row {len(rows)}: {error}. Check its quotes.", row=len(rows)
        ) from None
    columns = zip_longest(*rows, fillvalue="")
    return [pa.array([cell or None for cell in cells], pa.string()) for cells in columns]


def read_csv(data: Any, options: ReadingOptions) -> RawTable:
    text = _decode(data, options.encoding)
    if "\0" in text:
        raise UnreadableError("The body is not CSV text. Check its Content-Type, or set `encoding`.")
    hint = _EXCEL_HINT.match(text)
    text = text[hint.end() :] if hint else text
    delimiter = options.delimiter or (hint[1] if hint else _choose_delimiter(text, options.decimal))
    delimiter = "\t" if len(delimiter) > 1 else delimiter
    head, starts = _head(text, delimiter)
    check_width(max(map(len, head), default=0))
    names, first = find_layout(head, options.header, options.title_rows)
    if first == len(head):
        raise TableError(
            "The file has a header but no rows. If that is data, set `header` to false.", option="header"
        )
    rows = head[first:]
    # Cells that are empty at the end of every row come from a trailing delimiter.
    used = [
        max(place + 1 for place, cell in enumerate(row) if cell.strip()) for row in (names or rows[0], *rows)
    ]
    text = text[starts[first] :]
    # R writes no header over its row names, which it quotes.
    if names and text.startswith('"') and {len(row) for row in rows} == {len(names) + 1} == {max(used)}:
        names, used[0] = ["", *names], used[0] + 1
    width = max(used[0], min(len(names or rows[0]), max(used)))
    has_paired_quotes = '"' not in text or (
        text.count('"') % 2 == 0 and f'{delimiter} "' not in text[: 2**16]
    )
    mark, decimals = _decimal_columns(rows, options.decimal) if len(text) > _LARGE_TEXT else (None, [])
    columns = None
    if delimiter != " " and has_paired_quotes and used[1] <= width <= len(rows[0]):
        columns = _read_regular(text.encode(), delimiter, len(rows[0]), mark, decimals)
    if columns is None or any(
        not is_text(cells) or cells.null_count < len(cells) for cells in columns[width:]
    ):
        columns = _read_irregular(text, delimiter, width)
    return replace(trimmed(names, columns), delimiter=delimiter, proven_decimal=mark)
