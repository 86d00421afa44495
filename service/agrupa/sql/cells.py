"""A row's cells as a model reads them: numbers, or positions among levels, with NULL for a gap."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from agrupa.context import collect_warnings
from agrupa.schemas.model import Model, ModelColumn
from agrupa.sql import terms
from agrupa.sql.query import Query, inexpressible
from agrupa.sql.terms import Term, case, when
from agrupa.tables.categories import BLANK, TRUTH_WORDS, distinct_values, match_levels, number_in
from agrupa.tables.missing_codes import without_codes
from agrupa.tables.number_text import NOT_AVAILABLE
from agrupa.tables.raw import EXACT_INTEGERS, as_text
from agrupa.tables.rows import Rows
from agrupa.tables.table import LARGEST_VALUE

_TWO_VALUED = ("binary", "asymmetric")


def _cell(query: Query, column: ModelColumn) -> Any:
    if column.part_of is None:
        return query.cell(column.name)
    place = column.name.removeprefix(column.part_of).strip("[]")
    if query.dialect == "sqlite" or not place.isdecimal():
        raise inexpressible(f"The list column '{column.part_of}' cannot be read in {query.dialect}.")
    # Arrays count from 1 in these two.
    first = int(query.dialect in ("postgres", "duckdb"))
    index = terms.node(int(place) + first)
    return exp.Bracket(this=query.cell(column.part_of), expressions=[index], offset=first)


def _number(query: Query, column: ModelColumn) -> str:
    """NULL also for NaN, which is not below anything, and for the codes that mean missing."""

    def double() -> Any:
        return terms.double(_cell(query, column))

    conditions = [terms.at_most(terms.absolute(double()), LARGEST_VALUE)]
    codes = (number_in(code) for code in column.missing_values or ())
    conditions += [terms.unequal(double(), code) for code in codes if code is not None and np.isfinite(code)]
    if query.dialect == "sqlite":
        # There, text that is no number is cast to 0, and an imported CSV file has empty text for a gap.
        conditions.append(terms.equal(double(), _cell(query, column)))
    return query.let(when(terms.all_of(conditions), double()))


def _lowered(word: str, dialect: str) -> set[str]:
    """What LOWER gives for the usual spellings of a word. In SQLite, and in some locales, it changes only A to Z."""
    forms = {unicodedata.normalize(form, word.strip()) for form in ("NFC", "NFD")}
    cased = {spelling for own in forms for spelling in (own, own.lower(), own.upper(), own.title())}
    lowered = {own.lower() for own in forms}
    if dialect in ("sqlite", "postgres"):
        lowered |= {own.encode().lower().decode() for own in cased}
    return lowered


def _positions(column: ModelColumn, spellings: list[str]) -> dict[str, int | None]:
    """What /assign makes of each spelling: a level's position, or None for a gap. Unseen ones are left out."""
    cells = without_codes(pa.array(spellings, pa.string()), column.missing_values or ())
    with collect_warnings():
        found = match_levels(
            column.name,
            distinct_values(cells),
            column.levels,
            Rows(len(cells)),
            column.type in _TWO_VALUED,
            True,
        )
    pairs = zip(spellings, found.tolist(), strict=True)
    return {
        word: None if np.isnan(place) else int(place) for word, place in pairs if place != len(column.levels)
    }


def _level(query: Query, column: ModelColumn) -> str:
    """An unseen level has the position after the last."""
    levels = column.levels
    unseen = len(levels)
    numbers = [level for level in levels if not isinstance(level, str | bool) and abs(level) < EXACT_INTEGERS]
    if len(numbers) == unseen and column.type not in _TWO_VALUED:
        number = _number(query, column)
        found = case(((float(level), place) for place, level in enumerate(numbers)), unseen, number)
        return query.let(when(terms.is_null(number), None, found))
    words = ["", *NOT_AVAILABLE, *map(as_text, [*levels, *(column.missing_values or ())])]
    if column.type in _TWO_VALUED:
        words += TRUTH_WORDS
    # Databases spell whole numbers with decimals too.
    words += [f"{word}{zeros}" for word in words if word.lstrip("-").isdecimal() for zeros in (".0", ".00")]
    loose = _positions(column, sorted(set().union(*(_lowered(word, query.dialect) for word in words))))
    # SQLite has 0 and 1 for false and true.
    loose |= {str(int(level)): place for place, level in enumerate(levels) if isinstance(level, bool)}
    exact = _positions(column, list(map(as_text, levels)))
    exact = {word: place for word, place in exact.items() if loose.get(word.strip().lower(), unseen) != place}
    spelling = query.let(
        terms.or_else(exp.Cast(this=_cell(query, column), to=exp.DataType.build("text")), terms.text(""))
    )
    key = exp.Lower(this=exp.Trim(this=terms.node(spelling)))
    found = case(((terms.text(word), place) for word, place in loose.items()), unseen, key)
    return query.let(case(((terms.text(word), place) for word, place in exact.items()), found, spelling))


def _with_gaps_settled(query: Query, model: Model, values: list[str]) -> tuple[list[str], bool]:
    if model.missing == "mean":
        fills = (column.fill for column in model.columns)
        return [query.let(terms.or_else(*pair)) for pair in zip(values, fills, strict=True)], False
    if model.missing == "zero":
        values = [
            query.let(terms.or_else(value, 0)) if column.type in ("numeric", *_TWO_VALUED) else value
            for value, column in zip(values, model.columns, strict=True)
        ]
    gaps = map(terms.is_null, values)
    keeps_gaps = model.missing == "nearest" or (model.metric == "gower" and model.missing != "drop")
    query.faults.append(query.let(terms.all_of(gaps) if keeps_gaps else terms.any_of(gaps)))
    return values, keeps_gaps


def read_cells(query: Query, model: Model) -> tuple[list[str], bool]:
    """A value for each of the model's columns, and whether a row that gets a label may still have gaps."""
    values = []
    for column in model.columns:
        value: Term = _number(query, column) if column.type == "numeric" else _level(query, column)
        if column.type in _TWO_VALUED and column.levels[:1] == [BLANK]:
            value = terms.or_else(value, 0)
        values.append(query.let(value))
        if column.type not in ("numeric", "nominal"):
            query.faults.append(query.let(terms.equal(values[-1], len(column.levels))))
    return _with_gaps_settled(query, model, values)
