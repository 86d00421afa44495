from typing import Literal

from agrupa.schemas.base import Answer, Array, Options
from agrupa.schemas.measure import MetricName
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
    """Known classes, or other labels, to compare the labels with. The two alone need no table."""
    include: list[Literal["scaled", "table"]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""


class Match(Answer):
    label: Label
    reference_label: Label
    rows: int


class Agreement(Answer):
    adjusted_rand: float
    nmi: float
    labels: Array[Label]
    reference_labels: Array[Label]
    """The distinct ones, sorted."""
    table: Array[list[int]] | None
    """The rows for each label (down) and reference label (across)."""
    matching: list[Match] | None
    """The one-to-one pairs that share the most rows."""
    matched_share: float | None
    """The share of the rows that are in those pairs."""


class Validation(Answer):
    clusters: Array[Label] | None = None
    """The distinct labels, sorted. Lists by cluster are in this order."""
    k: int | None = None
    sizes: Array[int] | None = None
    weighted_sizes: Array[float] | None = None
    wcss: float | None = None
    agreement: Agreement | None = None


class ValidateResponse(Validation, Quality, TableAnswer):
    metric: MetricName | Literal["precomputed"] | None = None
    """The measure that was used, if there is a table."""
