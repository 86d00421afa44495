"""Numbers written as text, with either decimal mark, digit groups, a currency or a unit."""

import re
from collections import Counter
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.kernels.jit import Indices, Vector
from agrupa.tables.scale_points import without_labels

# What programs write for a missing cell, in lower case. SPSS writes #NULL!, and MySQL \N.
_USUAL_GAPS = ["na", "n/a", "#n/a", "nan", "<na>", "null", "#nv", "#n/d", "#null!", "\\n"]
# A spreadsheet's failed formulas, in English, German, Portuguese, Spanish and French.
_FORMULA_ERRORS = [
    "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#wert!", "#bezug!", "#zahl!", "#valor!", "#núm!", "#nome?",
    "#nulo!", "#¡div/0!", "#¡valor!", "#¡ref!", "#¡num!", "#¡nulo!", "#valeur!", "#nombre!", "#nom?", "#nul!",
]  # fmt: skip
NOT_AVAILABLE = [*_USUAL_GAPS, *_FORMULA_ERRORS]
# Statistics offices print a dash for zero as well as for a gap.
DASHES = ["-", "--", "---", "–", "—", "−"]
# These too mean a missing number, but among words they could be a category. Eurostat writes a colon, the World
# Bank two dots, and Stata and SAS a dot and a letter.
NO_NUMBER = [
    *NOT_AVAILABLE, *DASHES, "none", "nil", "n.a.", "n/d", "n.d.", "k.a.", "?", ".", "..", "...", "…", ":",
    *(f".{letter}" for letter in ascii_lowercase),
]  # fmt: skip
_NO_NUMBER = pa.array(NO_NUMBER)
_NOT_WORDS = {*NO_NUMBER, "inf", "infinity"}
# Python looks at this many cells in the time that Arrow takes to compile one pattern.
_FEW_CELLS = 200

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

# The accounting format shows zero as a dash after the currency (group 2) or before it (group 3).
_ACCOUNTING_ZERO = rf"^(({_CURRENCY}){_GAP}*[-–—]|[-–—]{_GAP}*({_CURRENCY}))$"
# A number, or Eurostat's colon, with a note such as "7.9 e", "12*", "3.1 (p)" or "<0.5".
_FLAG = r"( +[a-z]{1,3}| *[*†‡]+| *[(\[][a-z0-9][)\]])"
_FLAGGED = rf"^([-+−]?\d[\d.,]*{_FLAG}|:{_FLAG}|[<>≤≥~≈] ?-?\d+[.,]\d+)$"
# A sign counts only if it does not join the number to a word, as in "B-12".
_BEFORE_NUMBER = r"(?:(?:\D*[^\pL\d])??(?P<sign>-)|\D*?)"
_ONLY_NUMBER = rf"^{_BEFORE_NUMBER}(?P<digits>(?:\B[.,])?\d+(?:(?:[.,]|{_GAP})\d+)*(?:[eE][-+]?\d+)?)\D*$"
# Chinese and Japanese keyboards type these.
_WIDE_DIGITS = "[０-９]"

# A failing cast does not stop at the first fault, so it is tried on this many cells first.
_TRIAL_CELLS = 64
# This many cells nearly always prove the decimal mark, which spares a search of the rest.
_EVIDENCE_CELLS = 200
# About this many cells, evenly spaced, decide between numbers and words.
_SAMPLE_CELLS = 2000
# The start of a long note tells as much as all of it.
_SAMPLE_CHARACTERS = 200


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
    parts = _ONE_AFFIXED.match(" ".join(text.split()).replace("−", "-"))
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
    # The signs that were read as missing cells, apart from the usual ones such as NA.
    gap_signs: list[str]
    # The positions of the cells that a number was picked out of.
    salvaged: Indices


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
    # Accountants write -5 as (5), and their currency stands apart from the number.
    texts = pc.replace_substring_regex(texts, rf"^({_CURRENCY})?{_GAP}*\((.*\d.*)\)$", r"-\1\2")
    texts = pc.replace_substring_regex(texts, " {2,}", " ")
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


def _sample(texts: Any) -> Any:
    present = texts.drop_null()
    return pc.utf8_slice_codeunits(present[:: max(1, len(present) // _SAMPLE_CELLS)], 0, _SAMPLE_CHARACTERS)


def _has_any(texts: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _is_mostly_numbers(sample: Any) -> bool:
    """By the count of cells, or of distinct values: one word may fill most of a column of numbers."""
    parts = pc.extract_regex(pc.replace_substring_regex(sample, r"^−|[()]|  +", ""), _AFFIX)
    is_number = pc.match_substring_regex(pc.struct_field(parts, "digits"), _ANY_NUMBER).fill_null(False)
    is_number = pc.or_(is_number, pc.match_substring_regex(sample, _FLAGGED))
    distinct_numbers = len(pc.unique(sample.filter(is_number)))
    distinct_words = len(pc.unique(sample.filter(pc.invert(is_number))))
    return 2 * true_count(is_number) >= len(sample) or distinct_numbers > 2 * distinct_words


def _without_gaps(texts: Any) -> tuple[Any, list[str]]:
    """The cells, trimmed, with null for each that means no number; and the unusual signs among those."""
    texts = blank_to_null(texts)
    is_gap = pc.is_in(pc.utf8_lower(texts), _NO_NUMBER)
    signs = [sign for sign in pc.unique(texts.filter(is_gap)).to_pylist() if sign.lower() not in _USUAL_GAPS]
    return pc.if_else(is_gap, None, texts), signs


def _respelled(texts: Any, insist: bool) -> Any:
    """The cells, with plain digits for those that stand for a number in another way."""
    if _has_any(texts, _WIDE_DIGITS):
        texts = pc.utf8_normalize(texts, "NFKC")
    return without_labels(pc.replace_substring_regex(texts, _ACCOUNTING_ZERO, r"\20\3"), insist)


def _is_mostly_words(texts: Any) -> bool:
    """Judged by a sample of the cells that are no gaps. Only if gaps are most of the column is all of it read."""
    sample, _ = _without_gaps(_sample(texts))
    if 2 * sample.null_count > len(sample):
        sample = _sample(_without_gaps(texts)[0])
    if _plain(sample):
        return False
    if not _has_any(sample, rf"\d|{_WIDE_DIGITS}|{_ACCOUNTING_ZERO}"):
        return True
    return not _is_mostly_numbers(_respelled(sample.drop_null(), insist=False))


def _are_plain_words(texts: list[str | None]) -> bool:
    """Whether there are some, and each is letters that spell neither a number nor a gap."""
    words = [text.strip().lower() for text in texts if text is not None]
    return bool(words) and all(word.replace(" ", "").isalpha() and word not in _NOT_WORDS for word in words)


def _only_numbers(texts: Any) -> tuple[Any, Indices]:
    """The cells, each as the one number in it if it has one; and the positions of those that this changed."""
    sign, digits = pc.extract_regex(texts, _ONLY_NUMBER).flatten()
    is_changed = pc.and_not(digits.is_valid(), pc.match_substring_regex(texts, _ANY_NUMBER))
    numbers = pc.if_else(is_changed, pc.binary_join_element_wise(sign, digits, ""), texts)
    return numbers, np.flatnonzero(is_changed.fill_null(False))


def find_digits(texts: Any, insist: bool, salvages: bool = False) -> Digits | None:
    """The column as numbers in the making, or None if it is mostly words and not `insist`ed on.

    With `salvages`, a cell that holds one number among other signs is that number.
    """
    if not insist and len(texts) <= _FEW_CELLS and _are_plain_words(texts.to_pylist()):
        return None
    # Each cleaning costs a pass over the column, so it is done only if the column is not plain without it.
    plain = _plain(texts)
    gap_signs: list[str] = []
    if not plain and not insist and _is_mostly_words(texts):
        return None
    if not plain:
        texts, gap_signs = _without_gaps(texts)
        plain = _plain(texts)
    affix = ""
    salvaged = np.zeros(0, np.int64)
    if not plain:
        texts = _respelled(texts, insist)
        texts, affix = _without_affix(texts)
        if salvages:
            texts, salvaged = _only_numbers(texts)
    marks, doubtful = _evidence(texts[:_EVIDENCE_CELLS])
    if not marks:
        marks, doubtful = _evidence(texts)
    return Digits(texts, plain, affix, marks, doubtful, gap_signs, salvaged)


def to_numbers(digits: Digits, mark: str) -> tuple[Vector, Indices]:
    """The values under a decimal mark, and the positions of the cells that do not read as a number."""
    if mark in digits.plain:
        return digits.plain[mark], np.zeros(0, np.int64)
    fits = pc.match_substring_regex(digits.texts, _NUMBER_WITH[mark])
    ungrouped = pc.replace_substring_regex(digits.texts, f"{_GAP}|[{_THOUSANDS_MARK[mark]}]", "")
    values = pc.cast(pc.if_else(fits, pc.replace_substring(ungrouped, ",", "."), None), pa.float64())
    return values.to_numpy(zero_copy_only=False), np.flatnonzero(pc.invert(fits).fill_null(False))
