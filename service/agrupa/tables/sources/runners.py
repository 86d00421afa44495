"""Running a function on every partition: on this worker's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from agrupa import context, parallel
from agrupa.context import collect_warnings, warn

Task = Callable[[Any], Any]


class Runner(Protocol):
    def map(self, task: Task, items: Sequence[Any], stage: str) -> Iterator[Any]:
        """The outcomes in order. Only a few are held at a time."""

    def keep(self, task: Task, items: Sequence[Any], size: int) -> Sequence[Any]:
        """Items that stand for the outcomes, if those fit in memory; else the items themselves."""


def with_warnings(task: Task, item: Any) -> tuple[Any, list[context.Notice]]:
    with collect_warnings() as warnings:
        return task(item), warnings


def passing_on(outcome: tuple[Any, list[context.Notice]]) -> Any:
    for warning in outcome[1]:
        # Parts would each count their own, so the whole source's totals are given elsewhere.
        if warning.code not in ("rows_dropped", "cells_filled"):
            warn(warning.code, warning.message)
    return outcome[0]


class LocalRunner:
    KEPT_BYTES = 2**26

    def map(self, task: Task, items: Sequence[Any], stage: str) -> Iterator[Any]:
        for first, last in parallel.spans(len(items), 2 * context.current().most_threads):
            with parallel.stage(stage, first / len(items)):
                outcomes = parallel.parallel_map(
                    lambda item: with_warnings(task, item), items[first:last], 1e9
                )
            yield from map(passing_on, outcomes)

    def keep(self, task: Task, items: Sequence[Any], size: int) -> Sequence[Any]:
        return list(self.map(task, items, "reading")) if size <= self.KEPT_BYTES else items


def open_runner() -> AbstractContextManager[Runner]:
    address = context.current().settings.dask_address
    if address is None:
        return nullcontext(LocalRunner())
    from agrupa.tables.sources.cluster import dask_runner

    return dask_runner(address)
