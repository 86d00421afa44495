"""How kernels are compiled: at import, from their annotations, so that no request can trigger it.

Kernels run without Numba's allocator. Their arrays come from NumPy, or from `simd.scratch`.
"""

from collections.abc import Callable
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
