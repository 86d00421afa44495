"""The commands and their flags. Those of the analyses come from the contract."""

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from agrupa import contract
from agrupa.cli.output import formats_of

_ABOUT_VALUES = (
    "Write a list as a,b or as JSON, and an object as JSON. @FILE reads a value from a file, and @@ stands for "
    "a leading @. Flags may be spelt with - or _."
)
_TYPE_WORDS = {
    "boolean": "true, false",
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "array": "a list",
    "object": "a JSON object",
}


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The `command` and its arguments. Exits after `--help`, or if the words make no command.

    An analysis has `endpoint`, `table`, `output` and `options`, a list of (name, text) pairs.
    """
    parser = argparse.ArgumentParser(
        prog="agrupa",
        description="Cluster analysis, as a service or on a file. Settings come from AGRUPA_* variables.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    serve = commands.add_parser("serve", help="Run the service")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 8000")
    for endpoint in contract.endpoints().values():
        _add_analysis(commands, endpoint)
    commands.add_parser("compile", help="Compile the kernels ahead of the first start")
    commands.add_parser("openapi", help="Print the OpenAPI document")
    return parser.parse_args(_with_lone_flags_set(words))


def _add_analysis(commands: Any, endpoint: contract.Endpoint) -> None:
    parser = commands.add_parser(
        endpoint.name,
        help=_escaped(endpoint.summary),
        usage="%(prog)s [TABLE] [options] [-o FILE]",
        description=f"{endpoint.summary}. {endpoint.description}",
        epilog=_ABOUT_VALUES,
        # A script's abbreviation would break as soon as a similar option was added.
        allow_abbrev=False,
    )
    parser.set_defaults(endpoint=endpoint, options=[])
    parser.add_argument(
        "table",
        nargs="?",
        metavar="TABLE",
        help="A CSV, TSV, xlsx, xls, SPSS, Stata, Parquet, Arrow or JSON file, or - for standard input. Leave it "
        "out if an option gives the table.",
    )
    # It has no long form, since an endpoint may have an option named `output`.
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        metavar="FILE",
        help=f"Where to write the answer. The suffix chooses the format: {', '.join(formats_of(endpoint))}. "
        "By default, JSON goes to standard output.",
    )
    for option in endpoint.options:
        _add_flag(parser, option)


def _add_flag(parser: argparse.ArgumentParser, option: contract.Option) -> None:
    shown, *other_spellings = _spellings(option)
    behaviour: dict[str, Any] = {"action": "append", "dest": "options", "type": partial(_named, option.name)}
    metavar = "VALUE"
    if "boolean" in option.types:
        behaviour["nargs"] = "?"
        metavar = "true|false"
    parser.add_argument(shown, metavar=metavar, help=_escaped(_help(option)), **behaviour)
    for spelling in other_spellings:
        parser.add_argument(spelling, help=argparse.SUPPRESS, **behaviour)


def _named(name: str, text: str) -> tuple[str, str]:
    return name, text


def _spellings(option: contract.Option) -> list[str]:
    if "_" in option.name:
        return [f"--{option.name.replace('_', '-')}", f"--{option.name}"]
    return [f"--{option.name}"]


def _help(option: contract.Option) -> str:
    """An option's description, the values that it takes and its default."""
    values = [_as_typed(choice) for choice in option.choices]
    for kind in option.types:
        if kind == "array" and option.item_choices:
            values.append(f"a list of {', '.join(map(_as_typed, option.item_choices))}")
        else:
            values.append(_TYPE_WORDS[kind])
    sentences = [option.description]
    if values:
        sentences.append(f"Takes {', '.join(values)}.")
    if option.default not in (None, []):
        sentences.append(f"Default: {_as_typed(option.default)}.")
    return " ".join(sentences)


def _as_typed(value: Any) -> str:
    """A value as it is written on the command line. A lone punctuation mark is quoted, so that it shows."""
    if isinstance(value, str) and any(character.isalnum() for character in value):
        return value
    return json.dumps(value)


def _escaped(text: str) -> str:
    """argparse treats help as a format string."""
    return text.replace("%", "%%")


def _with_lone_flags_set(words: Sequence[str]) -> list[str]:
    """The words, with `=true` after each boolean flag that has no value, lest it take the table for one."""
    endpoint = contract.endpoints().get(words[0]) if words else None
    if endpoint is None:
        return list(words)
    values_by_flag = {
        flag: ("true", "false", "null", *option.choices)
        for option in endpoint.options
        if "boolean" in option.types
        for flag in _spellings(option)
    }
    completed = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word in values_by_flag and following not in values_by_flag[word] and not following.startswith("@"):
            completed.append(f"{word}=true")
        else:
            completed.append(word)
    return completed
