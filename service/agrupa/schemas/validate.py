from typing import Literal

from agrupa.schemas.base import Answer, Array, Options
from agrupa.schemas.measure import MeasureUsed
from agrupa.schemas.quality import Quality, QualityOptions
from agrupa.schemas.table import Label, TableAnswer


class LabelOptions(Options):
    labels: list[Label] | None = None
    """Each row's group: any numbers or text. A row whose label is null is dropped."""
    label_column: str | None = None
    """The column that holds the labels."""


class ValidateRequest(LabelOptions, QualityOptions):
    linkage_matrix: list[list[float]] | None = None
    """A tree in SciPy's format, for the cophenetic correlation."""
    reference_labels: list[Label] | None = None
    """Known classes to compare the labels with."""
    include: list[Literal["scaled", "table"]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""


class Agreement(Answer):
    adjusted_rand: float
    nmi: float


class Validation(Answer):
    clusters: Array[Label] | None = None
    """The distinct labels, sorted. Lists by cluster are in this order."""
    k: int | None = None
    sizes: Array[int] | None = None
    weighted_sizes: Array[float] | None = None
    wcss: float | None = None
    agreement: Agreement | None = None


class ValidateResponse(Validation, Quality, MeasureUsed, TableAnswer):
    pass
