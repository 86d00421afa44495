from typing import Literal

from pydantic import Field

from agrupa.schemas.clustering import ClusteringAnswer, ClusteringOptions, Extra
from agrupa.schemas.table import Answer, DestinationOptions, Number, RowNumber


class KMeansRequest(DestinationOptions, ClusteringOptions):
    init: (
        Literal["k-means++", "random", "spread", "hierarchical"] | list[list[Number]] | list[Number] | None
    ) = None
    """How to start, or centroids in original units. Left out, the service searches for the lowest WCSS."""
    init_rows: list[RowNumber] | None = Field(default=None, min_length=1)
    """Input rows to start from."""
    n_init: int | None = Field(default=None, ge=1, le=10_000)
    """Restarts: 10 by default for k-means++, random and spread, else 1."""
    min_seed_distance: float | None = Field(default=None, ge=0)
    """For `spread`, in scaled units. Left out, each seed is the row farthest from those before."""
    max_iter: int = Field(default=300, ge=1, le=1_000_000)
    tol: float = Field(default=0, ge=0, le=1e30)
    """Stop once the centroids' squared moves sum to less than this share of the mean column variance."""
    include: list[Literal[Extra, "steps"]] = []


class Iteration(Answer):
    iteration: int
    centroids: list[list[float | None]]
    wcss: float


class KMeansResponse(ClusteringAnswer):
    centroids: list[list[float | None]]
    """In original units; for coded categories, the share of each indicator."""
    wcss: float
    """The within-cluster sum of squares, in scaled units."""
    wcss_by_cluster: list[float]
    total_ss: float
    between_ss: float
    iterations: int
    converged: bool
    destination: str | None = None
    steps: list[Iteration] | None = None
