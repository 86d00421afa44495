"""What the serving process and a worker share: pickled messages on a socket, and a little memory.

A job arrives as (job, body), or as (job, size) followed by that many bytes.
A worker sends tuples that begin with one of these words:

    compiling, ready          while it starts
    claim, memory, heavy, advice   answered by True, or by False if the job must leave and queue
    deadline, seconds
    progress, stage, fraction
    response, headers, body   a whole small response; the job is over
    start, headers            a large one follows, as
    chunk, slot, size         in the shared ring; answered by None once the slot is free again
    end, error                the job is over; with an error unless that is None
"""

import mmap
import os
import pickle
import struct
import tempfile
from contextlib import suppress
from typing import Any

SLOT_SIZE = 2**18
SLOTS = 16
INLINE_BODY = 2**16
HEADER = struct.Struct("<I")

# The control page: how many threads the job may use, and whether it has been cancelled.
THREADS, CANCELLED = 0, 1
_CONTROL_SIZE = 4096
SHARED_SIZE = _CONTROL_SIZE + SLOTS * SLOT_SIZE


def anonymous_file() -> int:
    """A file with no name, so that it cannot outlive its users."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("agrupa")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def large_buffer(size: int) -> mmap.mmap:
    """Private memory in huge pages where there are any: small ones cost more to touch than to fill."""
    buffer = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return buffer


class Shared:
    def __init__(self, descriptor: int) -> None:
        view = memoryview(mmap.mmap(descriptor, SHARED_SIZE))
        self.control = view[:_CONTROL_SIZE].cast("q")
        self.slots = [
            view[start : start + SLOT_SIZE] for start in range(_CONTROL_SIZE, SHARED_SIZE, SLOT_SIZE)
        ]


def framed(message: Any) -> bytes:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(payload)) + payload
