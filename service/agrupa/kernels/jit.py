"""How kernels are compiled: for their annotated types alone, so that all can be compiled before any request.

Kernels run without Numba's allocator. Their arrays come from NumPy, or from `simd.scratch`.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from agrupa.kernels.dispatchers import Helper, Kernel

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

# Every kernel that has been imported, in that order.
KERNELS: list[Kernel] = []

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_OPTIONS = {
    "nopython": True,
    # A job's threads run kernels side by side.
    "nogil": True,
    # Division by zero gives infinity or NaN, so loops need no check for it.
    "error_model": "numpy",
    # With no allocator, taking a view of an array counts no references.
    "_nrt": False,
    # No C code calls a kernel, so that wrapper would only add to the time spent compiling.
    "no_cfunc_wrapper": True,
}


def _numba_type(annotation: Any) -> Any:
    """Numba's type for a scalar, for one of the array aliases, or for a NamedTuple of those."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], annotation)


def kernel(function: Function) -> Function:
    """Make a function run as machine code, for exactly its annotated argument types."""
    hints = get_type_hints(function, include_extras=True)
    compiled = Kernel(function, targetoptions=_OPTIONS)
    compiled.signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    # Outside `compiling`, Numba's own folder would be used, and could be stale.
    if numba.config.CACHE_DIR:
        compiled.enable_caching()
    KERNELS.append(compiled)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Make a helper that only kernels can call, and that is compiled into them."""
    return cast(Function, Helper(function, _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}))


def load_kernels() -> None:
    """Load every imported kernel, so that no call has to."""
    for compiled in KERNELS:
        compiled.load()


def indices(count: int, value: int = 0) -> Indices:
    """A new array (count,) of whole numbers, each set to `value`."""
    return np.full(count, value, np.int64) if value else np.zeros(count, np.int64)
