"""The OpenAPI document, made from the catalogue. The server and the command line read its stored copy."""

import json
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from agrupa.analyses.catalogue import CATALOGUE, Endpoint
from agrupa.methods.registry import METHODS
from agrupa.schemas import media
from agrupa.schemas.table import MODEL_OPTIONS, Problem

_DESCRIPTION = """\
Cluster analysis for numeric, binary and mixed tables. Nothing is stored.

Send a table as JSON `data`, as a form with a `file`, or as a CSV, Excel, SPSS, Stata, Parquet or Arrow body
with the options in the query string (`?k=3&quality=[]`). Ask for CSV or Arrow back, or for progress events, with
`Accept`.
"""
_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_REQUEST_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "Optional. Echoed in the response and the log.",
    "schema": {"type": "string"},
}
_OPTIONS = {
    "name": "options",
    "in": "query",
    "description": 'For a file as the body: the options as JSON, such as {"k": 3, "scale": "zscore"}. Each may also be '
    "a parameter of its own.",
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


class _NoNullDefaults(GenerateJsonSchema):
    """A default of null would have generated clients take an absent field for a null one."""

    def default_schema(self, schema: Any) -> dict[str, Any]:
        described = super().default_schema(schema)
        if described.get("default") is None:
            described.pop("default", None)
        return described


def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    return {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}


def _failure(meaning: str) -> dict[str, Any]:
    return {"description": meaning, "content": {media.PROBLEM: _schema_of(Problem)}}


def _request_body(endpoint: Endpoint) -> dict[str, Any]:
    form = {
        "file": _FILE | {"description": "A CSV, TSV, xlsx, xls, SPSS, Stata, Parquet or Arrow file."},
        "options": {
            "type": "string",
            "description": "The options, as JSON. These suit the example table at page/customers.csv.",
            "example": json.dumps(endpoint.file_options),
        },
    }
    for name in MODEL_OPTIONS:
        if name in endpoint.request.model_fields:
            form[name] = _FILE | {"description": "A stored model, as a JSON file."}
    files = (*media.FILE_TYPES, media.UNLABELLED) if endpoint.takes_table else ()
    if not files:
        del form["file"]
    required = ["file" if files else "model"]
    return {
        "required": True,
        "description": "JSON; or a form; or a file as the body, with the same options in the query string.",
        "content": {
            media.JSON: _schema_of(endpoint.request) | {"example": endpoint.example},
            media.MULTIPART: {"schema": {"type": "object", "properties": form, "required": required}},
            **{kind: {"schema": _FILE} for kind in files},
        },
    }


def _analysis(endpoint: Endpoint) -> dict[str, Any]:
    # Swagger UI, client generators and the server all take the first type as the default.
    answers = {media.JSON: _schema_of(endpoint.response)}
    tabular = (media.CSV, media.ARROW) if endpoint.takes_table else ()
    answers |= {kind: {"schema": _FILE} for kind in (*tabular, media.EVENTS, *endpoint.also_answers_in)}
    failures = {str(status): _failure(meaning) for status, meaning in _FAILURES.items()}
    return {
        "tags": ["Analyses"],
        "summary": endpoint.summary,
        "description": endpoint.description,
        "operationId": endpoint.name,
        "parameters": [_OPTIONS, _REQUEST_ID],
        "requestBody": _request_body(endpoint),
        "responses": {"200": {"description": endpoint.summary, "content": answers}, **failures},
        "security": [{}, {"apiKey": []}],
    }


def _service_paths() -> dict[str, Any]:
    def get(name: str, summary: str, content: dict[str, Any], failures: dict[str, Any]) -> dict[str, Any]:
        responses = {"200": {"description": "Successful Response", "content": content}, **failures}
        return {"get": {"tags": ["Service"], "summary": summary, "operationId": name, "responses": responses}}

    def status(title: str) -> dict[str, Any]:
        return {
            media.JSON: {
                "schema": {"additionalProperties": {"type": "string"}, "type": "object", "title": title}
            }
        }

    return {
        "/health": get("health", "Whether the server is alive", status("Response Health"), {}),
        "/ready": get(
            "ready",
            "Whether a request would be served at once",
            status("Response Ready"),
            {"503": _failure("Not yet.")},
        ),
        "/metrics": get("metrics", "Prometheus metrics", {"text/plain": {}}, {}),
    }


def document() -> dict[str, Any]:
    """Every endpoint with its options, responses and example. `x-methods` lists the methods for the page."""
    endpoints = CATALOGUE.values()
    models = [Problem, *(model for endpoint in endpoints for model in (endpoint.request, endpoint.response))]
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_REFERENCE, schema_generator=_NoNullDefaults
    )
    api_key = {"type": "http", "scheme": "bearer", "description": "If the operator has set keys."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Agrupa", "description": _DESCRIPTION, "version": version("agrupa")},
        "x-methods": [{"name": method.name, "title": method.title} for method in METHODS.values()],
        "paths": {f"/{endpoint.name}": {"post": _analysis(endpoint)} for endpoint in endpoints}
        | _service_paths(),
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"apiKey": api_key}},
    }
