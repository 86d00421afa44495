"""The E step and the sums for the M step, in one pass. Rows go in tiles, with a lane for each row."""

import math
from typing import NamedTuple, Self

import numpy as np

from agrupa.kernels.distances.powers import exp2, log2
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.mixture.gaps import add_uncertainty, complete, find_gaps
from agrupa.kernels.mixture.model import Layout, Parameters, Sums
from agrupa.kernels.simd import (
    LANES,
    aligned,
    if_less,
    larger,
    load,
    multiply_add,
    root,
    scratch,
    smaller,
    splat,
    store,
    total,
)
from agrupa.kernels.statistics.moments import weight_of

# With a dozen columns and components, a tile of this many rows stays in the first cache.
TILE = 128
# Four vectors at a time hide the latency of a multiply-add.
_GROUP = 4
_STRIDE = _GROUP * LANES
# A probability below 2 to this power changes no sum, and its products would be subnormal, which is slow.
_LOWEST_LOG2 = -200.0
# Squared distances stop here, so that a row however far away has a likeliest component.
_FARTHEST = 1e300
_LOG_TWO = math.log(2)


class Room(NamedTuple):
    """One thread's working arrays. Those with a line for each column or component are TILE wide."""

    cells: Matrix
    # A first line for the roots of the weights, one for each column, and spare ones to fill a group.
    deviations: Matrix
    squares: Matrix
    # Log densities, which become probabilities, and then weights.
    terms: Matrix
    weights: Vector
    levels: IndexMatrix
    rows_with_gaps: Indices
    gaps: Indices
    covariance: Matrix

    @classmethod
    def of(cls, layout: Layout, parameters: Parameters) -> Self:
        """For passes with parameters of this shape."""
        k, width, depth = parameters.roots.shape
        lines = aligned(2 * width + _GROUP + 2 * k, TILE)
        lines[:] = 0
        terms = 2 * width + _GROUP + k
        return cls(
            lines[:width],
            lines[width : terms - k],
            lines[terms - k : terms],
            lines[terms:],
            np.zeros(TILE),
            np.zeros((TILE, len(layout.categories)), np.int64),
            indices(TILE),
            indices(width),
            np.zeros((depth + 1, width)),
        )


class Posterior(NamedTuple):
    """Each row's likeliest component (n,), its probability (n,), and the Mahalanobis distance from it (n,).

    `probabilities` is (n, k), or (n, 0) if they are not wanted.
    """

    labels: Indices
    certainty: Vector
    distances: Vector
    probabilities: Matrix


@inline
def _read_numbers(rows: Matrix, layout: Layout, room: Room) -> int:
    """Lay a tile's numbers out by column. Returns how many rows have gaps."""
    with_gaps = 0
    for row in range(len(rows)):
        check = 0.0
        for column in range(len(layout.numbers)):
            value = rows[row, layout.numbers[column]]
            room.cells[column, row] = value
            check += value
        if math.isnan(check):
            room.rows_with_gaps[with_gaps] = row
            with_gaps += 1
    room.cells[:, len(rows) :] = 0.0
    return with_gaps


@inline
def _read_levels(rows: Matrix, layout: Layout, room: Room) -> None:
    """Note where each cell's level is in `log_levels`. One that the model never saw counts as a gap."""
    gap = layout.starts[-1]
    for column in range(len(layout.categories)):
        place = layout.categories[column]
        spacing = layout.spacings[column]
        first = layout.starts[column]
        count = layout.starts[column + 1] - first
        for row in range(len(rows)):
            level = rows[row, place] * spacing + 0.5
            room.levels[row, column] = first + int(level) if 0 <= level < count else gap


@inline
def _whitened_squares(roots: Matrix, deviations: Matrix, length: int, out: Vector) -> None:
    """The squared Mahalanobis distances."""
    width, depth = roots.shape
    for start in range(0, length, _STRIDE):
        for at in range(start, start + _STRIDE, LANES):
            store(out, at, splat(0.0))
        for i in range(width):
            a = b = c = d = splat(0.0)
            first = i if depth == 1 else 0
            for j in range(i + 1 - first):
                factor = splat(roots[i, j])
                at = (first + j) * TILE + start
                a = multiply_add(factor, load(deviations, at), a)
                b = multiply_add(factor, load(deviations, at + LANES), b)
                c = multiply_add(factor, load(deviations, at + 2 * LANES), c)
                d = multiply_add(factor, load(deviations, at + 3 * LANES), d)
            store(out, start, multiply_add(a, a, load(out, start)))
            store(out, start + LANES, multiply_add(b, b, load(out, start + LANES)))
            store(out, start + 2 * LANES, multiply_add(c, c, load(out, start + 2 * LANES)))
            store(out, start + 3 * LANES, multiply_add(d, d, load(out, start + 3 * LANES)))


@inline
def _normal_terms(parameters: Parameters, component: int, length: int, with_gaps: int, room: Room) -> None:
    """Write the log of a component's share times its density."""
    deviations = room.deviations[1:]
    terms = room.terms[component]
    squares = room.squares[component]
    for column in range(len(room.cells)):
        mean = splat(parameters.means[component, column])
        for at in range(column * TILE, column * TILE + length, LANES):
            store(deviations, at, load(room.cells, at) - mean)
    for at in range(0, length, LANES):
        store(terms, at, splat(parameters.log_peaks[component]))
    for row in room.rows_with_gaps[:with_gaps]:
        gaps = room.gaps[: find_gaps(room.cells, row, room.gaps)]
        terms[row] += complete(parameters.precisions[component], gaps, deviations, row, room.covariance)
    _whitened_squares(parameters.roots[component], deviations, length, squares)
    for at in range(0, length, LANES):
        bounded = smaller(load(squares, at), splat(_FARTHEST))
        store(terms, at, multiply_add(bounded, splat(-0.5), load(terms, at)))


@inline
def _add_level_terms(log_levels: Matrix, count: int, room: Room) -> None:
    """Here the lanes are components."""
    k = len(room.terms)
    lanes = scratch(LANES)
    for first in range(0, k, LANES):
        for row in range(count):
            logs = splat(0.0)
            for column in range(room.levels.shape[1]):
                logs = logs + load(log_levels, room.levels[row, column] * log_levels.shape[1] + first)
            store(lanes, 0, logs)
            for lane in range(min(LANES, k - first)):
                room.terms[first + lane, row] += lanes[lane]


@inline
def _to_probabilities(terms: Matrix, weights: Vector, length: int) -> float:
    """Turn log densities into probabilities, times the rows' weights. Returns the log-likelihood."""
    log_likelihood = splat(0.0)
    for start in range(0, length, LANES):
        top = load(terms, start)
        for at in range(start, terms.size, TILE):
            top = larger(top, load(terms, at))
        density = splat(0.0)
        for at in range(start, terms.size, TILE):
            exponent = (load(terms, at) - top) * splat(1 / _LOG_TWO)
            lowest = splat(_LOWEST_LOG2)
            odds = if_less(lowest, exponent, exp2(larger(exponent, lowest)), splat(0.0))
            store(terms, at, odds)
            density = density + odds
        weight = load(weights, start)
        factor = weight / density
        for at in range(start, terms.size, TILE):
            store(terms, at, load(terms, at) * factor)
        own = multiply_add(log2(density), splat(_LOG_TWO), top)
        log_likelihood = multiply_add(own, weight, log_likelihood)
    return total(log_likelihood)


@inline
def _to_labels(terms: Matrix, weights: Vector, labels: Indices) -> float:
    """Give each row's weight wholly to its label. Returns the log-likelihood of rows and labels together."""
    log_likelihood = 0.0
    for row in range(len(labels)):
        log_likelihood += weights[row] * terms[labels[row], row]
    terms[:] = 0.0
    for row in range(len(labels)):
        terms[labels[row], row] = weights[row]
    return log_likelihood


@inline
def _add_products(deviations: Matrix, length: int, moments: Matrix) -> None:
    """Add the product of each column's line with the first line, itself, and any correlated ones between."""
    width, depth = moments.shape
    for i in range(width):
        own = (i + 1) * TILE
        if depth == 2:
            a = b = splat(0.0)
            for at in range(0, length, LANES):
                value = load(deviations, own + at)
                a = multiply_add(value, load(deviations, at), a)
                b = multiply_add(value, value, b)
            moments[i, 0] += total(a)
            moments[i, 1] += total(b)
            continue
        for j in range(0, i + 2, _GROUP):
            a = b = c = d = splat(0.0)
            for at in range(0, length, LANES):
                value = load(deviations, own + at)
                a = multiply_add(value, load(deviations, j * TILE + at), a)
                b = multiply_add(value, load(deviations, (j + 1) * TILE + at), b)
                c = multiply_add(value, load(deviations, (j + 2) * TILE + at), c)
                d = multiply_add(value, load(deviations, (j + 3) * TILE + at), d)
            moments[i, j] += total(a)
            if j <= i:
                moments[i, j + 1] += total(b)
            if j + 1 <= i:
                moments[i, j + 2] += total(c)
            if j + 2 <= i:
                moments[i, j + 3] += total(d)


@inline
def _add_moments(
    parameters: Parameters, component: int, length: int, with_gaps: int, room: Room, sums: Sums
) -> None:
    """Each deviation is multiplied by the root of its weight, so that a product of two holds the weight."""
    weights = room.terms[component]
    deviations = room.deviations[1:]
    precision = parameters.precisions[component]
    size = splat(0.0)
    for at in range(0, length, LANES):
        size = size + load(weights, at)
        store(room.deviations, at, root(load(weights, at)))
    sums.sizes[component] += total(size)
    for column in range(len(room.cells)):
        mean = splat(parameters.means[component, column])
        line = column * TILE
        for at in range(0, length, LANES):
            store(deviations, line + at, (load(room.cells, line + at) - mean) * load(room.deviations, at))
    for row in room.rows_with_gaps[:with_gaps]:
        gaps = room.gaps[: find_gaps(room.cells, row, room.gaps)]
        complete(precision, gaps, deviations, row, room.covariance)
        add_uncertainty(precision, gaps, room.covariance, weights[row], sums.moments[component])
    _add_products(room.deviations, length, sums.moments[component])


@inline
def _add_counts(count: int, room: Room, counts: Matrix) -> None:
    k = len(room.terms)
    lanes = scratch(LANES)
    for first in range(0, k, LANES):
        lanes[:] = 0.0
        for row in range(count):
            for lane in range(min(LANES, k - first)):
                lanes[lane] = room.terms[first + lane, row]
            weights = load(lanes, 0)
            for column in range(room.levels.shape[1]):
                at = room.levels[row, column] * counts.shape[1] + first
                store(counts, at, load(counts, at) + weights)


@kernel
def _log_densities(rows: Matrix, layout: Layout, parameters: Parameters, length: int, room: Room) -> int:
    """Write a tile's `terms`, for a `length` in whole strides. Returns how many rows have gaps."""
    with_gaps = _read_numbers(rows, layout, room)
    for component in range(len(room.terms)):
        _normal_terms(parameters, component, length, with_gaps, room)
    if len(layout.categories):
        _read_levels(rows, layout, room)
        _add_level_terms(parameters.log_levels, len(rows), room)
    return with_gaps


@inline
def _weigh(weights: Vector, count: int, room: Room) -> int:
    """Write a tile's weights, with 0 past its `count` rows. Returns its length in whole strides."""
    for row in range(count):
        room.weights[row] = weight_of(weights, row)
    room.weights[count:] = 0.0
    return (count + _STRIDE - 1) // _STRIDE * _STRIDE


@kernel
def add_sums(
    rows: Matrix,
    weights: Vector,
    labels: Indices,
    layout: Layout,
    parameters: Parameters,
    room: Room,
    sums: Sums,
) -> None:
    """Add `rows` (n, any) to `sums`. `weights` and `labels` are (n,) or empty; labels replace the E step."""
    for start in range(0, len(rows), TILE):
        tile = rows[start : start + TILE]
        length = _weigh(weights[start:], len(tile), room)
        with_gaps = _log_densities(tile, layout, parameters, length, room)
        if len(labels):
            sums.log_likelihood[0] += _to_labels(room.terms, room.weights, labels[start : start + TILE])
        else:
            sums.log_likelihood[0] += _to_probabilities(room.terms, room.weights, length)
        for component in range(len(room.terms)):
            _add_moments(parameters, component, length, with_gaps, room, sums)
        if len(layout.categories):
            _add_counts(len(tile), room, sums.counts)


@kernel
def write_posterior(rows: Matrix, layout: Layout, parameters: Parameters, room: Room, out: Posterior) -> None:
    """The E step alone. Of equally likely components, a row gets the first."""
    for start in range(0, len(rows), TILE):
        tile = rows[start : start + TILE]
        length = _weigh(room.weights[:0], len(tile), room)
        _log_densities(tile, layout, parameters, length, room)
        _to_probabilities(room.terms, room.weights, length)
        for row in range(len(tile)):
            best = 0
            for component in range(len(room.terms)):
                if room.terms[component, row] > room.terms[best, row]:
                    best = component
            out.labels[start + row] = best
            out.certainty[start + row] = room.terms[best, row]
            out.distances[start + row] = math.sqrt(room.squares[best, row])
            for component in range(out.probabilities.shape[1]):
                out.probabilities[start + row, component] = room.terms[component, row]
