"""A second process that compiles kernels into the cache, since Numba compiles on one core.

It starts with the last kernel and its parent with the first. Each finds in the cache what the other has done.
"""

import gc
import importlib
import itertools
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numba
from numba.core.bytecode import FunctionIdentity

from agrupa.kernels.jit import KERNELS

# Only a number tells apart the symbols of two closures with one name. The parent's numbers stay far below this.
_FIRST_FUNCTION_NUMBER = 10**9
# New objects between collections. With Python's default of 700, they take a tenth of the time.
_COLLECTION_THRESHOLD = 100_000


@contextmanager
def second_compiler() -> Iterator[None]:
    """Have it work on the imported kernels during a block. If it fails, the block only has more left to do."""
    modules = dict.fromkeys(compiled.py_func.__module__ for compiled in KERNELS)
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid()), *modules]
    environment = os.environ | {"NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def main(parent: int, modules: list[str]) -> None:
    """Compile the modules' kernels, for as long as the parent lives."""
    FunctionIdentity._unique_ids = itertools.count(_FIRST_FUNCTION_NUMBER)
    gc.set_threshold(_COLLECTION_THRESHOLD)
    for module in modules:
        importlib.import_module(module)
    for compiled in reversed(KERNELS):
        if os.getppid() != parent:
            return
        compiled.load()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
