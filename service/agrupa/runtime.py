"""A running job's link to whoever runs it: threads, memory, progress and cancellation."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Work is counted in rough nanoseconds of one core. Below this, waking a thread costs more than it saves.
WORK_WORTH_A_THREAD = 300_000


@dataclass(frozen=True)
class Job:
    """A request, apart from its body."""

    operation: str
    content_type: str = "application/json"
    accept: str = "application/json"
    query: list[tuple[str, str]] = field(default_factory=list)
    content_encoding: str = "identity"
    gzip: bool = False


class Sink(Protocol):
    """Where a response goes."""

    def start(self, headers: dict[str, str]) -> None: ...

    def write(self, data: Any, /) -> Any: ...


class Supervisor:
    """The default: one thread, and no limits. Workers install their own."""

    reserved = 0.0
    most_threads = 1

    def threads(self) -> int:
        return 1

    def checkpoint(self) -> None:
        """Raise if the job has been cancelled."""

    def progress(self, stage: str, fraction: float) -> None:
        """Report how far a stage has come."""

    def reserve(self, memory: float, work: float, advice: str) -> None:
        """Claim the job's peak memory in bytes, or raise. `advice` is the way out if it can never fit."""

    def limit_time(self, seconds: float) -> None:
        """Lower the job's deadline."""


class _ThreadState(threading.local):
    in_task = False
    in_stage = False


supervisor = Supervisor()
_thread = _ThreadState()
_helpers = ThreadPoolExecutor(max_workers=256, thread_name_prefix="compute")


@contextmanager
def supervised(by: Supervisor) -> Iterator[None]:
    global supervisor
    previous, supervisor = supervisor, by
    try:
        yield
    finally:
        supervisor = previous


def claim_more(memory: float, work: float, advice: str) -> None:
    """Claim memory on top of all that the job has claimed so far."""
    supervisor.reserve(supervisor.reserved + memory, work, advice)


def progress(stage: str, fraction: float) -> None:
    """Report progress, unless this work is a part of some larger stage; stop here if cancelled."""
    supervisor.checkpoint()
    if not _thread.in_stage:
        supervisor.progress(stage, fraction)


@contextmanager
def stage(name: str, fraction: float) -> Iterator[None]:
    """Report progress, and silence the reports of the steps inside."""
    progress(name, fraction)
    before, _thread.in_stage = _thread.in_stage, True
    try:
        yield
    finally:
        _thread.in_stage = before


def parallel_map(
    task: Callable[[Item], Outcome], items: Sequence[Item], work: float, stage: str | None = None
) -> list[Outcome]:
    """Run `task` on every item, on as many threads as the job may use at each moment.

    Callers split their work without regard to the thread count and get the outcomes in order, so
    results never depend on it. Tasks spend their time in kernels, which release the GIL.
    """
    if len(items) == 1:
        supervisor.checkpoint()
        return [task(items[0])]
    outcomes: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    may_spread = work >= WORK_WORTH_A_THREAD and not _thread.in_task
    reports = stage is not None and not _thread.in_stage
    helpers: dict[int, Any] = {}

    def drain(rank: int) -> None:
        before = _thread.in_task, _thread.in_stage
        _thread.in_task = _thread.in_stage = True
        try:
            while rank < supervisor.threads() and (index := next(waiting, None)) is not None:
                supervisor.checkpoint()
                if rank == 0 and may_spread:
                    recruit()
                if rank == 0 and reports:
                    supervisor.progress(str(stage), index / len(items))
                outcomes[index] = task(items[index])
        except BaseException:
            list(waiting)
            raise
        finally:
            _thread.in_task, _thread.in_stage = before

    def recruit() -> None:
        for rank in range(1, min(supervisor.threads(), len(items))):
            if rank not in helpers or (helpers[rank].done() and not helpers[rank].exception()):
                helpers[rank] = _helpers.submit(drain, rank)

    try:
        drain(0)
    finally:
        started = [helper for helper in helpers.values() if not helper.cancel()]
        if started:
            wait(started)
        # The two closures refer to each other; left so, they would keep the task's arrays alive.
        recruit = drain = None  # type: ignore[assignment]
    for helper in started:
        helper.result()
    return outcomes


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into (start, stop) pairs of at most `size`."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]
