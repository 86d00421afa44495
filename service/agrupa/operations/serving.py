"""A worker's way in: from a job and its body to a written response."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from agrupa import runtime
from agrupa.errors import collect_warnings
from agrupa.formats.request import read_request
from agrupa.formats.response import write_response
from agrupa.formats.result import Result
from agrupa.operations.analyze import analyze
from agrupa.operations.anova import anova
from agrupa.operations.assign import assign
from agrupa.operations.columns import columns
from agrupa.operations.distances import distances
from agrupa.operations.hierarchical import hierarchical
from agrupa.operations.kmeans import kmeans
from agrupa.operations.kmedoids import kmedoids
from agrupa.operations.validate import validate
from agrupa.schemas import media
from agrupa.schemas.analyze import AnalyzeRequest
from agrupa.schemas.anova import AnovaRequest
from agrupa.schemas.assign import AssignRequest
from agrupa.schemas.columns import ColumnsRequest
from agrupa.schemas.distances import DistancesRequest
from agrupa.schemas.hierarchical import HierarchicalRequest
from agrupa.schemas.kmeans import KMeansRequest
from agrupa.schemas.kmedoids import KMedoidsRequest
from agrupa.schemas.validate import ValidateRequest

OPERATIONS: dict[str, tuple[Any, Callable[[Any], Result]]] = {
    "distances": (DistancesRequest, distances),
    "hierarchical": (HierarchicalRequest, hierarchical),
    "kmeans": (KMeansRequest, kmeans),
    "kmedoids": (KMedoidsRequest, kmedoids),
    "validate": (ValidateRequest, validate),
    "anova": (AnovaRequest, anova),
    "assign": (AssignRequest, assign),
    "analyze": (AnalyzeRequest, analyze),
    "columns": (ColumnsRequest, columns),
}


def _illustrate(result: Result, options: Any, accept: str) -> None:
    with_report = accept == media.HTML or "report" in getattr(options, "include", ())
    if result.subject and (options.plots or with_report or accept in (media.SVG, media.PNG)):
        from agrupa.operations.pictures import illustrate

        illustrate(result, result.subject, options.plots, accept, with_report)


def handle(job: runtime.Job, take_body: Callable[[], Any], sink: runtime.Sink) -> None:
    """The body is handed over, not lent, so that its memory goes as soon as the table is read."""
    model, operation = OPERATIONS[job.operation]
    pa.set_cpu_count(runtime.supervisor.threads())
    with collect_warnings() as warnings:
        request = read_request(job, take_body(), model)
        result = operation(request)
        result.fields["warnings"] = warnings
        _illustrate(result, request.options, job.accept)
        write_response(job, result, request.options.csv_style, sink)
