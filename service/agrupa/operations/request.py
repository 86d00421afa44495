"""From a job's body, whatever its format, to checked options and unread tables."""

import io
from typing import Any

from isal import igzip, isal_zlib

from agrupa import context
from agrupa.analyses.request import Options, Request
from agrupa.context import Cost
from agrupa.errors import OptionError, UnreadableError
from agrupa.job import Job
from agrupa.operations.files import claim_reading, identified, read_file
from agrupa.operations.form import read_form
from agrupa.operations.options import checked, query_as_json
from agrupa.schemas import media
from agrupa.schemas.model import Model
from agrupa.schemas.table import BULK_FIELDS, MODEL_OPTIONS, ReadingOptions, RequestOptions
from agrupa.tables.json import json_input
from agrupa.tables.limits import admit_unpacked

_LONGEST_FILE_NAME = 255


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


class _Gathered:
    """The options of a request, which may come from several places."""

    def __init__(self, model: type[RequestOptions], given: dict[str, Any]) -> None:
        declared = model.model_fields
        self.bulk_fields = tuple(name for name in BULK_FIELDS if name in declared)
        self.model_option = next((name for name in MODEL_OPTIONS if name in declared), None)
        self.small = {name: value for name, value in given.items() if name not in self.bulk_fields}
        self.bulk = {name: given[name] for name in self.bulk_fields if given.get(name) is not None}

    def _with_model_apart(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A model's file may stand for the options, and so may a whole response that holds one."""
        if self.model_option and {"version", "table_columns"} <= fields.keys():
            model = {name: fields.pop(name) for name in Model.model_fields if name in fields}
            return fields | {self.model_option: model}
        if self.model_option and {"model", "warnings"} <= fields.keys():
            return {self.model_option: fields["model"]}
        return fields

    def add(self, text: Any, what: str, as_model: bool = False) -> None:
        """Take in a JSON object of options, or else a model. `what` names it in messages."""
        claim_reading(media.JSON, len(text))
        small, bulk = json_input.parse_request(text, () if as_model else self.bulk_fields, what)
        if "warnings" in small:
            bulk = {}
        small = {str(self.model_option): small} if as_model else self._with_model_apart(small)
        if twice := sorted((self.small.keys() & small.keys()) | (self.bulk.keys() & bulk.keys())):
            raise OptionError(f"`{twice[0]}` is given twice.", option=twice[0])
        self.small |= small
        self.bulk |= bulk


def _read(job: Job, body: Any, model: type[Options], given: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
    gathered = _Gathered(model, given)
    label = job.content_type
    kind = str(media.body_type(label))
    if job.content_encoding == "gzip":
        body = _gunzip(body)
    if query := [(name, text) for name, text in job.query if name != "options"]:
        gathered.add(query_as_json(query, model), "The query string")
    for name, text in job.query:
        if name == "options" and text.strip():
            gathered.add(text.encode(), "`options` in the query string")
    file_name = ""
    takes_table = issubclass(model, ReadingOptions)
    if kind == media.MULTIPART:
        names = filter(None, ("file" if takes_table else None, "options", gathered.model_option))
        form = read_form(body, label, list(names))
        for name, part in form.texts.items():
            gathered.add(part, f"The `{name}` part", as_model=name != "options")
        if form.file is None and takes_table and not gathered.bulk and "source" not in gathered.small:
            raise OptionError("The form has no part named `file`.", option="file")
        label = form.file_type
        file_name = form.file_name
        body, kind = (b"{}", media.JSON) if form.file is None else identified(form.file)
    elif not takes_table:
        kind = media.JSON
    elif kind == media.UNLABELLED:
        body, kind = identified(body)
    if kind == media.JSON:
        gathered.add(body, json_input.BODY)
    if file_name and "file_name" in model.model_fields:
        gathered.small.setdefault("file_name", file_name[-_LONGEST_FILE_NAME:])
    options = checked(model, gathered.small)
    if isinstance(layout := gathered.bulk.get("distances"), str):
        # The file readers lay a matrix out by rules of its own.
        options = options.model_copy(update={"distances": layout})
    if options.timeout:
        context.current().limit_time(options.timeout)
    if kind != media.JSON and isinstance(options, ReadingOptions):
        if "data" in gathered.bulk:
            raise OptionError("Send the table as a file or as `data`, not both.", option="data")
        gathered.bulk["data"] = read_file(body, kind, label, options)
    return options, gathered.bulk


def read_request(
    job: Job, body: Any, model: type[Options], given: dict[str, Any] | None = None
) -> Request[Options]:
    """The options that a body and a query string hold, with any that are `given` as Python values."""
    reading = context.Scope()
    with reading.collecting():
        options, bulk = _read(job, body, model, given or {})
    return Request(options, bulk, job.accept, reading)
