"""The OpenAPI document."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from agrupa.schemas import media
from agrupa.server.endpoint import DESCRIBED_MODELS


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    _, schemas = models_json_schema(
        [(model, "validation") for model in DESCRIBED_MODELS],
        ref_template="#/components/schemas/{model}",
    )
    components = document["components"]
    components["schemas"] = dict(sorted((schemas["$defs"] | components["schemas"]).items()))
    components["securitySchemes"] = {
        "apiKey": {"type": "http", "scheme": "bearer", "description": "If the operator has set keys."}
    }
    for path in document["paths"].values():
        # Swagger UI and client generators take the first type.
        success = path.get("post", {}).get("responses", {}).get("200")
        if success:
            success["content"] = {media.JSON: success["content"][media.JSON]} | success["content"]
    return document
