"""Who may run: a memory budget, a few slots for heavy work, and a bounded queue for both."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agrupa.errors import UnavailableError

# Memory that only saves time is granted up to this share of the budget. The rest is for other requests.
_SHARE_FOR_SPEED = 0.85


@dataclass(eq=False)
class Ticket:
    """What one request holds: bytes, and perhaps a slot for heavy work."""

    memory: int = 0
    heavy: bool = False
    peak_memory: int = 0
    # While its body arrives: all that the body will need. The ticket grows only while there is room for that,
    # so that uploads cannot fill the memory between them with none able to finish.
    foreseen_memory: int = 0
    # The part of `memory` that is for a response which its client has yet to read.
    unsent: int = 0
    seconds_waited: float = 0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count a block as time spent in a queue."""
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds_waited += time.monotonic() - began


@dataclass(eq=False)
class _Waiter:
    ticket: Ticket
    memory: int
    heavy: bool
    admitted: "asyncio.Future[None]"


def busy(reason: str) -> UnavailableError:
    """The refusal for a request that could be served at another time."""
    return UnavailableError(f"The service is busy: {reason}. Try again shortly.")


class Admission:
    """The account of all tickets.

    The queue is first-fit, so that a request that must wait for much memory holds up no smaller one.
    """

    def __init__(self, budget: int, queue_size: int, queue_timeout: float) -> None:
        self.budget = budget
        self.queue_size = queue_size
        self.queue_timeout = queue_timeout
        self.slots = 1
        self.memory_used = 0
        self.slots_used = 0
        self.waiters: list[_Waiter] = []

    def take(self, ticket: Ticket, memory: int, heavy: bool) -> bool:
        """Grow a ticket to at least this, if there is room at once. Returns whether there was."""
        more_memory = max(memory - ticket.memory, 0)
        needs_slot = heavy and not ticket.heavy
        if self.memory_used + max(more_memory, ticket.foreseen_memory - ticket.memory) > self.budget:
            return False
        if needs_slot:
            if self.slots_used >= self.slots:
                return False
            self.slots_used += 1
            ticket.heavy = True
        self.memory_used += more_memory
        ticket.memory += more_memory
        ticket.peak_memory = max(ticket.peak_memory, ticket.memory)
        return True

    def take_if_spare(self, ticket: Ticket, memory: int) -> bool:
        """As `take`, for memory that the job can do without."""
        used = self.memory_used + memory - ticket.memory
        return used <= _SHARE_FOR_SPEED * self.budget and self.take(ticket, memory, heavy=False)

    async def wait_for(self, ticket: Ticket, memory: int, heavy: bool) -> None:
        """Grow a ticket to at least this, queueing if need be. Raises `busy` if no room comes."""
        if self.take(ticket, memory, heavy):
            return
        if len(self.waiters) >= self.queue_size:
            raise busy("its queue is full")
        waiter = _Waiter(ticket, memory, heavy, asyncio.get_running_loop().create_future())
        self.waiters.append(waiter)
        self.admit_waiters()
        try:
            with ticket.waiting():
                await asyncio.wait_for(waiter.admitted, self.queue_timeout)
        except TimeoutError:
            raise busy(f"no room came free in {self.queue_timeout:g} s") from None
        finally:
            self.waiters.remove(waiter)

    def shrink(self, ticket: Ticket, memory: int = 0, keep_slot: bool = False) -> None:
        """Give up a ticket's memory above `memory`, and its slot unless told to keep it."""
        freed = max(ticket.memory - memory, 0)
        self.memory_used -= freed
        ticket.memory -= freed
        if ticket.heavy and not keep_slot:
            self.slots_used -= 1
            ticket.heavy = False
        self.admit_waiters()

    def admit_waiters(self) -> None:
        """Let in every waiting request that fits. If they block each other for good, refuse the last."""
        for waiter in self.waiters:
            if not waiter.admitted.done() and self.take(waiter.ticket, waiter.memory, waiter.heavy):
                waiter.admitted.set_result(None)
        waiting = [waiter for waiter in self.waiters if not waiter.admitted.done()]
        if len(waiting) > 1 and self._hold_everything(waiting):
            waiting[-1].admitted.set_exception(busy("waiting requests fill its memory"))

    def _hold_everything(self, waiting: list[_Waiter]) -> bool:
        """Whether all that is taken belongs to requests that wait, so that nothing will ever free it."""
        memory = sum(waiter.ticket.memory for waiter in waiting)
        slots = sum(1 for waiter in waiting if waiter.ticket.heavy)
        return memory == self.memory_used and slots == self.slots_used
