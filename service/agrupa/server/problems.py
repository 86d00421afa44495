"""The one table from errors to HTTP statuses, and their RFC 9457 documents."""

from http import HTTPStatus

import orjson
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from agrupa import errors
from agrupa.schemas import media

STATUSES: dict[type[errors.AgrupaError], int] = {
    errors.UnreadableError: 400,
    errors.UnauthorizedError: 401,
    errors.NotAcceptableError: 406,
    errors.StalledError: 408,
    errors.TooLargeError: 413,
    errors.UnsupportedError: 415,
    errors.TableError: 422,
    errors.OptionError: 422,
    errors.UnavailableError: 503,
    errors.DeadlineError: 504,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def _problem(status: int, error: errors.AgrupaError, headers: dict[str, str] | None) -> Response:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": error.code,
        "detail": error.detail,
        "errors": error.errors,
    }
    return Response(orjson.dumps(document), status, headers, media.PROBLEM)


def problem_response(error: errors.AgrupaError) -> Response:
    """The response that reports an error."""
    status = STATUSES.get(type(error), 500)
    return _problem(status, error, _HEADERS.get(status))


async def handle_error(request: Request, error: Exception) -> Response:
    """The response for an error that a route raised, or for the router's own 404 or 405."""
    if isinstance(error, errors.AgrupaError):
        request.state.error = error
        return problem_response(error)
    assert isinstance(error, HTTPException)
    code = HTTPStatus(error.status_code).name.lower()
    failure = errors.AgrupaError(f"{error.detail}. The endpoints are listed at /docs.", code=code)
    return _problem(error.status_code, failure, dict(error.headers or {}))
