"""`Lanes`: a short vector of float64 that kernels keep in registers.

LLVM does not find register blocking by itself, and with it distance tiles run several times faster.
The operations are portable LLVM instructions. Each lane is plain IEEE arithmetic: no fast-math.

The first half of this file teaches Numba to emit them. The second lists the ones that kernels may call.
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
# The side of a square that `transpose` turns: one register.
SQUARE_SIDE = LANES // 2

_WORD_BYTES = 8
_CACHE_LINE_BYTES = 64
# The layout of a float64, from IEEE 754.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023

# LLVM's types. The three vectors have the same size, so the same bits can be read as any of them.
_WORD = ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(_WORD, LANES)
_SINGLES = ir.VectorType(ir.FloatType(), 2 * LANES)
# How each type is spelled in the name of an LLVM intrinsic.
_SUFFIXES = {_WORD: "i64", _DOUBLES: f"v{LANES}f64", _WORDS: f"v{LANES}i64", _SINGLES: f"v{2 * LANES}f32"}


class Lanes(Protocol):
    """LANES float64 numbers, with arithmetic lane by lane. Values exist only inside kernels."""

    def __add__(self, other: "Lanes", /) -> "Lanes": ...
    def __sub__(self, other: "Lanes", /) -> "Lanes": ...
    def __mul__(self, other: "Lanes", /) -> "Lanes": ...
    def __truediv__(self, other: "Lanes", /) -> "Lanes": ...
    def __abs__(self) -> "Lanes": ...


class _LanesType(types.Type):  # type: ignore[misc]
    """Lanes, as Numba's type inference sees them."""

    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _operation(result: Any, parameters: list[Any], emit: Callable[..., Any], builtin: Any = None) -> Any:
    """Teach Numba a function, and return the name by which kernels call it.

    `result` and `parameters` are Numba types, where `types.Array` takes any array. `emit` gets the IR builder
    and the arguments, an array as its data pointer. `builtin` is an operator to extend to Lanes.
    """
    # Numba finds a function by its identity, and never runs its Python body.
    function = builtin or (lambda: None)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            """The signature for arguments of these types, or None if they do not fit."""
            if len(given) != len(parameters):
                return None
            if builtin and given[0] != _lanes:
                return None
            pairs = zip(parameters, given, strict=True)
            return result(*(actual if wanted is types.Array else wanted for wanted, actual in pairs))

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        arguments = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            arguments.append(value)
        outcome = emit(builder, *arguments)
        return context.get_dummy_value() if result is types.void else outcome

    infer_global(function, types.Function(Template))
    lower_builtin(function, *parameters)(lower)
    return function


def _lanewise(count: int, emit: Callable[..., Any], builtin: Any = None) -> Any:
    """An operation from `count` Lanes to Lanes."""
    return _operation(_lanes, [_lanes] * count, emit, builtin)


def _llvm(name: str) -> Callable[..., Any]:
    """An emitter for one of LLVM's intrinsics, whose result has the type of its first argument."""

    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        signature = ir.FunctionType(kind, [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{_SUFFIXES[kind]}")
        return builder.call(function, values)

    return emit


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _DOUBLES.as_pointer())


def _load(builder: Any, data: Any, offset: Any) -> Any:
    return builder.load(_address(builder, data, offset), align=_WORD_BYTES)


def _store(builder: Any, data: Any, offset: Any, value: Any) -> Any:
    return builder.store(value, _address(builder, data, offset), align=_WORD_BYTES)


def _peek(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, ir.DoubleType().as_pointer()), align=1)


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    """The lanes of `value` that `order` names."""
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _transpose(builder: Any, addresses: Any, shift: Any, data: Any, offset: Any, stride: Any) -> None:
    """Interleaving the first half of the lines with the second, once for each bit of a place, transposes them."""
    pointer = ir.VectorType(ir.DoubleType(), SQUARE_SIDE).as_pointer()
    half = SQUARE_SIDE // 2
    lines = []
    for line in range(SQUARE_SIDE):
        address = builder.add(builder.load(builder.gep(addresses, [_WORD(line)])), shift)
        lines.append(builder.load(builder.inttoptr(address, pointer), align=1))
    interleaved = [place + side for place in range(SQUARE_SIDE) for side in (0, SQUARE_SIDE)]
    order = ir.VectorType(ir.IntType(32), SQUARE_SIDE)
    orders = (order(interleaved[:SQUARE_SIDE]), order(interleaved[SQUARE_SIDE:]))
    for _ in range(half.bit_length()):
        lines = [
            builder.shuffle_vector(lines[i], lines[i + half], own) for i in range(half) for own in orders
        ]
    for line, values in enumerate(lines):
        place = builder.gep(data, [builder.add(offset, builder.mul(stride, _WORD(line)))])
        builder.store(values, builder.bitcast(place, pointer), align=_WORD_BYTES)


def _splat(builder: Any, value: Any, kind: Any = _DOUBLES) -> Any:
    in_first_lane = builder.insert_element(kind(None), value, _WORD(0))
    return _shuffle(builder, in_first_lane, [0] * kind.count)


def _counting(builder: Any) -> Any:
    return _DOUBLES([float(lane) for lane in range(LANES)])


def _select(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, x, y), then, otherwise)

    return emit


def _smaller(builder: Any, x: Any, y: Any) -> Any:
    return _select("<")(builder, x, y, x, y)


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return _select(">")(builder, x, y, x, y)


def _reduction(combine: Callable[..., Any]) -> Any:
    """An operation from Lanes to one number, which combines the two halves until one lane is left."""

    def emit(builder: Any, value: Any) -> Any:
        while value.type.count > 1:
            half = value.type.count // 2
            lower = _shuffle(builder, value, list(range(half)))
            upper = _shuffle(builder, value, list(range(half, 2 * half)))
            value = combine(builder, lower, upper)
        return builder.extract_element(value, _WORD(0))

    return _operation(types.float64, [_lanes], emit)


def _at_most(builder: Any, x: Any, y: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(LANES))
    return builder.zext(mask, _WORD)


def _singles_not_below(builder: Any, x: Any, bound: Any) -> Any:
    flags = builder.fcmp_unordered(">=", builder.bitcast(x, _SINGLES), _splat(builder, bound, _SINGLES))
    return builder.zext(builder.bitcast(flags, ir.IntType(2 * LANES)), _WORD)


def _first_lane(builder: Any, mask: Any) -> Any:
    zero_is_undefined = ir.IntType(1)(0)
    return _llvm("cttz")(builder, mask, zero_is_undefined)


def _differing_bits(builder: Any, x: Any, y: Any) -> Any:
    differing = builder.xor(builder.bitcast(x, _WORDS), builder.bitcast(y, _WORDS))
    return builder.sitofp(_llvm("ctpop")(builder, differing), _DOUBLES)


def _binary_exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, _WORDS), _WORDS([_MANTISSA_BITS] * LANES))
    return builder.sitofp(builder.sub(biased, _WORDS([_EXPONENT_BIAS] * LANES)), _DOUBLES)


def _times_two_to(builder: Any, x: Any, n: Any) -> Any:
    shifted = builder.shl(builder.fptosi(n, _WORDS), _WORDS([_MANTISSA_BITS] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(x, _WORDS), shifted), _DOUBLES)


def _add_scaled_singles(builder: Any, factor: Any, x: Any, so_far: Any) -> Any:
    factors = _splat(builder, factor, _SINGLES)
    sums = _llvm("fmuladd")(builder, factors, builder.bitcast(x, _SINGLES), builder.bitcast(so_far, _SINGLES))
    return builder.bitcast(sums, _DOUBLES)


def _stack_array(element: Any) -> Any:
    """A function that gives a kernel an array of 8-byte elements on its own stack."""

    def define(_: Any, count: Any) -> Any:
        if not isinstance(count, types.IntegerLiteral):
            return None
        kind = types.Array(element, 1, "C")

        def emit(context: Any, builder: Any, *_: Any) -> Any:
            data = cgutils.alloca_once(builder, context.get_data_type(element), size=count.literal_value)
            data.align = _CACHE_LINE_BYTES
            array = context.make_array(kind)(context, builder)
            shape = [_WORD(count.literal_value)]
            itemsize = _WORD(_WORD_BYTES)
            populate_array(array, data, shape, strides=[itemsize], itemsize=itemsize, meminfo=None)
            return array._getvalue()

        return kind(count), emit

    return intrinsic(prefer_literal=True)(define)


_lanewise(2, ir.IRBuilder.fadd, operator.add)
_lanewise(2, ir.IRBuilder.fsub, operator.sub)
_lanewise(2, ir.IRBuilder.fmul, operator.mul)
_lanewise(2, ir.IRBuilder.fdiv, operator.truediv)
_lanewise(1, _llvm("fabs"), abs)

Floats = NDArray[np.float64]

# load(array, offset) and store(array, offset, lanes) check no bounds.
# Offsets count elements from the start of a contiguous array of any shape.
load: Callable[[NDArray[Any], int], Lanes] = _operation(_lanes, [types.Array, types.int64], _load)
store: Callable[[NDArray[Any], int, Lanes], None] = _operation(
    types.void, [types.Array, types.int64, _lanes], _store
)
# One float64 at a memory address, for columns that share no array.
peek: Callable[[int], float] = _operation(types.float64, [types.int64], _peek)
# transpose(addresses, shift, out, offset, stride) reads SQUARE_SIDE numbers at `shift` bytes past each of as many
# addresses. It writes the first of each to `out` from `offset`, the second of each `stride` further on, and so on.
transpose: Callable[[NDArray[np.int64], int, Floats, int, int], None] = _operation(
    types.void, [types.Array, types.int64, types.Array, types.int64, types.int64], _transpose
)

# One number in every lane, and the numbers 0, 1, … LANES − 1.
splat: Callable[[float], Lanes] = _operation(_lanes, [types.float64], _splat)
counting: Callable[[], Lanes] = _lanewise(0, _counting)

# x · y + z, rounded once where the CPU has such an instruction.
multiply_add: Callable[[Lanes, Lanes, Lanes], Lanes] = _lanewise(3, _llvm("fmuladd"))
# factor · x + so_far, on lanes that were loaded from float32 arrays and hold twice as many numbers.
add_scaled_singles: Callable[[float, Lanes, Lanes], Lanes] = _operation(
    _lanes, [types.float32, _lanes, _lanes], _add_scaled_singles
)
# The square root, and the nearest whole number.
root: Callable[[Lanes], Lanes] = _lanewise(1, _llvm("sqrt"))
rounded: Callable[[Lanes], Lanes] = _lanewise(1, _llvm("rint"))
# For normal positive numbers: floor(log2(x)), and x · 2^n for a whole n.
binary_exponent: Callable[[Lanes], Lanes] = _lanewise(1, _binary_exponent)
times_two_to: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _times_two_to)
# In how many of their 64 bits x and y differ.
differing_bits: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _differing_bits)

# Lanes cannot branch: if_less(x, y, then, otherwise) is `then if x < y else otherwise` in each lane.
# Comparisons with NaN are false, so these four then give their last argument.
if_less: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = _lanewise(4, _select("<"))
if_equal: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = _lanewise(4, _select("=="))
smaller: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _smaller)
larger: Callable[[Lanes, Lanes], Lanes] = _lanewise(2, _larger)

# The minimum, the maximum and the sum over the lanes.
lowest: Callable[[Lanes], float] = _reduction(_smaller)
highest: Callable[[Lanes], float] = _reduction(_larger)
total: Callable[[Lanes], float] = _reduction(ir.IRBuilder.fadd)

# A bit for each lane where x <= y, and the position of the lowest bit that is set.
lanes_at_most: Callable[[Lanes, Lanes], int] = _operation(types.int64, [_lanes, _lanes], _at_most)
# For lanes that hold float32: a bit for each number that is not below a bound. NaN is not.
singles_not_below: Callable[[Lanes, float], int] = _operation(
    types.int64, [_lanes, types.float32], _singles_not_below
)
first_lane: Callable[[int], int] = _operation(types.int64, [types.int64], _first_lane)

# Uninitialised arrays on the kernel's stack. The length must be a constant.
scratch: Callable[[int], Floats] = _stack_array(types.float64)
scratch_indices: Callable[[int], NDArray[np.int64]] = _stack_array(types.int64)


def padded(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


def aligned(*shape: int) -> Floats:
    """An uninitialised array that starts on a cache line, where vector loads are twice as fast."""
    size = math.prod(shape)
    raw = np.empty(size + _CACHE_LINE_BYTES // _WORD_BYTES)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))
    bytes_to_next_line = -address % _CACHE_LINE_BYTES
    start = bytes_to_next_line // _WORD_BYTES
    return raw[start : start + size].reshape(shape)
