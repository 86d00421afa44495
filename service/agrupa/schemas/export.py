from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agrupa.context import Notice
from agrupa.schemas.base import Answer
from agrupa.schemas.model import Gaps, Model
from agrupa.schemas.table import RequestOptions

Dialect = Literal["postgres", "duckdb", "sqlite", "bigquery", "snowflake", "spark"]


def _respell(name: Any) -> Any:
    return name.lower().replace("postgresql", "postgres") if isinstance(name, str) else name


class ExportRequest(RequestOptions):
    model: Model
    """From an earlier response."""
    dialect: Annotated[Dialect, BeforeValidator(_respell)] = "postgres"
    table: str = Field(default="data", min_length=1, max_length=1_000)
    """The table or view to label, such as sales.customers. Put a part that holds a dot in double quotes."""
    missing: Gaps | None = None
    """As on /assign. By default as in training."""


class ExportResponse(Answer):
    sql: str
    """One query: the table's rows with `cluster` added, and `cluster_name` if the model has names."""
    dialect: Dialect
    warnings: list[Notice]
