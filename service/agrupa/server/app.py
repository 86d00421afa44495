"""The application, and the server that runs it."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from agrupa import contract
from agrupa.errors import AgrupaError
from agrupa.server.connection import Connection
from agrupa.server.observing import JsonLines, Metrics, Observer
from agrupa.server.problems import handle_error
from agrupa.server.routes import add_routes
from agrupa.server.workers.pool import Pool
from agrupa.settings import Settings

# Seconds. Proxies commonly keep idle connections for 60, and should be the side that closes them.
_KEEP_ALIVE = 75


def _under_root(app: ASGIApp, root: str) -> ASGIApp:
    """Static files are found only by their full path, and some proxies strip the root from it."""

    async def restore(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == root and scope["method"] in ("GET", "HEAD"):
            # The page's links are relative to the folder.
            await RedirectResponse(f"{root}/")(scope, receive, send)
            return
        scope["root_path"] = root
        if "path" in scope and not scope["path"].startswith(f"{root}/"):
            scope["path"] = root + scope["path"]
        await app(scope, receive, send)

    return restore


def create_app(settings: Settings) -> FastAPI:
    """The application. Its workers start and stop with its lifespan."""
    pool = Pool(settings, loader="agrupa.operations.loading")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        pool.start()
        yield
        await pool.stop()

    app = FastAPIOffline(
        title=contract.document()["info"]["title"],
        lifespan=lifespan,
        # Only its copy of Swagger UI is used: `routes` serves the page that starts it.
        docs_url=None,
        redoc_url=None,
        exception_handlers={AgrupaError: handle_error, HTTPException: handle_error},
    )
    app.openapi = contract.document  # type: ignore[method-assign]
    app.state.pool = pool
    app.state.metrics = Metrics(pool)
    add_routes(app)
    if root := settings.root_path.rstrip("/"):
        app.add_middleware(_under_root, root=root)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Agrupa-Warnings", "Retry-After", "X-Request-ID"],
        )
    app.add_middleware(Observer, metrics=app.state.metrics)
    return app


def serve(settings: Settings) -> None:
    """Run the service until a signal stops it. Running requests then have until their deadline to finish."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        http=partial(Connection, stall_timeout=settings.stall_timeout),  # type: ignore[arg-type]
        # Left out, this would come from WEB_CONCURRENCY, which some platforms set.
        workers=1,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=int(settings.timeout) + 1,
    )
