from typing import Literal

from agrupa.schemas.base import Answer, Array
from agrupa.schemas.model import Gaps, Model
from agrupa.schemas.segments import Drift
from agrupa.schemas.table import DestinationOptions, ReadingOptions, TableAnswer


class AssignRequest(DestinationOptions, ReadingOptions):
    model: Model
    """From an earlier response. Columns are matched by name."""
    missing: Gaps | None = None
    """By default as in training. `mean` uses the training means; `nearest` goes by the cells that a row has."""
    include: list[Literal["scaled", "table", "probabilities"]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""


class Assigned(Answer):
    labels: Array[int | None] | None
    """Null for a `source`, whose labels go to an Arrow stream or a `destination`."""
    clusters: Array[int] | None = None
    """The clusters' numbers, if a refit has left a gap in them. Lists by cluster are in this order."""
    names: list[str | None] | None = None
    sizes: Array[int]
    destination: str | None = None
    distance: Array[float | None] | None
    """To the cluster's centroid or medoid, in the model's measure and scaled units. For a mixture, the
    Mahalanobis distance over the numbers that the row has."""
    unusual: Array[bool | None] | None
    """Whether each row is noise, or farther from its cluster than nearly all training rows were."""
    drift: Drift | None
    """Whether the rows as a whole differ from the training rows. Both are null for a model with no baseline."""
    certainty: Array[float | None] | None = None
    """For a mixture: each row's highest probability."""
    probabilities: Array[list[float] | None] | None = None
    """For each row, that of each cluster."""


class AssignResponse(Assigned, TableAnswer):
    pass
