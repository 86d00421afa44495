"""A worker process: it takes one job at a time from its socket."""

import gc
import importlib
import logging
import os
import pickle
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from agrupa import context
from agrupa.errors import AgrupaError, unforeseen
from agrupa.server.workers import protocol
from agrupa.settings import Settings

# A job below both of these runs at once, beside any large ones.
LIGHT_WORK = 8e7
_WHOLE_RESPONSE = 2**18
_PROGRESS_INTERVAL = 0.1


class _Stopped(BaseException):
    """The job was cancelled, or must leave and queue."""


class _Link(context.Context):
    """The running job's supervisor, and the sink for its response."""

    def __init__(
        self, channel: socket.socket, shared: protocol.Shared, most_threads: int, free_memory: int
    ) -> None:
        self.channel, self.shared, self.most_threads, self.free_memory = (
            channel,
            shared,
            most_threads,
            free_memory,
        )
        super().__init__(Settings(), most_threads)
        self.lock = threading.RLock()
        self.begin()

    def begin(self) -> None:
        self.reserved, self.work, self.granted, self.is_heavy = 0.0, 0.0, float(self.free_memory), False
        self.reported = time.monotonic()
        self.headers: dict[str, str] = {}
        self.held: list[bytes] | None = []
        self.slot = self.filled = self.unanswered = 0

    def send(self, *message: Any) -> None:
        with self.lock:
            self.channel.sendall(protocol.framed(message))

    def _read_into(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while rest:
            rest = rest[self.channel.recv_into(rest) or os._exit(0) :]
        return buffer

    def receive(self) -> Any:
        (size,) = protocol.HEADER.unpack(self._read_into(bytearray(protocol.HEADER.size)))
        return pickle.loads(self._read_into(bytearray(size)))

    def receive_body(self, body: bytes | int) -> Any:
        return body if isinstance(body, bytes) else memoryview(self._read_into(protocol.large_buffer(body)))

    def threads(self) -> int:
        return max(1, self.shared.control[protocol.THREADS])

    def checkpoint(self) -> None:
        if self.shared.control[protocol.CANCELLED]:
            raise _Stopped

    def progress(self, stage: str, fraction: float) -> None:
        if (now := time.monotonic()) > self.reported + _PROGRESS_INTERVAL:
            self.reported = now
            self.send("progress", stage, float(fraction))

    def admit(self, advice: str) -> None:
        with self.lock:
            heavy = bool(self.work > LIGHT_WORK)
            if self.reserved > self.granted or heavy > self.is_heavy:
                self.send("claim", int(self.reserved + self.free_memory), heavy, advice)
                if not self.receive():
                    raise _Stopped
                self.granted, self.is_heavy = self.reserved + self.free_memory / 2, heavy

    def limit_time(self, seconds: float) -> None:
        self.send("deadline", seconds)

    def start(self, headers: dict[str, str]) -> None:
        self.headers = headers

    def write(self, data: Any) -> None:
        view = memoryview(data).cast("B") if len(data) else memoryview(b"")
        if self.held is not None:
            if self.filled + len(view) <= _WHOLE_RESPONSE:
                self.held.append(bytes(view))
                self.filled += len(view)
                return
            self.send("start", self.headers)
            self.shared.slots[0][: self.filled], self.held = b"".join(self.held), None
        while len(view):
            count = min(len(view), protocol.SLOT_SIZE - self.filled)
            self.shared.slots[self.slot][self.filled : self.filled + count] = view[:count]
            view, self.filled = view[count:], self.filled + count
            if self.filled == protocol.SLOT_SIZE:
                self._pass_slot()
                self.await_answers(protocol.SLOTS - 1)
                self.checkpoint()

    def _pass_slot(self) -> None:
        self.send("chunk", self.slot, self.filled)
        self.slot, self.filled, self.unanswered = (self.slot + 1) % protocol.SLOTS, 0, self.unanswered + 1

    def await_answers(self, left: int) -> None:
        while self.unanswered > left:
            self.receive()
            self.unanswered -= 1

    def finish(self, error: AgrupaError | None) -> None:
        if error is None and self.held is not None:
            self.send("response", self.headers, b"".join(self.held))
            return
        if error is None and self.filled:
            self._pass_slot()
        self.await_answers(0)
        self.send("end", error)


def _run_job(link: _Link, handle: Any) -> None:
    job, body = link.receive()
    bodies = [link.receive_body(body)]
    link.begin()
    failure = None
    try:
        with context.running(link):
            handle(job, bodies.pop, link)
    except AgrupaError as error:
        failure = error.with_traceback(None)
    except _Stopped:
        failure = AgrupaError("The job was stopped.")
    except BaseException as error:
        failure = unforeseen(error)
    link.finish(failure)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main(loader: str, channel: int, shared: int, most_threads: int, free_memory: int) -> None:
    # The serving process decides when to stop, so that running work can finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Libraries' own log lines are not JSON, and could quote the caller's data.
    logging.disable()
    # When cores or memory run short, the serving process comes first.
    os.nice(5)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
    link = _Link(socket.socket(fileno=channel), protocol.Shared(shared), most_threads, free_memory)
    gc.disable()
    handle = importlib.import_module(loader).load(link.settings, lambda: link.send("compiling"))
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    link.send("ready")
    while True:
        _run_job(link, handle)


if __name__ == "__main__":
    with suppress(ConnectionError):
        main(sys.argv[1], *map(int, sys.argv[2:]))
