"""The warm workers: keeping them alive, lending them out, and sharing the cores between them."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from agrupa.errors import UnavailableError
from agrupa.server.workers import protocol
from agrupa.server.workers.admission import Admission, Ticket, busy
from agrupa.server.workers.worker import Worker
from agrupa.settings import Settings

log = logging.getLogger("agrupa")

# Small bodies wait outside the memory budget, so their number needs a bound of its own.
_MOST_WAITING_FOR_A_WORKER = 1024
# What a job may use without asking: enough for a small table, and never much of the budget.
_FREE_MEMORY = 24 * 2**20
_FREE_SHARE_OF_BUDGET = 1 / 8
# Seconds before replacing a worker that died while starting, since the next may well do the same.
_RESTART_PAUSE = 2
# After this many workers in a row have died while starting, the next will too.
_MOST_FAILED_STARTS = 6
# One worker for a large job, and one for small requests.
_FEWEST_WORKERS = 2


class Pool:
    """There is one more worker than slots for heavy work, so a small request always finds one."""

    def __init__(self, settings: Settings, loader: str) -> None:
        self.settings = settings
        self.size = settings.large_jobs + 1
        self.admission = Admission(settings.budget, settings.queue_size, settings.queue_timeout)
        self.live: set[Worker] = set()
        self.lent: list[Worker] = []
        self.is_compiling = False
        self.on_restart: Callable[[], None] = lambda: None
        free_memory = min(_FREE_MEMORY, int(_FREE_SHARE_OF_BUDGET * self.admission.budget))
        # Working the budget out reads the cgroup's files, which no job should have to.
        settled = settings.model_copy(update={"memory_budget": self.admission.budget})
        self._setup = protocol.Setup(loader, settled, free_memory)
        self._idle: list[Worker] = []
        # The requests that wait for a worker.
        self._urgent: deque[asyncio.Future[Worker]] = deque()
        self._patient: deque[asyncio.Future[Worker]] = deque()
        # Workers that have no core to start on would only delay the others, so they start once those are ready.
        self._first_workers = min(self.size, max(_FEWEST_WORKERS, settings.threads))
        self._has_started = asyncio.Event()
        self._failed_starts = 0
        self._keepers: list[asyncio.Task[None]] = []

    @property
    def is_ready(self) -> bool:
        """Whether the first workers have started, and at least one is alive."""
        return self._has_started.is_set() and bool(self.live)

    @property
    def is_broken(self) -> bool:
        """Whether there is no worker, and no new one can start."""
        return not self.live and self._failed_starts >= _MOST_FAILED_STARTS

    @property
    def waiting(self) -> int:
        """How many requests wait for a worker."""
        return len(self._urgent) + len(self._patient)

    def start(self) -> None:
        """Start the workers, without waiting for them."""
        self._keepers = [asyncio.create_task(self._keep_one(place)) for place in range(self.size)]

    async def stop(self) -> None:
        """Kill the workers, and wait until they have gone."""
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def borrow(self, ticket: Ticket, urgent: bool) -> Worker:
        """A worker, to be given back. Urgent requests, the small ones and those already admitted, go first."""
        if self.is_compiling and not self.live:
            raise UnavailableError("The service is compiling its kernels, once. Wait for /ready.")
        if self._idle:
            worker = self._idle.pop()
        else:
            with ticket.waiting():
                worker = await self._wait_in(self._urgent if urgent else self._patient)
        self.lent.append(worker)
        self._share_cores()
        return worker

    def give_back(self, worker: Worker) -> None:
        """Take back a worker whose job is over, or that has died."""
        self.lent.remove(worker)
        self._share_cores()
        if not worker.gone.is_set():
            self._offer(worker)

    async def _wait_in(self, queue: deque[asyncio.Future[Worker]]) -> Worker:
        if self.waiting >= _MOST_WAITING_FOR_A_WORKER:
            raise busy("its queue is full")
        waiter: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        queue.append(waiter)
        try:
            return await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                # The worker arrived just as the request was cancelled.
                self._offer(waiter.result())
            raise

    def _offer(self, worker: Worker) -> None:
        """Hand a free worker to the next request that still waits, or leave it idle."""
        while queue := self._urgent or self._patient:
            waiter = queue.popleft()
            if not waiter.done():
                waiter.set_result(worker)
                return
        self._idle.append(worker)

    def _share_cores(self) -> None:
        share, extra = divmod(self.settings.threads, max(len(self.lent), 1))
        for place, worker in enumerate(self.lent):
            worker.allow_threads(share + 1 if place < extra else share)

    async def _keep_one(self, place: int) -> None:
        """Keep one place in the pool filled."""
        if place >= self._first_workers:
            await self._has_started.wait()
        while True:
            worker = Worker(self._setup)
            try:
                became_ready, has_compiled = await self._await_ready(worker)
                if became_ready and has_compiled:
                    # Compiling leaves 300 MiB in a process, outside the budget. A new one only reads the cache.
                    continue
                if became_ready:
                    self._enlist(worker)
                    await worker.gone.wait()
            finally:
                self._discharge(worker)
                await worker.reap()
            self.on_restart()
            log.warning(
                "A worker ended, and is being replaced.", extra={"fields": {"pid": worker.process.pid}}
            )
            if not became_ready:
                self._failed_starts += 1
                await asyncio.sleep(_RESTART_PAUSE)

    async def _await_ready(self, worker: Worker) -> tuple[bool, bool]:
        """Returns whether the worker became ready before it died, and whether it compiled the kernels."""
        has_compiled = False
        while (message := await worker.messages.get()) == ("compiling",):
            has_compiled = True
            self.is_compiling = True
            log.info("Compiling kernels for this CPU. This happens once, and takes about a minute.")
        return message == ("ready",), has_compiled

    def _enlist(self, worker: Worker) -> None:
        self.live.add(worker)
        self.is_compiling = False
        self._failed_starts = 0
        self._count_slots()
        self._offer(worker)
        if not self._has_started.is_set() and len(self.live) == self._first_workers:
            self._has_started.set()
            log.info(
                "Ready.", extra={"fields": {"workers": self.size, "memory_budget": self.admission.budget}}
            )

    def _discharge(self, worker: Worker) -> None:
        self.live.discard(worker)
        if worker in self._idle:
            self._idle.remove(worker)
        self._count_slots()

    def _count_slots(self) -> None:
        self.admission.slots = max(1, len(self.live) - 1)
        self.admission.admit_waiters()
