"""Numbers written as text, with either decimal mark, digit groups, a currency or a unit."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.kernels.jit import Indices, Vector

NOT_AVAILABLE = ["na", "n/a", "#n/a", "nan", "<na>", "null", "#nv", "#n/d"]
# These too mean a missing number, but among words they could be a category.
_NO_NUMBER = pa.array([*NOT_AVAILABLE, "none", "nil", "n.a.", "n/d", "k.a.", "-", "--", "–", "—", "?", "."])

# The spaces and apostrophes that separate groups of digits.
_GAP = "[ \u00a0\u202f\u2009'’]"
# With each decimal mark, the other separates thousands.
_THOUSANDS_MARK = {".": ",", ",": "."}
_CURRENCY = r"R\$|US\$|[$€£¥₹]|EUR|USD|BRL|GBP|CHF"
_UNIT = "%|[kmc]?m[²³]?|[km]?g|m?[lL]|km/h|kWh?|°[CF]?|min|h|lbs?|years|anos|Jahre"
_AFFIX = (
    rf"^(?P<sign>[-+]?)(?P<before>{_CURRENCY})?{_GAP}?(?P<digits>[-+]?[.,]?\d.*?)"
    rf"{_GAP}?(?P<after>{_CURRENCY}|{_UNIT})?$"
)

# A failing cast does not stop at the first fault, so it is tried on this many cells first.
_TRIAL_CELLS = 64
# This many cells nearly always prove the decimal mark, which spares a search of the rest.
_EVIDENCE_CELLS = 200
# About this many cells, evenly spaced, decide between numbers and words.
_SAMPLE_CELLS = 2000


def _number_pattern(decimal: str) -> str:
    thousands = _THOUSANDS_MARK[decimal]
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{thousands}]\d{{3}})+|({_GAP}\d{{3}})+))"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


_NUMBER_WITH = {mark: _number_pattern(mark) for mark in ".,"}
_ANY_NUMBER = "|".join(_NUMBER_WITH.values())
_ONE_NUMBER = re.compile(_ANY_NUMBER, re.ASCII)
_ONE_AFFIXED = re.compile(_AFFIX)


def looks_numeric(text: str) -> bool:
    """Whether one cell is a number, under either decimal mark and with any currency or unit."""
    parts = _ONE_AFFIXED.match(text.strip().replace("−", "-"))
    return bool(parts and _ONE_NUMBER.match(parts["digits"]))


class Digits(NamedTuple):
    """A column that is mostly numbers, before its decimal mark is settled."""

    # The cells without their currency or unit, and null for a missing one.
    texts: Any
    # The values under a decimal mark, if the column holds nothing but digits and that mark.
    plain: dict[str, Vector]
    affix: str
    # How many cells prove each decimal mark.
    marks: Counter[str]
    # The position of a cell that reads two ways.
    doubtful: int | None


def blank_to_null(texts: Any) -> Any:
    """Arrow strings without the spaces around them, and null where nothing is left."""
    trimmed = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.equal(pc.binary_length(trimmed), 0), None, trimmed)


def true_count(flags: Any) -> int:
    """How many of an Arrow array's booleans are true."""
    return int(pc.sum(flags).as_py() or 0)


def _cast(texts: Any) -> Vector | None:
    try:
        pc.cast(texts[:_TRIAL_CELLS], pa.float64())
        return np.asarray(pc.cast(texts, pa.float64()))
    except pa.ArrowInvalid:
        return None


def _evidence(texts: Any) -> tuple[Counter[str], int | None]:
    """How many cells prove each decimal mark, and the position of the first that reads two ways."""
    has_mark = pc.or_(pc.match_substring(texts, "."), pc.match_substring(texts, ","))
    if not true_count(has_mark):
        return Counter(), None
    fits_point = pc.match_substring_regex(texts, _NUMBER_WITH["."])
    fits_comma = pc.match_substring_regex(texts, _NUMBER_WITH[","])
    marks: Counter[str] = Counter()
    if points := true_count(pc.and_not(fits_point, fits_comma)):
        marks["."] = points
    if commas := true_count(pc.and_not(fits_comma, fits_point)):
        marks[","] = commas
    doubtful = pc.index(pc.and_(has_mark, pc.and_(fits_point, fits_comma)), True).as_py()
    return marks, None if doubtful < 0 else doubtful


def _usual_affix(affixes: Any) -> str:
    """The commonest currency or unit, or "" if bare numbers are more than twice as common."""
    votes = {}
    for entry in pc.value_counts(affixes.drop_null()).to_pylist():
        affix = entry["values"]
        votes[affix] = 2 * entry["counts"] if affix else entry["counts"]
    return str(max(votes, key=votes.__getitem__, default=""))


def _without_affix(texts: Any) -> tuple[Any, str]:
    """The cells without their one currency, or the unit that every number has; and that affix."""
    texts = pc.replace_substring(texts, "−", "-")
    # Accountants write -5 as (5).
    texts = pc.replace_substring_regex(texts, r"^\((.*\d.*)\)$", r"-\1")
    sign, before, digits, after = pc.extract_regex(texts, _AFFIX).flatten()
    affixes = pc.binary_join_element_wise(before, after, "")
    affix = _usual_affix(affixes)
    if not affix or re.fullmatch(_CURRENCY, affix):
        fits = pc.is_in(affixes, pa.array([affix, ""]))
    else:
        # A bare number among percentages or kilograms could be on another scale: spoil it, to make it stray.
        fits = pc.is_in(affixes, pa.array([affix]))
        texts = pc.binary_join_element_wise("~", texts, "")
    return pc.if_else(fits, pc.binary_join_element_wise(sign, digits, ""), texts), affix


def _plain(texts: Any) -> dict[str, Vector]:
    """The values under a decimal mark, if the column holds nothing but digits and that mark."""
    if (values := _cast(texts)) is not None:
        return {".": values}
    if _cast(pc.replace_substring(texts[:_TRIAL_CELLS], ",", ".")) is None:
        return {}
    if true_count(pc.match_substring(texts, ".")):
        return {}
    values = _cast(pc.replace_substring(texts, ",", "."))
    return {} if values is None else {",": values}


def _is_mostly_numbers(texts: Any) -> bool:
    """By the count of cells, or of distinct values: one word may fill most of a column of numbers."""
    present = texts.drop_null()
    sample = present[:: max(1, len(present) // _SAMPLE_CELLS)]
    if not true_count(pc.match_substring_regex(sample, r"\d")):
        return False
    parts = pc.extract_regex(pc.replace_substring_regex(sample, r"^[−(]|\)$", ""), _AFFIX)
    is_number = pc.match_substring_regex(pc.struct_field(parts, "digits"), _ANY_NUMBER).fill_null(False)
    distinct_numbers = len(pc.unique(sample.filter(is_number)))
    distinct_words = len(pc.unique(sample.filter(pc.invert(is_number))))
    return 2 * true_count(is_number) >= len(sample) or distinct_numbers > 2 * distinct_words


def find_digits(texts: Any, insist: bool) -> Digits | None:
    """The column as numbers in the making, or None if it is mostly words and not `insist`ed on."""
    # Each cleaning costs a pass over the column, so it is done only if the column is not plain without it.
    plain = _plain(texts)
    if not plain:
        texts = blank_to_null(texts)
        texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), _NO_NUMBER), None, texts)
        plain = _plain(texts)
    affix = ""
    if not plain:
        if not insist and not _is_mostly_numbers(texts):
            return None
        texts, affix = _without_affix(texts)
    marks, doubtful = _evidence(texts[:_EVIDENCE_CELLS])
    if not marks:
        marks, doubtful = _evidence(texts)
    return Digits(texts, plain, affix, marks, doubtful)


def to_numbers(digits: Digits, mark: str) -> tuple[Vector, Indices]:
    """The values under a decimal mark, and the positions of the cells that do not read as a number."""
    if mark in digits.plain:
        return digits.plain[mark], np.zeros(0, np.int64)
    fits = pc.match_substring_regex(digits.texts, _NUMBER_WITH[mark])
    ungrouped = pc.replace_substring_regex(digits.texts, f"{_GAP}|[{_THOUSANDS_MARK[mark]}]", "")
    values = pc.cast(pc.if_else(fits, pc.replace_substring(ungrouped, ",", "."), None), pa.float64())
    return values.to_numpy(zero_copy_only=False), np.flatnonzero(pc.invert(fits).fill_null(False))
