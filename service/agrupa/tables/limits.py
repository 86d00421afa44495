"""The limit on what a body may unpack to."""

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import TooLargeError, in_bytes

SMALLER = "Send fewer rows or columns."


def unpacked_limit() -> int:
    """The most bytes that a body may unpack to: as many as it may have on the wire."""
    return int(context.current().settings.max_body)


def admit_unpacked(size: int, what: str, memory_per_byte: float = 3, work_per_byte: float = 3) -> None:
    """Refuse, or claim the memory to unpack `size` bytes. `what` is the subject of the refusal."""
    if size > unpacked_limit():
        raise TooLargeError(
            f"{what} unpacks to more than the limit of {in_bytes(unpacked_limit())}. {SMALLER}"
        )
    context.hold(Cost(memory_per_byte * size, work_per_byte * size, SMALLER))
