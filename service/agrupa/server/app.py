"""The application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from agrupa.errors import AgrupaError
from agrupa.server.observing import Metrics, Observer
from agrupa.server.openapi import describe
from agrupa.server.problems import handle_error
from agrupa.server.routers import ROUTERS, page
from agrupa.server.workers.pool import Pool
from agrupa.settings import Settings

_DESCRIPTION = """\
Cluster analysis for numeric, binary and mixed tables. Nothing is stored.

Send a table as JSON `data`, as a form with a `file`, or as a CSV, xlsx, Parquet or Arrow body with the options
in the query string (`?k=3&quality=[]`). Ask for CSV or Arrow back, or for progress events, with `Accept`.
"""


def _under_root(app: ASGIApp, root: str) -> ASGIApp:
    """Static files are found only by their full path, and some proxies strip the root from it."""

    async def restore(scope: Scope, receive: Receive, send: Send) -> None:
        if "path" in scope and not scope["path"].startswith(f"{root}/"):
            scope["path"] = root + scope["path"]
        await app(scope, receive, send)

    return restore


def create_app(settings: Settings) -> FastAPI:
    pool = Pool(settings, loader="agrupa.operations.loading")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        pool.start()
        yield
        await pool.stop()

    app = FastAPIOffline(
        title="Agrupa",
        version=version("agrupa"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        root_path=settings.root_path.rstrip("/"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        exception_handlers={AgrupaError: handle_error, HTTPException: handle_error},
    )
    app.state.pool, app.state.metrics = pool, Metrics(pool)
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/page", StaticFiles(directory=page.FOLDER))
    if app.root_path:
        app.add_middleware(_under_root, root=app.root_path)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Agrupa-Warnings", "Retry-After", "X-Request-ID"],
        )
    app.add_middleware(Observer, metrics=app.state.metrics)
    app.openapi = cache(lambda: describe(app))  # type: ignore[method-assign]
    return app
