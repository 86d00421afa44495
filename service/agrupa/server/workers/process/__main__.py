"""A worker process: it takes one job at a time from its socket."""

import ctypes
import gc
import importlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from agrupa import context
from agrupa.errors import AgrupaError, unforeseen
from agrupa.server.workers import protocol
from agrupa.server.workers.process.channel import Channel
from agrupa.server.workers.process.job_context import Stopped, WorkerContext
from agrupa.server.workers.process.response import ResponseSink

# When cores or memory run short, the serving process comes first.
_NICENESS = 5
_OOM_SCORE = "500"
# New objects between collections. Python's default of 700 would collect all through the reading of a table.
_COLLECTION_THRESHOLD = 100_000


def _run_job(
    channel: Channel, shared: protocol.Shared, setup: protocol.Setup, handle: Callable[..., Any]
) -> None:
    job, body_or_size = channel.receive()
    # The handler pops the body, so that no reference here keeps it in memory.
    bodies = [channel.receive_body(body_or_size)]
    job_context = WorkerContext(channel, shared, setup)
    sink = ResponseSink(channel, shared, job_context.checkpoint)
    failure = None
    try:
        with context.running(job_context):
            handle(job, bodies.pop, sink)
    except AgrupaError as error:
        failure = error.with_traceback(None)
    except Stopped:
        failure = AgrupaError("The job was stopped.")
    except BaseException as error:
        failure = unforeseen(error)
    job_context.close()
    sink.finish(failure)


def _return_free_memory() -> None:
    """A busy worker keeps what it has freed, since fresh pages are dear. Only glibc can be asked to give it back."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _end_with_parent() -> None:
    # Standard input is a pipe that the serving process holds open and never writes to.
    os.read(0, 1)
    os._exit(0)


def _defer_to_parent() -> None:
    # The serving process decides when to stop, so that running work can finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Libraries' own log lines are not JSON, and could quote the caller's data.
    logging.disable()
    os.nice(_NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(_OOM_SCORE)


def main(socket_descriptor: int, shared_descriptor: int) -> None:
    """Load the operations, then run jobs until the serving process goes."""
    _defer_to_parent()
    channel = Channel(socket.socket(fileno=socket_descriptor))
    shared = protocol.Shared(shared_descriptor)
    setup: protocol.Setup = channel.receive()

    def announce_compiling() -> None:
        channel.send("compiling")
        # The compiler's garbage would fill a small container.
        gc.enable()

    # What is loaded here lives for ever, so the collector need never look at it.
    gc.disable()
    gc.set_threshold(_COLLECTION_THRESHOLD)
    handle = importlib.import_module(setup.loader).load(setup.settings, announce_compiling)
    gc.freeze()
    gc.enable()

    channel.send("ready")
    while True:
        if channel.stays_silent(protocol.SECONDS_UNTIL_IDLE):
            _return_free_memory()
        _run_job(channel, shared, setup, handle)


if __name__ == "__main__":
    with suppress(ConnectionError):
        main(int(sys.argv[1]), int(sys.argv[2]))
