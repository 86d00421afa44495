"""The figures and stored model of /mixture."""

from typing import Any, Literal, Self

from pydantic import Field

from agrupa.schemas.base import Answer, Array, Stored
from agrupa.schemas.table import Label

Covariance = Literal["spherical", "diagonal", "tied", "full"]


class Criterion(Answer):
    k: int
    covariance: Covariance | None
    log_likelihood: float
    parameters: int
    bic: float
    collapsed: bool
    """A component sits on a few values, so the likelihood says nothing. It is chosen only if all have collapsed."""


class LevelProbabilities(Answer):
    name: str
    levels: list[Label]
    probabilities: Array[list[float]]
    """For each cluster, that of each level."""


class MixtureFigures(Answer):
    covariance: Covariance | None
    """Null if no numeric column varies."""
    log_likelihood: float
    """Summed over the rows, by their weights. Numbers are in their own units, after any `transform` and `scale`."""
    parameters: int
    """How many are free."""
    bic: float
    """−2 · log_likelihood + parameters · log n, so lower is better. Weights are rescaled to the effective size."""
    criteria: list[Criterion]
    """The models that were compared."""
    shares: Array[float]
    """The mixing proportions."""
    means: Array[list[float | None]]
    """For each cluster, the mean of each numeric feature, in original units."""
    categories: list[LevelProbabilities]
    iterations: int
    converged: bool
    probabilities: Array[list[float] | None] | None = None
    """For each row, that of each cluster."""

    def reordered(self, order: Any) -> Self:
        # These are arrays while a response is being built.
        fields = vars(self)
        figures = self.updated(
            shares=fields["shares"][order],
            means=fields["means"][order],
            categories=[own.updated(probabilities=own.probabilities[order]) for own in self.categories],
        )
        if self.probabilities is None:
            return figures
        return figures.updated(probabilities=fields["probabilities"][:, order])


class StoredMixture(Stored):
    numbers: list[int]
    """The prepared columns that are Gaussian."""
    shares: list[float] = Field(min_length=1)
    means: list[list[float]]
    roots: list[list[list[float]]]
    """For each component, the lower triangular matrix that whitens it, or one column with only the diagonal."""
    log_levels: list[list[float]]
    """For each level of each category, its log probability in each component."""
    labels: list[int]
    """The cluster of each component."""
