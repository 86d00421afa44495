"""Categories: a column's distinct values, and the levels that they stand for."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agrupa.context import Cost, hold, warn
from agrupa.errors import OptionError, TableError, listed, quoted
from agrupa.kernels.jit import Indices, Vector
from agrupa.tables.number_text import NOT_AVAILABLE
from agrupa.tables.raw import EXACT_INTEGERS, Cells, as_arrow, as_text, is_text
from agrupa.tables.rows import Rows
from agrupa.tables.table import Level

_NO = {"0", "no", "n", "false", "f", "não", "nao", "falso", "nein", "falsch", "non", "faux"}
_YES = {"1", "yes", "y", "true", "t", "sim", "s", "verdadeiro", "ja", "j", "wahr", "oui", "vrai", "sí", "si"}
TRUTH_WORDS = sorted(_NO | _YES)
# The letters for no and yes that one language or program pairs. F, S and T are no such pair.
_LETTER_PAIRS = ("ny", "ns", "nj", "ft")
# As the first of two levels, this takes the empty cells, as a tick box needs.
BLANK = "(blank)"
# Enough cells to rule out most other columns, before all are compared.
_FIRST_LOOK = 4
# The lengths of codes such as EU and LATAM.
_CODE_LENGTHS = range(2, 6)

# A level is kept in Python, and spelled in several ways to be compared. Each spelling is an object too.
_COPIES_OF_LEVEL = 5
_MEMORY_PER_LEVEL = 300

# What two values must share to be the same level. None matches nothing.
_Key = Callable[[Level], Hashable]


def folded(value: Any) -> str:
    """What is left of a spelling when case, spacing and Unicode form are set aside."""
    return unicodedata.normalize("NFKC", " ".join(as_text(value).split()).casefold())


def truth(value: Level) -> bool | None:
    """True for a word for yes, False for a word for no, and None for anything else."""
    key = folded(value)
    if key in _YES:
        return True
    if key in _NO:
        return False
    return None


def _is_letter(word: str) -> bool:
    return len(word) == 1 and word.isalpha()


def _are_yes_and_no(levels: Sequence[Level]) -> bool:
    """Whether all are words for yes or no. Letters may stand for anything, so beside one all initials must agree."""
    words = [folded(level) for level in levels]
    if any(truth(word) is None for word in words):
        return False
    initials = {word[0] for word in words}
    return not any(map(_is_letter, words)) or any(initials <= set(pair) for pair in _LETTER_PAIRS)


def starts_with_yes_or_no(texts: Cells) -> bool:
    """Whether the first few cells that are not null are all words for yes or no."""
    return all(truth(text) is not None for text in texts.drop_null()[:_FIRST_LOOK].to_pylist())


class Distinct(NamedTuple):
    """A column's distinct `values`. `codes` has each cell's index among them, or -1 for a missing cell."""

    codes: Indices
    values: list[Level]

    def mapped(self, positions: Sequence[float]) -> Vector:
        """For each cell, the entry of `positions` for its value, or NaN for a missing cell."""
        return np.array([*positions, np.nan], float)[self.codes]

    def first_position(self, index: int) -> int:
        """The position of the first cell that holds `values[index]`."""
        return int((self.codes == index).argmax())


def _whole_as_int(value: Level) -> Level:
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS:
        return int(value)
    return value


def cost_of_levels(values: Any) -> Cost:
    """Making levels of an Arrow array of distinct values."""
    memory = _COPIES_OF_LEVEL * values.nbytes + _MEMORY_PER_LEVEL * len(values)
    return Cost(memory, 0, "Leave out the columns of long text.")


def distinct_values(cells: Cells) -> Distinct:
    """A column's distinct values, in the order in which they first appear."""
    if isinstance(cells, np.ndarray):
        # Adding zero turns -0.0 into 0.0.
        cells = as_arrow(cells + 0.0)
    if pa.types.is_temporal(cells.type):
        cells = cells.cast(pa.string())
    encoded = cells.dictionary_encode()
    if is_text(cells):
        hold(cost_of_levels(encoded.dictionary))
    codes = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    return Distinct(codes, list(map(_whole_as_int, encoded.dictionary.to_pylist())))


def _sort_key(value: Level) -> Any:
    return (folded(value), value) if isinstance(value, str) else value


def sorted_levels(distinct: Distinct) -> tuple[Vector, list[Level]]:
    """Each cell's position among the levels, and the levels: every distinct value, sorted."""
    levels = sorted(distinct.values, key=_sort_key)
    position = {level: place for place, level in enumerate(levels)}
    return distinct.mapped([position[value] for value in distinct.values]), levels


def _is_code(text: str) -> bool:
    return text.isupper() and len(text) in _CODE_LENGTHS and truth(text) is None


def _missing_spellings(name: str, keys: set[str], values: list[Level]) -> set[str]:
    """The folded spellings that mean a missing cell in this column."""
    markers = keys.intersection(NOT_AVAILABLE)
    others = [str(value).strip() for value in values if folded(value) not in ("", *markers)]
    # Beside EU and APAC, NA is a region.
    if len(others) > 1 and all(map(_is_code, others)):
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
    """As `sorted_levels`, but spellings that fold alike are one level, and those such as NA are missing."""
    if not distinct.values or not isinstance(distinct.values[0], str):
        return sorted_levels(distinct)
    keys = [folded(value) for value in distinct.values]
    missing = _missing_spellings(name, set(keys), distinct.values)
    spellings: dict[str, list[Level]] = {key: [] for key in sorted(set(keys) - missing)}
    for key, value in zip(keys, distinct.values, strict=True):
        if key not in missing:
            spellings[key].append(value)
    _warn_of_spellings(name, list(spellings.values()))
    position = {key: place for place, key in enumerate(spellings)}
    levels: list[Level] = [
        unicodedata.normalize("NFC", str(group[0]).strip()) for group in spellings.values()
    ]
    return distinct.mapped([position.get(key, np.nan) for key in keys]), levels


def as_absent_or_present(values: Vector, levels: list[Level]) -> tuple[Vector, list[Level]] | None:
    """The cells as 0 and 1, and the levels [no, yes]; or None, unless all levels are words for those."""
    if not _are_yes_and_no(levels):
        return None
    truths = [bool(truth(level)) for level in levels]
    # A lone F may stand for female.
    is_lone_letter = len(levels) == 1 and _is_letter(str(levels[0]))
    are_all_alike = len(levels) > 1 and len(set(truths)) == 1
    if not levels or is_lone_letter or are_all_alike:
        return None
    absent = levels[truths.index(False)] if False in truths else False
    present = levels[truths.index(True)] if True in truths else True
    codes = np.nan_to_num(values, nan=-1).astype(np.int64)
    return Distinct(codes, levels).mapped(truths), [absent, present]


def _stripped(value: Level) -> str:
    return as_text(value).strip()


def _without_zero_fraction(value: Level) -> str:
    """A time is spelled with as many decimals as its unit has."""
    return re.sub(r"(?<=:\d\d)(?:\.0+|(\.\d*[1-9])0+)(?!\d)", r"\1", as_text(value))


def number_in(value: Level) -> float | None:
    """The number that a value spells, if any."""
    try:
        return float(as_text(value).replace(",", "."))
    except ValueError:
        return None


class _LevelFinder:
    """Finds a value among declared levels: by its exact text first, then by ever looser likeness."""

    def __init__(self, levels: Sequence[Level], two_valued: bool) -> None:
        keys: list[_Key] = [as_text, _stripped, folded, number_in, _without_zero_fraction]
        self._levels = levels
        if two_valued and _are_yes_and_no(levels):
            keys.append(self._truth)
        self._keys = keys
        # Most values are found by the first key, so the others' lookups are made only when they are needed.
        self._lookups: dict[_Key, dict[Hashable, int | None]] = {}

    def _truth(self, value: Level) -> bool | None:
        """Beside the levels F and T, the letter S is a third thing."""
        letters = [own for own in (*self._levels, value) if _is_letter(folded(own))]
        return truth(value) if _are_yes_and_no(letters) else None

    @staticmethod
    def _positions_by(key: _Key, levels: Sequence[Level]) -> dict[Hashable, int | None]:
        """A key that two levels share finds neither."""
        positions: dict[Hashable, int | None] = {None: None}
        for position, level in enumerate(levels):
            own = key(level)
            positions[own] = None if own in positions else position
        return positions

    def find(self, value: Level) -> int | None:
        """The position of the value's level, if it has one."""
        for key in self._keys:
            if key not in self._lookups:
                self._lookups[key] = self._positions_by(key, self._levels)
            if (position := self._lookups[key].get(key(value))) is not None:
                return position
        return None


def match_levels(
    name: str, distinct: Distinct, levels: Sequence[Level], rows: Rows, two_valued: bool, allow_unseen: bool
) -> Vector:
    """Each cell's position in declared `levels`. With `allow_unseen`, any other value gets `len(levels)`."""
    if len({as_text(level) for level in levels}) < len(levels):
        raise OptionError(f"The `levels` of column '{name}' repeat a value.", column=name, option="columns")
    finder = _LevelFinder(levels, two_valued)
    positions: list[float] = []
    spellings: list[list[Level]] = [[] for _ in levels]
    unseen: list[Level] = []
    for index, value in enumerate(distinct.values):
        if (found := finder.find(value)) is not None:
            positions.append(found)
            spellings[found].append(value)
        elif folded(value) in ("", *NOT_AVAILABLE):
            positions.append(np.nan)
        elif allow_unseen:
            positions.append(len(levels))
            unseen.append(value)
        else:
            position = distinct.first_position(index)
            raise TableError(
                f"Column '{name}' has {quoted(value)} in {rows.describe(position)}, which is not among its "
                f"levels: {listed(list(levels))}.",
                code="unknown_level",
                row=rows.number(position),
                column=name,
            )
    _warn_of_spellings(name, spellings)
    if unseen:
        warn(
            "unseen_level",
            f"Column '{name}' has {listed(unseen)}, which the first table did not. Such a value matches no "
            "level, and sets no indicator.",
        )
    values = distinct.mapped(positions)
    return np.nan_to_num(values) if two_valued and BLANK in levels[:1] else values
