"""Headers of several rows, as survey tools export them and as people group their columns."""

from collections.abc import Sequence
from itertools import zip_longest

from agrupa.tables.number_text import NO_NUMBER, looks_numeric

Row = Sequence[str]

# The years that may head the columns of a table.
_YEARS = {str(year) for year in range(1800, 2101)}
# Qualtrics' third row holds these.
_IMPORT_IDS = ('{"ImportId"', "{'ImportId'")
# SurveyMonkey writes these under a question that has no parts.
_NO_PART = ("Response", "Open-Ended Response")
# A question has at least this many words, and a unit has fewer.
_WORDS_IN_QUESTION = 4


def filled(row: Row) -> list[str]:
    """The cells that are not blank, stripped."""
    return [cell.strip() for cell in row if cell.strip()]


def is_word(cell: str) -> bool:
    """Whether a stripped cell is neither a number nor a way to write a missing one."""
    return bool(cell) and not looks_numeric(cell) and cell.lower() not in NO_NUMBER


def are_years(cells: Sequence[str]) -> bool:
    """Whether there are several cells, and all are years."""
    return len(cells) > 1 and _YEARS.issuperset(cells)


def has_only_names(row: Row) -> bool:
    """Whether a row has no numbers, but for several years."""
    numbers = [cell for cell in filled(row) if looks_numeric(cell)]
    return not numbers or (are_years(numbers) and len(set(numbers)) > 1)


def column_below(rows: Sequence[Row], place: int) -> list[str]:
    """The filled cells of some rows at one place."""
    return filled([row[place] for row in rows if place < len(row)])


def is_mostly_numbers(column: Row) -> bool:
    """Whether more than half of some filled cells are numbers."""
    return 2 * sum(map(looks_numeric, column)) > len(column)


def _pairs(header: Row, row: Row) -> list[tuple[str, str]]:
    return [(top.strip(), under.strip()) for top, under in zip_longest(header, row, fillvalue="")]


def _has_import_ids(row: Row) -> bool:
    return all(cell.startswith(_IMPORT_IDS) for cell in filled(row))


def _is_unlike_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has words over numbers, or nothing over a first column that every later row fills."""
    if below and not row[0].strip() and len(column_below(below, 0)) == len(below):
        return True
    words = (place for place, cell in enumerate(row) if is_word(cell.strip()))
    return any(is_mostly_numbers(column_below(below, place)) for place in words)


def names_parts(header: Row, row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` names the parts of headings that span several columns, being repeated or followed by blanks."""
    pairs = _pairs(header, row)
    first_named = next(place for place, (top, _) in enumerate(pairs) if top)
    headings = [top for top, under in pairs[first_named:] if under]
    has_spans = "" in headings or len(set(headings)) < len(headings)
    is_survey = any(under in _NO_PART for _, under in pairs)
    return (has_spans or is_survey) and has_only_names(row) and _is_unlike_data(row, below)


def _holds_questions(header: Row, row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` spells out the header's short names. A row of units does not: it could be a row of data."""
    pairs = [(top, under) for top, under in _pairs(header, row) if top or under]
    if not all(is_word(under) for _, under in pairs) or len({under for _, under in pairs}) < len(pairs):
        return False
    over_numbers = [
        (top, under)
        for place, (top, under) in enumerate(_pairs(header, row))
        if is_mostly_numbers(column_below(below, place))
    ]
    return len(pairs) > 1 and any(
        len(under.split()) >= _WORDS_IN_QUESTION or top.casefold() == under.casefold()
        for top, under in over_numbers
    )


def count_header_rows(rows: Sequence[Row]) -> int:
    """How many of a table's first rows, which start with its header, are that header."""
    for place in (2, 1):
        if place < len(rows) and _has_import_ids(rows[place]):
            return place + 1
    if len(rows) < 3:
        return 1
    header, row, *below = rows
    return 2 if names_parts(header, row, below) or _holds_questions(header, row, below) else 1


def _joined(header: Row, row: Row) -> list[str]:
    names = []
    heading = ""
    for top, under in _pairs(header, row):
        heading = top or heading
        parts = [top] if under in ("", top, *_NO_PART) else [heading, under]
        names.append(" - ".join(filter(None, parts)))
    return names


def column_names_in(header_rows: Sequence[Row]) -> list[str]:
    """The names in the first row, joined with those below it only until every column has one of its own."""
    names = [cell.strip() for cell in header_rows[0]]
    for row in header_rows[1:]:
        named = [top for top, under in _pairs(names, row) if top or under]
        if "" in named or len(set(named)) < len(named):
            names = _joined(names, row)
    return names
