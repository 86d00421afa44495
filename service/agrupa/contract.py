"""The stored OpenAPI document, from which the server makes its routes and the command line its commands.

The endpoints' own modules import kernels, which these shells must not load. `make openapi` writes the document
from those modules.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from agrupa.schemas import media

Schema = dict[str, Any]


@dataclass(frozen=True)
class Option:
    """One field of an endpoint's request."""

    name: str
    description: str
    default: Any
    # The JSON types of which it takes more than a few fixed values, such as "integer" or "array".
    types: tuple[str, ...]
    # The fixed values that it takes, and those that its items take if it is a list.
    choices: tuple[Any, ...]
    item_choices: tuple[Any, ...]


@dataclass(frozen=True)
class Endpoint:
    """An analysis: a POST path, named without its slash."""

    name: str
    summary: str
    description: str
    # The media types that it answers in. The first is the default.
    offered: tuple[str, ...]
    options: tuple[Option, ...]


@cache
def document() -> dict[str, Any]:
    """The whole document. It is shared, so do not change it."""
    stored: dict[str, Any] = json.loads(files("agrupa").joinpath("openapi.json").read_bytes())
    return stored


@cache
def endpoints() -> dict[str, Endpoint]:
    """The analysis endpoints by name, in the document's order."""
    paths = document()["paths"]
    found = [_endpoint(path, methods["post"]) for path, methods in paths.items() if "post" in methods]
    return {endpoint.name: endpoint for endpoint in found}


def _endpoint(path: str, operation: dict[str, Any]) -> Endpoint:
    (request,) = _alternatives(operation["requestBody"]["content"][media.JSON]["schema"])
    return Endpoint(
        name=path.removeprefix("/"),
        summary=operation["summary"],
        description=operation["description"],
        offered=tuple(operation["responses"]["200"]["content"]),
        options=tuple(_option(name, schema) for name, schema in request["properties"].items()),
    )


def _option(name: str, schema: Schema) -> Option:
    types = []
    choices = []
    item_choices = []
    for form in _alternatives(schema):
        if fixed := _fixed_values(form):
            choices += fixed
        elif form.get("type", "null") != "null":
            types.append(form["type"])
        for item in _alternatives(form.get("items", {})):
            item_choices += _fixed_values(item)
    return Option(
        name=name,
        description=schema.get("description", ""),
        default=schema.get("default"),
        types=tuple(dict.fromkeys(types)),
        choices=tuple(choices),
        item_choices=tuple(item_choices),
    )


def _alternatives(schema: Schema) -> list[Schema]:
    """The forms that a value may take, with references followed and unions opened."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _alternatives(document()["components"]["schemas"][name])
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [form for member in members for form in _alternatives(member)]
    return [schema]


def _fixed_values(form: Schema) -> list[Any]:
    if "const" in form:
        return [form["const"]]
    return list(form.get("enum", []))
