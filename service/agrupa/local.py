"""Running a job in the caller's own process, for the command line and for `agrupa.run`.

Importing this loads no kernels; the first job does.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agrupa.context import Context, running
from agrupa.errors import check_budget, past_deadline
from agrupa.settings import Settings

OnProgress = Callable[[str, float], None]

# threadpoolctl sets this as it is imported, for the sake of OpenMP, which is not limited here.
_OPENMP_VARIABLE = "KMP_DUPLICATE_LIB_OK"


class LocalContext(Context):
    """One job's context with no server: it has all the threads and the whole memory budget, and no queue."""

    def __init__(self, settings: Settings, on_progress: OnProgress | None = None) -> None:
        self.budget = settings.budget
        # What a server limits for its own safety is the caller's own here.
        for_the_caller = {
            "max_body": max(settings.max_body, self.budget),
            "data_root": settings.data_root or os.getcwd(),
            "output_root": settings.output_root or Path.cwd(),
        }
        super().__init__(settings.model_copy(update=for_the_caller), settings.threads)
        self._on_progress = on_progress
        self._began = time.monotonic()
        self._seconds_allowed = float("inf")

    def checkpoint(self) -> None:
        """Raise `DeadlineError` if the job's time is up."""
        if time.monotonic() - self._began > self._seconds_allowed:
            raise past_deadline(self._seconds_allowed)

    def progress(self, stage: str, fraction: float) -> None:
        """Pass a report on to the caller."""
        if self._on_progress:
            self._on_progress(stage, float(fraction))

    def limit_time(self, seconds: float) -> None:
        """Allow the job at most this long from its start."""
        self._seconds_allowed = min(self._seconds_allowed, seconds)

    def admit(self, advice: str) -> None:
        """Raise `TooLargeError` if the job has outgrown the budget."""
        check_budget(self.reserved, self.budget, advice)


class _Blas:
    """The process's BLAS libraries, which round the same way every time only on one thread.

    Their limit is one for the whole process, so the first job in sets it and the last one out lifts it.
    """

    def __init__(self) -> None:
        # SciPy has a BLAS of its own, and only those that are loaded can be found.
        import scipy.linalg  # noqa: F401

        was_set = _OPENMP_VARIABLE in os.environ
        from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

        if not was_set:
            os.environ.pop(_OPENMP_VARIABLE, None)
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._jobs = 0
        self._limit: Any = None

    @contextmanager
    def on_one_thread(self) -> Iterator[None]:
        with self._lock:
            if self._jobs == 0:
                self._limit = self._libraries.limit(limits=1)
                # Until this thread leaves such a block, threadpoolctl lets no other lift the limit.
                with self._libraries.limit(limits=1):
                    pass
            self._jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                if self._jobs == 0:
                    # Leaving the block restores the caller's own limits.
                    with self._limit:
                        pass


_loading = threading.Lock()
_blas: _Blas | None = None


def _load_once(settings: Settings, announce_compiling: Callable[[], None]) -> _Blas:
    global _blas
    with _loading:
        if _blas is None:
            from agrupa.operations.loading import import_handler

            import_handler(settings, announce_compiling)
            _blas = _Blas()
        return _blas


@contextmanager
def local_job(
    on_progress: OnProgress | None = None, announce_compiling: Callable[[], None] = lambda: None
) -> Iterator[LocalContext]:
    """Run a block as one job, with the answers that a server would give. Import the operations inside it.

    `on_progress` gets a stage's name and the share of it that is done. `announce_compiling` is called if the
    kernels are not in the cache yet. Several threads may each run a job at once.
    """
    settings = Settings()
    blas = _load_once(settings, announce_compiling)
    context = LocalContext(settings, on_progress)
    with blas.on_one_thread(), running(context):
        yield context
