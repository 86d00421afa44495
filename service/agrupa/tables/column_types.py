"""One column's type: as declared, or inferred from its name and cells."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.context import warn
from agrupa.errors import OptionError, TableError, listed
from agrupa.schemas.table import ColumnSpec
from agrupa.tables import categories
from agrupa.tables.cells import Parsed
from agrupa.tables.dates import days_since_1970, holds_dates
from agrupa.tables.number_text import blank_to_null
from agrupa.tables.raw import as_text
from agrupa.tables.table import Column

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|identifier|cpf|cnpj)([\W_]|$))|[a-z0-9](ID|Id)$|^(ID|[Ii]d)[A-Z][a-z]"
    r"|(?i:^(cust|customer|client|user|row|order|product|item|patient|subject|student|employee|case|store|"
    r"member|account|person|sample|record|respondent|kunden)id$|^unnamed: \d+$|^__index_level_\d+__$)"
)
# These can also name a quantity, so the values must be all different too.
_MAYBE_ID_NAME = re.compile(
    r"(?i)^(#|n[º°]|index|idx|row|rownames|obs|case|key|c[oó]d(igo|e)?|matr[ií]cula)\.?$"
    r"|(^|[\W_])(no|nr|number|key|code)\.?$|(nummer|nr\.?)$|^c[oó]d(igo)?[\W_]"
)


@lru_cache(maxsize=4096)
def _name_suggests_id(name: str) -> tuple[bool, bool]:
    return bool(_ID_NAME.search(name)), bool(_MAYBE_ID_NAME.search(name))


def _mostly_different(parsed: Parsed) -> bool:
    texts = blank_to_null(parsed.cells).drop_null()
    count, distinct = len(texts), len(pc.unique(pc.utf8_lower(texts)))
    return bool(distinct >= count * (1 if count < 8 else 0.8 if count < 20 else 0.51))


def _is_id_number(parsed: Parsed, unnamed: bool) -> bool:
    surely, maybe = _name_suggests_id(parsed.name)
    if not (surely or maybe or unnamed) or not parsed.is_whole:
        return False
    return surely or unnamed or len(np.unique(np.asarray(parsed.numbers))) == len(parsed.cells)


def _carried(parsed: Parsed, kind: str, role: str = "describe") -> Column:
    return Column(parsed.name, kind, role, np.broadcast_to(np.nan, len(parsed.cells)))


def _distinct(parsed: Parsed) -> categories.Distinct:
    exact = parsed.numbers is None or len(parsed.stray) or parsed.doubtful is not None or parsed.affix
    if exact or not parsed.is_text or parsed.has_leading_zeros or (np.abs(parsed.numbers) >= 2**53).any():  # type: ignore[arg-type]
        return categories.distinct_values(parsed.cells)
    return categories.distinct_values(parsed.numbers)


def _nominal_or_binary(parsed: Parsed) -> Column:
    values, levels = categories.found_levels(parsed.name, _distinct(parsed))
    if pair := categories.as_absent_or_present(values, levels):
        return Column(parsed.name, "binary", "feature", *pair)
    return Column(parsed.name, "nominal", "feature", values, levels)


def _is_yes_or_no(parsed: Parsed) -> bool:
    first = parsed.cells.drop_null()[:4].to_pylist()
    return all(categories.truth(value) is not None for value in first)


def inferred(parsed: Parsed, unnamed: bool, wanted: bool | None) -> Column:
    """`wanted` says whether `features` names it, if given. Role `id` marks a candidate for the id."""
    name, cells, numbers = parsed.name, parsed.cells, parsed.numbers
    if (
        numbers is not None
        and np.isnan(numbers[0])
        and not len(parsed.stray)
        and not wanted
        and np.isnan(numbers).all()
    ):
        warn("empty_column", f"Column '{name}' is empty, and was left out.")
        return _carried(parsed, "text")
    if numbers is not None and not parsed.has_leading_zeros:
        if not wanted and _is_id_number(parsed, unnamed):
            return _carried(parsed, "text", "id")
        if wanted is False and (len(parsed.stray) or parsed.doubtful is not None):
            return _carried(parsed, "text")
        if not (
            len(parsed.stray)
            and parsed.is_text
            and _is_yes_or_no(parsed)
            and _nominal_or_binary(parsed).type == "binary"
        ):
            return Column(name, "numeric", "feature", parsed.checked_numbers())
    elif holds_dates(cells):
        return (
            Column(name, "numeric", "feature", days_since_1970(name, cells))
            if wanted
            else _carried(parsed, "date")
        )
    elif (
        parsed.is_text
        and not wanted
        and (_name_suggests_id(name)[0] or (_mostly_different(parsed) and not _is_yes_or_no(parsed)))
    ):
        return _carried(parsed, "text", "id")
    elif numbers is not None:
        warn("read_as_categories", f"Column '{name}' has leading zeros, so it was read as categories.")
    return _nominal_or_binary(parsed)


def _two_valued(parsed: Parsed, kind: str) -> tuple[Any, Any]:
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


def declared(parsed: Parsed, spec: ColumnSpec, allow_unseen: bool = False) -> Column:
    name, kind = parsed.name, spec.type or "nominal"
    two_valued = kind in ("binary", "asymmetric")
    if spec.levels is not None and (
        kind == "numeric" or (two_valued and len(spec.levels) != 2 and not allow_unseen)
    ):
        need = "no `levels`" if kind == "numeric" else "two `levels`: [absent, present]"
        raise OptionError(f"Column '{name}' is {kind}, so it takes {need}.", column=name, option="columns")
    if kind == "numeric":
        if holds_dates(parsed.cells):
            return Column(name, kind, "feature", days_since_1970(name, parsed.cells))
        if not isinstance(parsed.cells, np.ndarray) and pa.types.is_boolean(parsed.cells.type):
            return Column(
                name, kind, "feature", parsed.cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            )
        return Column(name, kind, "feature", parsed.checked_numbers())
    if spec.levels is not None:
        are_words = any(isinstance(level, str) for level in spec.levels)
        distinct = categories.distinct_values(parsed.cells) if are_words else _distinct(parsed)
        values = categories.match_levels(
            name, distinct, spec.levels, two_valued, allow_unseen and kind == "nominal"
        )
        return Column(name, kind, "feature", values, spec.levels)
    if two_valued:
        return Column(name, kind, "feature", *_two_valued(parsed, kind))
    values, levels = categories.found_levels(name, _distinct(parsed))
    if kind == "ordinal" and parsed.is_text and (parsed.numbers is None or len(parsed.stray)):
        raise OptionError(
            f"Column '{name}' is ordinal, so give its `levels` from low to high. It has {listed(levels)}.",
            column=name,
            option="columns",
        )
    return Column(name, kind, "feature", values, levels)


def row_names(parsed: Parsed) -> Any:
    """An id column as an integer array or a list. Text stays as it was typed, unless it is plain integers."""
    cells = parsed.cells
    if isinstance(cells, np.ndarray):
        if (np.abs(cells) < 2**53).all() and parsed.is_whole:
            return cells.astype(np.int64)
        return [None if value != value else as_text(value) for value in cells.tolist()]
    if not pa.types.is_integer(cells.type):
        cells = blank_to_null(cells.cast(pa.string()))
        if (
            cells.null_count
            or not parsed.is_whole
            or not pc.all(pc.match_substring_regex(cells, r"^(0|[1-9]\d{0,14})$")).as_py()
        ):
            return cells.to_pylist()
        cells = cells.cast(pa.int64())
    return cells.to_pylist() if cells.null_count else cells.to_numpy().copy()
