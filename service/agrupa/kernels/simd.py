"""`Lanes`: a short vector of float64 that kernels keep in registers.

LLVM does not find register blocking by itself, and with it distance tiles run several times faster.
The operations are portable LLVM instructions. Each lane is plain IEEE arithmetic: no fast-math.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from agrupa.kernels.jit import TARGET

# Two AVX-512 registers, or two AVX2 ones: four of these as accumulators hide the latency of a multiply-add.
LANES = 16 if "+avx512f" in TARGET[-1] else 8

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_SINGLES = ir.VectorType(ir.FloatType(), 2 * LANES)
_WORD = ir.IntType(64)


class Lanes(Protocol):
    def __add__(self, other: "Lanes", /) -> "Lanes": ...
    def __sub__(self, other: "Lanes", /) -> "Lanes": ...
    def __mul__(self, other: "Lanes", /) -> "Lanes": ...
    def __truediv__(self, other: "Lanes", /) -> "Lanes": ...
    def __abs__(self) -> "Lanes": ...


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _operation(result: Any, arguments: list[Any], emit: Callable[..., Any], name: Any = None) -> Any:
    """Teach Numba a function. `emit` gets the IR builder and the arguments, an array as its data pointer."""
    function = name or (lambda: None)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            if len(given) != len(arguments) or (name and given[0] != _lanes):
                return None
            return result(*(g if a is types.Array else a for a, g in zip(arguments, given, strict=True)))

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        unpacked = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        outcome = emit(builder, *unpacked)
        return context.get_dummy_value() if result is types.void else outcome

    infer_global(function, types.Function(Template))
    lower_builtin(function, *arguments)(lower)
    return function


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    suffix = {_DOUBLES: f"v{LANES}f64", _WORDS: f"v{LANES}i64", _SINGLES: f"v{2 * LANES}f32", _WORD: "i64"}[
        kind
    ]
    signature = ir.FunctionType(kind, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _DOUBLES.as_pointer())


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _splat(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_DOUBLES(None), value, _WORD(0)), [0] * LANES)


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda b, x, y, then, other: b.select(b.fcmp_ordered(comparison, x, y), then, other)


def _smaller(builder: Any, x: Any, y: Any) -> Any:
    return _pick("<")(builder, x, y, x, y)


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return _pick(">")(builder, x, y, x, y)


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            halves = (_shuffle(builder, value, list(range(start, start + half))) for start in (0, half))
            value = combine(builder, *halves)
        return builder.extract_element(value, _WORD(0))

    return _operation(types.float64, [_lanes], emit)


def _at_most(builder: Any, x: Any, y: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(LANES)), _WORD)


def _differing_bits(builder: Any, x: Any, y: Any) -> Any:
    differing = builder.xor(builder.bitcast(x, _WORDS), builder.bitcast(y, _WORDS))
    return builder.sitofp(_llvm(builder, "ctpop", differing), _DOUBLES)


def _binary_exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, _WORDS), _WORDS([52] * LANES))
    return builder.sitofp(builder.sub(biased, _WORDS([1023] * LANES)), _DOUBLES)


def _times_two_to(builder: Any, x: Any, n: Any) -> Any:
    shifted = builder.shl(builder.fptosi(n, _WORDS), _WORDS([52] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(x, _WORDS), shifted), _DOUBLES)


def _scaled_singles(builder: Any, factor: Any, x: Any, so_far: Any) -> Any:
    factors = _shuffle(builder, builder.insert_element(_SINGLES(None), factor, _WORD(0)), [0] * 2 * LANES)
    sums = _llvm(builder, "fmuladd", factors, builder.bitcast(x, _SINGLES), builder.bitcast(so_far, _SINGLES))
    return builder.bitcast(sums, _DOUBLES)


def _lanewise(count: int, emit: Callable[..., Any], name: Any = None) -> Any:
    return _operation(_lanes, [_lanes] * count, emit, name)


_lanewise(2, ir.IRBuilder.fadd, operator.add)
_lanewise(2, ir.IRBuilder.fsub, operator.sub)
_lanewise(2, ir.IRBuilder.fmul, operator.mul)
_lanewise(2, ir.IRBuilder.fdiv, operator.truediv)
_lanewise(1, lambda b, x: _llvm(b, "fabs", x), abs)

Floats = NDArray[np.float64]

# Offsets count elements from the start of a contiguous array of any shape.
load: Callable[[NDArray[Any], int], Lanes] = _operation(
    _lanes, [types.Array, types.int64], lambda b, data, offset: b.load(_address(b, data, offset), align=8)
)
store: Callable[[NDArray[Any], int, Lanes], None] = _operation(
    types.void,
    [types.Array, types.int64, _lanes],
    lambda b, data, offset, value: b.store(value, _address(b, data, offset), align=8),
)
# factor · x + so_far, on lanes that were loaded from float32 arrays and hold twice as many numbers.
add_scaled_singles: Callable[[float, Lanes, Lanes], Lanes] = _operation(
    _lanes, [types.float32, _lanes, _lanes], _scaled_singles
)
# One float64 at a memory address, for columns that share no array.
peek: Callable[[int], float] = _operation(
    types.float64,
    [types.int64],
    lambda b, address: b.load(b.inttoptr(address, ir.DoubleType().as_pointer()), align=1),
)
splat: Callable[[float], Lanes] = _operation(_lanes, [types.float64], _splat)
counting: Callable[[], Lanes] = _lanewise(0, lambda b: _DOUBLES([float(lane) for lane in range(LANES)]))

multiply_add: Callable[[Lanes, Lanes, Lanes], Lanes] = _lanewise(3, lambda b, *xs: _llvm(b, "fmuladd", *xs))
root: Callable[[Lanes], Lanes] = _lanewise(1, lambda b, x: _llvm(b, "sqrt", x))
rounded: Callable[[Lanes], Lanes] = _lanewise(1, lambda b, x: _llvm(b, "rint", x))
# For normal positive numbers: floor(log2(x)), and x · 2^n for a whole n.
binary_exponent: Callable[[Lanes], Lanes] = _lanewise(1, _binary_exponent)
times_two_to: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _times_two_to)
differing_bits: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _differing_bits)

# Comparisons with NaN are false, so these four then give their last argument.
smaller: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _smaller)
larger: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _larger)
if_less: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = _lanewise(4, _pick("<"))
if_equal: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = _lanewise(4, _pick("=="))

lowest: Callable[[Lanes], float] = _reduction(_smaller)
highest: Callable[[Lanes], float] = _reduction(_larger)
total: Callable[[Lanes], float] = _reduction(ir.IRBuilder.fadd)

# A bit for each lane where x <= y, and the position of the lowest bit that is set.
lanes_at_most: Callable[[Lanes, Lanes], int] = _operation(types.int64, [_lanes, _lanes], _at_most)
first_lane: Callable[[int], int] = _operation(
    types.int64, [types.int64], lambda b, bits: _llvm(b, "cttz", bits, ir.IntType(1)(0))
)


def _stack_array(element: Any) -> Any:
    def define(_: Any, count: Any) -> Any:
        if not isinstance(count, types.IntegerLiteral):
            return None
        kind = types.Array(element, 1, "C")

        def emit(context: Any, builder: Any, *_: Any) -> Any:
            data = cgutils.alloca_once(builder, context.get_data_type(element), size=count.literal_value)
            data.align = 64
            array = context.make_array(kind)(context, builder)
            populate_array(array, data, [_WORD(count.literal_value)], [_WORD(8)], _WORD(8), None)
            return array._getvalue()

        return kind(count), emit

    return intrinsic(prefer_literal=True)(define)


# Uninitialised arrays on the kernel's stack. The length must be a constant.
scratch: Callable[[int], Floats] = _stack_array(types.float64)
scratch_indices: Callable[[int], NDArray[np.int64]] = _stack_array(types.int64)


def padded(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def aligned(*shape: int) -> Floats:
    """An uninitialised array that starts on a cache line, where vector loads are twice as fast."""
    size = math.prod(shape)
    raw = np.empty(size + 8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) // 8 % 8
    return raw[start : start + size].reshape(shape)
