"""The order of the English words that rating scales use, such as "strongly disagree" or "often"."""

from collections.abc import Sequence

from agrupa.tables.categories import folded
from agrupa.tables.table import Level

_AMOUNTS = (
    ("never", "almost never", "rarely", "seldom", "occasionally", "sometimes", "often", "frequently", "usually",
     "very often", "almost always", "always"),
    ("terrible", "very poor", "very bad", "poor", "bad", "fair", "average", "ok", "good", "very good", "excellent"),
    ("none", "very low", "low", "medium", "moderate", "high", "very high"),
    ("not at all", "a little", "slightly", "somewhat", "moderately", "quite a bit", "very", "extremely"),
)  # fmt: skip
_POLES = (
    ("disagree", "agree"),
    ("dissatisfied", "satisfied"),
    ("unsatisfied", "satisfied"),
    ("unlikely", "likely"),
    ("unimportant", "important"),
    ("unhappy", "happy"),
)
# From the mildest on.
_DEGREES = ("slightly ", "somewhat ", "", "very ", "strongly ", "completely ", "extremely ")


def _two_sided(low: str, high: str) -> tuple[str, ...]:
    middle = ("neutral", "undecided", "neither", f"neither {high} nor {low}", f"neither {low} nor {high}")
    return (
        *(degree + low for degree in reversed(_DEGREES)),
        *middle,
        *(degree + high for degree in _DEGREES),
    )


_SCALES = (*_AMOUNTS, *(_two_sided(*poles) for poles in _POLES))


def in_rating_order(levels: Sequence[Level]) -> list[Level] | None:
    """Three or more levels from low to high, if all are words of one scale."""
    words = {level: folded(level).replace("_", " ") for level in levels}
    for scale in _SCALES:
        if len(words) > 2 and all(word in scale for word in words.values()):
            return sorted(levels, key=lambda level: scale.index(words[level]))
    return None
