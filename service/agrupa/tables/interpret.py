"""From a raw table and the caller's options to a Table.

The steps: name the columns, leave rows out, parse the rest, find the ids, and only then type the other
columns, so that an error can name its row by id.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from agrupa.context import Cost, hold
from agrupa.errors import AgrupaError, OptionError, TableError, listed
from agrupa.schemas.table import ColumnSpec, ReadingOptions
from agrupa.tables import checks, stored_types, vectors
from agrupa.tables.cells import Parsed, parse_columns
from agrupa.tables.column_types import by_content, carried, declared, left_out_as_notes
from agrupa.tables.given import given_ids
from agrupa.tables.ids import could_be_id, holds_notes, is_unnamed, sent_row_names
from agrupa.tables.lists import holds_lists
from agrupa.tables.missing_codes import without_codes
from agrupa.tables.names import LISTED_COLUMNS, ColumnNames, column_names, declared_names
from agrupa.tables.raw import Cells, RawTable, StoredType
from agrupa.tables.rows import Origin, Rows
from agrupa.tables.skipping import TOTALS, kept_cells, rows_to_read
from agrupa.tables.stray_cells import StrayCellsError
from agrupa.tables.table import Column, Level, Table
from agrupa.tables.totals import find_totals, totals_error
from agrupa.tables.vectors import Vectors


def matching_names(names: list[str], wanted: Sequence[str], option: str) -> list[str]:
    """The table's own spelling of each name that `option` gives."""
    return ColumnNames(names).find_all(wanted, option)


class _Plan(NamedTuple):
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


class _Reading(NamedTuple):
    """The kept rows of a table, with its ids found and its other columns parsed but not yet typed."""

    kept: RawTable
    rows: Rows
    columns: dict[str, Parsed]
    # The columns that only name rows: the id, and any others like it.
    naming: dict[str, Column]


def _naming_columns(parsed: list[Parsed], plan: _Plan) -> list[str]:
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


def _read(raw: RawTable, options: ReadingOptions, plan: _Plan, ids: Cells | None) -> _Reading:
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
    for name in _naming_columns(parsed, plan):
        place = plan.names.index(name)
        column = parsed[place]
        vectors.refuse_lists(column, rows, "id_column")
        if row_ids is None:
            row_ids = sent_row_names(column, raw.columns[place], rows)
            naming[name] = carried(column, "text", "id")
        else:
            naming[name] = carried(column, "text")
    rows = replace(rows, ids=row_ids)

    if totals and not totals.is_certain:
        raise totals_error(totals, rows)
    return _Reading(kept, rows, dict(zip(plan.names, parsed, strict=True)), naming)


def _without_codes(
    reading: _Reading, codes: dict[str, Sequence[Level]], options: ReadingOptions, plan: _Plan
) -> _Reading:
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
    return reading._replace(kept=kept, columns=dict(zip(plan.names, parsed, strict=True)))


def _unnamed(raw: RawTable, names: list[str]) -> set[str]:
    if raw.names is None:
        return set()
    return {name for name, header in zip(names, raw.names, strict=True) if is_unnamed(header)}


def _are_unchanged_features(columns: list[Column], cells: list[Cells]) -> bool:
    return len(columns) == len(cells) and all(
        column.role == "feature" and column.type == "numeric" and column.values is own
        for column, own in zip(columns, cells, strict=True)
    )


def _assemble(reading: _Reading, columns: list[Column], read: Vectors) -> Table:
    matrix = reading.kept.matrix
    if read.matrices:
        vectors.check_part_names(columns)
    if (numbers := read.as_numbers(columns)) is not None:
        table = Table(columns, numbers, reading.rows)
    elif matrix is not None and _are_unchanged_features(columns, reading.kept.columns):
        table = Table(columns, matrix, reading.rows)
    else:
        table = Table.of(columns, reading.rows)
    checks.check_magnitudes(table)
    return table


def _declares_type(spec: ColumnSpec | None) -> bool:
    return spec is not None and bool(spec.type or spec.levels)


def _as_labels(parsed: Parsed, spec: ColumnSpec | None, origin: Origin) -> Column:
    vectors.refuse_lists(parsed, origin.rows, "label_column")
    as_nominal = ColumnSpec(name=parsed.name, type="nominal", levels=spec.levels if spec else None)
    return declared(parsed, as_nominal, origin=origin)._replace(role="label")


def _as_weights(parsed: Parsed, origin: Origin) -> Column:
    vectors.refuse_lists(parsed, origin.rows, "weight_column")
    as_numbers = ColumnSpec(name=parsed.name, type="numeric")
    return declared(parsed, as_numbers, origin=origin._replace(takes_types=False))._replace(role="weight")


def _typed(
    parsed: Parsed, spec: ColumnSpec | None, is_wanted: bool | None, origin: Origin, read: Vectors
) -> list[Column]:
    """A column that holds no ids, labels or weights; or its parts. `is_wanted` is None without `features`."""
    if holds_lists(parsed.cells) or (spec and spec.type == "vector"):
        return read.typed(parsed, spec, is_wanted)
    if spec and _declares_type(spec):
        column = declared(parsed, spec, origin=origin)
    else:
        column = by_content(parsed, is_wanted, origin)
    return [column._replace(role="describe") if is_wanted is False else column]


def _stand_in(parsed: Parsed, role: str) -> Column:
    """For a column whose fault is only listed."""
    kind = "vector" if holds_lists(parsed.cells) else "numeric"
    return Column(parsed.name, kind, role, np.zeros(len(parsed.cells)))


def interpret(
    raw: RawTable,
    options: ReadingOptions,
    features: Sequence[str] | None = None,
    ids: Cells | None = None,
    label_column: str | None = None,
    faults: list[AgrupaError] | None = None,
) -> Table:
    """The table with a type and a role for each column, and at least one row.

    Rows that were left out are in `rows.omissions()`, and the caller warns of them. If there is a list of
    `faults`, those of single columns go there and are not raised.
    """
    spec_names = declared_names(options)
    lookup = ColumnNames(column_names(raw, spec_names))
    specs = dict(zip(lookup.find_all(spec_names, "columns"), options.columns or (), strict=True))
    wanted = None if features is None else set(lookup.find_all(features, "features"))
    id_name = lookup.find_optional(options.id_column, "id_column")
    label_name = lookup.find_optional(label_column, "label_column")
    weight_name = lookup.find_optional(getattr(options, "weight_column", None), "weight_column")
    if weight_name is not None and (weight_name in (id_name, label_name) or weight_name in (wanted or ())):
        raise OptionError(
            f"'{weight_name}' cannot be the weight and have another role.", option="weight_column"
        )
    if id_name is not None and ids is not None:
        raise OptionError("Give `ids` or `id_column`, not both.", option="ids")
    if wanted and (clash := wanted & {id_name, label_name}):
        raise OptionError(f"'{min(clash)}' cannot be both a feature and the id or label.", option="features")

    numeric = {name for name, spec in specs.items() if spec.type == "numeric"}
    taken = {name for name, spec in specs.items() if _declares_type(spec)}
    taken.update(wanted or ())
    if label_name is not None:
        taken.add(label_name)
    if weight_name is not None:
        taken.add(weight_name)
        numeric.add(weight_name)
    # An empty header marks an index only beside headers that are not.
    unnamed = _unnamed(raw, lookup.names) if any(raw.names or ()) else set()
    stored = stored_types.by_name(raw, lookup.names)
    stored_types.refuse_opaque(stored, {*taken, id_name})
    plan = _Plan(lookup.names, numeric, taken, unnamed, id_name, stored, weight_name)
    codes: dict[str, Sequence[Level]] = dict.fromkeys(lookup.names, options.missing_values or ())
    codes |= {name: spec.missing_values for name, spec in specs.items() if spec.missing_values is not None}
    reading = _without_codes(_read(raw, options, plan, ids), codes, options, plan)
    if not len(reading.rows):
        raise TableError("Every row of the table is empty.", option="data")

    origin = Origin(reading.rows, takes_title_rows=raw.typed_by_hand)
    read = Vectors(reading.rows, len(raw.columns))
    columns = []
    with_stray_cells = []
    for name, parsed in reading.columns.items():
        spec = stored_types.with_stored_type(name, specs.get(name), stored.get(name))
        is_wanted = None if wanted is None else name in wanted
        try:
            if name == label_name:
                own = [_as_labels(parsed, spec, origin)]
            elif name == weight_name:
                own = [_as_weights(parsed, origin)]
            elif name in reading.naming:
                own = [reading.naming[name]]
            elif name in stored and stored[name].kind == "opaque":
                own = [carried(parsed, "text")]
            elif (
                wanted is None
                and name not in taken
                and name not in stored
                and holds_notes(parsed, name in unnamed)
            ):
                own = [left_out_as_notes(parsed)]
            else:
                own = _typed(parsed, spec, is_wanted, origin, read)
        except (OptionError, TableError) as fault:
            if faults is not None:
                faults.append(fault)
            elif isinstance(fault, StrayCellsError):
                with_stray_cells.append(parsed)
            else:
                raise
            role = "describe" if is_wanted is False else "feature"
            own = [_stand_in(parsed, "weight" if name == weight_name else role)]
        if spec:
            own = [column._replace(weight=spec.weight, transform=spec.transform) for column in own]
        if codes[name] and own[0].part_of is None:
            own = [own[0]._replace(missing_values=codes[name])]
        columns += own
    if with_stray_cells:
        raise StrayCellsError(with_stray_cells, origin)

    table = _assemble(reading, columns, read)
    if faults is None:
        checks.check_features(table)
    if wanted is None:
        checks.warn_of_row_numbers(table)
    return table


def _names_of_bare_rows(width: int, order: Sequence[str], features: list[str], option: str) -> list[str]:
    if width == len(order):
        return list(order)
    if width == len(features):
        return features
    raise TableError(
        f"The rows have {width} cells, but need {len(features)}: {listed(features, LISTED_COLUMNS)}.",
        option=option,
    )


def _as_feature(parsed: Parsed, feature: Column, origin: Origin, option: str) -> Column:
    vectors.refuse_lists(parsed, origin.rows, option)
    levels = None if feature.type == "numeric" else list(feature.levels)
    spec = ColumnSpec.model_construct(name=parsed.name, type=feature.type, levels=levels)
    return declared(parsed, spec, allow_unseen=True, origin=origin)._replace(name=feature.name)


def interpret_like(
    raw: RawTable,
    options: ReadingOptions,
    features: Sequence[Column],
    order: Sequence[str],
    option: str,
    ids: Cells | None = None,
) -> Table:
    """A further table, with the `features` of a first one in front. It has no rows if all are empty.

    Bare rows hold all the first table's columns, whose names are `order`, or just the features. `option` is
    the one that errors blame. A vector is one cell of a row, even if `order` names its parts.
    """
    feature_names = vectors.sent_names(features)
    given = declared_names(options)
    if raw.names is None and not given and len(raw):
        sent_as = {feature.name: vectors.sent_name(feature) for feature in features}
        order = list(dict.fromkeys(sent_as.get(name, name) for name in order))
        given = _names_of_bare_rows(len(raw.columns), order, feature_names, option)
    lookup = ColumnNames(column_names(raw, given))
    by_name = dict(zip(lookup.find_all(feature_names, option), vectors.as_callers_see(features), strict=True))
    numeric = {name for name, group in by_name.items() if group[0].type == "numeric"}
    id_name = lookup.find_optional(options.id_column, "id_column")
    stored = stored_types.by_name(raw, lookup.names)
    stored_types.refuse_opaque(stored, {*by_name, id_name})
    plan = _Plan(lookup.names, numeric, by_name, _unnamed(raw, lookup.names), id_name, stored)
    codes: dict[str, Sequence[Level]] = {
        name: [*group[0].missing_values, *(options.missing_values or ())] for name, group in by_name.items()
    }
    reading = _without_codes(_read(raw, options, plan, ids), codes, options, plan)

    # The first table has settled the types, and `skip_rows` never applies to `against`.
    origin = Origin(
        reading.rows,
        takes_skip_rows=option != "against",
        takes_title_rows=raw.typed_by_hand,
        takes_types=False,
    )
    if with_stray_cells := [
        own for name, own in reading.columns.items() if name in numeric and len(own.stray)
    ]:
        raise StrayCellsError(with_stray_cells, origin)
    read = Vectors(reading.rows, len(raw.columns))
    columns = []
    for name, group in by_name.items():
        if group[0].part_of is None:
            columns.append(_as_feature(reading.columns[name], group[0], origin, option))
        else:
            columns += read.parts_like(reading.columns[name], group, option)
    for name, parsed in reading.columns.items():
        if name not in by_name:
            columns.append(
                reading.naming.get(name) or by_content(parsed, False, origin)._replace(role="describe")
            )
    return _assemble(reading, columns, read)
