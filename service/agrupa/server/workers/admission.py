"""Who may run: a memory budget, a few slots for heavy work, and a bounded queue for both."""

import asyncio
from dataclasses import dataclass

from agrupa.errors import TooLargeError, UnavailableError, in_bytes


@dataclass(eq=False)
class Ticket:
    """What one request holds."""

    memory: int = 0
    heavy: bool = False


@dataclass(eq=False)
class _Waiter:
    ticket: Ticket
    memory: int
    heavy: bool
    admitted: "asyncio.Future[None]"


def busy(reason: str) -> UnavailableError:
    return UnavailableError(f"The service is busy: {reason}. Try again shortly.")


class Admission:
    """The queue is first-fit, so that a request that must wait for much memory holds up no smaller one."""

    def __init__(self, budget: int, queue_size: int, queue_timeout: float) -> None:
        self.budget, self.queue_size, self.queue_timeout = budget, queue_size, queue_timeout
        self.slots = 1
        self.memory_used = self.slots_used = 0
        self.waiters: list[_Waiter] = []

    def check_possible(self, memory: int, advice: str) -> None:
        if memory > self.budget:
            raise TooLargeError(
                f"This request needs about {in_bytes(memory)} of memory, its response included, and the "
                f"service has {in_bytes(self.budget)}. {advice}",
                code="memory_limit",
            )

    def take(self, ticket: Ticket, memory: int, heavy: bool) -> bool:
        """Grow a ticket to at least this, if there is room now."""
        more_memory, more_slots = max(memory - ticket.memory, 0), heavy and not ticket.heavy
        if self.memory_used + more_memory > self.budget or (more_slots and self.slots_used >= self.slots):
            return False
        self.memory_used, self.slots_used = self.memory_used + more_memory, self.slots_used + more_slots
        ticket.memory, ticket.heavy = ticket.memory + more_memory, ticket.heavy or heavy
        return True

    def shrink(self, ticket: Ticket, memory: int = 0) -> None:
        """Give up the ticket's slot, and its memory above `memory`."""
        freed = max(ticket.memory - memory, 0)
        self.memory_used, self.slots_used = self.memory_used - freed, self.slots_used - ticket.heavy
        ticket.memory, ticket.heavy = ticket.memory - freed, False
        self.admit_waiters()

    def admit_waiters(self) -> None:
        for waiter in list(self.waiters):
            if not waiter.admitted.done() and self.take(waiter.ticket, waiter.memory, waiter.heavy):
                waiter.admitted.set_result(None)
        waiting = [waiter for waiter in self.waiters if not waiter.admitted.done()]
        held = sum(waiter.ticket.memory for waiter in waiting), sum(waiter.ticket.heavy for waiter in waiting)
        # If all that is taken belongs to requests that wait, nothing will ever free it.
        if len(waiting) > 1 and held == (self.memory_used, self.slots_used):
            waiting[-1].admitted.set_exception(busy("waiting requests fill its memory"))

    async def wait_for(self, ticket: Ticket, memory: int, heavy: bool) -> None:
        if self.take(ticket, memory, heavy):
            return
        if len(self.waiters) >= self.queue_size:
            raise busy("its queue is full")
        waiter = _Waiter(ticket, memory, heavy, asyncio.get_running_loop().create_future())
        self.waiters.append(waiter)
        self.admit_waiters()
        try:
            await asyncio.wait_for(waiter.admitted, self.queue_timeout)
        except TimeoutError:
            raise busy(f"no room came free in {self.queue_timeout:g} s") from None
        finally:
            self.waiters.remove(waiter)
