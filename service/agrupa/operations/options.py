"""Options, from JSON or a query string, checked by an endpoint's model."""

import difflib
import json
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from agrupa.errors import OptionError

Model = TypeVar("Model", bound=BaseModel)
_MOST_ERRORS = 10


@cache
def _takes_list(model: type[BaseModel], name: str) -> bool:
    field = model.model_fields.get(name)
    return field is not None and str(field.annotation).removeprefix("typing.Optional[").startswith("list[")


def _value_as_json(name: str, text: str, model: type[BaseModel]) -> str:
    is_json = text in ("true", "false", "null") or (text.lstrip()[:1] in ("[", "{") and len(text) > 1)
    if not is_json:
        return json.dumps([part for part in text.split(",") if part] if _takes_list(model, name) else text)
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        raise OptionError(f"`{name}` in the query string is not valid JSON.", option=name) from None
    return text


def query_as_json(query: list[tuple[str, str]], model: type[BaseModel]) -> bytes:
    """A JSON object. Lists and objects are JSON text already; a list of plain words may also be written a,b."""
    members = [f"{json.dumps(name)}:{_value_as_json(name, text, model)}" for name, text in query]
    return ("{" + ",".join(members) + "}").encode()


def _place(location: tuple[int | str, ...], given: Any) -> str:
    """The path to a faulty value, without the names that Pydantic adds for a union's members."""
    path = ""
    for part in location:
        if isinstance(given, list) and isinstance(part, int) and part < len(given):
            path += f"[{part}]"
            given = given[part]
        elif (isinstance(given, dict) and str(part).isidentifier()) or not path:
            path += f".{part}"
            given = given.get(part)
    return path.removeprefix(".")


def _message(fault: Any, model: type[BaseModel]) -> str:
    if fault["type"] != "extra_forbidden":
        return str(fault["msg"]).removeprefix("Value error, ").replace("Input should", "it should")
    location = fault["loc"]
    alike = difflib.get_close_matches(str(location[0]), model.model_fields, 1) if len(location) == 1 else []
    return f"there is no such option; did you mean `{alike[0]}`" if alike else "there is no such option here"


def checked(model: type[Model], given: dict[str, Any]) -> Model:
    """The options as the model takes them. Raises one error that names each faulty one."""
    try:
        return model.model_validate(given)
    except ValidationError as failure:
        faults = failure.errors(include_url=False, include_input=False)
    # A value of a union type has a fault for each member, so ten for each error are read.
    messages: dict[tuple[str, str], list[str]] = {}
    for fault in faults[: 10 * _MOST_ERRORS]:
        option = str(fault["loc"][0]) if fault["loc"] else ""
        said = messages.setdefault((option, _place(fault["loc"], given)), [])
        if (message := _message(fault, model)) not in said:
            said.append(message)
    errors = [
        OptionError(f"`{place}`: {', or '.join(said)}.", option=option)
        for (option, place), said in list(messages.items())[:_MOST_ERRORS]
    ]
    error = OptionError(" ".join(one.detail for one in errors))
    error.errors = [one.errors[0] for one in errors]
    raise error
