"""Categories: a column's distinct values, and the levels that they stand for."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agrupa.context import warn
from agrupa.errors import OptionError, TableError, listed, quoted
from agrupa.kernels.jit import Indices, Vector
from agrupa.tables.number_text import NOT_AVAILABLE
from agrupa.tables.raw import Cells, as_text
from agrupa.tables.table import Level

_NO = {"no", "n", "false", "f", "não", "nao", "falso", "nein", "falsch", "non", "faux"}
_YES = {"yes", "y", "true", "t", "sim", "s", "verdadeiro", "ja", "j", "wahr", "oui", "vrai", "sí", "si"}


def folded(value: Any) -> str:
    """What is left of a spelling when case, spacing and Unicode form are set aside."""
    return unicodedata.normalize("NFC", " ".join(as_text(value).split()).casefold())


def truth(value: Level) -> bool | None:
    key = folded(value)
    return True if key in _YES or key == "1" else False if key in _NO or key == "0" else None


class Distinct(NamedTuple):
    """`codes` index `values`, and are -1 for a missing cell."""

    codes: Indices
    values: list[Level]

    def mapped(self, positions: Sequence[float]) -> Vector:
        return np.array([*positions, np.nan], float)[self.codes]

    def first_row(self, value: int) -> int:
        return int((self.codes == value).argmax())


def distinct_values(cells: Cells) -> Distinct:
    array = (
        pa.array(cells + 0.0, from_pandas=False, mask=np.isnan(cells))
        if isinstance(cells, np.ndarray)
        else cells
    )
    if pa.types.is_temporal(array.type):
        array = array.cast(pa.string())
    encoded = array.dictionary_encode()
    values = [
        int(v) if isinstance(v, float) and v.is_integer() and abs(v) < 2**53 else v
        for v in encoded.dictionary.to_pylist()
    ]
    return Distinct(encoded.indices.fill_null(-1).to_numpy().astype(np.int64), values)


def sorted_levels(distinct: Distinct) -> tuple[Vector, list[Level]]:
    """Every distinct value is a level."""
    levels = sorted(
        distinct.values, key=lambda value: (folded(value), value) if isinstance(value, str) else value
    )
    position = {level: place for place, level in enumerate(levels)}
    return distinct.mapped([position[value] for value in distinct.values]), levels


def _missing_spellings(name: str, keys: set[str], values: list[Level]) -> set[str]:
    markers = keys.intersection(NOT_AVAILABLE)
    others = [str(value).strip() for value in values if folded(value) not in ("", *markers)]
    # Beside EU and APAC, NA is a region.
    if len(others) > 1 and all(
        text.isupper() and 2 <= len(text) <= 5 and truth(text) is None for text in others
    ):
        markers.discard("na")
    if markers:
        warn(
            "read_as_missing",
            f"In column '{name}', {listed(sorted(markers))} was read as a missing cell. If it is a category, "
            "declare it in `levels`.",
        )
    return {"", *markers}


def _warn_of_spellings(name: str, spellings: Sequence[list[Level]]) -> None:
    if merged := [group for group in spellings if len(group) > 1]:
        warn(
            "levels_merged",
            f"In column '{name}', spellings such as {listed(merged[0])} were read as one level. To keep them "
            "apart, declare them in `levels`.",
        )


def found_levels(name: str, distinct: Distinct) -> tuple[Vector, list[Level]]:
    """Levels from the values themselves, sorted. Spellings that fold alike are one level."""
    if not distinct.values or not isinstance(distinct.values[0], str):
        return sorted_levels(distinct)
    keys = [folded(value) for value in distinct.values]
    missing = _missing_spellings(name, set(keys), distinct.values)
    spellings: dict[str, list[Level]] = {key: [] for key in sorted(set(keys) - missing)}
    for key, value in zip(keys, distinct.values, strict=True):
        spellings.get(key, []).append(value)
    _warn_of_spellings(name, list(spellings.values()))
    position = {key: place for place, key in enumerate(spellings)}
    levels: list[Level] = [
        unicodedata.normalize("NFC", str(group[0]).strip()) for group in spellings.values()
    ]
    return distinct.mapped([position.get(key, np.nan) for key in keys]), levels


def as_absent_or_present(values: Vector, levels: list[Level]) -> tuple[Vector, list[Level]] | None:
    """If the levels are all words for no and yes: 0 and 1, and the two levels."""
    truths = [truth(level) for level in levels[:20]]
    lone_letter = len(levels) == 1 and len(str(levels[0])) == 1 and str(levels[0]).isalpha()
    if not levels or None in truths or lone_letter or (len(set(truths)) == 1 < len(levels)):
        return None
    names: dict[bool | None, Level] = {False: False, True: True} | dict(
        zip(truths[::-1], levels[::-1], strict=True)
    )
    codes = Distinct(np.nan_to_num(values, nan=-1).astype(np.int64), levels)
    return codes.mapped([float(bool(flag)) for flag in truths]), [names[False], names[True]]


def _number(value: Level) -> float | None:
    try:
        return float(as_text(value).replace(",", "."))
    except ValueError:
        return None


def match_levels(
    name: str, distinct: Distinct, levels: Sequence[Level], two_valued: bool, allow_unseen: bool
) -> Vector:
    """Positions in declared `levels`. With `allow_unseen`, any other value gets the position after the last."""
    if len({as_text(level) for level in levels}) < len(levels):
        raise OptionError(f"The `levels` of column '{name}' repeat a value.", column=name, option="columns")
    lookups: list[tuple[Any, dict[Any, int | None]]] = []
    for key in (as_text, lambda value: as_text(value).strip(), folded, _number, *[truth] * two_valued):
        places: dict[Any, int | None] = {}
        for place, level in enumerate(levels):
            places[key(level)] = None if key(level) in places or key(level) is None else place
        lookups.append((key, places))
    positions: list[float] = []
    spellings: list[list[Level]] = [[] for _ in range(len(levels) + 1)]
    for index, value in enumerate(distinct.values):
        found = next((hit for key, places in lookups if (hit := places.get(key(value))) is not None), None)
        if found is None and folded(value) in ("", *NOT_AVAILABLE):
            positions.append(np.nan)
            continue
        if found is None and not allow_unseen:
            row = distinct.first_row(index)
            raise TableError(
                f"Column '{name}' has {quoted(value)} in row {row}, which is not among its levels: "
                f"{listed(list(levels))}.",
                code="unknown_level",
                row=row,
                column=name,
            )
        positions.append(len(levels) if found is None else found)
        spellings[int(positions[-1])].append(value)
    _warn_of_spellings(name, spellings[:-1])
    if spellings[-1]:
        warn(
            "unseen_level",
            f"Column '{name}' has {listed(spellings[-1])}, which the first table did not. Such a value "
            "matches no level, and sets no indicator.",
        )
    return distinct.mapped(positions)
