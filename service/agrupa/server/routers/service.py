"""Probes and metrics. They need no key."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from agrupa.errors import UnavailableError
from agrupa.schemas import media

router = APIRouter(tags=["Service"])
_NOT_READY = {
    "description": "Not yet.",
    "content": {media.PROBLEM: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


@router.get("/health", operation_id="health", summary="Whether the server is alive")
async def health() -> dict[str, str]:
    return {"status": "alive"}


@router.get(
    "/ready",
    operation_id="ready",
    summary="Whether a request would be served at once",
    responses={503: _NOT_READY},
)
async def ready(request: Request) -> dict[str, str]:
    pool = request.app.state.pool
    if not pool.is_ready:
        raise UnavailableError(
            "The kernels are compiling." if pool.is_compiling else "The workers are starting.",
            code="starting",
        )
    return {"status": "ready"}


@router.get(
    "/metrics",
    operation_id="metrics",
    summary="Prometheus metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
async def metrics(request: Request) -> Response:
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)
