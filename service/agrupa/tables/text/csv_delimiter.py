"""What separates the cells of a CSV file."""

import io
import re

from agrupa.errors import TableError
from agrupa.tables.grids.header_rows import Row, filled
from agrupa.tables.grids.layout import HEAD_ROWS
from agrupa.tables.number_text import looks_numeric
from agrupa.tables.text.csv_cleaning import with_single_spaces
from agrupa.tables.text.csv_text import MOST_HEAD_CHARACTERS, SAMPLE_CHARACTERS, read_head

# A comma may be a decimal mark, so another delimiter wins even if it splits little more than half as many rows.
_DELIMITER_WEIGHTS = {"\t": 1, ";": 1, "|": 1, ",": 0.55}
# A comma with anything but a digit beside it is no decimal mark.
_SEPARATING_COMMA = re.compile(r"\D,|,\D")


def _rows(text: str, delimiter: str) -> list[Row]:
    """The first rows, or none if they do not have the delimiter."""
    if delimiter not in text[:SAMPLE_CHARACTERS]:
        return []
    return [row.cells for row in read_head(text, delimiter)]


def _first_lines(text: str) -> list[str]:
    """Those that are not blank, stripped."""
    stream = io.StringIO(text[:MOST_HEAD_CHARACTERS], newline=None)
    return [line.strip() for line in stream.readlines(SAMPLE_CHARACTERS)[:HEAD_ROWS] if line.strip()]


def _number_count(row: Row) -> int:
    return sum(map(looks_numeric, filled(row)))


def _below_titles(rows: list[Row]) -> list[Row]:
    """Those from the first that has a number on."""
    return rows[next((place for place, row in enumerate(rows) if _number_count(row)), len(rows)) :]


def _could_be_spaced(lines: list[str], rival: str | None) -> bool:
    """A quick look, which spares most files the full test."""
    if rival == ",":
        return " " in lines[-1] and not any(map(_SEPARATING_COMMA.search, lines))
    return rival in (None, "\t") and len(lines) > 1


def _is_spaced(lines: list[str], rival: str | None, rival_rows: list[Row]) -> bool:
    """Whether spaces split the first lines into equally many cells, and make better sense than the `rival`."""
    rows = _rows(with_single_spaces("\n".join(lines)), " ")
    body = rows[len(rows) // 2 :]
    if len(set(map(len, body))) != 1 or not all(map(_number_count, body)):
        return False
    # "1 250" is one number.
    if all(map(looks_numeric, lines[1:])):
        return False
    if rival == "\t":
        # Tabs that only align columns leave empty cells here and there, or stand among spaces.
        by_tabs = _below_titles(rival_rows)
        is_ragged = len({len(row) for row in by_tabs}) > 1 and {len(filled(row)) for row in by_tabs} == {
            len(body[0])
        }
        return is_ragged or (not by_tabs and _number_count(body[0]) > 1)
    if rival == ",":
        return all(_number_count(row) > 1 and _number_count(row[1:]) == len(row) - 1 for row in body)
    # One column may hold labels such as "Under 18", but those repeat.
    return _number_count(body[0]) > 1 or (len(body[0]) > 1 and 2 * len(set(lines)) > len(lines) + 1)


def _one_column_or_two(lines: list[str], rows: list[Row], decimal: str | None) -> str:
    """For lines such as 1,5. A semicolon leaves them whole, as one column of numbers with decimal commas."""
    has_one_name = "," not in lines[0]
    has_whole_number = 1 in map(len, rows[1:])
    if decimal == "," or (has_one_name and has_whole_number):
        return ";"
    if has_one_name:
        raise TableError(
            "The file could be one column with decimal commas, or two under a title. Set `decimal` to ',' "
            "or `delimiter` to ','.",
            code="ambiguous_number",
            option="decimal",
        )
    return ","


def choose_delimiter(text: str, decimal: str | None, is_matrix: bool = False) -> str:
    """The delimiter that splits most of the first rows. A space stands for any run of spaces and tabs."""
    rows = {delimiter: _rows(text, delimiter) for delimiter in _DELIMITER_WEIGHTS}

    def share_split(delimiter: str) -> float:
        return sum(len(row) > 1 for row in rows[delimiter]) / max(len(rows[delimiter]), 1)

    best = max(rows, key=lambda delimiter: share_split(delimiter) * _DELIMITER_WEIGHTS[delimiter])
    lines = _first_lines(text)
    # A delimiter that splits no row of the lower half is only in a title.
    lower_half = rows[best][len(rows[best]) // 2 :]
    rival = best if any(len(row) > 1 for row in lower_half) else None
    if _could_be_spaced(lines, rival) and _is_spaced(lines, rival, rows[best]):
        return " "
    if not share_split(best):
        return ","
    if best == "," and not is_matrix and all(map(looks_numeric, lines[1:])):
        return _one_column_or_two(lines, rows[best], decimal)
    return best
