"""The serving process's handle on one worker process."""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

from agrupa.job import Job
from agrupa.server.workers import protocol
from agrupa.server.workers.body import Body

_ENVIRONMENT = {
    # Jobs manage their own threads, and BLAS on one thread rounds the same way every time.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # Reuse mid-sized buffers, since fresh pages are dear, but give large ones back at once.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(8 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20),
    "MALLOC_ARENA_MAX": "2",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # A library's warning could quote the caller's data.
    "PYTHONWARNINGS": "ignore",
}
# A large body crosses the socket in fewer steps than with the default buffer.
_SOCKET_BUFFER = 2**20
_READ_SIZE = 2**16


class Worker:
    """A new worker process. `messages` ends with ("lost",) when the process does, and `gone` is then set."""

    def __init__(self, setup: protocol.Setup) -> None:
        self.messages: asyncio.Queue[tuple[Any, ...]] = asyncio.Queue()
        self.gone = asyncio.Event()
        self._unread = bytearray()

        self._socket, their_socket = socket.socketpair()
        for end in (self._socket, their_socket):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
        self._socket.sendall(protocol.framed(setup))
        shared_file = protocol.shared_file()
        self.shared = protocol.Shared(shared_file)

        descriptors = (their_socket.fileno(), shared_file)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agrupa.server.workers.process", *map(str, descriptors)],
            stdin=subprocess.PIPE,
            pass_fds=descriptors,
            env=os.environ | _ENVIRONMENT,
        )
        their_socket.close()
        os.close(shared_file)
        self._socket.setblocking(False)
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self._read)

    async def give(self, job: Job, body: Body, for_the_last_time: bool) -> None:
        """Start a job. Its body is kept for another start, unless this is the last."""
        self.shared.control[protocol.CANCELLED] = 0
        send = asyncio.get_running_loop().sock_sendall
        pieces = body.pieces(for_the_last_time)
        # A dead worker shows as the end of its messages.
        with suppress(OSError, ValueError):
            if body.is_inline:
                await send(self._socket, protocol.framed((job, b"".join(pieces))))
                return
            await send(self._socket, protocol.framed((job, body.size)))
            for piece in pieces:
                await send(self._socket, piece)

    def send(self, *reply: Any) -> None:
        """Send one of the replies that `protocol` lists."""
        with suppress(OSError):
            self._socket.sendall(protocol.framed(reply))

    def allow_threads(self, count: int) -> None:
        """Set how many threads the running job may use from here on."""
        self.shared.control[protocol.THREADS] = count

    def cancel_job(self) -> None:
        """Have the running job stop at its next checkpoint."""
        self.shared.control[protocol.CANCELLED] = 1

    def kill(self) -> None:
        """End the process, if it has not ended yet."""
        if not self.gone.is_set():
            asyncio.get_running_loop().remove_reader(self._socket.fileno())
            self._socket.close()
            self.process.kill()
            self.messages.put_nowait(("lost",))
            self.gone.set()

    async def reap(self) -> None:
        """End the process, and wait until it has gone."""
        self.kill()
        await asyncio.to_thread(self.process.communicate)

    def _read(self) -> None:
        """Queue every message that has arrived in full."""
        try:
            data = self._socket.recv(_READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.kill()
        self._unread += data
        while len(self._unread) >= protocol.HEADER.size:
            (size,) = protocol.HEADER.unpack_from(self._unread)
            end = protocol.HEADER.size + size
            if len(self._unread) < end:
                break
            self.messages.put_nowait(pickle.loads(self._unread[protocol.HEADER.size : end]))
            del self._unread[:end]
