"""A worker's way in: from a job and its body to a written response."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pyarrow as pa

from agrupa import context
from agrupa.analyses.analyze import analyze
from agrupa.analyses.anova import anova
from agrupa.analyses.assign import assign
from agrupa.analyses.columns import columns
from agrupa.analyses.distances import distances
from agrupa.analyses.hierarchical import hierarchical
from agrupa.analyses.kmeans import kmeans
from agrupa.analyses.kmedoids import kmedoids
from agrupa.analyses.partitioned.serving import result_from_source
from agrupa.analyses.result import Result
from agrupa.analyses.validate import validate
from agrupa.context import collect_warnings
from agrupa.errors import OptionError
from agrupa.job import Job, Sink
from agrupa.operations.request import Request, read_request
from agrupa.render.response import write_response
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


def _result(name: str, request: Request[Any]) -> AbstractContextManager[Result]:
    operation = OPERATIONS[name][1]
    if request.options.source:
        return result_from_source(name, request, operation)
    if getattr(request.options, "destination", None):
        raise OptionError("`destination` is for the labels of a `source`.", option="destination")
    return nullcontext(operation(request))


def _illustrate(result: Result, options: Any, accept: str) -> None:
    with_report = accept == media.HTML or "report" in getattr(options, "include", ())
    if result.subject and (options.plots or with_report or accept in (media.SVG, media.PNG)):
        from agrupa.render.pictures import illustrate

        illustrate(result, result.subject, options.plots, accept, with_report)


def handle(job: Job, take_body: Callable[[], Any], sink: Sink) -> None:
    """The body is handed over, not lent, so that its memory goes as soon as the table is read."""
    pa.set_cpu_count(context.current().threads())
    with collect_warnings() as warnings:
        request = read_request(job, take_body(), OPERATIONS[job.operation][0])
        with _result(job.operation, request) as result:
            result.fields["warnings"] = warnings
            _illustrate(result, request.options, job.accept)
            write_response(job, result, request.options.csv_style, sink)
