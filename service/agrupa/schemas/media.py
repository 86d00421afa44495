"""Media types."""

JSON = "application/json"
CSV = "text/csv"
TSV = "text/tab-separated-values"
ARROW = "application/vnd.apache.arrow.stream"
PARQUET = "application/vnd.apache.parquet"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
SPSS = "application/x-spss-sav"
STATA = "application/x-stata-dta"
MULTIPART = "multipart/form-data"
UNLABELLED = "application/octet-stream"
EVENTS = "text/event-stream"
SVG = "image/svg+xml"
PNG = "image/png"
HTML = "text/html"
SQL = "application/sql"
PROBLEM = "application/problem+json"

FILE_TYPES = (CSV, TSV, ARROW, PARQUET, XLSX, SPSS, STATA)
_SYNONYMS = {
    "": JSON,
    "application/csv": CSV,
    "text/plain": CSV,
    "text/tsv": TSV,
    "application/x-parquet": PARQUET,
    "application/parquet": PARQUET,
    "application/vnd.apache.arrow.file": ARROW,
    "application/spss": SPSS,
    "application/x-spss": SPSS,
    "application/x-spss-zsav": SPSS,
    "application/x-spss-savefile": SPSS,
    "application/x-sav": SPSS,
    "application/stata": STATA,
    "application/x-stata": STATA,
    "application/x-dta": STATA,
    # The type of xls, but Windows labels CSV files so too.
    "application/vnd.ms-excel": UNLABELLED,
}


def body_type(content_type: str) -> str | None:
    """The kind of body that a Content-Type header announces, if it is one that can be read."""
    name = content_type.partition(";")[0].strip().lower()
    name = JSON if name.endswith("+json") else _SYNONYMS.get(name, name)
    return name if name in (JSON, MULTIPART, UNLABELLED, *FILE_TYPES) else None
