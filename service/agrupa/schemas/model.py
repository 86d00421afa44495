"""The `model` that users store. Every later release must still open version 1."""

from typing import Literal

from pydantic import Field

from agrupa.schemas.measure import Encoding, MetricName, Power
from agrupa.schemas.table import ColumnType, Level, Options

Gaps = Literal["error", "drop", "mean", "nearest"]


class ModelColumn(Options):
    name: str
    type: ColumnType
    levels: list[Level] = []
    weight: float = Field(default=1, ge=0, le=1e250)
    centre: float = 0
    spread: float = Field(default=1, gt=0)
    """A number x is scaled to (x − centre) / spread."""
    fill: float | None = None
    """For `missing` mean: the training mean, or the position of the commonest level."""


class Model(Options):
    """All that /assign needs. Treat it as a whole; the service keeps no copy."""

    version: Literal[1]
    method: Literal["kmeans", "kmedoids", "hierarchical"]
    columns: list[ModelColumn] = Field(min_length=1)
    table_columns: list[str]
    """All the training table's columns, in order, for rows that come without names."""
    missing: Gaps
    metric: MetricName
    p: Power
    encode: Encoding | None = None
    origin: list[float] | None = None
    transform: list[float] | list[list[float]] | None = None
    """Coded rows, less `origin`, are multiplied by this: column by column, or as a matrix."""
    prototypes: list[list[float | None]] = Field(min_length=1)
    """Centroids or medoids, scaled, coded and transformed. A row goes to the nearest, or the first of equals."""
    labels: list[int]
    """The cluster of each prototype."""
