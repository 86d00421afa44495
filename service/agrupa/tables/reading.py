"""The first half of interpreting a table: which rows are kept, what names them, and their cells as numbers."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from agrupa.context import Cost, hold
from agrupa.schemas.table import ReadingOptions
from agrupa.tables import stored_types, vectors
from agrupa.tables.cells import Parsed, parse_columns
from agrupa.tables.column_types import carried
from agrupa.tables.given import given_ids
from agrupa.tables.ids import could_be_id, may_head_ids, sent_row_names
from agrupa.tables.missing_codes import without_codes
from agrupa.tables.raw import Cells, RawTable, StoredType
from agrupa.tables.rows import Rows
from agrupa.tables.skipping import TOTALS, kept_cells, rows_to_read
from agrupa.tables.table import Column, Level
from agrupa.tables.totals import find_totals, totals_error


class ColumnPlan(NamedTuple):
    """What the options have settled about the columns, before any cell is read."""

    names: list[str]
    # The columns that are to be read as numbers, however many words they hold.
    numeric: Collection[str]
    # The columns that have another use than being the id.
    taken: Collection[str]
    # The columns whose header is empty.
    unnamed: Collection[str]
    id_name: str | None
    stored: dict[str, StoredType]
    weight_name: str | None = None


class Reading(NamedTuple):
    """The kept rows of a table, with its ids found and its other columns parsed but not yet typed."""

    kept: RawTable
    rows: Rows
    columns: dict[str, Parsed]
    # The columns that only name rows: the id, and any others like it.
    naming: dict[str, Column]
    # The columns that can only be numeric features. Most are such, and a wide table has thousands.
    plain: set[str]


def _starts_with_a_number(column: Parsed) -> bool:
    numbers = column.numbers
    return numbers is not None and numbers is column.cells and len(numbers) > 0 and not math.isnan(numbers[0])


def _plain_columns(parsed: list[Parsed], plan: ColumnPlan) -> set[str]:
    """Those that came as numbers, start with one, and have nothing in their name or type to make them more."""
    names = {
        column.name for column in parsed if _starts_with_a_number(column) and not may_head_ids(column.name)
    }
    return names.difference(plan.stored, plan.unnamed)


def _naming_columns(parsed: list[Parsed], plan: ColumnPlan) -> list[str]:
    """The columns that only name rows, with the best id first."""
    leading = set(takewhile(plan.unnamed.__contains__, plan.names))
    guessed = [
        column.name
        for column in parsed
        if column.name not in plan.taken
        and column.name not in plan.stored
        and could_be_id(column, column.name in leading)
        and not column.is_mostly_empty
    ]
    ids = [name for name in stored_types.named(plan.stored, "id") if name not in plan.taken]
    indexes = [name for name in stored_types.named(plan.stored, "index") if name not in plan.taken]
    chosen = [] if plan.id_name is None else [plan.id_name]
    return list(dict.fromkeys([*chosen, *ids, *guessed, *indexes]))


def read_rows(raw: RawTable, options: ReadingOptions, plan: ColumnPlan, ids: Cells | None) -> Reading:
    """The rows that the options and any totals leave, with their ids: those given, or else a column's."""
    rows = rows_to_read(raw, options)
    kept = kept_cells(raw, rows)
    parsed = parse_columns(kept, plan.names, options.decimal, plan.numeric, options.stray_cells)
    totals = None
    if raw.typed_by_hand and options.totals_row is None:
        totals = find_totals(parsed, rows, plan.weight_name)
    if totals and totals.is_certain:
        rows = rows.drop(np.array([totals.position]), TOTALS)
        kept = kept_cells(raw, rows)
        parsed = parse_columns(kept, plan.names, options.decimal, plan.numeric, options.stray_cells)

    row_ids = given_ids(ids, rows.sent)
    naming = {}
    columns = dict(zip(plan.names, parsed, strict=True))
    plain = _plain_columns(parsed, plan)
    for name in _naming_columns([column for column in parsed if column.name not in plain], plan):
        column = columns[name]
        vectors.refuse_lists(column, rows, "id_column")
        if row_ids is None:
            row_ids = sent_row_names(column, raw.columns[plan.names.index(name)], rows)
            naming[name] = carried(column, "text", "id")
        else:
            naming[name] = carried(column, "text")
    rows = replace(rows, ids=row_ids)

    if totals and not totals.is_certain:
        raise totals_error(totals, rows)
    return Reading(kept, rows, columns, naming, plain - naming.keys())


def without_missing_codes(
    reading: Reading, codes: dict[str, Sequence[Level]], options: ReadingOptions, plan: ColumnPlan
) -> Reading:
    """With the cells empty that hold one of their column's `codes`. Ids stay as they are."""
    if not any(codes.values()):
        return reading
    hold(Cost(16 * len(reading.kept) * len(plan.names)))
    emptied = [
        cells if name in reading.naming else without_codes(cells, codes.get(name, ()))
        for name, cells in zip(plan.names, reading.kept.columns, strict=True)
    ]
    kept = replace(reading.kept, columns=emptied, matrix=None)
    parsed = parse_columns(kept, plan.names, options.decimal, plan.numeric, options.stray_cells)
    return reading._replace(kept=kept, columns=dict(zip(plan.names, parsed, strict=True)), plain=set())
