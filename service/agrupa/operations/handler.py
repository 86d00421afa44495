"""From a job and its body to a written response."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from agrupa.analyses.catalogue import CATALOGUE
from agrupa.analyses.running import result_of
from agrupa.context import Notice, collect_warnings, current
from agrupa.job import Job, Sink
from agrupa.operations.request import read_request
from agrupa.render.response import write_response


def answer(
    job: Job, take_body: Callable[[], Any], sink: Sink, given: dict[str, Any] | None = None
) -> list[Notice]:
    """Write the job's response, and return its warnings. Options may also be `given` as Python values.

    The body is handed over, not lent, so that its memory goes as soon as the table is read.
    """
    endpoint = CATALOGUE[job.operation]
    with collect_warnings() as warnings:
        request = read_request(job, take_body(), endpoint.request, given)
        with result_of(endpoint, request) as result:
            write_response(job, result, request.options, warnings, sink)
    return warnings


def handle(job: Job, take_body: Callable[[], Any], sink: Sink) -> list[Notice]:
    """`answer`, in a process that runs nothing else, where Arrow's threads can follow the job's share."""
    pa.set_cpu_count(current().threads())
    return answer(job, take_body, sink)
