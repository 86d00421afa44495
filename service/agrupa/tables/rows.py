"""Where a table's rows stood when it was sent. Every result and message goes by that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agrupa.context import warn
from agrupa.errors import OptionError, quoted
from agrupa.kernels.jit import Indices, Vector
from agrupa.tables.raw import as_text

# A warning names this many rows, and counts the rest.
_NAMED_ROWS = 8


class Dropped(NamedTuple):
    """`reason` completes "3 rows were dropped …". `places` count the rows that were sent."""

    reason: str
    places: Indices


@dataclass(frozen=True)
class Rows:
    """A row's *position* counts the rows that are kept, and its *place* those that were sent.

    Its *number*, which callers see, is its place plus `first`; only a source's later batches have a `first`.
    `kept` holds the places of the kept rows, or None while those are all. `ids` and `line_of` go by place, and
    `line_of` gives the line that a spreadsheet shows for a row of a file.
    """

    sent: int
    kept: Indices | None = None
    ids: Any = None
    line_of: Callable[[int], int] | None = None
    first: int = 0
    dropped: tuple[Dropped, ...] = ()
    # By position, if the caller gave any.
    weights: Vector | None = None

    def __len__(self) -> int:
        return self.sent if self.kept is None else len(self.kept)

    def _place(self, position: Any) -> Any:
        return position if self.kept is None else self.kept[position]

    def number(self, position: Any) -> Any:
        """The row number at a position, or at each of an array of them."""
        return self.first + self._place(position)

    def numbers(self) -> Indices:
        """The number of every kept row."""
        return np.asarray(self.number(np.arange(len(self))))

    def positions(self, numbers: Sequence[int], option: str) -> Indices:
        """Where the rows that an option names are among the kept ones."""
        kept = self.numbers()
        found = np.searchsorted(kept, numbers)
        for number, position in zip(numbers, found, strict=True):
            if position == len(kept) or kept[position] != number:
                fault = "was dropped" if number < self.sent else f"is past the last, {self.sent - 1}"
                raise OptionError(f"`{option}` names row {number}, which {fault}.", option=option, row=number)
        return found

    def _id_at(self, place: int) -> Any:
        value = None if self.ids is None else self.ids[place]
        if isinstance(value, pa.Scalar):
            # A source's ids stay in Arrow, where they may be of any type.
            value = value.as_py()
            return value if value is None or isinstance(value, int) else as_text(value)
        return value.item() if isinstance(value, np.generic) else value

    def id_of(self, position: int) -> Any:
        """A row's id or, if the table has none, its number."""
        if self.ids is None:
            return int(self.number(position))
        return self._id_at(int(self._place(position)))

    def sent_ids(self) -> Any:
        """The id, or else the number, of every row that was sent."""
        return np.arange(self.first, self.first + self.sent) if self.ids is None else self.ids

    def _describe_place(self, place: int) -> str:
        details = []
        if (name := self._id_at(place)) is not None:
            details.append(quoted(name))
        if self.line_of:
            details.append(f"line {self.line_of(place)}")
        row = f"row {self.first + place}"
        return f"{row} ({', '.join(details)})" if details else row

    def describe(self, position: int) -> str:
        """A row in words, such as "row 7 ('Ann', line 9)"."""
        return self._describe_place(int(self._place(position)))

    def take(self, positions: Indices) -> "Rows":
        """Only these rows, as for a sample."""
        weights = None if self.weights is None else self.weights[positions]
        return replace(self, kept=self._place(positions), weights=weights)

    def drop(self, positions: Indices, reason: str) -> "Rows":
        """Without these rows, which a warning will name."""
        if not len(positions):
            return self
        left = self.take(np.delete(np.arange(len(self)), positions))
        return replace(left, dropped=(*self.dropped, Dropped(reason, self._place(positions))))

    def spread(self, values: Any) -> Any:
        """An array with an entry for each kept row, as one with an entry for each row that was sent.

        The other rows hold NaN or None where the type has one, and are masked otherwise.
        """
        if self.kept is None:
            return values
        shape = (self.sent, *values.shape[1:])
        spread: Any
        if values.ndim == 1 and values.dtype.kind == "f":
            spread = np.full(shape, np.nan)
        elif values.ndim == 1 and values.dtype.kind == "O":
            spread = np.full(shape, None)
        else:
            spread = np.ma.masked_all(shape, values.dtype)
        spread[self.kept] = values
        return spread

    def omissions(self) -> "Omissions":
        """What to tell the caller about the rows that were dropped."""
        counts = {reason: len(places) for reason, places in self.dropped}
        named = {
            reason: [self._describe_place(place) for place in places[:_NAMED_ROWS].tolist()]
            for reason, places in self.dropped
        }
        return Omissions(self.sent, counts, named)


class Origin(NamedTuple):
    """What an error needs to know of a column's table: its rows, and which options could mend it."""

    rows: Rows
    takes_skip_rows: bool = True
    takes_title_rows: bool = False
    takes_types: bool = True


@dataclass(frozen=True)
class Omissions:
    """By reason: how many of the `sent` rows were dropped, and the first few in words."""

    sent: int
    counts: dict[str, int]
    named: dict[str, list[str]]

    def merge(self, later: "Omissions") -> "Omissions":
        """Those of two batches together."""
        counts = dict(self.counts)
        named = dict(self.named)
        for reason, count in later.counts.items():
            counts[reason] = counts.get(reason, 0) + count
            named[reason] = (named.get(reason, []) + later.named[reason])[:_NAMED_ROWS]
        return Omissions(self.sent + later.sent, counts, named)

    def warn(self) -> None:
        """Give one warning for each reason."""
        for reason, count in sorted(self.counts.items()):
            names = ", ".join(self.named[reason])
            if count > _NAMED_ROWS:
                names += f" and {count - _NAMED_ROWS:,} more"
            verb = "was" if count == 1 else "were"
            warn("rows_dropped", f"{count:,} of {self.sent:,} rows {verb} dropped {reason}: {names}.")
