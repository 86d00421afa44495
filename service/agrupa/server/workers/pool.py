"""The warm workers: keeping them alive, lending them out, and sharing the cores between them.

There is one more worker than slots for heavy work, so a small request always finds one.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from agrupa.errors import UnavailableError
from agrupa.server.workers import protocol
from agrupa.server.workers.admission import Admission, busy
from agrupa.server.workers.worker import Worker
from agrupa.settings import Settings

log = logging.getLogger("agrupa")
_MOST_WAITING_FOR_A_WORKER = 1024


class Pool:
    def __init__(self, settings: Settings, loader: str) -> None:
        self.settings, self.loader, self.size = settings, loader, settings.large_jobs + 1
        self.admission = Admission(settings.budget, settings.queue_size, settings.queue_timeout)
        # What a job may use without asking.
        self.free_memory = min(24 * 2**20, self.admission.budget // 8)
        self.live: set[Worker] = set()
        self.idle: list[Worker] = []
        self.lent: list[Worker] = []
        self.urgent: deque[asyncio.Future[Worker]] = deque()
        self.patient: deque[asyncio.Future[Worker]] = deque()
        self.on_restart: Callable[[], None] = lambda: None
        self.has_started = self.is_compiling = False
        self._keepers: list[asyncio.Task[None]] = []

    @property
    def is_ready(self) -> bool:
        return self.has_started and bool(self.live)

    def start(self) -> None:
        self._keepers = [asyncio.create_task(self._keep_one()) for _ in range(self.size)]

    async def stop(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _keep_one(self) -> None:
        while True:
            worker = Worker(self.loader, self.settings.threads, self.free_memory)
            try:
                while (word := (await worker.messages.get())[0]) == "compiling":
                    self.is_compiling = True
                    log.info("Compiling kernels for this CPU. This happens once, and takes about a minute.")
                if word == "ready":
                    self._enlist(worker)
                    await worker.gone.wait()
            finally:
                self.live.discard(worker)
                self.idle = [other for other in self.idle if other is not worker]
                self._count_slots()
                await worker.reap()
            self.on_restart()
            log.warning(
                "A worker ended, and is being replaced.", extra={"fields": {"pid": worker.process.pid}}
            )
            if word != "ready":
                await asyncio.sleep(2)

    def _enlist(self, worker: Worker) -> None:
        self.live.add(worker)
        self.is_compiling = False
        self._count_slots()
        self._offer(worker)
        if not self.has_started and len(self.live) == self.size:
            self.has_started = True
            log.info(
                "Ready.", extra={"fields": {"workers": self.size, "memory_budget": self.admission.budget}}
            )

    def _count_slots(self) -> None:
        self.admission.slots = max(1, len(self.live) - 1)
        self.admission.admit_waiters()

    def _offer(self, worker: Worker) -> None:
        while queue := self.urgent or self.patient:
            if not (waiter := queue.popleft()).done():
                waiter.set_result(worker)
                return
        self.idle.append(worker)

    def _share_cores(self) -> None:
        share, extra = divmod(self.settings.threads, max(len(self.lent), 1))
        for place, worker in enumerate(self.lent):
            worker.shared.control[protocol.THREADS] = share + (place < extra)

    async def borrow(self, urgent: bool) -> Worker:
        """Urgent requests, which are the small ones and those already admitted, go first."""
        if self.is_compiling and not self.live:
            raise UnavailableError("The service is compiling its kernels, once. Wait for /ready.")
        if self.idle:
            worker = self.idle.pop()
        elif len(self.urgent) + len(self.patient) >= _MOST_WAITING_FOR_A_WORKER:
            raise busy("its queue is full")
        else:
            waiter: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
            (self.urgent if urgent else self.patient).append(waiter)
            try:
                worker = await waiter
            except asyncio.CancelledError:
                if not waiter.cancelled():
                    self._offer(waiter.result())
                raise
        self.lent.append(worker)
        self._share_cores()
        return worker

    def give_back(self, worker: Worker) -> None:
        self.lent.remove(worker)
        self._share_cores()
        if not worker.gone.is_set():
            self._offer(worker)
