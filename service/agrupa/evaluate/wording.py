"""Numbers as people read them."""

import math
from collections.abc import Sequence

_DIGITS = 3
_MOST_DIGITS = 12
# Smaller numbers get no separator, so that a year reads as one.
_SEPARATED_FROM = 10_000
_PLAIN_RANGE = (1e-5, 1e15)


def _first_digit(value: float) -> int:
    return math.floor(math.log10(value))


def in_words(values: Sequence[float | None]) -> list[str]:
    """Numbers that are to be compared: with three digits, or enough to show two of their range. A dash for none."""
    known = [value for value in values if value is not None and math.isfinite(value)]
    largest = max(map(abs, known), default=0) or 1.0
    digits = _DIGITS
    if spread := max(known, default=0) - min(known, default=0):
        digits = min(max(digits, _first_digit(largest) - _first_digit(spread) + 2), _MOST_DIGITS)
    if not _PLAIN_RANGE[0] <= largest < _PLAIN_RANGE[1]:
        form = f".{digits}g"
    else:
        separator = "," if largest >= _SEPARATED_FROM else ""
        form = f"z{separator}.{max(digits - 1 - _first_digit(largest), 0)}f"
    return [format(value, form) if value in known and value is not None else "–" for value in values]


def share_in_words(share: float | None) -> str:
    """A whole percentage. Only none is 0%, and only all is 100%."""
    if share is None or math.isnan(share):
        return "–"
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"
