"""What every analysis endpoint has in common: its route, its key check and its OpenAPI description."""

import secrets
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from agrupa.errors import UnauthorizedError
from agrupa.schemas import media
from agrupa.schemas.table import Problem
from agrupa.server.exchange import Exchange
from agrupa.server.negotiation import job_for

_FILE = {"type": "string", "format": "binary"}
_REQUEST_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "Optional. Echoed in the response and the log.",
    "schema": {"type": "string"},
}
_FAILURES = {
    400: "The body cannot be read.",
    401: "API keys are on, and this one is missing or wrong.",
    406: "The Accept header names no type that this endpoint has.",
    408: "The body stopped arriving.",
    413: "Past a size or memory limit.",
    415: "The body's media type is unknown.",
    422: "A bad table or option.",
    503: "Busy, or the worker was lost. Try again after Retry-After.",
    504: "Past the deadline.",
}
# The models that routes refer to by name only, for the OpenAPI document.
DESCRIBED_MODELS: list[type[BaseModel]] = [Problem]


def require_key(request: Request) -> None:
    keys = request.app.state.pool.settings.api_keys
    if keys:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = [secrets.compare_digest(given.strip().encode("latin-1"), key.encode()) for key in keys]
        if scheme.lower() != "bearer" or not any(matches):
            raise UnauthorizedError("Send a valid API key, as the header `Authorization: Bearer <key>`.")


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def _request_body(model: type[BaseModel], example: dict[str, Any], file_options: str) -> dict[str, Any]:
    form = {
        "file": _FILE | {"description": "A CSV, TSV, xlsx, Parquet or Arrow file."},
        "options": {"type": "string", "description": "The options, as JSON.", "example": file_options},
    }
    return {
        "required": True,
        "description": "JSON; or a form; or a file as the body, with the same options in the query string.",
        "content": {
            media.JSON: {"schema": _reference(model), "example": example},
            media.MULTIPART: {"schema": {"type": "object", "properties": form, "required": ["file"]}},
            **{kind: {"schema": _FILE} for kind in (*media.FILE_TYPES, media.UNLABELLED)},
        },
    }


def analysis_router(
    name: str,
    summary: str,
    description: str,
    request_model: type[BaseModel],
    response_model: type[BaseModel],
    example: dict[str, Any],
    file_options: str = "{}",
    also_answers_in: Sequence[str] = (media.SVG, media.PNG),
) -> APIRouter:
    """The body is read and checked in a worker, so the models describe it here and no more."""
    offered = (media.JSON, media.CSV, media.ARROW, media.EVENTS, *also_answers_in)
    responses: dict[int | str, dict[str, Any]] = {
        200: {"description": summary, "content": {kind: {"schema": _FILE} for kind in offered[1:]}}
    }
    for status, meaning in _FAILURES.items():
        responses[status] = {
            "description": meaning,
            "content": {media.PROBLEM: {"schema": _reference(Problem)}},
        }
    DESCRIBED_MODELS.append(request_model)
    router = APIRouter(tags=["Analyses"])

    @router.post(
        f"/{name}",
        operation_id=name,
        summary=summary,
        description=description,
        response_model=response_model,
        responses=responses,
        openapi_extra={
            "requestBody": _request_body(request_model, example, file_options),
            "parameters": [_REQUEST_ID],
            "security": [{}, {"apiKey": []}],
        },
    )
    async def analyse(request: Request) -> Response:
        require_key(request)
        return Exchange(request.app.state.pool, job_for(request, name, offered))

    return router
