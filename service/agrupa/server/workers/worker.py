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


class Worker:
    """`messages` ends with ("lost",) when the process does, and `gone` is then set."""

    def __init__(self, loader: str, most_threads: int, free_memory: int) -> None:
        self._socket, theirs = socket.socketpair()
        for end in (self._socket, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
        memory = protocol.anonymous_file()
        os.ftruncate(memory, protocol.SHARED_SIZE)
        self.shared = protocol.Shared(memory)
        arguments = map(str, (loader, theirs.fileno(), memory, most_threads, free_memory))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agrupa.server.workers.process", *arguments],
            stdin=subprocess.PIPE,
            pass_fds=(theirs.fileno(), memory),
            env=os.environ | _ENVIRONMENT,
        )
        theirs.close()
        self._socket.setblocking(False)
        os.close(memory)
        self.messages: asyncio.Queue[tuple[Any, ...]] = asyncio.Queue()
        self.gone = asyncio.Event()
        self._unread = bytearray()
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self._read)

    def _read(self) -> None:
        try:
            data = self._socket.recv(2**16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.kill()
        self._unread += data
        while len(self._unread) >= protocol.HEADER.size:
            end = protocol.HEADER.size + protocol.HEADER.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                break
            self.messages.put_nowait(pickle.loads(self._unread[protocol.HEADER.size : end]))
            del self._unread[:end]

    def send(self, message: Any) -> None:
        # A dead worker shows as the end of its messages.
        with suppress(OSError):
            self._socket.sendall(protocol.framed(message))

    async def give(self, job: Job, body: Body, for_the_last_time: bool) -> None:
        self.shared.control[protocol.CANCELLED] = 0
        send, inline = asyncio.get_running_loop().sock_sendall, body.inline
        with suppress(OSError, ValueError):
            await send(self._socket, protocol.framed((job, body.size if inline is None else inline)))
            for piece in body.pieces(for_the_last_time) if inline is None else ():
                await send(self._socket, piece)

    def kill(self) -> None:
        if not self.gone.is_set():
            asyncio.get_running_loop().remove_reader(self._socket.fileno())
            self._socket.close()
            self.process.kill()
            self.messages.put_nowait(("lost",))
            self.gone.set()

    async def reap(self) -> None:
        self.kill()
        await asyncio.to_thread(self.process.communicate)
