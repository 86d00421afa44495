"""Each measure as a step, which is folded over the columns, and a finish.

A step returns `so_far` with one column's term taken in. `x` is one row's value in every lane, `y` holds the
values of LANES targets, and `constants` are the Space's. A finish turns what was `folded` into distances;
`before` is what an earlier pass left in the tile, for the measures that take two.
"""

import numpy as np

from agrupa.kernels.jit import Vector, inline
from agrupa.kernels.simd import (
    Lanes,
    differing_bits,
    if_equal,
    if_less,
    larger,
    multiply_add,
    root,
    smaller,
    splat,
)

# What a Space computes. Measures differ from these only in how their rows are prepared.
SQUARES = 0
EUCLIDEAN = 1
MANHATTAN = 2
CHEBYSHEV = 3
MINKOWSKI = 4
CANBERRA = 5
BRAY_CURTIS = 6
GOWER = 7
PRECOMPUTED = 8
SIMPLE_MATCHING = 9
RUSSELL_RAO = 10
JACCARD = 11
DICE = 12
ROGERS_TANIMOTO = 13
SOKAL_SNEATH = 14
OCHIAI = 15
HALF_SQUARES = 16
GREAT_CIRCLE = 17
HAMMING = 18
BINARY_KINDS = range(SIMPLE_MATCHING, OCHIAI + 1)

# Stands in for a denominator of 0.
_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)
# 1 − cos for opposite rows, which rounding must not exceed.
_LARGEST_COSINE_DISTANCE = 2.0


@inline
def add_square(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ (x − y)², from direct differences: the expanded form cancels on large values."""
    difference = x - y
    return multiply_add(difference, difference, so_far)


@inline
def add_difference(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ |x − y|, the Manhattan distance."""
    return so_far + abs(x - y)


@inline
def keep_largest_difference(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """max |x − y|, the Chebyshev distance."""
    return larger(abs(x - y), so_far)


@inline
def add_sum(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ |x + y|, the denominator of Bray and Curtis (1957)."""
    return so_far + abs(x + y)


@inline
def ratio(above: Lanes, below: Lanes) -> Lanes:
    """above / below where `above` is positive, and elsewhere 0, so that 0 / 0 is 0."""
    return if_less(splat(0.0), above, above / below, splat(0.0))


@inline
def add_relative_difference(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ w |x − y| / (|x| + |y|), the Canberra distance (Lance and Williams, 1966)."""
    return multiply_add(ratio(abs(x - y), abs(x) + abs(y)), splat(constants[column]), so_far)


@inline
def add_gower_term(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ w min(|x − y|, 1) over the columns with no gap, the numerator of Gower (1971).

    Numbers span [0, 1] and levels are whole, so one form fits all.
    """
    # The order of the arguments matters: a gap's NaN passes through `smaller`, and `larger` turns it into 0.
    capped = smaller(splat(1.0), abs(x - y))
    term = larger(capped, splat(0.0))
    return multiply_add(term, splat(constants[column]), so_far)


@inline
def add_gower_weight(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ w over the columns that count, Gower's denominator. The constants are p weights, then p floors.

    A column counts if x + y is above its floor: 0 if it is asymmetric, else −∞. A gap is above neither.
    """
    floor = splat(constants[len(constants) // 2 + column])
    return so_far + if_less(floor, x + y, splat(constants[column]), splat(0.0))


@inline
def add_mismatches(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """The weighted count of indicators that differ, from words of 64 that share a weight."""
    return multiply_add(differing_bits(x, y), splat(constants[column]), so_far)


@inline
def add_unequal(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ w over the columns that differ, the numerator of Hamming's distance. The constants are each w, then Σ w."""
    return so_far + if_equal(x, y, splat(0.0), splat(constants[column]))


@inline
def binary_distance(kind: int, mismatches: Lanes, x_ones: Lanes, y_ones: Lanes, width: Lanes) -> Lanes:
    """1 − similarity for a binary coefficient, written so that equal rows give exactly 0 (bar Russell–Rao).

    All counts are weighted. In the usual 2 × 2 table, `both` is a, `mismatches` b + c, `x_ones` a + b,
    `y_ones` a + c and `width` a + b + c + d.
    """
    both = (x_ones + y_ones - mismatches) * splat(0.5)
    if kind in (SIMPLE_MATCHING, HAMMING):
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
    geometric_mean = larger(root(x_ones * y_ones), splat(_SMALLEST_NORMAL))
    ochiai = splat(1.0) - ratio(both, geometric_mean)
    return if_less(splat(0.0), mismatches, ochiai, splat(0.0))


@inline
def as_is(folded: Lanes, before: Lanes) -> Lanes:
    """The fold itself."""
    return folded


@inline
def rooted(folded: Lanes, before: Lanes) -> Lanes:
    """The square root of the fold."""
    return root(folded)


@inline
def halved(folded: Lanes, before: Lanes) -> Lanes:
    """Half the fold. For unit rows, ‖x − y‖² / 2 is 1 − cos, and keeps its digits at small angles."""
    return smaller(folded * splat(0.5), splat(_LARGEST_COSINE_DISTANCE))


@inline
def dividing(folded: Lanes, before: Lanes) -> Lanes:
    """The earlier pass over this one. NaN marks a pair with nothing to compare."""
    return before / folded


@inline
def dividing_or_zero(folded: Lanes, before: Lanes) -> Lanes:
    """The earlier pass over this one, with 0 / 0 as 0."""
    return ratio(before, folded)
