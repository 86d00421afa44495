from typing import Literal

from pydantic import Field

from agrupa.schemas.clustering import ClusteringAnswer, ClusteringOptions, Extra
from agrupa.schemas.table import Answer, Label

Linkage = Literal["single", "complete", "average", "weighted", "centroid", "median", "ward", "divisive"]


class HierarchicalRequest(ClusteringOptions):
    linkage: Linkage | None = None
    """By default ward with a Euclidean measure on data, else average. Heights are SciPy's (R's ward.D2)."""
    height: float | None = Field(default=None, ge=0)
    """Cut here in place of `k`: merges at or below it are made."""
    include: list[Literal[Extra, "schedule", "steps", "cophenetic_distances"]] = []


class Merge(Answer):
    step: int
    """Counts from 1. The cluster that it makes is named `step 1`, and so on."""
    left: Label
    right: Label
    height: float
    size: int
    sse_increase: float | None = None


class Step(Answer):
    step: int
    clusters: list[list[Label]]
    """The members of each cluster that is left after the merge."""
    matrix: list[list[float]]
    """The distances between those clusters."""


class HierarchicalResponse(ClusteringAnswer):
    linkage: Linkage
    linkage_matrix: list[list[float]]
    """SciPy's format: the two clusters, the height and the size of each merge."""
    leaf_order: list[int]
    schedule: list[Merge] | None = None
    steps: list[Step] | None = None
    cophenetic_distances: list[float] | None = None
