"""An endpoint as a command: files in, the server's answer out."""

import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from agrupa import context
from agrupa.cli.output import Output, check_writable, format_for, on_signals
from agrupa.cli.progress import ProgressBar, announce_compiling
from agrupa.cli.service import checked_settings
from agrupa.context import Cost, Notice
from agrupa.contract import Endpoint
from agrupa.errors import OptionError
from agrupa.job import Job
from agrupa.local import local_job
from agrupa.schemas import media


def run(endpoint: Endpoint, table: str | None, options: list[tuple[str, str]], output: Path | None) -> None:
    """Answer one request, and print its warnings. `table` is a path, or - for standard input."""
    accept = format_for(endpoint, output)
    if output:
        check_writable(output)
    query = [(name, _value(name, text, output)) for name, text in options]
    if table and table != "-" and accept == media.HTML and "file_name" not in dict(query):
        # A name on disk need not be valid text.
        file_name = os.fsencode(Path(table).name).decode(errors="replace")
        query.append(("options", json.dumps({"file_name": file_name})))
    if table is None:
        notices = _answer(Job(endpoint.name, media.JSON, accept, query), None, output)
    else:
        with _open_input(table, output) as file:
            notices = _answer(Job(endpoint.name, media.UNLABELLED, accept, query), file, output)
    for notice in notices:
        print(f"warning: {notice.message}", file=sys.stderr)


@contextmanager
def _open_input(name: str, output: Path | None) -> Iterator[BinaryIO]:
    """Open a file that the command reads, unless the output would replace it."""
    is_standard_input = name == "-"
    with open(sys.stdin.fileno() if is_standard_input else name, "rb", closefd=not is_standard_input) as file:
        if output and output.exists() and os.path.samestat(os.fstat(file.fileno()), output.stat()):
            raise OptionError(f"{output} is an input of this command. Write the answer to another file.")
        yield file


def _value(name: str, text: str, output: Path | None) -> str:
    """An option's text for the query string: as it was typed, or from the file that `@` names."""
    if text.startswith("@@"):
        return text[1:]
    if not text.startswith("@") or text == "@":
        return text
    with _open_input(text[1:], output) as file:
        try:
            return file.read().decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise OptionError(f"`{name}`: {text[1:]} is not UTF-8 text.", option=name) from None


def _read_body(table: BinaryIO | None) -> bytes:
    if table is None:
        # A JSON request with nothing in it: all options are in the query string.
        return b"{}"
    context.hold(Cost(os.fstat(table.fileno()).st_size))
    return table.read()


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Keep libraries' own log lines and warnings off standard error, as a worker does."""
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _answer(job: Job, table: BinaryIO | None, output: Path | None) -> list[Notice]:
    """Run a job and write its answer. Returns its warnings."""
    # Left to Python, Ctrl-C would wait for every running kernel. Until the output is open, nothing needs tidying.
    with on_signals((signal.SIGINT,), signal.SIG_DFL), _quiet_libraries(), closing(ProgressBar()) as bar:
        from agrupa.operations.loading import keep_fonts_in_cache

        keep_fonts_in_cache(checked_settings())
        with local_job(bar.show, announce_compiling), Output(output, bar.close) as sink:
            from agrupa.operations.handler import handle

            bar.show("reading", 0)
            return handle(job, lambda: _read_body(table), sink)
