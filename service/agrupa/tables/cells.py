"""From a raw table's cells to numbers, wherever a column holds them."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.context import warn
from agrupa.errors import TableError, quoted
from agrupa.kernels.jit import Vector
from agrupa.parallel import parallel_map
from agrupa.tables.arrow_input import as_floats
from agrupa.tables.number_text import Digits, find_digits, to_numbers
from agrupa.tables.raw import Cells, RawTable

_NO_ROWS = np.zeros(0, np.int64)


class Parsed(NamedTuple):
    """A column. `numbers` is None unless it is mostly numbers; `stray` lists the rows that are not.

    `doubtful` is a row whose decimal mark nothing settles.
    """

    name: str
    cells: Cells
    numbers: Vector | None = None
    stray: Any = _NO_ROWS
    doubtful: int | None = None
    affix: str = ""

    @property
    def is_text(self) -> bool:
        return is_text(self.cells)

    @property
    def is_whole(self) -> bool:
        if self.numbers is None:
            return False
        return all(
            np.array_equal(part, np.rint(part), equal_nan=True) for part in (self.numbers[:16], self.numbers)
        )

    @property
    def has_leading_zeros(self) -> bool:
        """As postcodes have."""
        if not self.is_text or not self.is_whole:
            return False
        zeroed = self.cells.filter(pc.starts_with(self.cells, "0"))
        return bool(pc.any(pc.match_substring_regex(zeroed, r"^0\d{2,}$")).as_py())

    def checked_numbers(self) -> Vector:
        """The numbers, if every cell is one or is missing."""
        if self.doubtful is not None:
            raise TableError(
                f"Column '{self.name}' has {quoted(self.cells[self.doubtful])} in row {self.doubtful}, and "
                "nothing shows whether that mark separates decimals or thousands. Set `decimal` to '.' or ','.",
                code="ambiguous_number",
                row=self.doubtful,
                column=self.name,
                option="decimal",
            )
        if self.numbers is None or len(self.stray):
            row = int(self.stray[0]) if len(self.stray) else 0
            raise TableError(
                f"Column '{self.name}' is numeric, but row {row} has {quoted(self.cells[row])}. Correct or "
                f"empty the cell; or, if the row holds units or notes, set `skip_rows` to [{row}]; "
                + "or, if it is the real header, set `title_rows`; " * (row == 0)
                + "or declare the column nominal in `columns`.",
                code="not_a_number",
                row=row,
                column=self.name,
            )
        if self.affix:
            warn("unit_removed", f"Column '{self.name}' was read as numbers, without its '{self.affix}'.")
        return self.numbers


def is_text(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray) and pa.types.is_string(cells.type)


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


def parse_columns(
    raw: RawTable, names: list[str], decimal: str | None, numeric: Collection[str] = ()
) -> list[Parsed]:
    """Columns named in `numeric` are read as numbers however many words they hold."""
    texts = [place for place, cells in enumerate(raw.columns) if is_text(cells)]
    work = 30 * len(texts) * len(raw)
    found = (
        parallel_map(lambda place: find_digits(raw.columns[place], names[place] in numeric), texts, work)
        if texts
        else []
    )
    digits_at = {place: digits for place, digits in zip(texts, found, strict=True) if digits}
    marks = sum((digits.marks for digits in digits_at.values()), Counter(raw.proven_decimal or ""))
    parsed = []
    for place, (name, cells) in enumerate(zip(names, raw.columns, strict=True)):
        if isinstance(cells, np.ndarray) or pa.types.is_integer(cells.type):
            parsed.append(Parsed(name, cells, as_floats(cells)))
        elif digits := digits_at.get(place):
            mark = decimal or _decimal_mark(digits, marks, raw.delimiter)
            doubtful = None if mark else digits.doubtful
            parsed.append(Parsed(name, cells, *to_numbers(digits, mark or "."), doubtful, digits.affix))
        else:
            parsed.append(Parsed(name, cells))
    return parsed
