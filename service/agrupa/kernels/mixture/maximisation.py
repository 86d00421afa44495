"""The M step: the likeliest parameters for a pass's sums, with no variance below its floor."""

import math

from agrupa.kernels.jit import Cube, Matrix, inline, kernel
from agrupa.kernels.mixture.model import SPHERICAL, TIED, Layout, Limits, Parameters, Sums, derive

# What is left of a column's variance, given other columns, is mostly rounding below this share of it.
LEAST_RESIDUAL = 1e-10
# Shares and probabilities stay above 0, so that every row has a finite likelihood.
_LEAST_PROBABILITY = 1e-15


@inline
def _move_means(sums: Sums, component: int, parameters: Parameters) -> None:
    """Write the new means, and in `roots` the sums of squares and products about them."""
    moments = sums.moments[component]
    scatter = parameters.roots[component]
    width, depth = scatter.shape
    size = sums.sizes[component]
    for i in range(width):
        shift = moments[i, 0] / size if size > 0 else 0.0
        parameters.means[component, i] += shift
        if depth == 1:
            scatter[i, 0] = moments[i, 1] - shift * moments[i, 0]
            continue
        for j in range(i + 1):
            scatter[i, j] = moments[i, 1 + j] - shift * moments[j, 0]


@inline
def _pool(scatters: Cube) -> None:
    """Add all components' matrices to the first."""
    k, width, depth = scatters.shape
    for component in range(1, k):
        for i in range(width):
            for j in range(depth):
                scatters[0, i, j] += scatters[component, i, j]


@inline
def _diagonal_root(scatter: Matrix, size: float, limits: Limits) -> bool:
    """Turn sums of squares (p, 1) into their root. Returns whether it has collapsed."""
    if limits.covariance == SPHERICAL:
        scatter[:] = scatter.sum() / len(scatter)
    collapsed = False
    for i in range(len(scatter)):
        variance = scatter[i, 0] / size
        if not variance > limits.floors[i]:
            variance = limits.floors[i]
            collapsed |= not limits.may_rest[i]
        scatter[i, 0] = 1 / math.sqrt(variance)
    return collapsed


@inline
def _triangular_root(scatter: Matrix, size: float, limits: Limits) -> bool:
    """Turn a scatter (p, p) into the inverse of its Cholesky factor. Returns whether it has collapsed.

    A pivot is a column's variance given those before it. Raising one adds just that much to the diagonal.
    """
    collapsed = False
    for i in range(len(scatter)):
        for j in range(i + 1):
            whole = scatter[i, j] / size
            rest = whole
            for earlier in range(j):
                rest -= scatter[i, earlier] * scatter[j, earlier]
            if j < i:
                scatter[i, j] = rest / scatter[j, j]
                continue
            floor = max(limits.floors[i], LEAST_RESIDUAL * whole)
            if not rest > floor:
                rest = floor
                collapsed |= not limits.may_rest[i]
            scatter[i, i] = math.sqrt(rest)
    for i in range(len(scatter)):
        scatter[i, i] = 1 / scatter[i, i]
        for j in range(i):
            product = 0.0
            for between in range(j, i):
                product += scatter[i, between] * scatter[between, j]
            scatter[i, j] = -product * scatter[i, i]
    return collapsed


@inline
def _level_probabilities(counts: Matrix, k: int, prior: float, out: Matrix) -> None:
    """For one category, from `counts` (its levels, padded k)."""
    for component in range(k):
        size = counts[:, component].sum() + prior * len(counts)
        for level in range(len(counts)):
            share = (counts[level, component] + prior) / size if size > 0 else 1 / len(counts)
            out[level, component] = math.log(max(share, _LEAST_PROBABILITY))


@kernel
def maximise(sums: Sums, layout: Layout, limits: Limits, level_prior: float, parameters: Parameters) -> bool:
    """Update the `parameters` that the `sums` were made with. Returns whether a component has collapsed.

    `level_prior` is added to every level's count.
    """
    roots = parameters.roots
    k, width, depth = roots.shape
    weight = sums.sizes.sum()
    is_tied = limits.covariance == TIED
    collapsed = False
    for component in range(k):
        share = sums.sizes[component] / weight
        collapsed |= share < _LEAST_PROBABILITY
        parameters.shares[component] = max(share, _LEAST_PROBABILITY)
        _move_means(sums, component, parameters)
    if is_tied:
        _pool(roots)
    for component in range(k):
        size = weight if is_tied else weight * parameters.shares[component]
        if is_tied and component:
            for i in range(width):
                for j in range(depth):
                    roots[component, i, j] = roots[0, i, j]
        elif depth == 1:
            collapsed |= _diagonal_root(roots[component], size, limits)
        else:
            collapsed |= _triangular_root(roots[component], size, limits)
    for column in range(len(layout.categories)):
        first = layout.starts[column]
        stop = layout.starts[column + 1]
        _level_probabilities(sums.counts[first:stop], k, level_prior, parameters.log_levels[first:stop])
    derive(parameters)
    return collapsed
