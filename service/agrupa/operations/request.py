"""From a job's body, whatever its format, to checked options and unread tables."""

import io
import re
from typing import Any

from isal import igzip, isal_zlib
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from agrupa import context, parallel
from agrupa.analyses.request import Options, Request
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
from agrupa.tables.raw import RawTable
from agrupa.tables.xlsx_input import read_xlsx

# For each byte of a body: the memory that reading it takes, and the nanoseconds.
_READING_COST = {media.JSON: (7, 4), media.ARROW: (1.1, 0.5), media.CSV: (12, 8), media.TSV: (12, 8)}
# Parquet and xlsx claim more once they know what they unpack to.
_COST_OF_PACKED_FILES = (2, 4)
_JSON_FILE = re.compile(rb'(?:\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[-\d\[{"])')
_REQUEST_KEY = re.compile(rb'"(data|distances)"\s*:')
_SIGNATURES = {
    b"PAR1": media.PARQUET,
    b"PK\x03\x04": media.XLSX,
    b"\xd0\xcf\x11\xe0": media.XLSX,
    b"ARRO": media.ARROW,
    b"\xff\xff\xff\xff": media.ARROW,
}


def _gunzip(body: Any) -> Any:
    unpacked = io.BytesIO()
    try:
        with igzip.open(io.BytesIO(body)) as stream:  # type: ignore[no-untyped-call]
            while part := stream.read(2**22):
                admit_unpacked(unpacked.tell() + len(part), "The body", 0)
                # The buffer grows with a little to spare.
                context.hold(Cost(1.2 * len(part)))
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


def _claim_reading(kind: str, size: int) -> None:
    memory, work = _READING_COST.get(kind, _COST_OF_PACKED_FILES)
    context.hold(Cost(memory * size, work * size, "An Arrow stream takes the least memory to read."))


def _read_file(data: Any, kind: str, options: ReadingOptions) -> RawTable:
    _claim_reading(kind, len(data))
    if kind == media.ARROW:
        return read_arrow(data)
    if kind == media.PARQUET:
        return read_parquet(data)
    if kind == media.XLSX:
        return read_xlsx(data, options)
    return read_csv(data, options, keep_text=options.includes("table"))


def _identified(data: Any) -> tuple[Any, str]:
    """A file that came with no media type, and its type. A JSON file holds a whole request, or only its table."""
    start = _JSON_FILE.match(data)
    if start is None:
        return data, _SIGNATURES.get(bytes(data[:4]), media.CSV)
    text = bytes(data[start.start(1) :])
    is_request = text.startswith(b"{") and _REQUEST_KEY.search(text)
    return text if is_request else b'{"data":%s}' % text, media.JSON


class _Gathered:
    """The options of a request, which may come from several places."""

    def __init__(self, model: type[ReadingOptions], given: dict[str, Any]) -> None:
        declared = model.model_fields
        self.bulk_fields = tuple(name for name in BULK_FIELDS if name in declared)
        self.small = {name: value for name, value in given.items() if name not in self.bulk_fields}
        self.bulk = {name: given[name] for name in self.bulk_fields if given.get(name) is not None}

    def add(self, text: Any, what: str) -> None:
        """Take in a JSON object. `what` names it in messages."""
        _claim_reading(media.JSON, len(text))
        small, bulk = json_input.parse_request(text, self.bulk_fields, what)
        if twice := sorted((self.small.keys() & small.keys()) | (self.bulk.keys() & bulk.keys())):
            raise OptionError(f"`{twice[0]}` is given twice.", option=twice[0])
        self.small |= small
        self.bulk |= bulk


def _read(job: Job, body: Any, model: type[Options], given: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
    gathered = _Gathered(model, given)
    kind = str(media.body_type(job.content_type))
    _, parameters = parse_options_header(job.content_type)
    if job.content_encoding == "gzip":
        body = _gunzip(body)
    if job.query:
        gathered.add(query_as_json(job.query, model), "The query string")
    if kind == media.MULTIPART:
        context.hold(Cost(2 * len(body), len(body)))
        form = _split_form(body, parameters.get(b"boundary", b""))
        gathered.add(bytes(form.get("options", b"")).strip() or b"{}", "The `options` part")
        body, kind = _identified(form["file"])
    elif kind == media.UNLABELLED:
        body, kind = _identified(body)
    if kind == media.JSON:
        gathered.add(body, "The body")
    options = checked(model, gathered.small)
    if options.timeout:
        context.current().limit_time(options.timeout)
    if kind != media.JSON:
        if "data" in gathered.bulk:
            raise OptionError("Send the table as a file or as `data`, not both.", option="data")
        options.encoding = options.encoding or parameters.get(b"charset", b"").decode("latin-1") or None
        gathered.bulk["data"] = _read_file(body, kind, options)
    return options, gathered.bulk


def read_request(
    job: Job, body: Any, model: type[Options], given: dict[str, Any] | None = None
) -> Request[Options]:
    """The options that a body and a query string hold, with any that are `given` as Python values."""
    reading = context.Scope()
    with reading.collecting():
        options, bulk = _read(job, body, model, given or {})
    return Request(options, bulk, job.accept, reading)
