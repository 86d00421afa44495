"""Running a function on every partition: on this worker's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from agrupa import context, parallel

Task = Callable[[Any], Any]
# Reading a partition always repays a thread.
_PARTITION_WORK = 1e9


class Runner(Protocol):
    def map(self, task: Task, items: Sequence[Any], stage: str) -> Iterator[Any]:
        """The outcomes in order. Only a few are held at a time."""

    def keep(self, task: Task, items: Sequence[Any], size: int) -> Sequence[Any]:
        """Items that stand for the outcomes, if their `size` in bytes fits in memory; else the items themselves."""


class LocalRunner:
    """Uses the job's own threads."""

    # Little beside any budget that can read a source at all.
    KEPT_BYTES = 2**26

    def map(self, task: Task, items: Sequence[Any], stage: str) -> Iterator[Any]:
        for first, last in parallel.spans(len(items), outcomes_held()):
            with parallel.stage(stage, first / len(items)):
                outcomes = parallel.parallel_map(task, items[first:last], _PARTITION_WORK)
            yield from outcomes

    def keep(self, task: Task, items: Sequence[Any], size: int) -> Sequence[Any]:
        if size > self.KEPT_BYTES:
            return items
        context.hold(context.Cost(size))
        return list(self.map(task, items, "reading"))


def outcomes_held() -> int:
    """How many partitions' outcomes are in memory at once: two for each thread, so that none waits long."""
    return 2 * context.current().most_threads
