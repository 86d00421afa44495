"""The limit on what a body may unpack to."""

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import TooLargeError, in_bytes

SMALLER = "Send fewer rows or columns."


def unpacked_limit() -> int:
    return int(context.current().settings.max_body)


def admit_unpacked(size: int, what: str, memory_per_byte: float = 3, work_per_byte: float = 3) -> None:
    """Refuse, or claim the memory to unpack `size` bytes."""
    if size > unpacked_limit():
        raise TooLargeError(
            f"{what} unpacks to more than the limit of {in_bytes(unpacked_limit())}. {SMALLER}"
        )
    context.hold(Cost(memory_per_byte * size, work_per_byte * size, SMALLER))
