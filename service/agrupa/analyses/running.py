"""Running an endpoint on a request, wherever its table is: in the request, or in a `source`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from agrupa.analyses.catalogue import CATALOGUE, Endpoint
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.transposing import transpose
from agrupa.context import Cost, current, hold
from agrupa.errors import OptionError
from agrupa.schemas import media
from agrupa.schemas.table import DestinationOptions
from agrupa.tables.sources.cluster import dask_runner
from agrupa.tables.sources.partitions import Source, open_source
from agrupa.tables.sources.paths import output_path
from agrupa.tables.sources.runners import LocalRunner, Runner

# Any pass over files counts as a large job, which waits for memory in place and is never started again.
_SOURCE_WORK = 1e9


def _needs_all_rows(request: Request[Any]) -> str | None:
    """The first option, if any, that has no meaning or no method batch by batch."""
    options = request.options
    needy = list(request.bulk)
    needy += [
        name for name in ("skip_rows", "totals_row", "plots", "transpose") if getattr(options, name, None)
    ]
    needy += [name for name in ("scaled", "steps", "stability") if options.includes(name)]
    if options.includes("table") and not isinstance(options, DestinationOptions):
        needy.append("table")
    if request.accept in (media.SVG, media.PNG):
        needy.append("plots")
    return needy[0] if needy else None


def _load(request: Request[Any], source: Source, obstacle: str | None) -> None:
    """Put the whole source into the request, as if it had been sent."""
    in_batches = ", ".join(f"/{name}" for name, endpoint in CATALOGUE.items() if endpoint.reads_in_batches)
    advice = f"This needs the whole `source` in memory. These can read it in parts: {in_batches}"
    advice += f"; but not with `{obstacle}`." if obstacle else "."
    # The files' batches, and the table that is joined from those and typed.
    request.reading.hold(Cost(3 * source.unpacked_bytes, 3 * source.unpacked_bytes, advice))
    with request.reading.collecting():
        request.bulk["data"] = source.head(source.rows)


def _runner() -> AbstractContextManager[Runner]:
    address = current().settings.dask_address
    return nullcontext(LocalRunner()) if address is None else dask_runner(address)


def _check_options(request: Request[Any]) -> None:
    options = request.options
    destination = getattr(options, "destination", None)
    if destination and not options.source:
        raise OptionError("`destination` is for the labels of a `source`.", option="destination")
    if options.includes("table") and not destination and request.accept not in (media.CSV, media.ARROW):
        raise OptionError(
            "`table` needs a CSV or Arrow response. Ask for one, or leave it out.", option="include"
        )
    has_distances = request.has("distances") and not isinstance(request.bulk["distances"], str)
    if options.source and (request.has("data") or has_distances):
        raise OptionError("Send a table or name a `source`, not both.", option="source")
    if destination:
        output_path(destination)
        if obstacle := _needs_all_rows(request):
            raise OptionError(f"`destination` does not go with `{obstacle}`.", option="destination")


def _run_in_memory(endpoint: Endpoint, request: Request[Any]) -> Result:
    if not getattr(request.options, "transpose", False):
        return endpoint.run(request)
    columns = transpose(request)
    result = endpoint.run(request)
    # A model of columns could label no new rows.
    no_model = {"model": None} if "model" in vars(result.answer) else {}
    return replace(result, answer=result.answer.updated(columns=columns, **no_model))


@contextmanager
def result_of(endpoint: Endpoint, request: Request[Any]) -> Iterator[Result]:
    """The result can be written only inside this, since a source's labels are computed as they are sent."""
    if not endpoint.takes_table:
        yield endpoint.run(request)
        return
    _check_options(request)
    if not request.options.source:
        yield _run_in_memory(endpoint, request)
        return
    source = open_source(request.options.source)
    obstacle = _needs_all_rows(request) if endpoint.reads_in_batches else None
    if obstacle or not endpoint.reads_in_batches:
        _load(request, source, obstacle)
        yield _run_in_memory(endpoint, request)
        return
    # The readers and their batches claim their own memory.
    hold(Cost(0, _SOURCE_WORK))
    with _runner() as runner:
        request.batches_from = source, runner
        yield endpoint.run(request)
