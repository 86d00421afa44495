"""The stored model of the methods that have no centres."""

from pydantic import Field

from agrupa.schemas.base import Array, Stored


class StoredExemplars(Stored):
    """Training rows that trace each cluster's shape, scaled, coded and transformed."""

    points: Array[list[float | None]] = Field(min_length=1)
    """A row goes to the cluster of the nearest, or of the first of equals."""
    labels: Array[int]
    """The cluster of each point."""
    radii: Array[float] | None = None
    """By cluster: a row that is farther than this from its nearest point is noise."""
    noise: Array[list[float | None]] | None = Field(default=None, min_length=1)
    """Noise beside the clusters. A row that is nearer to one of these than to any point is noise too."""
