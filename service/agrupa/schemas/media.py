"""Media types."""

JSON = "application/json"
CSV = "text/csv"
TSV = "text/tab-separated-values"
ARROW = "application/vnd.apache.arrow.stream"
PARQUET = "application/vnd.apache.parquet"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MULTIPART = "multipart/form-data"
UNLABELLED = "application/octet-stream"
EVENTS = "text/event-stream"
SVG = "image/svg+xml"
PNG = "image/png"
HTML = "text/html"
PROBLEM = "application/problem+json"

FILE_TYPES = (CSV, TSV, ARROW, PARQUET, XLSX)
_SYNONYMS = {
    "": JSON,
    "application/csv": CSV,
    "text/plain": CSV,
    "text/tsv": TSV,
    "application/x-parquet": PARQUET,
    "application/parquet": PARQUET,
    "application/vnd.apache.arrow.file": ARROW,
    # Windows labels CSV files so.
    "application/vnd.ms-excel": UNLABELLED,
}


def body_type(content_type: str) -> str | None:
    """The kind of body that a Content-Type header announces, if it is one that can be read."""
    name = content_type.partition(";")[0].strip().lower()
    name = JSON if name.endswith("+json") else _SYNONYMS.get(name, name)
    return name if name in (JSON, MULTIPART, UNLABELLED, *FILE_TYPES) else None
