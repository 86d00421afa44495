"""Text that must be whole before it is sent, and whose size is known only as it is made."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from agrupa.context import Cost, hold

Piece = TypeVar("Piece", bound=Sized)
# Memory is claimed for this much text at a time. Less is within every job's margin.
_CLAIM_STEP = 2**18


def claimed(pieces: Iterable[Piece], copies: int, advice: str) -> Iterator[Piece]:
    """The pieces, with the memory held for so many copies of them all."""
    unclaimed = 0
    for piece in pieces:
        unclaimed += len(piece)
        if unclaimed > _CLAIM_STEP:
            hold(Cost(copies * unclaimed, 0, advice))
            unclaimed = 0
        yield piece
