"""One job's life: lent a worker, admitted or queued, followed to its end or stopped."""

import asyncio
from typing import NamedTuple, Protocol

from agrupa.errors import UnavailableError, check_budget
from agrupa.job import Job
from agrupa.server.workers.admission import Ticket
from agrupa.server.workers.body import Body
from agrupa.server.workers.pool import Pool
from agrupa.server.workers.worker import Worker

# Seconds that a cancelled job has to reach a checkpoint before its worker is killed.
_GRACE = 0.3
# Bodies up to this size are read even while large jobs hold the whole memory budget.
UNCOUNTED_BODY = 2**20
# Just reading a larger body is heavy work.
_HEAVY_BODY = 2**26
# The messages after which a worker has no job.
_LAST_WORDS = ("response", "end", "lost")


class Listener(Protocol):
    """Whoever takes a job's output."""

    def limit_time(self, seconds: float) -> None:
        """Lower the request's deadline."""

    def progress(self, stage: str, fraction: float) -> None:
        """Take a progress report."""

    def whole(self, headers: dict[str, str], body: bytes) -> None:
        """Take a complete response."""

    def start(self, headers: dict[str, str]) -> None:
        """Begin a response whose body follows in chunks."""

    async def chunk(self, data: bytes) -> None:
        """Take the next bytes of the body."""


class _Claim(NamedTuple):
    memory: int
    heavy: bool


class Dispatch:
    """A job runs until it claims more than there is room for. It then leaves its worker, queues, and starts
    again with that claim granted, so that waiting keeps no worker from small requests.

    Two kinds of job wait where they are: one that holds a heavy slot, which has a worker to itself anyway, and
    one whose response has begun. Neither can start again, so neither needs a second copy of its body.
    """

    def __init__(self, pool: Pool, job: Job, body: Body, ticket: Ticket, listener: Listener) -> None:
        self._pool = pool
        self._admission = pool.admission
        self._job = job
        self._body = body
        self._ticket = ticket
        self._listener = listener
        self._is_on_worker = False
        self._is_responding = False
        # The memory that the job queued for before it started again.
        self._queued_for = 0

    async def run(self) -> None:
        """Run the job to its end. Its ticket then holds no slot, and only the memory for its response."""
        await self._admit_body()
        while refused := await self._attempt():
            self._admission.shrink(self._ticket, self._body.size)
            await self._admission.wait_for(self._ticket, refused.memory, refused.heavy)
            self._queued_for = refused.memory
        self._admission.shrink(self._ticket, self._ticket.memory)

    async def _admit_body(self) -> None:
        """Make room for the body twice: here, and in the worker."""
        if self._body.is_inline:
            return
        size = self._body.size
        memory = 2 * size if size > UNCOUNTED_BODY else 0
        await self._admission.wait_for(self._ticket, memory, heavy=size > _HEAVY_BODY)

    async def _attempt(self) -> _Claim | None:
        """Run the job on a worker. Returns the claim that it must queue for, or None if it has finished."""
        worker = await self._pool.borrow(self._ticket, urgent=self._ticket.heavy or self._body.is_inline)
        self._is_on_worker = True
        try:
            await worker.give(self._job, self._body, for_the_last_time=self._ticket.heavy)
            refused = await self._follow(worker)
            if refused:
                await self._wind_down(worker)
            return refused
        finally:
            if self._is_on_worker:
                await self._stop(worker)
            self._pool.give_back(worker)

    async def _follow(self, worker: Worker) -> _Claim | None:
        """Act on the job's messages until it ends, or until a claim is refused. Returns that claim."""
        while self._is_on_worker:
            message = await worker.messages.get()
            self._is_on_worker = message[0] not in _LAST_WORDS
            match message:
                case ("response", headers, body):
                    self._listener.whole(headers, body)
                case ("start", headers):
                    self._is_responding = True
                    self._body.discard()
                    self._listener.start(headers)
                case ("chunk", slot, size):
                    data = bytes(worker.shared.slots[slot][:size])
                    worker.send("freed")
                    await self._listener.chunk(data)
                case ("claim", memory, heavy, None):
                    is_spare = self._admission.take_if_spare(self._ticket, self._with_body(memory, heavy))
                    worker.send("verdict", is_spare)
                case ("claim", memory, heavy, advice):
                    claim = _Claim(self._with_body(memory, heavy), heavy)
                    if not await self._answer(worker, claim, advice):
                        return claim
                case ("release", memory):
                    self._release(memory)
                case ("progress", stage, fraction):
                    self._listener.progress(stage, fraction)
                case ("deadline", seconds):
                    self._listener.limit_time(seconds)
                case ("end", error) if error is not None:
                    raise error
                case ("lost",):
                    raise UnavailableError(
                        "The worker that ran this request was lost. Try again.", code="worker_lost"
                    )
        return None

    @property
    def _waits_in_place(self) -> bool:
        return self._ticket.heavy or self._is_responding

    def _with_body(self, memory: int, heavy: bool) -> int:
        """A job's memory, plus its body in the worker, plus what is held here: a copy to start again, or output."""
        copies = 1 if heavy or self._waits_in_place else 2
        return memory + copies * self._body.size + self._ticket.unsent

    async def _answer(self, worker: Worker, claim: _Claim, advice: str) -> bool:
        """Give the worker a verdict, whatever happens. Returns whether the claim was granted."""
        granted = False
        try:
            check_budget(claim.memory, self._admission.budget, advice)
            if self._waits_in_place:
                # A responding job takes a slot only if one is free: waiting would hold its worker for longer.
                await self._admission.wait_for(self._ticket, claim.memory, heavy=False)
                self._admission.take(self._ticket, claim.memory, claim.heavy)
                granted = True
            else:
                granted = self._admission.take(self._ticket, claim.memory, claim.heavy)
        finally:
            worker.send("verdict", granted)
        if self._ticket.heavy:
            self._body.discard()
        return granted

    def _release(self, memory: int) -> None:
        # A job that gave up what it queued for could be refused at the same step for ever.
        kept = max(self._with_body(memory, heavy=False), self._queued_for)
        self._admission.shrink(self._ticket, kept, keep_slot=True)

    async def _wind_down(self, worker: Worker) -> None:
        """Cancel the job and wait for its end. Whatever its other threads still send counts for nothing."""
        worker.cancel_job()
        while self._is_on_worker:
            word, *_ = await worker.messages.get()
            self._is_on_worker = word not in _LAST_WORDS
            if word == "claim":
                worker.send("verdict", False)
            elif word == "chunk":
                worker.send("freed")

    async def _stop(self, worker: Worker) -> None:
        try:
            async with asyncio.timeout(_GRACE):
                await self._wind_down(worker)
        except BaseException:
            worker.kill()
