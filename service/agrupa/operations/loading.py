"""Loading the operations, which compiles every kernel that is not in the cache yet."""

import io
import os
from collections.abc import Callable
from typing import Any

from agrupa import context
from agrupa.job import Job
from agrupa.kernels.cache import compiling
from agrupa.kernels.jit import load_kernels
from agrupa.schemas import media
from agrupa.settings import Settings, available_memory

# A compiling process takes up to 550 MiB, and the idle ones of a server wait beside it.
_MEMORY_FOR_TWO_COMPILERS = 2 * 2**30
_REHEARSAL_JOB = Job("kmeans", media.CSV, query=[("k", "2")])
_REHEARSAL_TABLE = b"name,x,y\na,1,2.5\nb,2,3.5\nc,8,9\nd,9,7\n"


class _Discard(io.BytesIO):
    def start(self, headers: dict[str, str]) -> None:
        pass


def import_handler(settings: Settings, announce_compiling: Callable[[], None]) -> Callable[..., Any]:
    """Import every operation, and return `handler.handle`. Each kernel is left in the cache until it is called."""
    in_parallel = settings.threads > 1 and available_memory() >= _MEMORY_FOR_TWO_COMPILERS
    with compiling(settings.cache_dir, settings.cache_seed, announce_compiling, in_parallel):
        from agrupa.operations.handler import handle
    return handle


def keep_fonts_in_cache(settings: Settings) -> None:
    """Have Matplotlib keep its font list in the cache folder, which may be the only writable one."""
    os.environ.setdefault("MPLCONFIGDIR", str(settings.cache_dir / "matplotlib"))


def load(settings: Settings, announce_compiling: Callable[[], None]) -> Callable[..., Any]:
    """Get a process of Agrupa's own ready for many jobs, and return `handler.handle`."""
    keep_fonts_in_cache(settings)
    handle = import_handler(settings, announce_compiling)
    load_kernels()
    # Libraries finish setting themselves up on first use, which no caller should wait for.
    with context.running(context.Context(settings)):
        handle(_REHEARSAL_JOB, lambda: _REHEARSAL_TABLE, _Discard())
    return handle


def dask_setup(worker: Any) -> None:
    """For `dask worker --preload agrupa.operations.loading`, so that no task waits for compilation."""
    load(Settings(), lambda: print("Compiling kernels for this CPU.", flush=True))
