"""What a shell hands over to have a request answered, and where the answer goes."""

from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class Job:
    """A request, apart from its body."""

    operation: str
    content_type: str = "application/json"
    accept: str = "application/json"
    query: list[tuple[str, str]] = field(default_factory=list)
    content_encoding: str = "identity"
    gzip: bool = False


class Sink(Protocol):
    """Where a response goes."""

    def start(self, headers: dict[str, str]) -> None:
        """Called once, before the first bytes."""

    def write(self, data: Any, /) -> Any:
        """Take the next bytes. Their buffer may be reused as soon as this returns."""
