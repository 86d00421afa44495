"""How an algorithm tells its caller of memory whose size it learns only from the data."""

import math


class Memory:
    """What is held stays so until the caller is done. This one has no limit, for callers that claim all ahead."""

    def hold(self, size: float) -> None:
        """Claim bytes that are needed. It may wait for them, or raise."""

    def hold_if_free(self, size: float) -> bool:
        """Claim bytes that only save time, if that needs no waiting. Returns whether it did."""
        return True

    @property
    def spare(self) -> float:
        """The most bytes that `hold_if_free` could still grant."""
        return math.inf


UNLIMITED = Memory()
