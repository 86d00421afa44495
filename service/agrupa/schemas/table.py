"""The options and response fields that every endpoint shares."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agrupa.context import Notice
from agrupa.schemas.base import Answer, Array, Options

Cell = float | str | bool | None
Level = Annotated[int, Field(gt=-(2**63), lt=2**63)] | float | str | bool
Label = int | float | str | bool | None
AnyCell = Cell | list[float] | dict[str, Any]
ColumnType = Literal["numeric", "binary", "asymmetric", "nominal", "ordinal", "vector"]
Transform = Literal["none", "log", "rank", "auto"]
Scale = Literal["none", "zscore", "range", "robust"]
Plot = Literal["dendrogram", "silhouette", "elbow", "scatter", "heatmap", "clustermap", "profiles"]
Weight = Annotated[float, Field(ge=0, le=1e30)]
Number = Annotated[float, Field(ge=-1e100, le=1e100)]
RowNumber = Annotated[int, Field(ge=0, lt=2**40)]

# These can be as large as the table. They are described here, but read straight into arrays.
BULK_FIELDS = (
    "data",
    "distances",
    "against",
    "ids",
    "weights",
    "labels",
    "reference_labels",
    "linkage_matrix",
)
# These take a stored model.
MODEL_OPTIONS = ("model", "previous")


class SplitFrame(Options):
    """What pandas writes with `to_json(orient="split")`."""

    columns: list[Label]
    index: list[Label | list[Label]] | None = None
    data: list[list[AnyCell]]


class TableFrame(Options):
    """What pandas writes with `to_json(orient="table")`."""

    table_schema: dict[str, Any] = Field(alias="schema")
    data: list[dict[str, AnyCell]]


TableData = (
    list[list[AnyCell]]
    | list[dict[str, AnyCell]]
    | dict[str, list[AnyCell]]
    | list[Cell]
    | dict[str, dict[str, AnyCell]]
    | SplitFrame
    | TableFrame
)


class ColumnSpec(Options):
    name: str
    type: ColumnType | None = None
    """Inferred if left out. For `asymmetric`, two absences do not count as a match."""
    role: Literal["feature", "describe"] | None = None
    """`feature` is clustered on, and never set aside; `describe` only describes. Unlike `features`, it leaves the
    other columns to the service."""
    levels: list[Level] | None = Field(default=None, min_length=1)
    """Ordinal: from low to high. Binary and asymmetric: [absent, present]; an absent level of "(blank)" takes
    the empty cells."""
    weight: Weight = 1
    """Multiplies the column's term, after scaling: its squared difference, for Euclidean measures."""
    transform: Transform | None = None
    """For a numeric column, in place of the request's `transform`."""
    missing_values: list[Level] | None = Field(default=None, max_length=100)
    """In place of the request's `missing_values`."""


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class RequestOptions(Options):
    timeout: float | None = Field(default=None, gt=0)
    """Seconds. Lowers the server's deadline for this request."""

    def includes(self, extra: str) -> bool:
        """Whether `include` names something, on the endpoints that have that option."""
        return extra in getattr(self, "include", ())


class ReadingOptions(RequestOptions):
    data: TableData | None = None
    """The table: a list of rows, a list of records, an object of columns, one flat column, or pandas' JSON."""
    source: str | None = Field(default=None, min_length=1, max_length=1_000)
    """In place of `data`: Parquet files under the service's data root, such as sales/*.parquet."""
    columns: list[Annotated[ColumnSpec, BeforeValidator(_named, ColumnSpec | str)]] | None = None
    """With rows, names every column in order. Otherwise overrides only the columns that it names."""
    ids: list[str | int | float] | None = None
    """Row names: one for each row as it was sent."""
    id_column: str | None = None
    """The column that holds the row names. By default, the first one that looks like it."""
    header: bool | None = None
    """Files: whether the table's first row names the columns."""
    title_rows: RowNumber | None = None
    """Files: how many rows stand above the table, not counting empty ones."""
    header_rows: int | None = Field(default=None, ge=1, le=10)
    """Files: how many rows the header takes. By default 1, but for survey exports and grouped headings."""
    delimiter: str | None = Field(default=None, pattern=r"^([\t -!#-~]|\\t|tab)$")
    """CSV: the character between cells. A space stands for any run of spaces and tabs."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers that are written as text."""
    encoding: str | None = None
    """CSV: the text encoding, if it is not UTF-8, Windows-1252 or marked by a byte-order mark. SPSS and Stata:
    in place of the file's own."""
    sheet: str | RowNumber | None = None
    """Workbooks: the sheet's name, or its position from 0."""
    orient: Literal["columns", "index"] | None = None
    """JSON that is an object of objects, as pandas writes: whether each inner one is a column or a row."""
    missing_values: list[Level] | None = Field(default=None, max_length=100)
    """Codes that mean a missing cell, such as [-99]. Left out, /analyze looks for the usual ones."""
    stray_cells: Literal["error", "missing", "number"] = "error"
    """For text among numbers. `number` takes the one number in a cell such as "7.9 e", and else a missing cell."""
    skip_rows: list[RowNumber] | None = None
    """Rows to leave out, such as a row of units, from 0 below the header. They keep their place, with null."""
    totals_row: bool | None = None
    """Files: true leaves the last row out; false says that no row holds totals."""
    csv_style: Literal["comma", "semicolon"] = "comma"
    """For a CSV response. `semicolon` also writes decimal commas, as Excel expects in much of the world."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """The same request gives the same bytes, on one version and CPU type."""


class TableOptions(ReadingOptions):
    features: list[str] | None = Field(default=None, min_length=1)
    """The columns to analyse; the others only describe. By default all but ids, free text and dates."""
    weight_column: str | None = None
    """The column that holds each row's weight, such as a survey weight or a count. It is not a feature."""
    weights: list[float | None] | None = None
    """In place of `weight_column`: a weight, 0 or more, for each row as it was sent."""
    transform: Transform = "none"
    """For numeric columns, before scaling. `log` is log(1 + x) in a column with zeros, `rank` gives normal
    scores, and `auto` a power transform for each column that is skewed enough."""
    scale: Scale = "none"
    """For numeric columns. `zscore` uses the sample SD; `robust` the median and IQR."""
    missing: Literal["error", "drop", "mean", "zero"] = "error"
    """What to do about a missing cell. For categories, `mean` takes the commonest level. `zero` makes gaps and
    dashes 0, or "absent" in a binary column. Gower needs none."""
    plots: list[Plot] = []
    """Adds `plots`, as SVG. With `Accept: image/svg+xml` or `image/png`, the first is the body."""


class DestinationOptions(Options):
    destination: str | None = Field(default=None, min_length=1, max_length=250)
    """With a `source`: a new Parquet file for the labels, under the service's output root."""


class ColumnReading(Answer):
    name: str
    type: ColumnType | Literal["text", "date"]
    role: Literal["feature", "id", "label", "weight", "describe"]
    levels: Array[Level] | None = None
    length: int | None = None
    """Of a `vector`."""
    transform: str | None = None
    """The transform that its numbers were given, if any."""


class TableAnswer(Answer):
    n: int
    """The number of rows analysed."""
    ids: Array[Label] | None
    """The name of each input row."""
    columns: list[ColumnReading]
    """How each column was read."""
    kept_rows: Array[int] | None = None
    """After rows were dropped: the input row of each that trees and matrices index."""
    scaled: Array[list[float | None]] | None = None
    """The kept rows as they were analysed: scaled and coded."""
    coded_columns: list[str] | None = None
    """The names of the columns of `scaled` and `coded`."""
    variance_kept: float | None = None
    """With `components`: their share of the variance."""
    plots: dict[str, str] | None = None
    """SVG, by the plot's name."""
    warnings: list[Notice]


class Fault(Answer):
    row: int | None
    """Counts the table as it was sent, from 0 below the header."""
    column: str | None
    option: str | None
    message: str


class Problem(Answer):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    code: str
    """Stable, for programs."""
    detail: str
    """What to change."""
    errors: list[Fault]
