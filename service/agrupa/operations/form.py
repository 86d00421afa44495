"""Multipart forms (RFC 7578)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from agrupa import context, parallel
from agrupa.context import Cost
from agrupa.errors import OptionError, UnreadableError

# The parser is fed this many bytes at a time, since it takes only a copy.
_PIECE_BYTES = 2**20


class Form(NamedTuple):
    """Any file, with its own Content-Type and name, which may be ""; and the other parts by name, as JSON in UTF-8."""

    file: bytearray | None
    file_type: str
    file_name: str
    texts: dict[str, bytes]


@dataclass
class _Part:
    content: bytearray = field(default_factory=bytearray)
    # By their names in lower case. One that was not sent is "".
    headers: defaultdict[str, str] = field(default_factory=lambda: defaultdict(str))


def _parameter(header: str, name: str) -> bytes:
    """A parameter of a header's value, such as its charset, or nothing."""
    return parse_options_header(header)[1].get(name.encode(), b"")


def charset(content_type: str) -> str | None:
    """The text encoding that a Content-Type names, if any."""
    return _parameter(content_type, "charset").decode("latin-1") or None


def _split(body: Any, boundary: bytes) -> list[_Part]:
    parts: list[_Part] = []
    ended = []
    header_name = bytearray()
    header_value = bytearray()

    def end_header() -> None:
        parts[-1].headers[header_name.decode("latin-1").lower()] = header_value.decode("latin-1")
        header_name.clear()
        header_value.clear()

    callbacks: Any = {
        "on_part_begin": lambda: parts.append(_Part()),
        "on_part_data": lambda data, start, end: parts[-1].content.extend(data[start:end]),
        "on_header_field": lambda data, start, end: header_name.extend(data[start:end]),
        "on_header_value": lambda data, start, end: header_value.extend(data[start:end]),
        "on_header_end": end_header,
        "on_end": lambda: ended.append(True),
    }
    try:
        parser = MultipartParser(boundary, callbacks)
        for start, stop in parallel.spans(len(body), _PIECE_BYTES):
            parser.write(bytes(body[start:stop]))
    except FormParserError:
        ended.clear()
    if not ended:
        raise UnreadableError("The body is not a complete multipart form.")
    return parts


def _as_utf8(part: _Part, name: str) -> bytes:
    encoding = charset(part.headers["content-type"]) or "utf-8"
    try:
        return part.content.decode(encoding).encode().strip()
    except (LookupError, ValueError):
        raise UnreadableError(f"The `{name}` part is not text in the charset '{encoding}'.") from None


def read_form(body: Any, content_type: str, names: Sequence[str]) -> Form:
    """The parts with these `names`. Each has its own charset: that of `content_type` is only for their headers."""
    context.hold(Cost(2 * len(body), len(body)))
    named = {}
    for part in _split(body, _parameter(content_type, "boundary")):
        name = _parameter(part.headers["content-disposition"], "name").decode(errors="replace")
        if name not in names or name in named:
            taken = " and ".join(f"one `{own}`" for own in names)
            raise OptionError(f"The form takes {taken}, not this `{name}`.", option=name)
        named[name] = part
    file = named.pop("file", None)
    # A browser sends an empty part for a field that was left empty.
    texts = {name: text for name, part in named.items() if (text := _as_utf8(part, name))}
    if file is None:
        return Form(None, "", "", texts)
    file_name = _parameter(file.headers["content-disposition"], "filename").decode(errors="replace")
    return Form(file.content, file.headers["content-type"], file_name, texts)
