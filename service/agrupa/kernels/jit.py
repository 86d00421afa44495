"""How kernels are compiled: at import, from their annotations, so that no request can trigger it.

Kernels run without Numba's allocator. Their arrays come from NumPy, or from `simd.scratch`.
"""

import fcntl
import hashlib
import platform
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Each alias gives mypy an array type and Numba an exact one. All are C-contiguous.
Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Cube = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
Indices = Annotated[NDArray[np.int64], types.int64[::1]]
Singles = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
ByteBuffer = Annotated[NDArray[np.uint8], types.uint8[::1]]
IndexMatrix = Annotated[NDArray[np.int64], types.int64[:, ::1]]

# The platform, CPU model and features that kernels are compiled for.
TARGET = cpu_target.target_context.codegen().magic_tuple()

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_OPTIONS = {
    # A job's threads run kernels side by side.
    "nogil": True,
    # Division by zero gives infinity or NaN, so loops need no check for it.
    "error_model": "numpy",
    # With no allocator, taking a view of an array counts no references.
    "_nrt": False,
    # No C code calls a kernel, so that wrapper would only add to the time spent compiling.
    "no_cfunc_wrapper": True,
}
# 64 bits of a hash: short enough for a file's name, and too many to collide by chance.
_DIGEST_LENGTH = 16

# The files that hold compiled code.
_SOURCES = [
    path
    for path in sorted(Path(__file__).parent.parent.rglob("*.py"))
    if re.search("@kernel|@inline|numba", path.read_text("utf-8"))
]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def _source_digest() -> str:
    """Numba's cache misses edits to a callee in another file, so its folder is named after them all."""
    return _digest(b"".join(path.read_bytes() for path in _SOURCES))


def _marker_name() -> str:
    """The file that marks a cache as complete. Its name covers all else that makes Numba compile again."""
    stamps = [path.stat().st_mtime for path in _SOURCES]
    key = repr((__file__, stamps, TARGET, numba.__version__, platform.python_version()))
    return f"complete-{_digest(key.encode())}"


@contextmanager
def compiling(cache_dir: Path, seed: Path | None, announce: Callable[[], None]) -> Iterator[None]:
    """Import kernels inside this. One process fills a cold cache while the others wait.

    `seed` is a read-only cache that an empty one starts from. `announce` is called if there is compiling to do.
    """
    cache = cache_dir / _source_digest()
    numba.config.CACHE_DIR = str(cache)
    marker = cache / _marker_name()
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists() and seed and (seed / cache.name / marker.name).exists():
            shutil.copytree(seed / cache.name, cache, dirs_exist_ok=True, copy_function=shutil.copyfile)
        if marker.exists():
            # A complete cache is only read, which many processes may do at once.
            fcntl.flock(lock, fcntl.LOCK_UN)
        else:
            announce()
        yield
        marker.touch()


def _numba_type(annotation: Any) -> Any:
    """Numba's type for a scalar, for one of the array aliases, or for a NamedTuple of those."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], annotation)


def kernel(function: Function) -> Function:
    """Compile a function for exactly its annotated argument types, or load it from the cache."""
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    # Outside `compiling`, Numba's own folder would be used, and could be stale.
    has_cache = bool(numba.config.CACHE_DIR)
    return cast(Function, numba.njit([signature], cache=has_cache, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Make a helper that only kernels can call, and that is compiled into them."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def indices(count: int, value: int = 0) -> Indices:
    """A new array (count,) of whole numbers, each set to `value`."""
    return np.full(count, value, np.int64) if value else np.zeros(count, np.int64)
