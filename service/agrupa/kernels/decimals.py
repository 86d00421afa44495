"""Decimal text to the nearest float64, inside a kernel.

The digits are multiplied by a power of ten in double-double arithmetic (Dekker 1971). If both ends of the
error bound round to one float, that float is the correctly rounded one. If not, the caller is told so.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from numba.extending import intrinsic

from agrupa.kernels.jit import Bytes, inline

_ZERO, _MINUS, _PLUS, _SMALL_E, _CAPITAL_E = b"0-+eE"
# A float64 holds any whole number of this many digits.
_EXACT_DIGITS = 15
# Once it has 18 digits, an int64 has no room for another.
_FULL = 10**17
# Up to here, no term overflows or underflows.
_MAX_EXPONENT = 250
_EXACT_POWERS = [Fraction(10) ** exponent for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
# Each power of ten as a float, and what that float leaves out.
_POWERS = np.array([(float(power), float(power - Fraction(float(power)))) for power in _EXACT_POWERS])
# The product's few roundings each err by at most 2**-105 of it.
_RELATIVE_ERROR = 2.0**-100


@intrinsic  # type: ignore[untyped-decorator]
def _fused_multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once."""
    return x(x, y, z), lambda context, builder, signature, arguments: builder.fma(*arguments)


@inline
def byte_at(text: Bytes, at: int, end: int) -> int:
    """A byte of the text, or 0 from `end` on. An unsigned index spares Numba's test for a negative one."""
    return int(text[np.uint64(at)]) if at < end else 0


@inline
def _append_digits(text: Bytes, at: int, end: int, digits: int) -> tuple[int, int, int]:
    """`digits` with those at `at` after it, how many did not fit, and where they stop."""
    dropped = 0
    while True:
        digit = byte_at(text, at, end) - _ZERO
        if not 0 <= digit <= 9:
            return digits, dropped, at
        if digits < _FULL:
            digits = 10 * digits + digit
        else:
            dropped += 1
        at += 1


@inline
def _rounded(digits: int, exponent: int, is_cut_short: bool) -> float:
    """digits × 10**exponent, or NaN if its rounding is in doubt."""
    if abs(exponent) > _MAX_EXPONENT:
        return np.nan
    power = _POWERS[exponent + _MAX_EXPONENT, 0]
    leading = float(digits)
    product = leading * power
    remainder = _fused_multiply_add(leading, power, -product)
    remainder += leading * _POWERS[exponent + _MAX_EXPONENT, 1] + (digits - int(leading)) * power
    error = product * _RELATIVE_ERROR + (power if is_cut_short else 0.0)
    lowest: float = product + (remainder - error)
    return lowest if lowest == product + (remainder + error) else np.nan


@inline
def read_whole_number(text: Bytes, start: int, end: int) -> tuple[float, int]:
    """As `read_decimal`, for a whole number that its float would spell the same way: so not 007 or -0."""
    is_negative = byte_at(text, start, end) == _MINUS
    first = start + is_negative
    digits, _, at = _append_digits(text, first, end, 0)
    if not 0 < at - first <= _EXACT_DIGITS or (byte_at(text, first, end) == _ZERO and at > start + 1):
        return np.nan, at
    return float(-digits if is_negative else digits), at


@inline
def read_decimal(text: Bytes, start: int, end: int, point: int) -> tuple[float, int]:
    """The number at `start`, in JSON's grammar with `point` as its decimal mark, and where it stops.

    Nothing is read from `end` on. NaN means that there is no such number, or a rare one for a slower parser.
    """
    is_negative = byte_at(text, start, end) == _MINUS
    start += is_negative
    digits, exponent, at = _append_digits(text, start, end, 0)
    if at == start or (at > start + 1 and text[start] == _ZERO):
        return np.nan, at
    is_cut_short = exponent > 0
    if byte_at(text, at, end) == point:
        start = at + 1
        digits, dropped, at = _append_digits(text, start, end, digits)
        if at == start:
            return np.nan, at
        exponent -= at - start - dropped
        is_cut_short |= dropped > 0
    if byte_at(text, at, end) in (_SMALL_E, _CAPITAL_E):
        sign = byte_at(text, at + 1, end)
        start = at + 2 if sign in (_MINUS, _PLUS) else at + 1
        written, _, at = _append_digits(text, start, end, 0)
        if at == start:
            return np.nan, at
        exponent += -written if sign == _MINUS else written
    value = _rounded(digits, exponent, is_cut_short)
    return -value if is_negative else value, at
