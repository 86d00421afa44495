"""Powers of whole vectors, for Minkowski distances. The C library's takes one number at a time."""

import math

from agrupa.kernels.jit import inline
from agrupa.kernels.simd import (
    Lanes,
    binary_exponent,
    if_less,
    larger,
    multiply_add,
    rounded,
    splat,
    times_two_to,
)

# Smaller numbers count as 0. It is a little above the subnormal ones, where the exponent's bits mislead.
NEGLIGIBLE = 1e-300
# 2 to this power is just below NEGLIGIBLE, and still a normal number.
_LOWEST_LOG2 = -1000.0
_ROOT_OF_TWO = math.sqrt(2)

# Taylor series, highest term first, cut where the next term is too small to change a float64.
# log2(m) = s · P(s²), with s = (m − 1) / (m + 1), for m from 1/√2 to √2.
_LOG2_SERIES = tuple(2 / math.log(2) / (2 * n + 1) for n in reversed(range(11)))
# 2^x = P(x), for x from −½ to ½.
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in reversed(range(14)))


@inline
def polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """By Horner's rule."""
    value = splat(0.0)
    for coefficient in coefficients:
        value = multiply_add(value, x, splat(coefficient))
    return value


@inline
def _whole_power(base: Lanes, exponent: int) -> Lanes:
    """By repeated squaring, over the exponent's bits from the lowest."""
    result = base if exponent & 1 else splat(1.0)
    while exponent > 1:
        exponent >>= 1
        base = base * base
        if exponent & 1:
            result = result * base
    return result


@inline
def log2(x: Lanes) -> Lanes:
    """For positive, normal numbers."""
    whole = binary_exponent(x * splat(_ROOT_OF_TWO))
    near_one = times_two_to(x, splat(0.0) - whole)
    s = (near_one - splat(1.0)) / (near_one + splat(1.0))
    return multiply_add(s, polynomial(s * s, _LOG2_SERIES), whole)


@inline
def exp2(x: Lanes) -> Lanes:
    """For an x whose power of 2 is a normal number."""
    whole = rounded(x)
    return times_two_to(polynomial(x - whole, _EXP2_SERIES), whole)


@inline
def power(base: Lanes, exponent: float) -> Lanes:
    """base^exponent for a positive exponent and a result below 1e300. A NEGLIGIBLE base may give 0."""
    if exponent == int(exponent):
        return _whole_power(base, int(exponent))
    logarithm = larger(log2(base) * splat(exponent), splat(_LOWEST_LOG2))
    return if_less(splat(NEGLIGIBLE), base, exp2(logarithm), splat(0.0))
