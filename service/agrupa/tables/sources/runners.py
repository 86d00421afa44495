"""Running a function on every partition: on this worker's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from agrupa import context, parallel

Task = Callable[[Any], Any]
# Reading a partition always repays a thread.
_PARTITION_WORK = 1e9
# The share of the budget for the readers of partitions. Their batches and the job's sample need the rest.
_READERS_SHARE = 0.5
# Arrays that outlive those around them leave holes in the heap, which later ones do not all fit.
_SPREAD_OF_KEPT = 2.5


class Runner(Protocol):
    def map(self, task: Task, items: Sequence[Any], stage: str) -> Iterator[Any]:
        """The outcomes in order. Only a few are held at a time."""

    def keep(self, task: Task, items: Sequence[Any], size: int) -> Sequence[Any]:
        """Items that stand for the outcomes, if their `size` in bytes fits in memory; else the items themselves."""

    def for_tasks_of(self, memory: float) -> "Runner":
        """A runner for tasks that each take so many bytes."""


class LocalRunner:
    """Uses the job's own threads, for up to `at_once` partitions at a time."""

    # Little beside any budget that can read a source at all.
    KEPT_BYTES = 2**26

    def __init__(self, at_once: int | None = None) -> None:
        self._at_once = at_once

    def for_tasks_of(self, memory: float) -> "LocalRunner":
        job = context.current()
        affordable = max(1, int(_READERS_SHARE * job.settings.budget // max(memory, 1)))
        return self if affordable >= job.most_threads else LocalRunner(affordable)

    def map(self, task: Task, items: Sequence[Any], stage: str) -> Iterator[Any]:
        for first, last in parallel.spans(len(items), self._at_once or outcomes_held()):
            with parallel.stage(stage, first / len(items)):
                outcomes = parallel.parallel_map(task, items[first:last], _PARTITION_WORK)
            yield from outcomes
            # They would otherwise stay in memory while the next ones are made.
            del outcomes

    def keep(self, task: Task, items: Sequence[Any], size: int) -> Sequence[Any]:
        if size > self.KEPT_BYTES:
            return items
        context.hold(context.Cost(_SPREAD_OF_KEPT * size))
        return list(self.map(task, items, "reading"))


def outcomes_held() -> int:
    """How many partitions' outcomes are in memory at once: two for each thread, so that none waits long."""
    return 2 * context.current().most_threads
