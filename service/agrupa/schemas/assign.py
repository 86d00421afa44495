from typing import Literal

from agrupa.schemas.model import Gaps, Model
from agrupa.schemas.table import DestinationOptions, ReadingOptions, TableAnswer


class AssignRequest(DestinationOptions, ReadingOptions):
    model: Model
    """From an earlier response. Columns are matched by name."""
    missing: Gaps | None = None
    """By default as in training. `mean` uses the training means; `nearest` goes by the cells that a row has."""
    include: list[Literal["scaled"]] = []


class AssignResponse(TableAnswer):
    labels: list[int | None] | None
    """Null for a `source`, whose labels go to an Arrow stream or a `destination`."""
    sizes: list[int]
    destination: str | None = None
    distance: list[float | None] | None
    """To the cluster's centroid or medoid, in the model's measure and scaled units."""
