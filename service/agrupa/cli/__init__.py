"""The `agrupa` command. Each command imports what it needs as it runs, so that the others start quickly."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

from agrupa.cli.arguments import parse
from agrupa.errors import AgrupaError, unforeseen

_FAILED = 1
# Shells report a command that a signal ended as this plus the signal's number.
_SIGNALLED = 128
# New objects between collections. Python's default of 700 would collect all through the imports.
_COLLECTION_THRESHOLD = 100_000


def main(words: Sequence[str] | None = None) -> int:
    """Run the command that the words, by default the process's arguments, ask for. Returns the exit status."""
    try:
        _run(sys.argv[1:] if words is None else words)
    except AgrupaError as error:
        return _fail(error.detail)
    except MemoryError as error:
        return _fail(unforeseen(error).detail)
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGNALLED + signal.SIGPIPE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    return 0


def _run(words: Sequence[str]) -> None:
    arguments = parse(words)

    from agrupa.cli import service

    if arguments.command == "serve":
        service.serve(arguments.host, arguments.port)
        return
    _collect_seldom()
    if arguments.command == "compile":
        service.compile_kernels()
    elif arguments.command == "openapi":
        service.print_openapi()
    else:
        from agrupa.cli import analysis

        analysis.run(arguments.endpoint, arguments.table, arguments.options, arguments.output)


def _collect_seldom() -> None:
    """Most of a short command's objects are its modules, which are no garbage until the process ends anyway."""
    gc.set_threshold(_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


def _fail(message: str) -> int:
    print(f"agrupa: {message}", file=sys.stderr)
    return _FAILED
