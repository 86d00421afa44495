"""From a raw table and the caller's options to a Table.

The steps: name the columns, leave rows out, parse the rest, find the ids, and only then type the other
columns, so that an error can name its row by id.
"""

from collections.abc import Sequence

import numpy as np

from agrupa.errors import AgrupaError, OptionError, TableError, listed
from agrupa.kernels.stacking import parent_matrix
from agrupa.schemas.table import ColumnSpec, ReadingOptions
from agrupa.tables import checks, stored_types, vectors
from agrupa.tables.cells import Parsed
from agrupa.tables.column_types import by_content, carried, declared, left_out_as_notes
from agrupa.tables.dates import holds_dates
from agrupa.tables.ids import holds_notes, is_unnamed
from agrupa.tables.lists import holds_lists
from agrupa.tables.names import LISTED_COLUMNS, ColumnNames, column_names, declared_names
from agrupa.tables.raw import Cells, RawTable
from agrupa.tables.reading import ColumnPlan, Reading, read_rows, without_missing_codes
from agrupa.tables.rows import Origin
from agrupa.tables.stray_cells import stray_cells_error
from agrupa.tables.table import Column, Level, Table
from agrupa.tables.vectors import Vectors


def matching_names(names: list[str], wanted: Sequence[str], option: str) -> list[str]:
    """The table's own spelling of each name that `option` gives."""
    return ColumnNames(names).find_all(wanted, option)


def _unnamed(raw: RawTable, names: list[str]) -> set[str]:
    if raw.names is None:
        return set()
    return {name for name, header in zip(names, raw.names, strict=True) if is_unnamed(header)}


def _are_unchanged_features(columns: list[Column], cells: list[Cells]) -> bool:
    return len(columns) == len(cells) and all(
        column.role == "feature" and column.type == "numeric" and column.values is own
        for column, own in zip(columns, cells, strict=True)
    )


def _assemble(reading: Reading, columns: list[Column], read: Vectors) -> Table:
    matrix = reading.kept.matrix
    if read.matrices:
        vectors.check_part_names(columns)
    if (numbers := read.as_numbers(columns)) is not None:
        table = Table(columns, numbers, reading.rows)
    elif matrix is not None and _are_unchanged_features(columns, reading.kept.columns):
        table = Table(columns, matrix, reading.rows)
    elif (numbers := parent_matrix([own.values for own in columns if own.is_numeric_feature])) is not None:
        table = Table(columns, numbers, reading.rows)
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
    taken.update(name for name, spec in specs.items() if spec.role == "feature")
    if label_name is not None:
        taken.add(label_name)
    if weight_name is not None:
        taken.add(weight_name)
        numeric.add(weight_name)
    # An empty header marks an index only beside headers that are not.
    unnamed = _unnamed(raw, lookup.names) if any(raw.names or ()) else set()
    stored = stored_types.by_name(raw, lookup.names)
    stored_types.refuse_opaque(stored, {*taken, id_name})
    plan = ColumnPlan(lookup.names, numeric, taken, unnamed, id_name, stored, weight_name)
    codes: dict[str, Sequence[Level]] = dict.fromkeys(lookup.names, options.missing_values or ())
    codes |= {name: spec.missing_values for name, spec in specs.items() if spec.missing_values is not None}
    reading = without_missing_codes(read_rows(raw, options, plan, ids), codes, options, plan)
    if not len(reading.rows):
        raise TableError("Every row of the table is empty.", option="data")

    origin = Origin(reading.rows, takes_title_rows=raw.typed_by_hand)
    read = Vectors(reading.rows, len(raw.columns))
    columns = []
    with_stray_cells = []
    plain = reading.plain.difference(specs, (label_name, weight_name)) if wanted is None else ()
    for name, parsed in reading.columns.items():
        if name in plain:
            columns.append(Column(name, "numeric", "feature", parsed.cells))
            continue
        spec = stored_types.with_stored_type(name, specs.get(name), stored.get(name))
        is_wanted = None if wanted is None else name in wanted
        if name in specs and specs[name].role:
            is_wanted = specs[name].role == "feature"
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
            elif fault.code == "not_a_number" and len(parsed.stray):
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
        raise stray_cells_error(with_stray_cells, origin)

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
    plan = ColumnPlan(lookup.names, numeric, by_name, _unnamed(raw, lookup.names), id_name, stored)
    codes: dict[str, Sequence[Level]] = {
        name: [*group[0].missing_values, *(options.missing_values or ())] for name, group in by_name.items()
    }
    reading = without_missing_codes(read_rows(raw, options, plan, ids), codes, options, plan)

    # The first table has settled the types, and `skip_rows` never applies to `against`.
    origin = Origin(
        reading.rows,
        takes_skip_rows=option != "against",
        takes_title_rows=raw.typed_by_hand,
        takes_types=False,
    )
    as_numbers = (parsed for name, parsed in reading.columns.items() if name in numeric)
    if with_stray_cells := [own for own in as_numbers if len(own.stray) and not holds_dates(own.cells)]:
        raise stray_cells_error(with_stray_cells, origin)
    read = Vectors(reading.rows, len(raw.columns))
    columns = []
    for name, group in by_name.items():
        if group[0].part_of is None:
            columns.append(_as_feature(reading.columns[name], group[0], origin, option))
        else:
            columns += read.parts_like(reading.columns[name], group, option)
    for name, parsed in reading.columns.items():
        if name in stored and stored[name].kind == "opaque":
            columns.append(carried(parsed, "text"))
        elif name not in by_name:
            columns.append(
                reading.naming.get(name) or by_content(parsed, False, origin)._replace(role="describe")
            )
    return _assemble(reading, columns, read)
