"""Every endpoint: what it takes, what it returns, and the function that answers it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agrupa.analyses.analyze import AnalyzeResponse, analyze
from agrupa.analyses.anova import anova
from agrupa.analyses.assign import assign
from agrupa.analyses.choices import AnalyzeRequest
from agrupa.analyses.clustering import cluster_with
from agrupa.analyses.columns import columns
from agrupa.analyses.distances import distances
from agrupa.analyses.export import export
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.validate import validate
from agrupa.methods.base import Method
from agrupa.methods.registry import METHODS
from agrupa.schemas import examples, media
from agrupa.schemas.anova import AnovaRequest, AnovaResponse
from agrupa.schemas.assign import AssignRequest, AssignResponse
from agrupa.schemas.base import Answer
from agrupa.schemas.columns import ColumnsRequest, ColumnsResponse
from agrupa.schemas.distances import DistancesRequest, DistancesResponse
from agrupa.schemas.export import ExportRequest, ExportResponse
from agrupa.schemas.table import ReadingOptions, RequestOptions
from agrupa.schemas.validate import ValidateRequest, ValidateResponse

_PICTURES = (media.SVG, media.PNG)
# With these, a file may have categories and gaps.
_ANY_TABLE = {"encode": "onehot", "missing": "mean"}


@dataclass(frozen=True)
class Endpoint:
    """`example` is a request that works, and `file_options` the options that are suggested beside a file."""

    name: str
    summary: str
    description: str
    request: type[RequestOptions]
    response: type[Answer]
    run: Callable[[Request[Any]], Result]
    example: dict[str, Any]
    file_options: dict[str, Any] = field(default_factory=dict)
    # Beside JSON, CSV, Arrow and events.
    also_answers_in: tuple[str, ...] = _PICTURES
    reads_in_batches: bool = False

    @property
    def takes_table(self) -> bool:
        """Whether it reads a table, and can answer with one."""
        return issubclass(self.request, ReadingOptions)


def endpoint_of(method: type[Method[Any]]) -> Endpoint:
    """A clustering method's own endpoint."""
    return Endpoint(
        method.name,
        method.summary,
        method.description,
        method.request,
        method.response,
        partial(cluster_with, method),
        method.example,
        file_options={name: value for name, value in method.example.items() if name != "data"} | _ANY_TABLE,
        reads_in_batches=method.reads_in_batches,
    )


_ENDPOINTS = [
    Endpoint(
        "analyze",
        "A table in, segments out",
        "Reads the types, scales, picks the method and k, and says whether the clusters are real and what sets each "
        "apart. It needs no options; `choices` lists each choice that it made, and the option that overrides it.",
        AnalyzeRequest,
        AnalyzeResponse,
        analyze,
        example={"data": examples.MIXED_SHOPS},
        also_answers_in=(media.HTML, *_PICTURES),
    ),
    Endpoint(
        "distances",
        "Distances or similarities between rows",
        "The whole matrix, square or condensed; each row's nearest neighbours; or one table against another.",
        DistancesRequest,
        DistancesResponse,
        distances,
        example={"data": examples.SHOPS, "metric": "euclidean", "scale": "zscore"},
        file_options={"scale": "zscore", "neighbors": 5} | _ANY_TABLE,
    ),
    *map(endpoint_of, METHODS.values()),
    Endpoint(
        "validate",
        "Quality figures for given labels or a tree",
        "Silhouette, Calinski–Harabasz, Davies–Bouldin, Dunn, MANOVA, cophenetic correlation and agreement. "
        "Two labelings can be compared with no table.",
        ValidateRequest,
        ValidateResponse,
        validate,
        example={"data": examples.SHOPS, "labels": examples.SHOP_GROUPS, "scale": "zscore"},
        file_options={"label_column": "area", "missing": "drop"},
        reads_in_batches=True,
    ),
    Endpoint(
        "anova",
        "Which columns set the groups apart",
        "ANOVA, Welch, Kruskal–Wallis, chi-square and MANOVA. If the groups came from clustering these same "
        "columns, the p-values only rank them: any split of noise is significant.",
        AnovaRequest,
        AnovaResponse,
        anova,
        example={"data": examples.MIXED_SHOPS, "labels": examples.SHOP_GROUPS},
        file_options={"label_column": "area", "missing": "drop"},
        reads_in_batches=True,
    ),
    Endpoint(
        "assign",
        "Labels for new rows, from a stored model",
        "Uses the training table's scaling and coding, and never refits. Flags unusual rows, and says whether the "
        "rows as a whole have drifted. A form may carry the model as the part `model`.",
        AssignRequest,
        AssignResponse,
        assign,
        example={"model": examples.SHOP_MODEL, "data": [{"shop": "new", "visits": 39, "basket": 20}]},
        also_answers_in=(),
        reads_in_batches=True,
    ),
    Endpoint(
        "export",
        "A stored model as an SQL query",
        "The query gives a table's rows with `cluster` added, as /assign would label them.",
        ExportRequest,
        ExportResponse,
        export,
        example={"model": examples.SHOP_MODEL, "dialect": "postgres", "table": "shops"},
        file_options={"dialect": "postgres", "table": "shops"},
        also_answers_in=(media.SQL,),
    ),
    Endpoint(
        "columns",
        "How a table would be read",
        "Each column's type and role, with no analysis. Faults in single columns are listed, not refused.",
        ColumnsRequest,
        ColumnsResponse,
        columns,
        example={"data": examples.MIXED_SHOPS},
        also_answers_in=(),
    ),
]
CATALOGUE = {endpoint.name: endpoint for endpoint in _ENDPOINTS}
