"""The catalogue of measures: which kernel each uses, and how its rows are prepared for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agrupa.context import warn
from agrupa.errors import OptionError
from agrupa.kernels.distances import formulas as f
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.linear_algebra import whitening

# A weight matrix may miss symmetry, or semi-definiteness, by this much: that of nine printed digits.
_ROUNDING = 1e-9


class Inputs(NamedTuple):
    """What a transform may depend on. `scatter` gives R with RᵀR the sample covariance."""

    weights: Vector
    p: float
    weight_matrix: Any
    scatter: Callable[[], Matrix]


def _root_weights(inputs: Inputs) -> Vector:
    return np.sqrt(inputs.weights)


def _weights(inputs: Inputs) -> Vector:
    return inputs.weights


def _unchanged(inputs: Inputs) -> Vector:
    return np.ones_like(inputs.weights)


def _mean_weights(inputs: Inputs) -> Vector:
    return np.sqrt(inputs.weights / len(inputs.weights))


def _minkowski_weights(inputs: Inputs) -> Vector:
    return np.where(inputs.weights > 0, inputs.weights ** (1 / inputs.p), 0)


def _root_of_weight_matrix(inputs: Inputs) -> Matrix:
    def refusal(need: str) -> OptionError:
        return OptionError(f"`weight_matrix` must {need}.", option="weight_matrix")

    width = len(inputs.weights)
    if inputs.weight_matrix is None:
        if (inputs.weights == 1).all():
            raise refusal("be given for weighted_euclidean, unless the columns have a `weight`")
        return _root_weights(inputs)
    lengths = {len(row) for row in inputs.weight_matrix if isinstance(row, list)}
    if lengths | {len(inputs.weight_matrix)} != {width}:
        raise refusal(f"have {width} numbers, or {width} rows of {width}: one for each feature")
    matrix = np.array(inputs.weight_matrix, float)
    diagonal = matrix if matrix.ndim == 1 else np.diag(matrix)
    if (diagonal < 0).any():
        raise refusal("be positive semi-definite, but has a negative weight")
    if matrix.ndim == 1:
        return np.asarray(np.sqrt(matrix * inputs.weights))
    # On the scale of correlations, so that small weights are not lost beside large ones.
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    unit = matrix / scale / scale[:, None]
    if not np.allclose(unit, unit.T, rtol=_ROUNDING, atol=_ROUNDING):
        raise refusal("be symmetric")
    values, vectors = np.linalg.eigh((unit + unit.T) / 2)
    if values[0] < -_ROUNDING * max(values[-1], 1):
        raise refusal("be positive semi-definite, but has a negative eigenvalue")
    # Eigenvalues within their own rounding error of 0 are 0.
    roots = np.sqrt(np.where(values > 1e-15 * width * values[-1], values, 0))
    return np.asarray((scale * _root_weights(inputs))[:, None] * vectors * roots)


def _mahalanobis(inputs: Inputs) -> Matrix:
    if not np.isin(inputs.weights, (0, 1)).all():
        raise OptionError(
            "Mahalanobis distance cancels a column's `weight`. Leave it out, or use weighted_euclidean.",
            option="columns",
        )
    transform = whitening(inputs.scatter() * inputs.weights)
    if transform.shape[1] < inputs.weights.sum():
        warn(
            "singular_covariance",
            f"The covariance matrix has rank {transform.shape[1]} for {inputs.weights.sum():.0f} columns, "
            "so its pseudo-inverse was used.",
        )
    return transform if transform.size else np.zeros_like(inputs.weights)


@dataclass(frozen=True)
class Measure:
    """`transform` gives a factor for each column, or a matrix to multiply the rows by.

    Only measures that are `shift_free` may have their rows moved first, which saves digits.
    """

    kind: int
    transform: Callable[[Inputs], Matrix] = _unchanged
    shift_free: bool = False

    @property
    def is_euclidean(self) -> bool:
        """Whether means and sums of squares fit it."""
        return self.kind in (f.EUCLIDEAN, f.SQUARES)

    @property
    def is_binary(self) -> bool:
        """Whether it counts matches of zeros and ones."""
        return self.kind in f.BINARY_KINDS

    @property
    def counts_matches(self) -> bool:
        """Whether all that matters of two cells is whether they are equal, or are 1."""
        return self.is_binary or self.kind == f.HAMMING

    @property
    def ignores_shifts(self) -> bool:
        """Whether its distances stay the same if a number is added to a numeric column."""
        return self.shift_free or self.kind == f.GOWER

    @property
    def is_numeric(self) -> bool:
        """Whether it takes any numbers, and nothing else."""
        return not self.counts_matches and self.kind not in (f.GOWER, f.PRECOMPUTED, f.GREAT_CIRCLE)

    @property
    def takes_transforms(self) -> bool:
        """Whether its numbers may be transformed: they are not merely matched, and are not degrees."""
        return self.is_numeric or self.kind == f.GOWER

    @property
    def is_on_sphere(self) -> bool:
        """Whether its points have a length of 1."""
        return self.kind in (f.HALF_SQUARES, f.GREAT_CIRCLE)

    @property
    def has_own_similarity(self) -> bool:
        """Whether the similarity is simply 1 − distance."""
        return self.counts_matches or self.kind in (f.GOWER, f.HALF_SQUARES)


MEASURES = {
    "euclidean": Measure(f.EUCLIDEAN, _root_weights, shift_free=True),
    "sqeuclidean": Measure(f.SQUARES, _root_weights, shift_free=True),
    "mean_euclidean": Measure(f.EUCLIDEAN, _mean_weights, shift_free=True),
    "weighted_euclidean": Measure(f.EUCLIDEAN, _root_of_weight_matrix, shift_free=True),
    "mahalanobis": Measure(f.EUCLIDEAN, _mahalanobis, shift_free=True),
    "minkowski": Measure(f.MINKOWSKI, _minkowski_weights, shift_free=True),
    "manhattan": Measure(f.MANHATTAN, _weights, shift_free=True),
    "chebyshev": Measure(f.CHEBYSHEV, _weights, shift_free=True),
    "canberra": Measure(f.CANBERRA),
    "correlation": Measure(f.HALF_SQUARES, _root_weights),
    "spearman": Measure(f.HALF_SQUARES, _root_weights),
    "cosine": Measure(f.HALF_SQUARES, _root_weights),
    "braycurtis": Measure(f.BRAY_CURTIS, _weights),
    "haversine": Measure(f.GREAT_CIRCLE),
    "simple_matching": Measure(f.SIMPLE_MATCHING),
    "russell_rao": Measure(f.RUSSELL_RAO),
    "jaccard": Measure(f.JACCARD),
    "dice": Measure(f.DICE),
    "rogers_tanimoto": Measure(f.ROGERS_TANIMOTO),
    "sokal_sneath": Measure(f.SOKAL_SNEATH),
    "ochiai": Measure(f.OCHIAI),
    "hamming": Measure(f.HAMMING),
    "gower": Measure(f.GOWER),
}


def find_measure(metric: str, p: float) -> Measure:
    """The measure of a name. Minkowski's with a power of 1 or 2 has a faster twin."""
    if metric == "minkowski" and p == 1:
        return MEASURES["manhattan"]
    if metric == "minkowski" and p == 2:
        return MEASURES["euclidean"]
    return MEASURES[metric]
