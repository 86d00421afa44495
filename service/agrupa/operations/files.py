"""A file's format, by its first bytes, and the reader for each format."""

import re
from typing import Any

import numpy as np

from agrupa import context
from agrupa.context import Cost
from agrupa.operations.form import charset
from agrupa.schemas import media
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow.arrow_input import read_arrow, read_parquet
from agrupa.tables.raw import RawTable
from agrupa.tables.spss_stata.spss_stata_input import ENCRYPTED_SPSS, read_spss, read_stata
from agrupa.tables.text.csv_input import read_csv
from agrupa.tables.workbooks.workbook_input import XLS_SIGNATURE, read_workbook

# For each byte of a body: the memory that reading it takes, and the nanoseconds. JSON and Parquet are read in
# place, and their readers claim what they make of it.
_READING_COST = {media.JSON: (0, 1), media.ARROW: (1.1, 0.5), media.PARQUET: (0, 4)}
# The other files are copied, and claim more once they know what they unpack to.
_COST_OF_PACKED_FILES = (2, 4)
_WORK_PER_TEXT_BYTE = 8
# A cell of a text file takes an offset or a number, in its block and again in its column.
_MEMORY_PER_CELL = 12
_IS_CELL_END = np.isin(np.arange(256), list(b",;|\t \r\n"))
# So many of a large file's bytes show the share that end a cell, to within about 2%.
_SAMPLED_BYTES = 4096
# Below this size, even a cell for each byte is within any job's margin.
_SMALL_TEXT = 2**18
# In UTF-8, a byte from here on starts a character that makes Python store every character in four bytes.
_FOUR_BYTE_START = 0xF0
_ADVICE = "An Arrow stream takes the least memory to read."
_JSON_FILE = re.compile(rb'(?:\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[-\d\[{"])')
_REQUEST_KEY = re.compile(rb'"(data|distances)"\s*:')
# Long enough that no CSV file begins so, even one whose first column is PAR1 or ARROZ.
_SIGNATURES = {
    media.PARQUET: rb"PAR1[^\t\r\n -~]",
    media.ARROW: rb"ARROW1\0|\xff{4}",
    media.XLSX: rb"PK\x03\x04|" + XLS_SIGNATURE,
    media.SPSS: rb"\$FL[23]|" + ENCRYPTED_SPSS,
    # Before Stata 13: the format's number, from 104 to 115, its byte order, and a 1.
    media.STATA: rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
}
_TAB_IN_FIRST_LINE = re.compile(rb"[^\t\r\n]*+\t")


def claim_reading(kind: str, size: int) -> None:
    """Claim the memory to read `size` bytes of a media type."""
    memory, work = _READING_COST.get(kind, _COST_OF_PACKED_FILES)
    context.hold(Cost(memory * size, work * size, _ADVICE))


def _text_cost(data: Any) -> Cost:
    """A CSV file: twice as a Python string, as UTF-8 again, and as cells."""
    character_bytes = 4
    cells_per_byte = 1.0
    if len(data) > _SMALL_TEXT:
        values = np.frombuffer(data, np.uint8)
        highest = int(values.max())
        if highest < _FOUR_BYTE_START:
            character_bytes = 1 if chr(highest).isascii() else 2
        sample = values[np.random.default_rng(0).integers(len(values), size=_SAMPLED_BYTES)]
        cells_per_byte = float(_IS_CELL_END[sample].mean())
    memory_per_byte = 2 * character_bytes + 1.5 + _MEMORY_PER_CELL * cells_per_byte
    return Cost(memory_per_byte * len(data), _WORK_PER_TEXT_BYTE * len(data), _ADVICE)


def identified(data: Any) -> tuple[Any, str]:
    """A file whose label cannot be trusted, and its type. A JSON file holds a whole request, or only its table."""
    start = _JSON_FILE.match(data)
    if start is None:
        signed = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL))
        return data, next(signed, media.CSV)
    context.hold(Cost(2 * len(data)))
    text = bytes(data[start.start(1) :])
    is_request = text.startswith(b"{") and _REQUEST_KEY.search(text)
    return text if is_request else b'{"data":%s}' % text, media.JSON


def _read_text(data: Any, label: str, options: ReadingOptions) -> RawTable:
    context.hold(_text_cost(data))
    options.encoding = options.encoding or charset(label)
    # Files with commas are labelled as TSV too.
    if media.body_type(label) == media.TSV and _TAB_IN_FIRST_LINE.match(data):
        options.delimiter = options.delimiter or "\t"
    return read_csv(data, options, keep_text=options.includes("table"))


def read_file(data: Any, kind: str, label: str, options: ReadingOptions) -> RawTable:
    """The table in a file of a media type. `label` is the Content-Type that the file itself came with."""
    if kind in (media.CSV, media.TSV):
        return _read_text(data, label, options)
    claim_reading(kind, len(data))
    if kind == media.ARROW:
        return read_arrow(data)
    if kind == media.PARQUET:
        return read_parquet(data)
    if kind == media.XLSX:
        return read_workbook(data, options)
    if kind == media.SPSS:
        return read_spss(data, options)
    return read_stata(data, options)
