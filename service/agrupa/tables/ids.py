"""Row ids: which column could hold them, and their values."""

import math
import re
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.kernels.jit import Vector
from agrupa.tables.categories import starts_with_yes_or_no
from agrupa.tables.cells import Parsed
from agrupa.tables.dates import holds_dates
from agrupa.tables.number_text import blank_to_null
from agrupa.tables.raw import EXACT_INTEGERS, Cells, as_arrow, as_text
from agrupa.tables.rows import Rows

_ID_NAME = re.compile(
    # A word of its own: "id", "customer id", "user_uuid".
    r"(?i:(^|[\W_])(id|uuid|guid|identifier|cpf|cnpj)([\W_]|$))"
    # Camel case: "CustomerID", "idCliente".
    r"|[a-z0-9](ID|Id)$|^(ID|[Ii]d)[A-Z][a-z]"
    # Run together, where "paid" and "grid" must not match.
    r"|(?i:^(cust|customer|client|user|row|order|product|item|patient|subject|student|employee|case|store|"
    r"member|account|person|sample|record|respondent|kunden)id$)"
    # What pandas calls an index that has no name.
    r"|(?i:^__index_level_\d+__$)"
)
# What pandas writes over a column that it has read with an empty header.
_NO_NAME = re.compile(r"(?i)(unnamed: \d+(\.\d+)?)?")
# These can also name a quantity, so the values must be all different too.
_MAYBE_ID_NAME = re.compile(
    r"(?i)^(#|n[º°]|index|idx|row|rownames|obs|case|key|c[oó]d(igo|e)?|matr[ií]cula)\.?$"
    r"|(^|[\W_])(no|nr|number|key|code)\.?$|(nummer|nr\.?)$|^c[oó]d(igo)?[\W_]"
)
# From this many cells on, this share must differ. The shorter a column, the less its categories repeat.
_DISTINCT_SHARES = ((20, 0.51), (8, 0.8), (0, 1.0))
# No leading zero, and few enough digits for a client that reads JSON numbers as floats.
_PLAIN_INTEGER = r"^(0|[1-9]\d{0,14})$"


@lru_cache(maxsize=4096)
def _name_suggests_id(name: str) -> tuple[bool, bool]:
    """Surely, and maybe. Cached, since wide tables repeat the same thousands of names."""
    return bool(_ID_NAME.search(name)), bool(_MAYBE_ID_NAME.search(name))


def _mostly_different(cells: Cells) -> bool:
    texts = pc.utf8_lower(blank_to_null(cells).drop_null())
    share = next(share for least, share in _DISTINCT_SHARES if len(texts) >= least)
    needed = math.ceil(share * len(texts))
    # Where all differ, as ids do, the first cells are enough.
    return len(pc.unique(texts[:needed])) == needed or len(pc.unique(texts)) >= needed


def is_unnamed(header: str) -> bool:
    """Whether a header is empty, or stands for one that was."""
    return bool(_NO_NAME.fullmatch(header))


@lru_cache(maxsize=4096)
def may_head_ids(header: str) -> bool:
    """Whether whole numbers under this header could be taken for ids."""
    return is_unnamed(header) or any(_name_suggests_id(header))


def _are_mostly_distinct(numbers: Vector) -> bool:
    known = numbers[~np.isnan(numbers)]
    return 2 * len(np.unique(known)) > len(known)


def _could_be_index(numbers: Vector) -> bool:
    """A data frame's index may repeat: it counts again after each part, or its rows are grouped by it."""
    steps = np.diff(numbers)
    mostly_counts = bool(2 * np.count_nonzero(steps == 1) > len(steps))
    return mostly_counts or not (steps < 0).any() or _are_mostly_distinct(numbers)


def could_be_id(parsed: Parsed, is_leading_unnamed: bool = False) -> bool:
    """Whether a column seems to name the rows. R and pandas put row names first, under an empty header."""
    surely, maybe = _name_suggests_id(parsed.name)
    if parsed.numbers is None or parsed.has_leading_zeros:
        if not parsed.is_text or holds_dates(parsed.cells):
            return False
        return surely or (_mostly_different(parsed.cells) and not starts_with_yes_or_no(parsed.cells))
    if not (surely or maybe or is_leading_unnamed) or not parsed.is_whole or parsed.is_empty:
        return False
    if is_leading_unnamed:
        return _could_be_index(parsed.numbers)
    return surely or len(np.unique(parsed.numbers)) == len(parsed.cells)


def holds_notes(parsed: Parsed, unnamed: bool) -> bool:
    """Whether a column has only a remark here and there: text that differs or, with no header, a side calculation."""
    if parsed.numbers is None:
        return parsed.is_mostly_empty and could_be_id(parsed)
    if unnamed and not parsed.is_empty and parsed.is_mostly_empty:
        return _are_mostly_distinct(parsed.numbers)
    return could_be_id(parsed) and parsed.is_mostly_empty


def _as_texts(cells: Cells) -> list[str | None]:
    if isinstance(cells, np.ndarray):
        # Only NaN differs from itself.
        return [None if value != value else as_text(value) for value in cells.tolist()]
    return list(blank_to_null(cells.cast(pa.string())).to_pylist())


def row_names(parsed: Parsed) -> Any:
    """An id column as an integer array or a list. Text stays as it was typed, unless it is plain integers."""
    cells = parsed.cells
    if isinstance(cells, np.ndarray):
        if (np.abs(cells) >= EXACT_INTEGERS).any() or not parsed.is_whole:
            return _as_texts(cells)
        cells = as_arrow(cells).cast(pa.int64())
    if not pa.types.is_integer(cells.type):
        texts = blank_to_null(cells.cast(pa.string()))
        is_whole = not texts.null_count and parsed.is_whole
        if not is_whole or not pc.all(pc.match_substring_regex(texts, _PLAIN_INTEGER)).as_py():
            return texts.to_pylist()
        cells = texts.cast(pa.int64())
    if cells.null_count:
        return cells.to_pylist()
    # A view would keep the whole body alive.
    return cells.to_numpy().copy()


def sent_row_names(kept: Parsed, sent: Cells, rows: Rows) -> Any:
    """An id for every row that was sent, from a column as parsed for the `kept` rows, and as `sent`.

    The kept rows alone decide between integers and text, so "Total" may stand among integers.
    """
    if rows.kept is None:
        return row_names(kept)
    if not isinstance(sent, np.ndarray) and pa.types.is_integer(sent.type):
        return row_names(Parsed(kept.name, sent))
    kept_ids = row_names(kept)
    ids = np.full(rows.sent, None)
    ids[rows.kept] = kept_ids
    dropped = np.delete(np.arange(rows.sent), rows.kept)
    are_integers = isinstance(kept_ids, np.ndarray)
    for place, text in zip(dropped, _as_texts(sent.take(dropped)), strict=True):
        if are_integers and text and re.match(_PLAIN_INTEGER, text, re.ASCII):
            ids[place] = int(text)
        else:
            ids[place] = text
    return ids.tolist()
