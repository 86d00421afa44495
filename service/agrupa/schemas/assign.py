from typing import Literal

from agrupa.schemas.base import Answer, Array
from agrupa.schemas.model import Gaps, Model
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
    sizes: Array[int]
    destination: str | None = None
    distance: Array[float | None] | None
    """To the cluster's centroid or medoid, in the model's measure and scaled units. For a mixture, the
    Mahalanobis distance over the numbers that the row has."""
    certainty: Array[float | None] | None = None
    """For a mixture: each row's highest probability."""
    probabilities: Array[list[float] | None] | None = None
    """For each row, that of each cluster."""


class AssignResponse(Assigned, TableAnswer):
    pass
