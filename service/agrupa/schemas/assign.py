from typing import Literal

from agrupa.schemas.model import Gaps, Model
from agrupa.schemas.table import ReadingOptions, TableAnswer


class AssignRequest(ReadingOptions):
    model: Model
    """From an earlier response. Columns are matched by name."""
    missing: Gaps | None = None
    """By default as in training. `mean` uses the training means; `nearest` goes by the cells that a row has."""
    include: list[Literal["scaled"]] = []


class AssignResponse(TableAnswer):
    labels: list[int | None]
    distance: list[float | None]
    """To the cluster's centroid or medoid, in the model's measure and scaled units."""
