"""What can go wrong, and the warnings of a job. Nothing here knows an HTTP status."""

import traceback
from pathlib import Path
from typing import Any


class AgrupaError(Exception):
    """A failure to tell the caller about. `detail` says what to change."""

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
        named = any(value is not None for value in place.values())
        self.errors: list[dict[str, Any]] = [place | {"message": detail}] if named else []


class UnreadableError(AgrupaError):
    code = "unreadable_body"


class UnauthorizedError(AgrupaError):
    code = "unauthorized"


class NotAcceptableError(AgrupaError):
    code = "not_acceptable"


class StalledError(AgrupaError):
    code = "stalled_upload"


class TooLargeError(AgrupaError):
    code = "too_large"


class UnsupportedError(AgrupaError):
    code = "unsupported_media_type"


class TableError(AgrupaError):
    code = "invalid_table"


class OptionError(AgrupaError):
    code = "invalid_option"


class UnavailableError(AgrupaError):
    code = "busy"


class DeadlineError(AgrupaError):
    code = "deadline_exceeded"


def unforeseen(error: BaseException) -> AgrupaError:
    """An exception's message may quote the caller's data, so only its type and place are kept."""
    if isinstance(error, MemoryError):
        return TooLargeError("The job ran out of memory. Send fewer rows or columns.")
    frames = [
        f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    failure = AgrupaError("The service failed. Please report this, with the request id.")
    failure.trace = f"{type(error).__name__} at {' > '.join(frames)}"
    return failure


def quoted(value: object) -> str:
    """A user's value as it goes into a message: quoted, and cut short when long."""
    text = str(value)
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}…'"


def listed(values: list[Any], most: int = 8) -> str:
    shown = ", ".join(quoted(value) if isinstance(value, str) else str(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def in_bytes(size: float) -> str:
    for unit, step in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20)):
        if size >= step:
            return f"{size / step:,.1f} {unit}".replace(".0 ", " ")
    return f"{size:,.0f} bytes"
