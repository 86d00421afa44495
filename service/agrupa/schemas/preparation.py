"""What a model stores of transforms and principal components."""

from typing import Literal

from pydantic import Field

from agrupa.schemas.base import Stored


class StoredTransform(Stored):
    kind: Literal["log", "log1p", "rank", "power"]
    knots: list[float] | None = None
    scores: list[float] | None = None
    """For `rank`: rising values, and the normal score of each. Values between them are interpolated."""
    anchor: float | None = None
    unit: float | None = None
    power: float | None = Field(default=None, ge=-2, le=1)
    """For `power`: the Box–Cox transform of 1 + (x − anchor) / unit, and a straight line where that is below 1."""


class StoredComponents(Stored):
    mean: list[float]
    axes: list[list[float]]
    """A row for each coded column. Coded rows, less `mean` and weighted, are multiplied by this."""
    shares: list[float]
    """Each component's share of the variance."""
