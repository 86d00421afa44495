from typing import Literal

from pydantic import Field

from agrupa.schemas.base import Answer, Array
from agrupa.schemas.measure import MeasureOptions, MeasureUsed
from agrupa.schemas.table import Label, RowNumber, TableAnswer, TableData


class DistancesRequest(MeasureOptions):
    layout: Literal["square", "condensed"] = "square"
    """`condensed` is the upper triangle, row by row, as in SciPy."""
    output: Literal["distance", "similarity"] = "distance"
    """Similarity is 1 − d for binary measures, Hamming, Gower, correlation and cosine; else
    1 − (d − min)/(max − min)."""
    against: TableData | None = None
    """A second table, read with the first one's types, scaling and ranges, for an n × m matrix."""
    neighbors: int | None = Field(default=None, ge=1, le=10_000)
    """Return each row's nearest rows in place of a matrix."""
    explain: list[RowNumber] | None = Field(default=None, min_length=2, max_length=2)
    """Two input rows whose binary, Gower, haversine or Spearman distance to take apart. With `against`, the
    second is its row."""
    include: list[Literal["scaled", "coded", "triangle"]] = []


class Detour(Answer):
    rows: Array[int]
    """[i, via, j], where d(i, j) exceeds d(i, via) + d(via, j)."""
    excess: float


class Triangle(Answer):
    holds: bool
    worst: Detour | None


class Contingency(Answer):
    a: float
    """Present in both rows."""
    b: float
    """In the first only."""
    c: float
    """In the second only."""
    d: float
    """In neither."""


class Partial(Answer):
    column: str
    similarity: float | None
    """Null where the column is skipped for this pair."""
    weight: float


class Explanation(Answer):
    contingency: Contingency | None = None
    partials: list[Partial] | None = None


class Neighbors(Answer):
    """By input row, nearest first; ties go to the lower row."""

    indices: Array[list[int] | None]
    distances: Array[list[float] | None] | None = None
    similarities: Array[list[float | None] | None] | None = None


class Distances(Answer):
    matrix: Array[list[float | None]] | None = None
    condensed: Array[float | None] | None = None
    neighbors: Neighbors | None = None
    against_ids: Array[Label] | None = None
    against_kept_rows: Array[int] | None = None
    explanation: Explanation | None = None
    triangle: Triangle | None = None
    coded: Array[list[float | None]] | None = None


class DistancesResponse(Distances, MeasureUsed, TableAnswer):
    pass
