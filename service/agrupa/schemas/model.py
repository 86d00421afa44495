"""The `model` that users store. Every later release must still open every version."""

from typing import Annotated, Any, Final, Literal, Self

from pydantic import Field, model_validator

from agrupa.schemas.base import Array, Stored
from agrupa.schemas.density import StoredExemplars
from agrupa.schemas.measure import Encoding, Linkage, MetricName, Power
from agrupa.schemas.mixture import Covariance, StoredMixture
from agrupa.schemas.preparation import StoredComponents, StoredTransform
from agrupa.schemas.table import ColumnType, Level, Scale

VERSION: Final = 2
Gaps = Literal["error", "drop", "mean", "zero", "nearest"]
Name = Annotated[str, Field(min_length=1, max_length=200)]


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


class FitOptions(Stored):
    """The options of a fit that the rest of its model does not show. A refit takes them over."""

    scale: Scale = "none"
    scales_parts: bool = False
    """Whether the parts of a vector were scaled one by one."""
    weight_column: str | None = None
    linkage: Linkage | None = None
    gini: float | None = Field(default=None, ge=0, le=1)
    covariance: Covariance | None = None
    min_cluster_size: int | None = Field(default=None, ge=2, lt=2**31)
    min_samples: int | None = Field(default=None, ge=1, lt=2**31)
    eps: float | None = Field(default=None, gt=0)
    guided: bool = False
    """Whether /analyze found the groups first, and then made a model of them."""


class StoredBaseline(Stored):
    """What the training rows were like, for telling drift. It holds counts, and no row."""

    rows: int = Field(ge=1, lt=2**40)
    """How many were counted: all, or a seeded sample."""
    shares: Array[float]
    """Of each cluster."""
    fences: Array[float | None]
    """For each cluster, the distance beyond which a row is unusual."""
    far: int = Field(ge=0, lt=2**40)
    """How many of the counted rows were beyond their fence."""
    cuts: Array[list[float]]
    """For each numeric column, the nine borders of its ten bins."""
    levels: list[list[int]]
    """For each categorical column, the positions of the levels with a bin of their own. The rest share the tenth."""
    counts: Array[list[float]]
    """For each numeric column and then each categorical one: the rows in each bin, and those with a gap."""


class Model(Stored):
    """All that /assign needs. Only `names` is meant to be edited. The service keeps no copy."""

    version: Literal[1, 2]
    method: str
    """The endpoint of the method that made it."""
    names: list[Name | None] | None = None
    """A name for each cluster, in order."""
    clusters: list[Annotated[int, Field(ge=0, lt=2**31)]] | None = None
    """The clusters' numbers, if a refit has left a gap in them."""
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
    options: FitOptions | None = None
    baseline: StoredBaseline | None = None

    @model_validator(mode="before")
    @classmethod
    def _unwrapped(cls, given: Any) -> Any:
        """A whole response that was saved stands for its model."""
        is_response = isinstance(given, dict) and "version" not in given and "model" in given
        return given["model"] if is_response else given

    @model_validator(mode="after")
    def _migrated(self) -> Self:
        """Version 2 only added fields, and their defaults are what version 1 did."""
        self.version = VERSION
        return self
