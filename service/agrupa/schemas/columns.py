from pydantic import Field

from agrupa.schemas.table import Cell, ColumnReading, Fault, Level, ReadingOptions, TableAnswer


class ColumnsRequest(ReadingOptions):
    features: list[str] | None = Field(default=None, min_length=1)
    """As on the other endpoints."""
    weight_column: str | None = None
    """As on the other endpoints."""


class ColumnPreview(ColumnReading):
    first_cells: list[Cell]
    """A list is shown as the start of its JSON text."""
    rating_order: list[Level] | None = None
    """If its levels are the words of a rating scale: from low to high, as /analyze reads them."""


class ColumnFault(Fault):
    code: str
    """That of the refusal."""


class ColumnsResponse(TableAnswer):
    columns: list[ColumnPreview]  # type: ignore[assignment]
    sheets: list[str] | None = None
    """Of a workbook: the names of all its sheets."""
    errors: list[ColumnFault]
    """What an analysis would refuse in single columns."""
