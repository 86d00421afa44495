"""What can go wrong, and helpers for saying so. Nothing here knows an HTTP status."""

import traceback
from pathlib import Path
from typing import Any

SEND_LESS = "Send fewer rows or columns."
# The most characters of a user's value that a message repeats.
_LONGEST_QUOTE = 60


class AgrupaError(Exception):
    """A failure to tell the caller about. `detail` says what to change, and `errors` where."""

    code = "internal_error"
    # Where an unforeseen failure happened, for the log.
    trace: str | None = None

    def __init__(
        self,
        detail: str,
        *,
        code: str | None = None,
        row: int | None = None,
        column: str | None = None,
        option: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        place = {"row": None if row is None else int(row), "column": column, "option": option}
        self.errors: list[dict[str, Any]] = []
        if any(value is not None for value in place.values()):
            self.errors.append(place | {"message": detail})


class UnreadableError(AgrupaError):
    """The body is not what its type says."""

    code = "unreadable_body"


class UnauthorizedError(AgrupaError):
    """The API key is missing or wrong."""

    code = "unauthorized"


class NotAcceptableError(AgrupaError):
    """The endpoint cannot answer in any format that the caller takes."""

    code = "not_acceptable"


class StalledError(AgrupaError):
    """The body stopped arriving, or came too slowly."""

    code = "stalled_upload"


class TooLargeError(AgrupaError):
    """The request is past a size or memory limit."""

    code = "too_large"


class UnsupportedError(AgrupaError):
    """The body's type or encoding is unknown."""

    code = "unsupported_media_type"


class TableError(AgrupaError):
    """The table cannot be analysed as it is."""

    code = "invalid_table"


class OptionError(AgrupaError):
    """An option is unknown, or has a value that cannot be used."""

    code = "invalid_option"


class UnavailableError(AgrupaError):
    """The request is sound, and may succeed later."""

    code = "busy"


class DeadlineError(AgrupaError):
    """The request ran out of time."""

    code = "deadline_exceeded"


def check_budget(memory: float, budget: int, advice: str) -> None:
    """Refuse a request that needs more bytes than the whole budget. `advice` is its way out."""
    if memory > budget:
        raise TooLargeError(
            f"This request needs about {in_bytes(memory)} of memory, its response included, and the "
            f"service has {in_bytes(budget)}. {advice}",
            code="memory_limit",
        )


def past_deadline(seconds: float) -> DeadlineError:
    """The refusal for a request that has used up its seconds."""
    return DeadlineError(f"The request ran past its deadline of {seconds:.3g} s. Ask for less.")


def unforeseen(error: BaseException) -> AgrupaError:
    """The failure to report for any other exception.

    Its message may quote the caller's data, so only its type and place are kept.
    """
    if isinstance(error, MemoryError):
        return TooLargeError(f"The job ran out of memory. {SEND_LESS}")
    frames = [
        f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    failure = AgrupaError("The service failed. Please report this, with the request id.")
    failure.trace = f"{type(error).__name__} at {' > '.join(frames)}"
    return failure


def quoted(value: object) -> str:
    """A user's value as it goes into a message: quoted, and cut short when long."""
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - 3] + "…"
    return f"'{text}'"


def listed(values: list[Any], most: int = 8) -> str:
    """The first few values as they go into a message, and a count of the rest."""
    shown = ", ".join(quoted(value) if isinstance(value, str) else str(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def in_bytes(size: float) -> str:
    """A size as it goes into a message, such as 1.5 GiB."""
    for unit, step in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= step:
            return f"{size / step:,.1f} {unit}".replace(".0 ", " ")
    return f"{size:,.0f} bytes"
