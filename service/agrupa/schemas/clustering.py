"""What the clustering endpoints share."""

from typing import Annotated

from pydantic import Field

from agrupa.schemas.quality import QualityAnswer, QualityOptions

ClusterCount = Annotated[int, Field(ge=1, lt=2**31)]


class ClusteringOptions(QualityOptions):
    k: ClusterCount | None = None
    """The number of clusters."""


class ClusteringAnswer(QualityAnswer):
    labels: list[int | None] | None
    """By input row, from 0 in order of first appearance; null for a dropped row."""
    k: int | None
    sizes: list[int] | None
