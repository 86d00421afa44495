"""Sending a worker's output to the client, as a plain response or as server-sent events."""

import asyncio
import time
from contextlib import suppress

import orjson
from starlette.types import Message, Send

from agrupa.errors import AgrupaError
from agrupa.schemas import media
from agrupa.server.problems import problem_response
from agrupa.server.workers.admission import Admission, Ticket

# Seconds, in all, that a worker waits for its client. After that the rest is held here, so that a slow reader
# keeps no worker from others; but only while no more than this share of the budget is in use.
_PATIENCE = 1.0
_SHARE_FOR_SLOW_READERS = 0.75
# How many chunks may be queued before the client counts as slow.
_BACKLOG = 2
_VARY = {"vary": "Accept, Accept-Encoding"}


class Delivery:
    """Listens to a job, and sends its output as a plain response."""

    def __init__(self, send: Send, deadline: asyncio.Timeout, admission: Admission, ticket: Ticket) -> None:
        self._send = send
        self._deadline = deadline
        self._admission = admission
        self._ticket = ticket
        self._began = asyncio.get_running_loop().time()
        self._queue: asyncio.Queue[Message] = asyncio.Queue()
        self._caught_up = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None
        self._patience = _PATIENCE
        self._unsent = 0
        self._is_job_over = False
        self.has_started = False

    @property
    def seconds_allowed(self) -> float:
        """The request's time from its start to its deadline."""
        return (self._deadline.when() or 0) - self._began

    def limit_time(self, seconds: float) -> None:
        """Bring the deadline forward to this many seconds after the request's start."""
        # The deadline refuses once the job is over, and then there is nothing left to stop.
        with suppress(RuntimeError):
            if seconds < self.seconds_allowed:
                self._deadline.reschedule(self._began + seconds)

    def progress(self, stage: str, fraction: float) -> None:
        """A plain response has no place for progress."""

    def _open(self, headers: dict[str, str], status: int = 200) -> None:
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        self._queue.put_nowait({"type": "http.response.start", "status": status, "headers": raw})
        self.has_started = True

    def _put(self, data: bytes, more: bool = True) -> None:
        self._queue.put_nowait({"type": "http.response.body", "body": data, "more_body": more})
        self._unsent += len(data)
        if more and self._sender is None:
            self._sender = asyncio.create_task(self._forward())

    def whole(self, headers: dict[str, str], body: bytes) -> None:
        """Queue a complete response."""
        self._open(headers | {"content-length": str(len(body))} | _VARY)
        self._put(body, more=False)

    def start(self, headers: dict[str, str]) -> None:
        """Queue the headers of a response whose body follows in chunks."""
        self._open(headers | _VARY)

    async def chunk(self, data: bytes) -> None:
        """Queue the next bytes, and hold the job back if the client is behind."""
        self._put(data)
        if self._queue.qsize() > _BACKLOG and self._patience > 0:
            self._caught_up.clear()
            began = time.monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patience):
                    await self._caught_up.wait()
            self._patience -= time.monotonic() - began
        while self._queue.qsize() > _BACKLOG and not self._has_room_for_unsent():
            self._caught_up.clear()
            await self._caught_up.wait()

    def _has_room_for_unsent(self) -> bool:
        """Whether what the client has yet to read is claimed, or can be while others keep enough room."""
        more = self._unsent - self._ticket.unsent
        if more <= 0:
            return True
        if self._admission.memory_used + more > _SHARE_FOR_SLOW_READERS * self._admission.budget:
            return False
        self._ticket.unsent = self._unsent
        return self._admission.take(self._ticket, self._ticket.memory + more, heavy=False)

    def fail(self, error: AgrupaError) -> bool:
        """Queue an error. Returns False if it is too late for one: the connection must then break."""
        if self.has_started:
            return False
        response = problem_response(error)
        self._open(dict(response.headers), response.status_code)
        self._put(bytes(response.body), more=False)
        return True

    async def _forward(self) -> None:
        """Send what is queued, until the last message. The connection itself ends a client that stalls."""
        while True:
            message = await self._queue.get()
            await self._send(message)
            if not message.get("more_body", True):
                return
            self._unsent -= len(message.get("body", b""))
            if self._is_job_over:
                self._admission.shrink(self._ticket, self._unsent)
            if self._queue.qsize() < _BACKLOG:
                self._caught_up.set()

    async def finish(self) -> None:
        """End the response, and wait until it has been sent. Only what is unsent stays claimed."""
        if self._sender:
            self._is_job_over = True
            self._admission.shrink(self._ticket, self._unsent)
            self._put(b"", more=False)
            await self._sender
        else:
            await self._forward()

    def abandon(self) -> None:
        """Stop sending."""
        if self._sender:
            self._sender.cancel()


class EventDelivery(Delivery):
    """`progress` events, then one `result` or `error`. What fails before the first event keeps its status."""

    _is_inside_result = False

    def _event(self, name: str, data: bytes) -> None:
        if not self.has_started:
            self._open({"content-type": media.EVENTS, "cache-control": "no-store", "x-accel-buffering": "no"})
            self.progress("read", 1.0)
        self._put(b"event: %s\ndata: %s" % (name.encode(), data))

    def progress(self, stage: str, fraction: float) -> None:
        """Queue a `progress` event, unless the result has begun."""
        if not self._is_inside_result:
            self._event("progress", orjson.dumps({"stage": stage, "fraction": round(fraction, 4)}) + b"\n\n")

    def whole(self, headers: dict[str, str], body: bytes) -> None:
        """Queue the whole `result` event."""
        self._event("result", body + b"\n\n")

    def start(self, headers: dict[str, str]) -> None:
        """Begin the `result` event, whose data follows in chunks."""
        self._event("result", b"")
        self._is_inside_result = True

    def fail(self, error: AgrupaError) -> bool:
        """Queue an `error` event, or fail as a plain response where there can be none."""
        if not self.has_started or self._is_inside_result:
            return super().fail(error)
        self._event("error", bytes(problem_response(error).body) + b"\n\n")
        return True

    async def finish(self) -> None:
        """End the last event, and wait until it has been sent."""
        if self._is_inside_result:
            self._put(b"\n\n")
        await super().finish()
