"""The routes. They describe nothing themselves: the stored OpenAPI document does."""

import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.routing import Match, Route
from starlette.types import Scope

from agrupa import contract
from agrupa.errors import UnauthorizedError, UnavailableError
from agrupa.server.exchange import Exchange
from agrupa.server.negotiation import job_for

_PAGE_FOLDER = Path(__file__).parent / "page"
_PAGE_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
)


class _PlainRoute(Route):
    """For a handler with no parameters to check, where FastAPI's route would add a tenth of a millisecond."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Like FastAPI's routes, it names itself in the scope, for the log and the metrics."""
        match, found = super().matches(scope)
        return match, {**found, "route": self}


def add_routes(app: FastAPI) -> None:
    """Add a route for each analysis in the contract; and the probes, metrics and page, which need no key."""
    # Routes are tried in order, so these go before those of the docs.
    for endpoint in contract.endpoints().values():
        app.routes.insert(0, _PlainRoute(f"/{endpoint.name}", _analysis(endpoint), methods=["POST"]))
    app.add_api_route("/health", _health)
    app.add_api_route("/ready", _ready)
    app.add_api_route("/metrics", _metrics)
    app.add_api_route("/", _page)
    app.add_api_route("/docs", _docs)
    app.mount("/page", StaticFiles(directory=_PAGE_FOLDER))


def _analysis(endpoint: contract.Endpoint) -> Callable[[Request], Awaitable[Response]]:
    """An endpoint's handler. It looks only at the headers: a worker reads and checks the body."""

    async def analyse(request: Request) -> Response:
        pool = request.app.state.pool
        _require_key(request, pool.settings.api_keys)
        return Exchange(pool, job_for(request, endpoint.name, endpoint.offered))

    return analyse


def _require_key(request: Request, keys: list[str]) -> None:
    if not keys:
        return
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    # Every key is compared, so that the time taken says nothing about which one matched.
    matches = [secrets.compare_digest(given.strip().encode("latin-1"), key.encode()) for key in keys]
    if scheme.lower() != "bearer" or not any(matches):
        raise UnauthorizedError("Send a valid API key, as the header `Authorization: Bearer <key>`.")


async def _health(request: Request) -> dict[str, str]:
    if request.app.state.pool.is_broken:
        raise UnavailableError("The workers cannot start. See the service's log.", code="worker_lost")
    return {"status": "alive"}


async def _ready(request: Request) -> dict[str, str]:
    pool = request.app.state.pool
    if not pool.is_ready:
        reason = "The kernels are compiling." if pool.is_compiling else "The workers are starting."
        raise UnavailableError(reason, code="starting")
    return {"status": "ready"}


async def _metrics(request: Request) -> Response:
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _page() -> FileResponse:
    return FileResponse(_PAGE_FOLDER / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})


async def _docs() -> FileResponse:
    return FileResponse(_PAGE_FOLDER / "docs.html")
