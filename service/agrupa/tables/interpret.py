"""From a raw table and the caller's options to a Table: names, types and roles."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from agrupa.context import warn
from agrupa.errors import AgrupaError, OptionError, TableError, listed
from agrupa.prepare.coding import Feature
from agrupa.schemas.table import ColumnSpec, ReadingOptions
from agrupa.tables import categories
from agrupa.tables.cells import Parsed, parse_columns
from agrupa.tables.column_types import declared, inferred, row_names
from agrupa.tables.raw import Cells, RawTable
from agrupa.tables.rows import Rows
from agrupa.tables.table import LARGEST_VALUE, Column, Table
from agrupa.tables.totals import rows_without_totals

_SMALLEST_SPREAD = 1e-100


class _Names:
    """Finds columns by name, forgiving case and spacing where that leaves no doubt."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.known = names, set(names)
        if len(self.known) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise TableError(f"Two columns are named '{twice}'. Rename one.", column=twice)

    def find(self, name: str, option: str) -> str:
        if name in self.known:
            return name
        alike = [known for known in self.names if categories.folded(known) == categories.folded(name)]
        if len(alike) != 1:
            raise OptionError(
                f"`{option}` names the column '{name}', but the table has only {listed(self.names, 20)}.",
                code="unknown_column",
                column=name,
                option=option,
            )
        return alike[0]

    def find_all(self, names: Sequence[str], option: str) -> list[str]:
        found = [self.find(name, option) for name in names]
        if len(set(found)) < len(found):
            twice = Counter(found).most_common(1)[0][0]
            raise OptionError(f"`{option}` names '{twice}' twice.", column=twice, option=option)
        return found


def matching_names(names: list[str], wanted: Sequence[str], option: str) -> list[str]:
    return _Names(names).find_all(wanted, option)


def _column_names(raw: RawTable, given: Sequence[str] | None) -> list[str]:
    if not len(raw):
        raise TableError("The table is empty: it needs at least one row and one column.", option="data")
    if raw.names is None and given:
        if len(given) != len(raw.columns):
            raise OptionError(
                f"`columns` must name all {len(raw.columns)} columns of the rows, but names {len(given)}.",
                option="columns",
            )
        return list(given)
    return [name or f"x{place}" for place, name in enumerate(raw.names or [""] * len(raw.columns))]


def _parse(
    raw: RawTable, names: list[str], options: ReadingOptions, numeric: set[str]
) -> tuple[RawTable, list[Parsed]]:
    skipped = {*(options.skip_rows or ()), *([len(raw) - 1] if options.totals_row else ())}
    if max(skipped, default=0) >= len(raw) or len(skipped) == len(raw):
        raise OptionError(f"`skip_rows` must name some of the table's {len(raw):,} rows.", option="skip_rows")
    if skipped:
        raw = raw.take(np.delete(np.arange(len(raw)), list(skipped)))
    parsed = parse_columns(raw, names, options.decimal, numeric)
    if raw.typed_by_hand and options.totals_row is None and (kept := rows_without_totals(parsed)) is not None:
        raw = raw.take(kept)
        parsed = parse_columns(raw, names, options.decimal, numeric)
    return raw, parsed


def _check_magnitudes(table: Table) -> None:
    summary = table.summary
    extreme = not (np.maximum(summary.high, -summary.low) <= LARGEST_VALUE).all()
    for column in table.columns:
        suspect = column.type == "numeric" and (extreme or column.role != "feature")
        if suspect and (huge := np.abs(column.values) > LARGEST_VALUE).any():
            row = int(huge.argmax())
            raise TableError(
                f"Column '{column.name}' has {column.values[row]:g} in {table.rows.describe(row)}. Numbers must be "
                "finite, and no larger than 1e100.",
                code="number_out_of_range",
                row=row,
                column=column.name,
            )
    extent = summary.high - summary.low
    if (tiny := (extent > 0) & (extent < _SMALLEST_SPREAD)).any():
        name = table.numeric_features[int(tiny.argmax())].name
        raise TableError(
            f"The values of column '{name}' differ by less than 1e-100, too little to square. Rescale it.",
            code="number_out_of_range",
            column=name,
        )


def _warn_of_row_numbers(table: Table) -> None:
    first = table.columns[0]
    could_be = (
        len(table) >= 10 and len(table.features) > 1 and (first.role, first.type) == ("feature", "numeric")
    )
    if could_be and all((np.diff(part) == 1).all() for part in (first.values[:3], first.values)):
        warn("possible_id", f"Column '{first.name}' just counts the rows. If it is an id, set `id_column`.")


def _check_length(cells: Cells, count: int, option: str) -> None:
    if len(cells) != count:
        raise OptionError(f"`{option}` has {len(cells):,} entries for {count:,} rows.", option=option)


def given_ids(cells: Cells | None, count: int) -> object:
    if cells is None:
        return None
    _check_length(cells, count, "ids")
    return row_names(Parsed("ids", cells, cells)) if isinstance(cells, np.ndarray) else cells.to_pylist()


def given_labels(cells: Cells, count: int, option: str) -> Column:
    """Labels in a list are taken exactly as they are."""
    _check_length(cells, count, option)
    return Column(option, "nominal", "label", *categories.sorted_levels(categories.distinct_values(cells)))


def _assemble(raw: RawTable, columns: list[Column], ids: object) -> Table:
    rows = Rows(len(raw), ids=ids)
    is_whole_matrix = (
        raw.matrix is not None
        and all(
            c.role == "feature" and c.type == "numeric" and c.values is cells
            for c, cells in zip(columns, raw.columns, strict=False)
        )
        and len(columns) == len(raw.columns)
    )
    table = (
        Table.of(columns, rows)
        if raw.matrix is None or not is_whole_matrix
        else Table(columns, raw.matrix, rows)
    )
    _check_magnitudes(table)
    return table


def _typed(
    parsed: Parsed,
    spec: ColumnSpec | None,
    unnamed: bool,
    wanted: bool | None,
    faults: list[AgrupaError] | None,
) -> Column:
    try:
        return (
            declared(parsed, spec)
            if spec and (spec.type or spec.levels)
            else inferred(parsed, unnamed, wanted)
        )
    except AgrupaError as fault:
        if faults is None:
            raise
        faults.append(fault)
        return Column(parsed.name, "numeric", "feature", np.zeros(len(parsed.cells)))


def interpret(
    raw: RawTable,
    options: ReadingOptions,
    features: Sequence[str] | None = None,
    ids: Cells | None = None,
    label_column: str | None = None,
    faults: list[AgrupaError] | None = None,
) -> Table:
    """If there is a list of `faults`, those of single columns go there and are not raised."""
    spec_names = [spec.name for spec in options.columns or ()]
    names = _Names(_column_names(raw, spec_names))
    specs = dict(zip(names.find_all(spec_names, "columns"), options.columns or (), strict=True))
    wanted = None if features is None else set(names.find_all(features, "features"))
    id_name = None if options.id_column is None else names.find(options.id_column, "id_column")
    label_name = None if label_column is None else names.find(label_column, "label_column")
    if id_name is not None and ids is not None:
        raise OptionError("Give `ids` or `id_column`, not both.", option="ids")
    if wanted and (clash := wanted & {id_name, label_name}):
        raise OptionError(f"'{min(clash)}' cannot be both a feature and the id or label.", option="features")
    headers = raw.names if raw.names and any(raw.names) else names.names
    raw, parsed = _parse(
        raw, names.names, options, {name for name, s in specs.items() if s.type == "numeric"}
    )

    columns, row_ids = [], given_ids(ids, len(raw))
    for one, header in zip(parsed, headers, strict=True):
        spec, is_wanted = specs.get(one.name), None if wanted is None else one.name in wanted
        if one.name == label_name:
            as_nominal = ColumnSpec(name=one.name, type="nominal", levels=spec.levels if spec else None)
            column = declared(one, as_nominal)._replace(role="label")
        elif one.name == id_name:
            column = Column(one.name, "text", "id", np.broadcast_to(np.nan, len(raw)))
        else:
            column = _typed(one, spec, not header, is_wanted, faults)
        if column.role == "id" and row_ids is None and id_name in (None, one.name):
            row_ids = row_names(one)
        elif column.role == "id" or (column.role == "feature" and is_wanted is False):
            column = column._replace(role="describe")
        columns.append(column._replace(weight=spec.weight) if spec else column)

    table = _assemble(raw, columns, row_ids)
    if not table.features and faults is None:
        readings = [f"{c.name} ({c.role if c.role != 'describe' else c.type})" for c in columns]
        raise TableError(
            f"No column is left to analyse: they were read as {listed(readings)}. Name some in `features`, or "
            "declare their types in `columns`. For a file, check `delimiter`.",
            code="no_features",
            option="features",
        )
    if wanted is None:
        _warn_of_row_numbers(table)
    return table


def interpret_like(
    raw: RawTable,
    options: ReadingOptions,
    features: Sequence[Feature],
    order: Sequence[str],
    option: str,
    ids: Cells | None = None,
) -> Table:
    """A further table, with the features of the first. Bare rows hold all its columns, or just the features."""
    feature_names = [feature.name for feature in features]
    given = [spec.name for spec in options.columns or ()]
    if raw.names is None and not given and len(raw):
        given = next((list(names) for names in (order, feature_names) if len(names) == len(raw.columns)), [])
        if not given:
            raise TableError(
                f"The rows have {len(raw.columns)} cells, but need {len(features)}: {listed(feature_names, 20)}.",
                option=option,
            )
    names = _Names(_column_names(raw, given))
    found = names.find_all(feature_names, option)
    numeric = {name for name, feature in zip(found, features, strict=True) if feature.type == "numeric"}
    headers = dict(zip(names.names, raw.names or names.names, strict=True))
    raw, parsed = _parse(raw, names.names, options, numeric)
    others = {one.name: one for one in parsed}
    columns = []
    for name, feature in zip(found, features, strict=True):
        levels = None if feature.type == "numeric" else list(feature.levels)
        spec = ColumnSpec.model_construct(name=name, type=feature.type, levels=levels)
        columns.append(declared(others.pop(name), spec, allow_unseen=True)._replace(name=feature.name))
    id_name = None if options.id_column is None else names.find(options.id_column, "id_column")
    row_ids = given_ids(ids, len(raw))
    for one in others.values():
        column = inferred(one, not headers[one.name], False)
        is_id = row_ids is None and (one.name == id_name if id_name else column.role == "id")
        row_ids = row_names(one) if is_id else row_ids
        columns.append(column._replace(role="id" if is_id else "describe"))
    return _assemble(raw, columns, row_ids)
