"""From a job's body, whatever its format, to checked options and unread tables."""

import io
import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from isal import igzip, isal_zlib
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from agrupa import context, parallel
from agrupa.context import Cost
from agrupa.errors import OptionError, UnreadableError
from agrupa.job import Job
from agrupa.operations.options import checked, query_as_json
from agrupa.schemas import media
from agrupa.schemas.table import BULK_FIELDS, ReadingOptions
from agrupa.tables import json_input
from agrupa.tables.arrow_input import read_arrow, read_parquet
from agrupa.tables.csv_input import read_csv
from agrupa.tables.limits import admit_unpacked
from agrupa.tables.raw import Cells, RawTable
from agrupa.tables.xlsx_input import read_xlsx

Options = TypeVar("Options", bound=ReadingOptions, covariant=True)

# For each byte of a body: the memory that reading it takes, and the nanoseconds.
_READING_COST = {media.JSON: (7, 4), media.ARROW: (1.1, 0.5), media.CSV: (12, 8), media.TSV: (12, 8)}
_JSON_FILE = re.compile(rb'(?:\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[-\d\[{"])')
_REQUEST_KEY = re.compile(rb'"(data|distances)"\s*:')
_SIGNATURES = {
    b"PAR1": media.PARQUET,
    b"PK\x03\x04": media.XLSX,
    b"\xd0\xcf\x11\xe0": media.XLSX,
    b"ARRO": media.ARROW,
    b"\xff\xff\xff\xff": media.ARROW,
}


@dataclass
class Request(Generic[Options]):
    """Tables and lists are taken out as they are read, so that their bytes can be freed."""

    options: Options
    bulk: dict[str, Any]
    accept: str = media.JSON

    def has(self, name: str) -> bool:
        return name in self.bulk

    def table(self, name: str) -> RawTable:
        return json_input.read_table(self.bulk.pop(name), name)

    def cells(self, name: str) -> Cells | None:
        return json_input.read_list(self.bulk.pop(name), name) if self.has(name) else None


def _gunzip(body: Any) -> Any:
    unpacked = io.BytesIO()
    try:
        with igzip.open(io.BytesIO(body)) as stream:  # type: ignore[no-untyped-call]
            while part := stream.read(2**22):
                admit_unpacked(unpacked.tell() + len(part), "The body", 0)
                context.hold(Cost(1.2 * len(part), 0, "Send fewer rows or columns."))
                unpacked.write(part)
    except (OSError, EOFError, isal_zlib.error):  # type: ignore[misc]
        raise UnreadableError("The body is not the gzip that its Content-Encoding announces.") from None
    return unpacked.getbuffer()


def _split_form(body: Any, boundary: bytes) -> dict[str, Any]:
    """Each part's content, by its name."""
    parts: list[tuple[bytearray, bytearray]] = []
    ended = []
    callbacks: Any = {
        "on_part_begin": lambda: parts.append((bytearray(), bytearray())),
        "on_part_data": lambda data, start, end: parts[-1][0].extend(data[start:end]),
        "on_header_value": lambda data, start, end: parts[-1][1].extend(data[start:end]),
        "on_header_end": lambda: parts[-1][1].extend(b"\n"),
        "on_end": lambda: ended.append(True),
    }
    try:
        parser = MultipartParser(boundary, callbacks)
        for start, stop in parallel.spans(len(body), 2**20):
            parser.write(bytes(body[start:stop]))
    except FormParserError:
        ended.clear()
    if not ended:
        raise UnreadableError("The body is not a complete multipart form.")
    named = {}
    for content, headers in parts:
        fields = [parse_options_header(bytes(line))[1] for line in headers.splitlines()]
        name = next((field[b"name"] for field in fields if b"name" in field), b"").decode(errors="replace")
        if name not in ("file", "options") or name in named:
            raise OptionError(f"The form takes one `file` and one `options`, not this `{name}`.", option=name)
        named[name] = content
    if "file" not in named:
        raise OptionError("The form has no part named `file`.", option="file")
    return named


def _read_file(data: Any, kind: str, options: ReadingOptions) -> Any:
    if kind == media.ARROW:
        return read_arrow(data)
    if kind == media.PARQUET:
        return read_parquet(data)
    return read_xlsx(data, options) if kind == media.XLSX else read_csv(data, options)


def _gather_options(sources: list[tuple[Any, str]], fields: tuple[str, ...]) -> tuple[dict[str, Any], ...]:
    gathered: tuple[dict[str, Any], ...] = {}, {}
    for text, what in sources:
        _claim_reading(media.JSON, len(text))
        for into, found in zip(gathered, json_input.parse_request(text, fields, what), strict=True):
            if twice := sorted(into.keys() & found.keys()):
                raise OptionError(f"`{twice[0]}` is given twice.", option=twice[0])
            into.update(found)
    return gathered


def read_request(job: Job, body: Any, model: type[Options]) -> Request[Options]:
    fields = tuple(name for name in BULK_FIELDS if name in model.model_fields)
    if job.content_encoding == "gzip":
        body = _gunzip(body)
    kind, parameters = str(media.body_type(job.content_type)), parse_options_header(job.content_type)[1]
    sources = [(query_as_json(job.query, model), "The query string")] if job.query else []
    if kind == media.MULTIPART:
        context.hold(Cost(2 * len(body), len(body), "Send fewer rows or columns."))
        form = _split_form(body, parameters.get(b"boundary", b""))
        body, kind = form["file"], media.UNLABELLED
        sources.append((bytes(form.get("options", b"")).strip() or b"{}", "The `options` part"))
    if kind == media.UNLABELLED and (start := _JSON_FILE.match(body)):
        # A JSON file holds a whole request, or only its table.
        body, kind = bytes(body[start.start(1) :]), media.JSON
        body = body if _REQUEST_KEY.search(body) and start[1][:1] == b"{" else b'{"data":%s}' % body
    if kind == media.UNLABELLED:
        kind = _SIGNATURES.get(bytes(body[:4]), media.CSV)
    if kind == media.JSON:
        sources.append((body, "The body"))
        body = None

    given, bulk = _gather_options(sources, fields)
    options = checked(model, given)
    if options.timeout:
        context.current().limit_time(options.timeout)
    if body is not None:
        if "data" in bulk:
            raise OptionError("Send the table as a file or as `data`, not both.", option="data")
        _claim_reading(kind, len(body))
        options.encoding = options.encoding or parameters.get(b"charset", b"").decode("latin-1") or None
        bulk["data"] = _read_file(body, kind, options)
    return Request(options, bulk, job.accept)


def _claim_reading(kind: str, size: int) -> None:
    memory, work = _READING_COST.get(kind, (2, 4))
    context.hold(Cost(memory * size, work * size, "An Arrow stream takes the least memory to read."))
