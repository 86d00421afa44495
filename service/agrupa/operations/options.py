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


def query_as_json(query: list[tuple[str, str]], model: type[BaseModel]) -> bytes:
    """Lists and objects are JSON text already. A list of plain words may also be written a,b."""
    members = []
    for name, text in query:
        if not (text.lstrip()[:1] in ("[", "{") and len(text) > 1) and text not in ("true", "false", "null"):
            text = json.dumps(
                [part for part in text.split(",") if part] if _takes_list(model, name) else text
            )
        else:
            try:
                json.loads(text)
            except (ValueError, RecursionError):
                raise OptionError(f"`{name}` in the query string is not valid JSON.", option=name) from None
        members.append(f"{json.dumps(name)}:{text}")
    return ("{" + ",".join(members) + "}").encode()


def _place(location: tuple[int | str, ...], given: Any) -> str:
    """The path to a faulty value, without the names that Pydantic adds for a union's members."""
    path = ""
    for part in location:
        if isinstance(given, list) and isinstance(part, int) and part < len(given):
            path, given = f"{path}[{part}]", given[part]
        elif (isinstance(given, dict) and str(part).isidentifier()) or not path:
            path, given = f"{path}.{part}", given.get(part)
    return path[1:]


def checked(model: type[Model], given: dict[str, Any]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as failure:
        faults = failure.errors(include_url=False, include_input=False)
    messages: dict[tuple[str, str], list[str]] = {}
    for fault in faults[:100]:
        option = str(fault["loc"][0]) if fault["loc"] else ""
        message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if fault["type"] == "extra_forbidden":
            alike = difflib.get_close_matches(option, model.model_fields, 1) if len(fault["loc"]) == 1 else []
            message = "there is no such option" + (f"; did you mean `{alike[0]}`" if alike else " here")
        said = messages.setdefault((option, _place(fault["loc"], given)), [])
        said += [message] * (message not in said)
    errors = [
        OptionError(f"`{place}`: {', or '.join(said)}.", option=option)
        for (option, place), said in list(messages.items())[:_MOST_ERRORS]
    ]
    error = OptionError(" ".join(one.detail for one in errors))
    error.errors = [one.errors[0] for one in errors]
    raise error
