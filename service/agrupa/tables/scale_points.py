"""Rating scales whose points are numbers, some with a label, as in 1 - Not at all, 2, 3, 4, 5 - Very much."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_POINT = r"[-+]?\d{1,3}"
_LABEL = r"[^\W\d_]\D+"
_BARE = re.compile(_POINT, re.ASCII)
_LABELLED = (
    re.compile(rf"({_POINT})(?:\s*[-–—=:.)(]\s*|\s*\n){_LABEL}"),
    # With only a space between them, a capital tells a label from a unit.
    re.compile(rf"({_POINT}) +(?=[A-Z][a-z]){_LABEL}"),
    re.compile(rf"(?={_LABEL})\D+?(?:\s*\(|\s*\n|\s+[-–=]\s+)({_POINT})\)?"),
)
# Such a point is a code, and no place on the scale.
_NO_ANSWER = re.compile(
    r"(?i)(don.?t|do not) know|\bn/?a\b|\bdk\b|not applicable|no (answer|opinion|response)|not sure|unsure|refus"
    r"|prefer not|missing|n[ãa]o se(i| aplica)|n[ãa]o sabe|no sabe|wei(ß|ss) nicht|keine angabe|ne sai[st] pas"
)
# Scales start and end at these. Any other labelled point needs a neighbour, or it may be a code such as 99.
_USUAL_ENDS = {0, 1, 5, 7, 10, 100}
# A scale from 0 to 100 has no more spellings than this.
_MOST_POINTS = 128


def _labelled_point(text: str) -> int | None:
    if _NO_ANSWER.search(text):
        return None
    return next((int(found[1]) for pattern in _LABELLED if (found := pattern.fullmatch(text))), None)


def without_labels(texts: Any, is_declared: bool) -> Any:
    """The cells, with each labelled point as its number.

    Unless the column `is_declared` numeric, some points must be bare: "1 - North" and "2 - South" are categories.
    """
    spellings = pc.unique(texts).drop_null()
    if len(spellings) > _MOST_POINTS:
        return texts
    words = spellings.to_pylist()
    bare = {int(word) for word in words if _BARE.fullmatch(word)}
    labelled = {word: point for word in words if (point := _labelled_point(word)) is not None}
    if not labelled:
        return texts
    points = bare | set(labelled.values())
    if not is_declared:
        # Two labels for one number are two things, as "1 - Ann" and "1 - Bo" are.
        labels = {"".join(word.casefold().split()) for word in labelled}
        if not bare or len(labels) > len(set(labelled.values())):
            return texts
        labelled = {
            word: point
            for word, point in labelled.items()
            if point in _USUAL_ENDS or not points.isdisjoint((point - 1, point + 1, -point))
        }
    plain = pa.array([str(labelled.get(word, word)) for word in words])
    return plain.take(pc.index_in(texts, spellings))
