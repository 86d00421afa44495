"""Numbers written as text, with either decimal mark, digit groups, a currency or a unit."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.kernels.jit import Vector

NOT_AVAILABLE = ["na", "n/a", "#n/a", "nan", "<na>", "null", "#nv", "#n/d"]
# These too mean a missing number, but among words they could be a category.
_NO_NUMBER = pa.array([*NOT_AVAILABLE, "none", "nil", "n.a.", "n/d", "k.a.", "-", "--", "–", "—", "?", "."])

_GAP = "[ \u00a0\u202f\u2009'’]"
_CURRENCY = r"R\$|US\$|[$€£¥₹]|EUR|USD|BRL|GBP|CHF"
_UNIT = "%|[kmc]?m[²³]?|[km]?g|m?[lL]|km/h|kWh?|°[CF]?|min|h|lbs?|years|anos|Jahre"
_AFFIX = (
    rf"^(?P<sign>[-+]?)(?P<before>{_CURRENCY})?{_GAP}?(?P<digits>[-+]?[.,]?\d.*?)"
    rf"{_GAP}?(?P<after>{_CURRENCY}|{_UNIT})?$"
)


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{group}]\d{{3}})+|({_GAP}\d{{3}})+))"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_ANY_NUMBER = "|".join(_PATTERNS.values())
_ONE_NUMBER = re.compile(_ANY_NUMBER, re.ASCII)
_ONE_AFFIXED = re.compile(_AFFIX)


def looks_numeric(text: str) -> bool:
    parts = _ONE_AFFIXED.match(text.strip().replace("−", "-"))
    return bool(parts and _ONE_NUMBER.match(parts["digits"]))


class Digits(NamedTuple):
    """A column that is mostly numbers, with its units removed and null for a missing cell.

    `plain` holds the values under any mark that reads it as it stands, `marks` the decimal marks that some
    cell proves, and `doubtful` a row that reads two ways.
    """

    texts: Any
    plain: dict[str, Vector]
    affix: str
    marks: Counter[str]
    doubtful: int | None


def blank_to_null(texts: Any) -> Any:
    trimmed = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.equal(pc.binary_length(trimmed), 0), None, trimmed)


def _true_count(flags: Any) -> int:
    return int(pc.sum(flags).as_py() or 0)


def _cast(texts: Any) -> Vector | None:
    try:
        pc.cast(texts[:64], pa.float64())  # a failing cast does not stop at the first fault
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]
    except pa.ArrowInvalid:
        return None


def _evidence(texts: Any) -> tuple[Counter[str], int | None]:
    for part in (texts[:200], texts):
        marked = pc.or_(pc.match_substring(part, "."), pc.match_substring(part, ","))
        if not _true_count(marked):
            continue
        point, comma = (pc.match_substring_regex(part, pattern) for pattern in _PATTERNS.values())
        marks = Counter(
            {".": _true_count(pc.and_not(point, comma)), ",": _true_count(pc.and_not(comma, point))}
        )
        if +marks or part is texts:
            row = pc.index(pc.and_(marked, pc.and_(point, comma)), True).as_py()
            return +marks, None if row < 0 else row
    return Counter(), None


def _without_affix(texts: Any) -> tuple[Any, str]:
    """Remove the one currency, or the unit that every number has."""
    texts = pc.replace_substring_regex(pc.replace_substring(texts, "−", "-"), r"^\((.*\d.*)\)$", r"-\1")
    parts = pc.extract_regex(texts, _AFFIX)
    sign, before, digits, after = (pc.struct_field(parts, i) for i in range(4))
    affixes = pc.binary_join_element_wise(before, after, "")
    counts = {item["values"]: item["counts"] for item in pc.value_counts(affixes.drop_null()).to_pylist()}
    affix = max(counts, key=lambda name: counts[name] * (2 if name else 1), default="")
    if not affix or re.fullmatch(_CURRENCY, affix):
        fits = pc.is_in(affixes, pa.array([affix, ""]))
    else:
        # A bare number among percentages or kilograms could be on another scale: make it a stray cell.
        fits, texts = pc.is_in(affixes, pa.array([affix])), pc.binary_join_element_wise("~", texts, "")
    return pc.if_else(fits, pc.binary_join_element_wise(sign, digits, ""), texts), affix


def _plain(texts: Any) -> dict[str, Vector]:
    """The values under a decimal mark, if the column holds nothing but digits and that mark."""
    if (values := _cast(texts)) is not None:
        return {".": values}
    if _cast(pc.replace_substring(texts[:64], ",", ".")) is None or _true_count(
        pc.match_substring(texts, ".")
    ):
        return {}
    values = _cast(pc.replace_substring(texts, ",", "."))
    return {} if values is None else {",": values}


def find_digits(texts: Any, insist: bool) -> Digits | None:
    """The column as numbers in the making, or None if it is mostly words and not `insist`ed on."""
    affix = ""
    if not (plain := _plain(texts)):
        texts = blank_to_null(texts)
        texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), _NO_NUMBER), None, texts)
        if not (plain := _plain(texts)):
            present = texts.drop_null()
            if not insist and not _mostly_numbers(present[:: max(1, len(present) // 2000)]):
                return None
            texts, affix = _without_affix(texts)
    return Digits(texts, plain, affix, *_evidence(texts))


def _mostly_numbers(texts: Any) -> bool:
    if not _true_count(pc.match_substring_regex(texts, r"\d")):
        return False
    parts = pc.extract_regex(pc.replace_substring_regex(texts, r"^[−(]|\)$", ""), _AFFIX)
    numeric = pc.match_substring_regex(pc.struct_field(parts, "digits"), _ANY_NUMBER).fill_null(False)
    numbers, words = (len(pc.unique(texts.filter(flags))) for flags in (numeric, pc.invert(numeric)))
    return 2 * _true_count(numeric) >= len(texts) or numbers > 2 * words


def to_numbers(digits: Digits, mark: str) -> tuple[Vector, Any]:
    """The values under a decimal mark, and the rows that do not read as a number."""
    if mark in digits.plain:
        return digits.plain[mark], np.zeros(0, np.int64)
    fits = pc.match_substring_regex(digits.texts, _PATTERNS[mark])
    bare = pc.replace_substring_regex(digits.texts, f"{_GAP}|[{',' if mark == '.' else '.'}]", "")
    values = pc.cast(pc.if_else(fits, pc.replace_substring(bare, ",", "."), None), pa.float64())
    return values.to_numpy(zero_copy_only=False), np.flatnonzero(pc.invert(fits).fill_null(False))
