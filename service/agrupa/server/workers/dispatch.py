"""One job's life: lent a worker, admitted or queued, followed to its end or stopped."""

import asyncio
from typing import Protocol

from agrupa.errors import UnavailableError
from agrupa.job import Job
from agrupa.server.workers import protocol
from agrupa.server.workers.admission import Ticket
from agrupa.server.workers.body import Body
from agrupa.server.workers.pool import Pool
from agrupa.server.workers.worker import Worker

# How long a cancelled job has to reach a checkpoint before its worker is killed.
_GRACE = 0.3
# Bodies up to this size are read even while large jobs hold the whole memory budget.
UNCOUNTED_BODY = 2**20
_HEAVY_BODY = 2**26


class Listener(Protocol):
    def limit_time(self, seconds: float) -> None: ...

    def progress(self, stage: str, fraction: float) -> None: ...

    def whole(self, headers: dict[str, str], body: bytes) -> None: ...

    def start(self, headers: dict[str, str]) -> None: ...

    async def chunk(self, data: bytes) -> None: ...


async def _stop(worker: Worker) -> None:
    worker.shared.control[protocol.CANCELLED] = 1
    try:
        async with asyncio.timeout(_GRACE):
            while (word := (await worker.messages.get())[0]) not in ("response", "end", "lost"):
                if word in ("claim", "chunk"):
                    worker.send(None)
    except BaseException:
        worker.kill()


class Dispatch:
    """A job runs until it claims more than there is room for. It then leaves its worker, queues, and starts
    again with that claim granted, so that waiting keeps no worker from small requests.

    A job that holds a heavy slot has a worker to itself anyway. It waits where it is, and needs no second
    copy of its body.
    """

    def __init__(self, pool: Pool, job: Job, body: Body, ticket: Ticket, listener: Listener) -> None:
        self.pool, self.job, self.body, self.ticket, self.listener = pool, job, body, ticket, listener
        self.refused: tuple[int, bool] | None = None
        self.is_running = False

    async def run(self) -> None:
        admission, size = self.pool.admission, self.body.size
        if size > protocol.INLINE_BODY:
            admission.check_possible(2 * size, "Send fewer rows or columns.")
            await admission.wait_for(
                self.ticket, 2 * size if size > UNCOUNTED_BODY else 0, size > _HEAVY_BODY
            )
        while True:
            worker = await self.pool.borrow(self.ticket.heavy or size <= protocol.INLINE_BODY)
            self.refused, self.is_running = None, True
            try:
                await worker.give(self.job, self.body, for_the_last_time=self.ticket.heavy)
                await self._follow(worker)
            finally:
                if self.is_running:
                    await _stop(worker)
                self.pool.give_back(worker)
            if self.refused is None:
                admission.shrink(self.ticket, self.ticket.memory)
                return
            admission.shrink(self.ticket, size)
            await admission.wait_for(self.ticket, *self.refused)

    async def _answer_claim(self, worker: Worker, memory: int, heavy: bool, advice: str) -> None:
        admission, granted = self.pool.admission, False
        memory += self.body.size * (1 if heavy or self.ticket.heavy else 2)
        try:
            admission.check_possible(memory, advice)
            if self.ticket.heavy:
                await admission.wait_for(self.ticket, memory, heavy)
            granted = admission.take(self.ticket, memory, heavy)
        finally:
            worker.send(granted)
        self.refused = None if granted else (memory, heavy)
        if self.ticket.heavy:
            self.body.discard()

    async def _follow(self, worker: Worker) -> None:
        while self.is_running:
            word, *parts = await worker.messages.get()
            self.is_running = word not in ("response", "end", "lost")
            if word == "response":
                self.listener.whole(*parts)
            elif word == "chunk":
                data = bytes(worker.shared.slots[parts[0]][: parts[1]])
                worker.send(None)
                await self.listener.chunk(data)
            elif word == "claim":
                await self._answer_claim(worker, *parts)
            elif word == "progress":
                self.listener.progress(*parts)
            elif word == "deadline":
                self.listener.limit_time(*parts)
            elif word == "start":
                self.listener.start(*parts)
            elif word == "lost":
                raise UnavailableError(
                    "The worker that ran this request was lost. Try again.", code="worker_lost"
                )
            elif parts[0] is not None and self.refused is None:
                raise parts[0]
