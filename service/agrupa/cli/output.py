"""Where a command's answer goes: to standard output, or to a file that appears only when it is complete."""

import secrets
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from agrupa.contract import Endpoint
from agrupa.errors import NotAcceptableError, OptionError
from agrupa.schemas import media

_FORMATS = {
    ".json": media.JSON,
    ".csv": media.CSV,
    ".arrow": media.ARROW,
    ".html": media.HTML,
    ".sql": media.SQL,
    ".svg": media.SVG,
    ".png": media.PNG,
}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def formats_of(endpoint: Endpoint) -> dict[str, str]:
    """The media type for each suffix that an endpoint can write."""
    return {suffix: kind for suffix, kind in _FORMATS.items() if kind in endpoint.offered}


def format_for(endpoint: Endpoint, path: Path | None) -> str:
    """The media type that an output's suffix asks for. Raises if the endpoint has none such."""
    if path is None:
        return media.JSON
    formats = formats_of(endpoint)
    if path.suffix.lower() not in formats:
        raise NotAcceptableError(
            f"`{endpoint.name}` cannot write {path}. End the name with one of {', '.join(formats)}."
        )
    return formats[path.suffix.lower()]


def check_writable(path: Path) -> None:
    """Refuse an output that could not be written, before any work is spent on it."""
    if path.exists() and not path.is_file():
        raise OptionError(f"Cannot write {path}: it is not a regular file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OptionError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def on_signals(numbers: tuple[signal.Signals, ...], handler: Any) -> Iterator[None]:
    """Handle signals in another way for a block. One that is ignored, as under nohup, stays so."""
    with ExitStack() as restore:
        for number in numbers:
            if signal.getsignal(number) != signal.SIG_IGN:
                previous = signal.signal(number, handler)
                restore.callback(signal.signal, number, previous)
        yield


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block succeeds, and is removed otherwise."""
    partial = path.with_name(f".agrupa-{secrets.token_hex(8)}")

    def remove_and_stop(number: int, _: Any) -> None:
        partial.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with on_signals(_STOP_SIGNALS, remove_and_stop):
        try:
            with partial.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, partial)
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    # A buffer of its own, since the unbuffered one of `python -u` may write only a part of what it is given.
    with open(sys.stdout.fileno(), "wb", closefd=False) as file:
        yield file
        if file.isatty():
            file.write(b"\n")


class Output(ExitStack):
    """A job's sink, for use in a `with` block. Nothing is opened until the answer begins.

    With no path it is standard output, and `clear_terminal` is called before anything is printed there.
    """

    def __init__(self, path: Path | None, clear_terminal: Callable[[], None]) -> None:
        super().__init__()
        self._path = path
        self._clear_terminal = clear_terminal

    def start(self, headers: dict[str, str]) -> None:
        """Open the output. A file has no place for the headers."""
        if self._path is None:
            self._clear_terminal()
            self._file = self.enter_context(_standard_output())
        else:
            # Resolved, so that a link is written through and not replaced.
            self._file = self.enter_context(_replacing(self._path.resolve()))

    def write(self, data: Any) -> None:
        """Write the next bytes."""
        self._file.write(data)
