from typing import Literal

from agrupa.schemas.quality import QualityAnswer, QualityOptions
from agrupa.schemas.table import Answer, Label, Options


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
    include: list[Literal["scaled"]] = []


class Agreement(Answer):
    adjusted_rand: float
    nmi: float


class ValidateResponse(QualityAnswer):
    clusters: list[Label] | None = None
    """The distinct labels, sorted. Lists by cluster are in this order."""
    k: int | None = None
    sizes: list[int] | None = None
    wcss: float | None = None
    agreement: Agreement | None = None
