"""From a raw table's cells to numbers, wherever a column holds them."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.kernels.jit import Indices, Vector
from agrupa.parallel import parallel_map
from agrupa.tables.number_text import Digits, find_digits, to_numbers
from agrupa.tables.raw import Cells, RawTable, is_empty, is_text

# Rough nanoseconds to look for a number in one cell of text.
_WORK_PER_CELL = 30
# A column of fractions nearly always shows one this early, which spares a pass over the rest.
_FIRST_LOOK = 16


class Parsed(NamedTuple):
    """A column, with its cells read as numbers if it mostly holds them."""

    name: str
    cells: Cells
    # One for each cell, with NaN for a missing or stray one. None for a column of anything else.
    numbers: Vector | None = None
    # The positions of the cells among numbers that are not numbers.
    stray: Indices = np.zeros(0, np.int64)
    # The position of a cell whose decimal mark nothing settles.
    doubtful: int | None = None
    # The currency or unit that was removed.
    affix: str = ""
    # The unusual signs, such as a dash, that were read as missing cells.
    gap_signs: Sequence[str] = ()
    # The positions of the stray cells that `stray_cells` has settled.
    settled: Indices = np.zeros(0, np.int64)

    @property
    def is_text(self) -> bool:
        """Whether the cells are strings, even if they spell numbers."""
        return is_text(self.cells)

    @property
    def is_clean(self) -> bool:
        """Whether every cell is, beyond doubt, a number or missing."""
        return self.numbers is not None and not self.has_odd_cells and self.doubtful is None

    @property
    def has_odd_cells(self) -> bool:
        """Whether some cells among its numbers are not plainly numbers, settled or not."""
        return bool(len(self.stray) or len(self.settled))

    @property
    def is_empty(self) -> bool:
        """Whether every cell is missing."""
        if self.numbers is None or len(self.stray):
            return False
        # The first cell nearly always settles it.
        if len(self.numbers) and not math.isnan(self.numbers[0]):
            return False
        return bool(np.isnan(self.numbers).all())

    @property
    def is_mostly_empty(self) -> bool:
        """Whether more than half of the cells have nothing in them."""
        return bool(2 * np.count_nonzero(is_empty(self.cells)) > len(self.cells))

    @property
    def is_whole(self) -> bool:
        """Whether it holds numbers, and none has a fraction."""
        if self.numbers is None:
            return False
        parts = (self.numbers[:_FIRST_LOOK], self.numbers)
        return all(np.array_equal(part, np.rint(part), equal_nan=True) for part in parts)

    @property
    def has_leading_zeros(self) -> bool:
        """Whether it holds whole numbers such as 007, as postcodes do."""
        if not self.is_text or not self.is_whole:
            return False
        zeroed = self.cells.filter(pc.starts_with(self.cells, "0"))
        return bool(pc.any(pc.match_substring_regex(zeroed, r"^0\d{2,}$")).as_py())


def _decimal_mark(digits: Digits, elsewhere: Counter[str], delimiter: str | None) -> str | None:
    """By the column's own cells, else by the other columns', else by what goes with the delimiter."""
    if digits.marks:
        return digits.marks.most_common(1)[0][0]
    if digits.doubtful is None:
        return "."
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    usual = "," if delimiter == ";" else "."
    return usual if usual in digits.texts[digits.doubtful].as_py() else None


def _digits_by_place(
    raw: RawTable, names: list[str], numeric: Collection[str], salvages: bool
) -> dict[int, Digits]:
    """The text columns that hold numbers."""
    places = [place for place, cells in enumerate(raw.columns) if is_text(cells)]
    if not places:
        return {}

    def find(place: int) -> Digits | None:
        return find_digits(raw.columns[place], insist=names[place] in numeric, salvages=salvages)

    found = parallel_map(find, places, _WORK_PER_CELL * len(places) * len(raw))
    return {place: digits for place, digits in zip(places, found, strict=True) if digits}


def parse_columns(
    raw: RawTable,
    names: list[str],
    decimal: str | None,
    numeric: Collection[str] = (),
    stray_cells: str = "error",
) -> list[Parsed]:
    """Each column, parsed. Those named in `numeric` are read as numbers however many words they hold."""
    digits_at = _digits_by_place(raw, names, numeric, salvages=stray_cells == "number")
    marks = sum((digits.marks for digits in digits_at.values()), Counter(raw.proven_decimal or ""))
    parsed = []
    for place, (name, cells) in enumerate(zip(names, raw.columns, strict=True)):
        if isinstance(cells, np.ndarray):
            parsed.append(Parsed(name, cells, cells))
        elif pa.types.is_integer(cells.type):
            parsed.append(Parsed(name, cells, cells.to_numpy(zero_copy_only=False).astype(float)))
        elif digits := digits_at.get(place):
            mark = decimal or _decimal_mark(digits, marks, raw.delimiter)
            numbers, stray = to_numbers(digits, mark or ".")
            doubtful = None if mark else digits.doubtful
            column = Parsed(name, cells, numbers, stray, doubtful, digits.affix, digits.gap_signs)
            if stray_cells != "error":
                column = column._replace(stray=stray[:0], settled=np.union1d(stray, digits.salvaged))
            parsed.append(column)
        else:
            parsed.append(Parsed(name, cells))
    return parsed
