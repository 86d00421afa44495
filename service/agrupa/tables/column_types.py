"""One column's type: as declared, or inferred from its name and cells."""

import numpy as np
import pyarrow as pa

from agrupa.context import warn
from agrupa.errors import OptionError, TableError, listed, quoted
from agrupa.kernels.jit import Vector
from agrupa.schemas.table import ColumnSpec
from agrupa.tables import categories
from agrupa.tables.cells import Parsed
from agrupa.tables.dates import days_since_1970, holds_dates
from agrupa.tables.lists import holds_lists
from agrupa.tables.raw import EXACT_INTEGERS
from agrupa.tables.rows import Origin, Rows
from agrupa.tables.stray_cells import stray_cells_error, warn_of_odd_cells
from agrupa.tables.table import Column, Level

_TWO_VALUED = ("binary", "asymmetric")


def _on_its_own(parsed: Parsed) -> Origin:
    """For cells that are not a table's rows, such as the distinct values of a source's column."""
    return Origin(Rows(len(parsed.cells)), takes_skip_rows=False)


def _checked_numbers(parsed: Parsed, origin: Origin) -> Vector:
    """The numbers, if every cell is one or is missing."""
    if parsed.doubtful is not None:
        raise TableError(
            f"Column '{parsed.name}' has {quoted(parsed.cells[parsed.doubtful])} in "
            f"{origin.rows.describe(parsed.doubtful)}, and nothing shows whether that mark separates decimals "
            "or thousands. Set `decimal` to '.' or ','.",
            code="ambiguous_number",
            row=origin.rows.number(parsed.doubtful),
            column=parsed.name,
            option="decimal",
        )
    if parsed.numbers is None or len(parsed.stray):
        raise stray_cells_error([parsed], origin)
    warn_of_odd_cells(parsed)
    if parsed.affix:
        warn("unit_removed", f"Column '{parsed.name}' was read as numbers, without its '{parsed.affix}'.")
    return parsed.numbers


def carried(parsed: Parsed, kind: str, role: str = "describe") -> Column:
    """A column that is listed in the response, but has no values to analyse."""
    return Column(parsed.name, kind, role, np.broadcast_to(np.nan, len(parsed.cells)))


def left_out_as_empty(parsed: Parsed) -> Column:
    """A column that has no cell, carried with a warning."""
    warn("empty_column", f"Column '{parsed.name}' is empty, and was left out.")
    return carried(parsed, "text")


def left_out_as_notes(parsed: Parsed) -> Column:
    """A nearly empty column of remarks, carried with a warning."""
    warn("columns_set_aside", f"Column '{parsed.name}' is nearly empty, and was left out as notes.")
    return carried(parsed, "text")


def _distinct(parsed: Parsed) -> categories.Distinct:
    """Text that spells plain numbers is compared by value, so that 1 and 1.0 are one level."""
    numbers = parsed.numbers
    if numbers is None or not parsed.is_text or not parsed.is_clean:
        return categories.distinct_values(parsed.cells)
    if parsed.affix or parsed.has_leading_zeros or (np.abs(numbers) >= EXACT_INTEGERS).any():
        return categories.distinct_values(parsed.cells)
    return categories.distinct_values(numbers)


def _nominal_or_binary(parsed: Parsed) -> Column:
    values, levels = categories.found_levels(parsed.name, _distinct(parsed))
    if pair := categories.as_absent_or_present(values, levels):
        return Column(parsed.name, "binary", "feature", *pair)
    return Column(parsed.name, "nominal", "feature", values, levels)


def _from_numbers(parsed: Parsed, wanted: bool | None, origin: Origin) -> Column:
    if wanted is False and (len(parsed.stray) or parsed.doubtful is not None):
        return carried(parsed, "text")
    # A column of 0 and 1 may have a "yes" here and there.
    if parsed.has_odd_cells and categories.starts_with_yes_or_no(parsed.cells):
        column = _nominal_or_binary(parsed)
        if column.type == "binary":
            return column
    return Column(parsed.name, "numeric", "feature", _checked_numbers(parsed, origin))


def by_content(parsed: Parsed, wanted: bool | None, origin: Origin) -> Column:
    """A column that is no id, with the type that its cells suggest.

    `wanted` says whether `features` names it, and is None if that option was not given.
    """
    name = parsed.name
    if holds_lists(parsed.cells):
        return carried(parsed, "text")
    if not wanted and parsed.is_empty:
        return left_out_as_empty(parsed)
    if parsed.numbers is not None and not parsed.has_leading_zeros:
        return _from_numbers(parsed, wanted, origin)
    if holds_dates(parsed.cells):
        if wanted:
            return Column(name, "numeric", "feature", days_since_1970(name, parsed.cells))
        return carried(parsed, "date")
    if parsed.numbers is not None:
        warn("read_as_categories", f"Column '{name}' has leading zeros, so it was read as categories.")
    return _nominal_or_binary(parsed)


def inferred(parsed: Parsed) -> Column:
    """As `by_content`, for a feature outside any table."""
    return by_content(parsed, True, _on_its_own(parsed))


def _declared_numbers(parsed: Parsed, origin: Origin) -> Vector:
    cells = parsed.cells
    if holds_dates(cells):
        return days_since_1970(parsed.name, cells)
    if not isinstance(cells, np.ndarray) and pa.types.is_boolean(cells.type):
        return np.asarray(cells.cast(pa.float64()))
    return _checked_numbers(parsed, origin)


def _found_pair(parsed: Parsed, kind: str) -> tuple[Vector, list[Level]]:
    """The values and levels of a two-valued column whose levels were not declared."""
    values, levels = categories.found_levels(parsed.name, _distinct(parsed))
    if pair := categories.as_absent_or_present(values, levels):
        return pair
    if len(levels) > 2:
        raise TableError(
            f"Column '{parsed.name}' is declared {kind}, but has {len(levels):,} values: {listed(levels)}.",
            column=parsed.name,
        )
    if kind == "asymmetric":
        raise OptionError(
            f"Column '{parsed.name}' is asymmetric, so give its `levels` as [absent, present].",
            column=parsed.name,
            option="columns",
        )
    return values, levels


def _with_found_levels(parsed: Parsed, kind: str) -> Column:
    name = parsed.name
    if kind in _TWO_VALUED:
        return Column(name, kind, "feature", *_found_pair(parsed, kind))
    values, levels = categories.found_levels(name, _distinct(parsed))
    has_words = parsed.is_text and (parsed.numbers is None or parsed.has_odd_cells)
    if kind == "ordinal" and has_words:
        raise OptionError(
            f"Column '{name}' is ordinal, so give its `levels` from low to high. It has {listed(levels)}.",
            column=name,
            option="columns",
        )
    return Column(name, kind, "feature", values, levels)


def _wrong_levels(name: str, kind: str, need: str) -> OptionError:
    return OptionError(f"Column '{name}' is {kind}, so it takes {need}.", column=name, option="columns")


def declared(
    parsed: Parsed, spec: ColumnSpec, allow_unseen: bool = False, origin: Origin | None = None
) -> Column:
    """A feature of the type and levels in `spec`.

    `allow_unseen` is for levels that an earlier table gave: a nominal column may then hold others too.
    """
    name = parsed.name
    kind = spec.type or "nominal"
    origin = origin or _on_its_own(parsed)
    if kind == "numeric":
        if spec.levels is not None:
            raise _wrong_levels(name, kind, "no `levels`")
        return Column(name, kind, "feature", _declared_numbers(parsed, origin))
    if spec.levels is None:
        return _with_found_levels(parsed, kind)
    two_valued = kind in _TWO_VALUED
    if two_valued and len(spec.levels) != 2 and not allow_unseen:
        raise _wrong_levels(name, kind, "two `levels`: [absent, present]")
    are_words = any(isinstance(level, str) for level in spec.levels)
    distinct = categories.distinct_values(parsed.cells) if are_words else _distinct(parsed)
    values = categories.match_levels(
        name, distinct, spec.levels, origin.rows, two_valued, allow_unseen and kind == "nominal"
    )
    return Column(name, kind, "feature", values, spec.levels)
