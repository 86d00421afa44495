"""Rewriting a text file as plain CSV: comments, runs of spaces, and quotes that open no cell.

Every line keeps its number.
"""

import csv
import re

from agrupa.context import Cost, hold, warn
from agrupa.tables.grids.header_rows import filled, has_only_names
from agrupa.tables.number_text import NOT_AVAILABLE
from agrupa.tables.text.csv_text import quoted_cell, read_head

_BLANKS = " \t"
_LEADING_COMMENTS = re.compile(r"(?:[ \t]*+(?:#[^\r\n]*+)?(?:\r\n?|\n))*+")
_MARKED_LINE = r"#(?<![^\r\n]#)[^\r\n]*"
# In a TSV file, a cell in quotes may hold tabs or line breaks. One that holds both has swallowed rows.
_SOUND_QUOTES = r'(?:(?:[^"\t]|"")*+|(?:[^"\r\n]|"")*+)" *(?![^\t\r\n])'
_OPENING_QUOTE = r'"(?<![^\t\r\n]")'
# Rewriting holds a few copies of the text, and Python objects for each quote or comment.
_COPIES = 3
_COST_PER_MARK = 100


def _claim_rewriting(text: str) -> None:
    size = _COPIES * len(text) + _COST_PER_MARK * (text.count('"') + text.count("#"))
    hold(Cost(size, 3 * size))


def with_single_spaces(text: str) -> str:
    """The text with one space for each run of spaces and tabs between cells, and none at the ends of lines."""
    _claim_rewriting(text)
    # Every other piece is a cell in quotes.
    pieces = re.split(f"({quoted_cell(_BLANKS)})", f"\n{text}\n")
    for place in range(0, len(pieces), 2):
        spaced = pieces[place].replace("\t", " ")
        while "  " in spaced:
            spaced = spaced.replace("  ", " ")
        for line_break in "\r\n":
            spaced = spaced.replace(f" {line_break}", line_break).replace(f"{line_break} ", line_break)
        pieces[place] = spaced
    return "".join(pieces)[1:-1]


def with_literal_quotes(text: str) -> str:
    """A TSV file, in which a quote that does not enclose its cell is part of the cell, as in 5" or "Big."""
    if '"' not in text or not re.search(f"{_OPENING_QUOTE}(?!{_SOUND_QUOTES})", text):
        return text
    _claim_rewriting(text)

    def escaped(cell: re.Match[str]) -> str:
        return cell[0] if cell["sound"] else '"' + cell[0].replace('"', '""') + '"'

    return re.sub(rf"{_OPENING_QUOTE}(?:(?P<sound>{_SOUND_QUOTES})|[^\t\r\n]*)", escaped, text)


def below_comments(text: str) -> str:
    """The text from its first line that does not start with #; or all of it, if every line does."""
    comments = _LEADING_COMMENTS.match(text)
    rest = text[comments.end() :] if comments else text
    return rest if rest and not rest.startswith("#") else text


class _Comments:
    """Tells comments from the other lines that start with #: a header, or a row of a colour or a rank."""

    def __init__(self, text: str, delimiter: str) -> None:
        body = below_comments(text)
        rows = [row.cells for row in read_head(body, delimiter)]
        unmarked = [row for row in rows if not row[0].startswith("#")]
        self._delimiter = delimiter
        self._lengths = set(map(len, unmarked or rows))
        self._rows_are_marked = 2 * len(unmarked) < len(rows)
        self._starts_with_data = bool(rows) and not has_only_names(rows[0])
        self._starts_with_header = not self._starts_with_data and not all(map(has_only_names, rows))
        self.body_start = len(text) - len(body)
        self._last_leading_end = len(text[: self.body_start].rstrip())

    def _has_cells_of_row(self, line: str) -> bool:
        cells = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True), [""])
        # A spreadsheet pads a comment with empty cells.
        return len(cells) in self._lengths and (len(filled(cells)) > 1 or " " not in cells[0])

    def kept_of(self, line: re.Match[str]) -> str:
        """What is left of a line that starts with #. That is nothing, if it is a comment."""
        text = line[0]
        is_leading = line.start() < self.body_start
        if is_leading and self._starts_with_header:
            return ""
        if is_leading and line.end() >= self._last_leading_end and self._starts_with_data:
            # NumPy writes its header as a comment. Between spaces, the mark would be a cell.
            header = text.lstrip("# ") if self._delimiter == " " else text
            return header if self._has_cells_of_row(header) else ""
        is_prose = text.startswith(("# ", "##")) and not self._rows_are_marked
        is_failed_formula = text.partition(self._delimiter)[0].strip().lower() in NOT_AVAILABLE
        return text if is_failed_formula or (self._has_cells_of_row(text) and not is_prose) else ""


def without_comments(text: str, delimiter: str, keeps_leading: bool) -> str:
    """The text with a blank line for each comment. With `keeps_leading`, those above the table stay."""
    if "#" not in text or not re.search(_MARKED_LINE, text):
        return text
    _claim_rewriting(text)
    comments = _Comments(text, delimiter)

    def cleaned(found: re.Match[str]) -> str:
        if found[0].startswith('"') or (keeps_leading and found.start() < comments.body_start):
            return found[0]
        if not (kept := comments.kept_of(found)):
            warn("comments_skipped", "Lines that start with # were skipped as comments.")
        return kept

    return re.sub(f"{quoted_cell(delimiter)}|{_MARKED_LINE}", cleaned, text)
