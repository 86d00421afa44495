"""The Dask runner. Dask schedules, retries, and recomputes what a lost worker held."""

import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agrupa import context, parallel
from agrupa.errors import AgrupaError, UnavailableError, unforeseen
from agrupa.tables.sources.footers import MISSING_FILE, UNREADABLE_FILE, SourceFile
from agrupa.tables.sources.runners import Runner, Task

_CONNECT_SECONDS = 3
# Long enough for a nanny to restart a worker.
_SECONDS_WITHOUT_WORKERS = 15
_SECONDS_BETWEEN_CHECKS = 1
# Enough queued tasks to hide the round trip to the scheduler, and few enough to bound their outcomes.
_TASKS_PER_THREAD = 8
# Dask starts to spill at 60% of a worker's limit.
_KEPT_SHARE = 0.35


def _unavailable(reason: str) -> UnavailableError:
    return UnavailableError(f"The Dask {reason}. Try again, or tell the operator.", code="dask_unavailable")


@dataclass(frozen=True)
class _Unopened:
    """The outcome of a task whose file the Dask worker could not open. `code` is that of its error."""

    file: SourceFile
    code: str

    def error(self) -> UnavailableError:
        """The cluster's fault. Raises the file's own instead, if this process cannot open it either."""
        with self.file.opened():
            verb = "cannot see" if self.code == MISSING_FILE else "cannot read"
        return UnavailableError(
            f"A Dask worker {verb} the file '{self.file.name}', though the service can. Tell the operator to "
            "mount the data root on every Dask worker, readable and at the same path as on the service.",
            code="dask_unavailable",
        )


def _run(pickled_task: bytes, item: Any) -> Any:
    """The task stays pickled until here, so the scheduler needs no kernels.

    Failures are returned, not raised: Dask would log them, with the caller's data.
    """
    try:
        if isinstance(item, AgrupaError | _Unopened):
            return item
        task = pickle.loads(pickled_task)
        # An item is pickled, or is the outcome and warnings of a task that was kept.
        argument = pickle.loads(item) if isinstance(item, bytes) else item[0]
        with context.collect_warnings() as warnings:
            return task(argument), warnings
    except AgrupaError as error:
        if error.code in (MISSING_FILE, UNREADABLE_FILE):
            return _Unopened(argument.file, error.code)
        return error.with_traceback(None)
    except Exception as error:
        return unforeseen(error)


class _DaskRunner:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.workers = self._live_workers()

    def _live_workers(self) -> list[dict[str, Any]]:
        end = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        while not (workers := self.client.scheduler_info(n_workers=-1).get("workers")):
            context.current().checkpoint()
            if self.client.status != "running":
                raise _unavailable("scheduler was lost")
            if time.monotonic() > end:
                raise _unavailable("scheduler has no workers")
            time.sleep(0.1)
        return list(workers.values())

    def _submit(self, task: Task, items: Sequence[Any]) -> list[Any]:
        # Part of the Dask extra. Unlike pickle, it takes lambdas.
        import cloudpickle

        pickled = [item if hasattr(item, "key") else pickle.dumps(item) for item in items]
        return list(self.client.map(_run, [cloudpickle.dumps(task)] * len(items), pickled, pure=False))

    def _result(self, future: Any) -> Any:
        finished = threading.Event()
        next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        future.add_done_callback(lambda _: finished.set())
        # Not result(timeout=…), which fails with an error of its own when the time runs out.
        while not finished.wait(0.05):
            context.current().checkpoint()
            if time.monotonic() > next_check:
                self._live_workers()
                next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        outcome = future.result()
        if isinstance(outcome, _Unopened):
            raise outcome.error()
        if isinstance(outcome, AgrupaError):
            raise outcome
        result, warnings = outcome
        context.pass_on(warnings)
        return result

    def map(self, task: Task, items: Sequence[Any], stage: str) -> Iterator[Any]:
        window = _TASKS_PER_THREAD * sum(worker["nthreads"] for worker in self.workers)
        pending: deque[Any] = deque()
        submitted = 0
        for done in range(len(items)):
            if len(pending) <= window // 2 and submitted < len(items):
                pending += self._submit(task, items[submitted : submitted + window])
                submitted += window
            parallel.progress(stage, done / len(items))
            yield self._result(pending.popleft())

    def for_tasks_of(self, memory: float) -> "_DaskRunner":
        return self

    def keep(self, task: Task, items: Sequence[Any], size: int) -> Sequence[Any]:
        room = sum(worker["memory_limit"] or 0 for worker in self.workers)
        return self._submit(task, items) if size <= _KEPT_SHARE * room else items


@contextmanager
def dask_runner(address: str) -> Iterator[Runner]:
    """Closing the client, or this process's death, cancels all of its tasks."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise _unavailable("extra, agrupa[dask], is not installed") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise _unavailable("scheduler is unreachable") from None
    try:
        yield _DaskRunner(client)
    except KilledWorker:
        raise _unavailable("workers kept dying on one partition") from None
    except (Exception, CancelledError) as error:
        if isinstance(error, OSError | CancelledError) or client.status != "running":
            raise _unavailable("scheduler was lost") from None
        raise
    finally:
        client.close(timeout=1)
