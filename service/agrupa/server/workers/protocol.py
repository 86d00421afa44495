"""What the serving process and a worker share: pickled messages on a socket, and a little memory.

A worker first gets a `Setup`. Each job then arrives as (job, body), or as (job, size) followed by that many
bytes. All other messages are tuples that begin with a word. A worker sends:

    compiling; ready                while it starts
    claim, memory, heavy, advice    the job needs this much in all; answered by a `verdict`
                                    with no advice, the job can do without it and never waits
    release, memory                 the job needs no more than this
    deadline, seconds
    progress, stage, fraction
    response, headers, body         a whole small response; the job is over
    start, headers                  a large response follows, in chunks
    chunk, slot, size               the next bytes are in the shared ring; answered by a `freed`
    end, error                      the job is over; with an error unless that is None

The serving process replies:

    verdict, granted                if not granted, the job must stop, unless it gave no advice
    freed                           the slot of the oldest unanswered chunk may be written again
"""

import mmap
import os
import pickle
import struct
import tempfile
from contextlib import suppress
from typing import Any, NamedTuple

from agrupa.settings import Settings

# The ring that a large response goes through. Its 4 MiB let a worker write on while the server sends.
SLOT_SIZE = 2**18
SLOTS = 16
# A body up to this size travels inside its job's message.
INLINE_BODY = 2**16
# The size of the pickle that follows.
# A worker that has had no job for this long gives its free memory back to the system.
SECONDS_UNTIL_IDLE = 2

HEADER = struct.Struct("<I")

# The places in the control page: how many threads the job may use, and whether it has been cancelled.
THREADS = 0
CANCELLED = 1
_CONTROL_SIZE = 4096
SHARED_SIZE = _CONTROL_SIZE + SLOTS * SLOT_SIZE


class Setup(NamedTuple):
    """All that a worker is told at its start."""

    # The module whose `load` returns the function that handles jobs.
    loader: str
    settings: Settings
    # The bytes that a job may use without asking.
    free_memory: int


class Shared:
    """The memory that both processes map: the control page, and the slots of the ring."""

    def __init__(self, descriptor: int) -> None:
        view = memoryview(mmap.mmap(descriptor, SHARED_SIZE))
        self.control = view[:_CONTROL_SIZE].cast("q")
        self.slots = [
            view[start : start + SLOT_SIZE] for start in range(_CONTROL_SIZE, SHARED_SIZE, SLOT_SIZE)
        ]


def shared_file() -> int:
    """The descriptor of a new file for `Shared`. It has no name, so that it cannot outlive its users."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("agrupa")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, SHARED_SIZE)
    return descriptor


def large_buffer(size: int) -> mmap.mmap:
    """Private memory in huge pages where there are any: small ones cost more to touch than to fill."""
    buffer = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return buffer


def framed(message: Any) -> bytes:
    """A message as it goes on the socket."""
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(payload)) + payload
