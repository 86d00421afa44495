"""From a request's headers to a job."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.request import parse_http_list

from fastapi import Request
from starlette.datastructures import Headers

from agrupa.errors import NotAcceptableError, UnsupportedError, quoted
from agrupa.job import Job
from agrupa.schemas import media

_NUMBER = re.compile(r"\d+\.?\d*|\.\d+", re.ASCII)
_SYNONYMS = {"*": "*/*", "x-gzip": "gzip"}


class _Preference(NamedTuple):
    """One item of an Accept-style header. Of those that match, the greatest is the most wanted."""

    quality: float
    # 2 for a name, 1 for text/*, and 0 for a bare wildcard.
    specificity: int
    # Earlier items have more.
    precedence: int


def _quality(parameters: list[str]) -> float:
    for parameter in parameters:
        name, _, value = map(str.strip, parameter.partition("="))
        if name == "q" and _NUMBER.fullmatch(value):
            return min(float(value), 1)
    return 1


def _preferences(header: str) -> dict[str, _Preference]:
    preferences: dict[str, _Preference] = {}
    for place, item in enumerate(parse_http_list(header.lower())):
        name, *parameters = map(str.strip, item.split(";"))
        name = _SYNONYMS.get(name, name)
        preferences.setdefault(name, _Preference(_quality(parameters), 2 - name.count("*"), -place))
    return preferences


@lru_cache(maxsize=64)
def _most_wanted(header: str, offered: tuple[str, ...]) -> str | None:
    """Each of those offered takes the quality of the most specific item that matches it (RFC 9110, 12.5.1)."""
    preferences = _preferences(header)
    acceptable = {}
    for name in offered:
        patterns = (name, f"{name.partition('/')[0]}/*", "*/*")
        preference = next((preferences[pattern] for pattern in patterns if pattern in preferences), None)
        if preference and preference.quality > 0:
            acceptable[name] = preference
    return max(acceptable, key=acceptable.__getitem__, default=None)


def _response_type(headers: Headers, offered: Sequence[str]) -> str:
    wanted = _most_wanted(",".join(headers.getlist("accept")).strip(", \t") or "*/*", tuple(offered))
    if wanted is None:
        raise NotAcceptableError(f"This endpoint answers in {', '.join(offered)}. Change the Accept header.")
    return wanted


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
    accept = _response_type(headers, offered)
    coding = _most_wanted(",".join(headers.getlist("accept-encoding")), ("identity", "gzip"))
    gzip = coding == "gzip" and accept != media.EVENTS
    query = request.query_params.multi_items() if request.scope["query_string"] else []
    return Job(operation, content_type, accept, query, encoding, gzip)
