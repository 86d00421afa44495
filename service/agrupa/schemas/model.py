"""The `model` that users store. Every later release must still open every version."""

from typing import Final, Literal, Self

from pydantic import Field, model_validator

from agrupa.schemas.base import Stored
from agrupa.schemas.density import StoredExemplars
from agrupa.schemas.measure import Encoding, MetricName, Power
from agrupa.schemas.mixture import StoredMixture
from agrupa.schemas.preparation import StoredComponents, StoredTransform
from agrupa.schemas.table import ColumnType, Level

VERSION: Final = 2
Gaps = Literal["error", "drop", "mean", "zero", "nearest"]


class ModelColumn(Stored):
    name: str
    type: ColumnType
    levels: list[Level] = []
    weight: float = Field(default=1, ge=0, le=1e250)
    part_of: str | None = None
    """For one number of a `vector` column, that column's name."""
    missing_values: list[Level] | None = None
    transform: StoredTransform | None = None
    centre: float = 0
    spread: float = Field(default=1, gt=0)
    """A number x is scaled to (x − centre) / spread."""
    fill: float | None = None
    """For `missing` mean: the training mean, or the position of the commonest level."""


class Model(Stored):
    """All that /assign needs. Treat it as a whole; the service keeps no copy."""

    version: Literal[1, 2]
    method: str
    """The endpoint of the method that made it."""
    columns: list[ModelColumn] = Field(min_length=1)
    table_columns: list[str]
    """All the training table's columns, in order, for rows that come without names."""
    missing: Gaps
    metric: MetricName
    p: Power
    encode: Encoding | None = None
    components: StoredComponents | None = None
    origin: list[float] | None = None
    transform: list[float] | list[list[float]] | None = None
    """Coded rows, less `origin`, are multiplied by this: column by column, or as a matrix."""
    prototypes: list[list[float | None]] | None = Field(default=None, min_length=1)
    """Centroids or medoids, scaled, coded and transformed. A row goes to the nearest, or the first of equals."""
    labels: list[int] | None = None
    """The cluster of each prototype."""
    exemplars: StoredExemplars | None = None
    mixture: StoredMixture | None = None

    @model_validator(mode="after")
    def _migrated(self) -> Self:
        """Version 2 only added fields, and their defaults are what version 1 did."""
        self.version = VERSION
        return self
