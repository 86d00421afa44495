"""Each measure as a step, folded over the columns, and a finish. `x` is one row's value, `y` a panel's."""

import numpy as np

from agrupa.kernels.jit import Vector, inline
from agrupa.kernels.simd import (
    Lanes,
    differing_bits,
    if_less,
    larger,
    multiply_add,
    root,
    smaller,
    splat,
)

# What a Space computes. Measures differ from these only in how their rows are prepared.
(
    SQUARES,
    EUCLIDEAN,
    MANHATTAN,
    CHEBYSHEV,
    MINKOWSKI,
    CANBERRA,
    BRAY_CURTIS,
    GOWER,
    PRECOMPUTED,
    SIMPLE_MATCHING,
    RUSSELL_RAO,
    JACCARD,
    DICE,
    ROGERS_TANIMOTO,
    SOKAL_SNEATH,
    OCHIAI,
    HALF_SQUARES,
) = range(17)
BINARY_KINDS = range(SIMPLE_MATCHING, OCHIAI + 1)


@inline
def add_square(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ (x − y)², from direct differences: the expanded form cancels on large values."""
    difference = x - y
    return multiply_add(difference, difference, so_far)


@inline
def add_difference(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ |x − y|"""
    return so_far + abs(x - y)


@inline
def keep_largest_difference(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """max |x − y|"""
    return larger(abs(x - y), so_far)


@inline
def add_sum(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ |x + y|, Bray–Curtis's denominator."""
    return so_far + abs(x + y)


@inline
def ratio(above: Lanes, below: Lanes) -> Lanes:
    """above / below, with 0 / 0 as 0."""
    return if_less(splat(0.0), above, above / below, splat(0.0))


@inline
def add_relative_difference(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ w |x − y| / (|x| + |y|)"""
    return multiply_add(ratio(abs(x - y), abs(x) + abs(y)), splat(constants[column]), so_far)


@inline
def add_gower_term(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ w min(|x − y|, 1), skipping gaps. Numbers span [0, 1] and levels are whole, so one form fits all."""
    term = larger(smaller(splat(1.0), abs(x - y)), splat(0.0))
    return multiply_add(term, splat(constants[column]), so_far)


@inline
def add_gower_weight(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ w over the columns that count: x + y must pass a floor, which is 0 for asymmetric ones."""
    floor = splat(constants[len(constants) // 2 + column])
    return so_far + if_less(floor, x + y, splat(constants[column]), splat(0.0))


@inline
def add_mismatches(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """b + c, from words of 64 indicators that share a weight."""
    return multiply_add(differing_bits(x, y), splat(constants[column]), so_far)


@inline
def binary_distance(kind: int, mismatches: Lanes, x_ones: Lanes, y_ones: Lanes, width: Lanes) -> Lanes:
    """1 − s for each coefficient, written so that equal rows give exactly 0."""
    both = (x_ones + y_ones - mismatches) * splat(0.5)
    if kind == SIMPLE_MATCHING:
        return mismatches / width
    if kind == RUSSELL_RAO:
        return (width - both) / width
    if kind == JACCARD:
        return ratio(mismatches, both + mismatches)
    if kind == DICE:
        return ratio(mismatches, x_ones + y_ones)
    if kind == ROGERS_TANIMOTO:
        return (mismatches + mismatches) / (width + mismatches)
    if kind == SOKAL_SNEATH:
        return ratio(mismatches + mismatches, both + mismatches + mismatches)
    ochiai = splat(1.0) - ratio(both, larger(root(x_ones * y_ones), splat(np.finfo(np.float64).tiny)))
    return if_less(splat(0.0), mismatches, ochiai, splat(0.0))


@inline
def as_is(folded: Lanes, before: Lanes) -> Lanes:
    return folded


@inline
def rooted(folded: Lanes, before: Lanes) -> Lanes:
    return root(folded)


@inline
def halved(folded: Lanes, before: Lanes) -> Lanes:
    """For unit rows, ‖x − y‖² / 2 is 1 − cos, and keeps its digits when they are nearly parallel."""
    return smaller(folded * splat(0.5), splat(2.0))


@inline
def dividing(folded: Lanes, before: Lanes) -> Lanes:
    """The earlier pass over this one. NaN marks a pair with nothing to compare."""
    return before / folded


@inline
def dividing_or_zero(folded: Lanes, before: Lanes) -> Lanes:
    return ratio(before, folded)
