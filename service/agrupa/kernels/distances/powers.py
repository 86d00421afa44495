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

# Series, highest term first, that are exact to the last bit on the reduced ranges below.
_LOG2 = tuple(2 / math.log(2) / (2 * n + 1) for n in range(11))[::-1]
_EXP2 = tuple(math.log(2) ** n / math.factorial(n) for n in range(14))[::-1]


@inline
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    value = splat(0.0)
    for coefficient in coefficients:
        value = multiply_add(value, x, splat(coefficient))
    return value


@inline
def power(base: Lanes, exponent: float) -> Lanes:
    """base^exponent for a positive exponent and a result below 1e300. Anything below 1e-300 counts as 0."""
    if exponent == int(exponent):
        left = int(exponent)
        result = base if left & 1 else splat(1.0)
        while left > 1:
            left, base = left >> 1, base * base
            result = result * base if left & 1 else result
        return result
    twos = binary_exponent(base * splat(math.sqrt(2)))
    near_one = times_two_to(base, splat(0.0) - twos)
    s = (near_one - splat(1.0)) / (near_one + splat(1.0))
    log2 = larger(multiply_add(s, _polynomial(s * s, _LOG2), twos) * splat(exponent), splat(-1000.0))
    whole = rounded(log2)
    return if_less(splat(1e-300), base, times_two_to(_polynomial(log2 - whole, _EXP2), whole), splat(0.0))
