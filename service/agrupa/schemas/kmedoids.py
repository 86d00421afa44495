from pydantic import Field

from agrupa.schemas.clustering import ClusteringAnswer, ClusteringOptions, Extra


class KMedoidsRequest(ClusteringOptions):
    n_init: int | None = Field(default=None, ge=1, le=1_000)
    """Restarts: by default 30 on small tables, down to 1 on large ones. Above 20,000 rows, samples."""
    include: list[Extra] = []


class KMedoidsResponse(ClusteringAnswer):
    medoids: list[int]
    """The input row at the centre of each cluster."""
    total_distance: float
    """From every row to its medoid."""
