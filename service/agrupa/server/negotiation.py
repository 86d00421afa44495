"""From a request's headers to a job."""

from collections.abc import Sequence

from fastapi import Request

from agrupa.errors import NotAcceptableError, UnsupportedError, quoted
from agrupa.job import Job
from agrupa.schemas import media


def _preferences(header: str) -> list[str]:
    """The names in an Accept-style header, most wanted first, without those that it refuses."""
    wanted: list[tuple[str, float]] = []
    for item in header.lower().replace(" ", "").split(","):
        name, _, weight = item.partition(";q=")
        quality = float(weight) if weight.replace(".", "", 1).isdecimal() else 1.0
        if quality > 0:
            wanted.append((name, quality))
    # Among equals, a name goes before a wildcard, and then the header's own order holds.
    wanted.sort(key=lambda entry: (-entry[1], entry[0].count("*")))
    return [name.partition(";")[0] for name, _ in wanted]


def _response_type(accept: str, offered: Sequence[str]) -> str:
    for wanted in _preferences(accept or "*/*"):
        for kind in offered:
            if wanted in (kind, "*/*", f"{kind.partition('/')[0]}/*"):
                return kind
    raise NotAcceptableError(f"This endpoint answers in {', '.join(offered)}. Change the Accept header.")


def job_for(request: Request, operation: str, offered: Sequence[str]) -> Job:
    """The job that a request asks for. Raises if its body cannot be read, or if it accepts nothing offered."""
    headers = request.headers
    content_type = headers.get("content-type", "")
    if media.body_type(content_type) is None:
        known = ", ".join((media.JSON, *media.FILE_TYPES, media.MULTIPART))
        raise UnsupportedError(f"The Content-Type {quoted(content_type)} cannot be read. Use one of {known}.")
    encoding = headers.get("content-encoding", "identity").lower().removeprefix("x-")
    if encoding not in ("identity", "gzip"):
        raise UnsupportedError(f"The Content-Encoding {quoted(encoding)} cannot be read. Use gzip, or none.")
    accept = _response_type(headers.get("accept", ""), offered)
    gzip = "gzip" in _preferences(headers.get("accept-encoding", "")) and accept != media.EVENTS
    query = request.query_params.multi_items() if request.scope["query_string"] else []
    return Job(operation, content_type, accept, query, encoding, gzip)
