"""A request that names a `source`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agrupa import context
from agrupa.analyses.partitioned.assign import assign
from agrupa.analyses.partitioned.kmeans import kmeans
from agrupa.analyses.partitioned.labelled import anova, validate
from agrupa.analyses.result import Result
from agrupa.context import Cost
from agrupa.errors import OptionError
from agrupa.operations.request import Request
from agrupa.schemas import media
from agrupa.tables.sources.partitions import BATCH_CELLS, open_source
from agrupa.tables.sources.paths import output_path
from agrupa.tables.sources.runners import LocalRunner, open_runner

_IN_PARTS: dict[str, Callable[..., Result]] = {
    "kmeans": kmeans,
    "anova": anova,
    "validate": validate,
    "assign": assign,
}
_WAY_OUT = (
    "This needs the whole `source` in memory. /kmeans, /anova, /validate and /assign can read it in parts"
)


def _needs_all_rows(request: Request[Any]) -> str | None:
    """The first option, if any, that has no meaning or no method part by part."""
    options = request.options
    whole = [
        *request.bulk,
        *(name for name in ("skip_rows", "totals_row", "plots") if getattr(options, name, None)),
    ]
    whole += [name for name in ("scaled", "steps", "stability") if name in getattr(options, "include", ())]
    return next(iter(whole), "plots" if request.accept in (media.SVG, media.PNG) else None)


@contextmanager
def result_from_source(
    name: str, request: Request[Any], in_memory: Callable[[Any], Result]
) -> Iterator[Result]:
    """The result can be written only inside this, since its labels are computed as they are sent."""
    options = request.options
    if request.has("data") or (request.has("distances") and not isinstance(request.bulk["distances"], str)):
        raise OptionError("Send a table or name a `source`, not both.", option="source")
    obstacle = _needs_all_rows(request)
    if destination := getattr(options, "destination", None):
        output_path(destination)
        if obstacle:
            raise OptionError(f"`destination` does not go with `{obstacle}`.", option="destination")
    source = open_source(options.source)
    if name not in _IN_PARTS or obstacle:
        advice = f"{_WAY_OUT}, without `{obstacle}`." if name in _IN_PARTS else f"{_WAY_OUT}."
        context.hold(Cost(4 * source.unpacked_bytes, 3 * source.unpacked_bytes, advice))
        request.bulk["data"] = source.head(source.rows)
        yield in_memory(request)
        return
    batch = 8 * min(max(BATCH_CELLS, 256 * len(source.schema)), source.rows * len(source.schema))
    memory = (context.current().most_threads + 1) * 8 * batch + min(
        source.unpacked_bytes, LocalRunner.KEPT_BYTES
    )
    context.hold(Cost(memory, 1e9, "The service needs a larger memory budget to read any source."))
    with open_runner() as runner:
        yield _IN_PARTS[name](request, source, runner)
