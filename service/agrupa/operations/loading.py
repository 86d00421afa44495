"""Loading the operations, which compiles every kernel that is not in the cache yet."""

import io
import os
from collections.abc import Callable
from typing import Any

from agrupa.job import Job
from agrupa.kernels.jit import compiling
from agrupa.settings import Settings

_REHEARSAL = b"name,x,y\na,1,2.5\nb,2,3.5\nc,8,9\nd,9,7\n"


class _Discard(io.BytesIO):
    def start(self, headers: dict[str, str]) -> None:
        pass


def load(settings: Settings, announce_compiling: Callable[[], None]) -> Callable[..., Any]:
    # Matplotlib keeps a font list, and the cache folder may be the only writable one.
    os.environ.setdefault("MPLCONFIGDIR", str(settings.cache_dir / "matplotlib"))
    with compiling(settings.cache_dir, settings.cache_seed, announce_compiling):
        from agrupa.operations.handler import handle
    # Libraries finish setting themselves up on first use, which no caller should wait for.
    handle(Job("kmeans", "text/csv", query=[("k", "2")]), lambda: _REHEARSAL, _Discard())
    return handle


def dask_setup(worker: Any) -> None:
    """For `dask worker --preload agrupa.operations.loading`, so that no task waits for compilation."""
    load(Settings(), lambda: print("Compiling kernels for this CPU.", flush=True))
