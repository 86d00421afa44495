"""Spreading work over a job's threads, with progress reports and checks for cancellation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, Generic, TypeVar

from agrupa.context import Notice, assigned, collect_warnings, current, pass_on

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Work is counted in rough nanoseconds of one core. Below this, waking a thread costs more than it saves.
WORK_WORTH_A_THREAD = 300_000

# Threads are made only when needed, so this just has to exceed any machine's cores.
_helpers = ThreadPoolExecutor(max_workers=256, thread_name_prefix="compute")
_in_task = ContextVar("in_task", default=False)
_in_stage = ContextVar("in_stage", default=False)


def progress(stage: str, fraction: float) -> None:
    """Report progress, unless this work is a part of some larger stage; stop here if cancelled."""
    context = current()
    context.checkpoint()
    if not _in_stage.get():
        context.progress(stage, fraction)


@contextmanager
def stage(name: str, fraction: float) -> Iterator[None]:
    """Report progress, and silence the reports of the steps inside."""
    progress(name, fraction)
    with assigned(_in_stage, True):
        yield


class _Team(Generic[Item, Outcome]):
    """The threads of one `parallel_map`. The caller has rank 0, and each takes the next item that waits."""

    def __init__(
        self, task: Callable[[Item], Outcome], items: Sequence[Item], may_spread: bool, stage: str | None
    ) -> None:
        self.context = current()
        self.task = task
        self.items = items
        self.may_spread = may_spread
        self.stage = stage
        self.waiting = iter(range(len(items)))
        self.outcomes: list[Any] = [None] * len(items)
        self.warnings: dict[int, list[Notice]] = {}
        self.helpers: dict[int, Future[None]] = {}

    def drain(self, rank: int) -> None:
        """Run items until none waits, or until the job no longer has a thread for this rank."""
        _in_task.set(True)
        _in_stage.set(True)
        try:
            with collect_warnings() as warnings:
                while rank < self.context.threads() and (index := next(self.waiting, None)) is not None:
                    self.context.checkpoint()
                    if rank == 0:
                        self._lead(index)
                    self.outcomes[index] = self.task(self.items[index])
                    if warnings:
                        self.warnings[index] = warnings.copy()
                        warnings.clear()
        except BaseException:
            # Leave the other threads nothing to start on.
            list(self.waiting)
            raise

    def _lead(self, index: int) -> None:
        if self.stage:
            self.context.progress(self.stage, index / len(self.items))
        if not self.may_spread:
            return
        for rank in range(1, min(self.context.threads(), len(self.items))):
            helper = self.helpers.get(rank)
            if helper is None or (helper.done() and not helper.exception()):
                self.helpers[rank] = _helpers.submit(copy_context().run, self.drain, rank)

    def run(self) -> list[Outcome]:
        """The outcomes in order. Warnings are passed on in that order too."""
        try:
            copy_context().run(self.drain, 0)
        finally:
            started = [helper for helper in self.helpers.values() if not helper.cancel()]
            if started:
                wait(started)
            # A cancelled helper stays in the pool's queue for a moment, and must not keep the arrays alive.
            del self.task, self.items
        for helper in started:
            helper.result()
        for index in sorted(self.warnings):
            pass_on(self.warnings[index])
        return self.outcomes


def parallel_map(
    task: Callable[[Item], Outcome], items: Sequence[Item], work: float, stage: str | None = None
) -> list[Outcome]:
    """Run `task` on every item, on as many threads as the job may use at each moment.

    `work` is for all items together, and `stage` names the progress reports. Callers split their work without
    regard to the thread count and get the outcomes in order, so results never depend on it. Tasks spend their
    time in kernels, which release the GIL.
    """
    if len(items) == 1:
        current().checkpoint()
        return [task(items[0])]
    may_spread = work >= WORK_WORTH_A_THREAD and not _in_task.get()
    return _Team(task, items, may_spread, None if _in_stage.get() else stage).run()


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into (start, stop) pairs of at most `size`."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]
