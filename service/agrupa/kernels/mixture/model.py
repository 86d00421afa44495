"""A mixture's arrays: k components over p numeric columns and q categorical ones.

A matrix for each component is (k, p, w): w is p where columns are correlated, and 1 for only the diagonal.
"""

import math
from typing import Final, NamedTuple, Self

import numpy as np

from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import padded

COVARIANCES: Final = ("spherical", "diagonal", "tied", "full")
SPHERICAL, DIAGONAL, TIED, FULL = range(4)
HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class Layout(NamedTuple):
    """Which columns of the rows are `numbers` (p,) and `categories` (q,). NaN is a gap.

    A category's cell times its entry in `spacings` (q,) is its level. The levels of all categories are numbered
    in one series, in which `starts` (q + 1,) says where each one's begin. The last number stands for a gap.
    """

    numbers: Indices
    categories: Indices
    spacings: Vector
    starts: Indices


class Parameters(NamedTuple):
    """`shares` (k,), `means` (k, p), and `log_levels` (levels + 1, padded k), each level's log probability.

    `roots` (k, p, w) are lower triangular and whiten a component. `precisions` (k, p, w), the inverse
    covariances, and `log_peaks` (k,), the log of share times density at the mean, follow by `derive`.
    """

    shares: Vector
    means: Matrix
    roots: Cube
    log_levels: Matrix
    precisions: Cube
    log_peaks: Vector

    @classmethod
    def blank(cls, layout: Layout, k: int, is_correlated: bool) -> Self:
        """Standard normal components, all alike."""
        width = len(layout.numbers)
        root = np.eye(width) if is_correlated and width else np.ones((width, 1))
        roots = np.tile(root, (k, 1, 1))
        log_levels = np.zeros((layout.starts[-1] + 1, padded(k)))
        return cls(np.full(k, 1 / k), np.zeros((k, width)), roots, log_levels, roots.copy(), np.zeros(k))

    def copy(self) -> Self:
        """One that shares no array."""
        return type(self)(*(part.copy() for part in self))


class Sums(NamedTuple):
    """What a pass adds up over weighted rows, each shared out among the components.

    `moments` (k, p, 1 + w) holds the deviations from the pass's means, then their products (lower triangle).
    `sizes` is (k,), `counts` is (levels + 1, padded k) and `log_likelihood` is (1,).
    """

    sizes: Vector
    moments: Cube
    counts: Matrix
    log_likelihood: Vector

    @classmethod
    def zeros(cls, parameters: Parameters) -> Self:
        """Those of no rows."""
        k, width, depth = parameters.roots.shape
        return cls(
            np.zeros(k), np.zeros((k, width, 1 + depth)), np.zeros_like(parameters.log_levels), np.zeros(1)
        )

    def merge(self, later: "Sums") -> "Sums":
        """Those of two sets of rows together."""
        return Sums(*(own + other for own, other in zip(self, later, strict=True)))


class Limits(NamedTuple):
    """The kind of `covariance`, and `floors` (p,): each column's least variance, given the columns before it.

    Reaching a floor is a collapse, unless the column has a 1 in `may_rest` (p,).
    """

    covariance: int
    floors: Vector
    may_rest: Indices


@kernel
def derive(parameters: Parameters) -> None:
    """Write `precisions` and `log_peaks`, from the other parameters."""
    k, width, depth = parameters.roots.shape
    for component in range(k):
        root = parameters.roots[component]
        precision = parameters.precisions[component]
        log_peak = math.log(parameters.shares[component])
        precision[:] = 0.0
        for i in range(width):
            if depth == 1:
                log_peak += math.log(root[i, 0]) - HALF_LOG_TWO_PI
                precision[i, 0] = root[i, 0] ** 2
                continue
            log_peak += math.log(root[i, i]) - HALF_LOG_TWO_PI
            for a in range(i + 1):
                factor = root[i, a]
                for b in range(i + 1):
                    precision[a, b] += factor * root[i, b]
        parameters.log_peaks[component] = log_peak
