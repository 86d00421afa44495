"""One small table, written in every format that the service reads. None is an empty cell."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from agrupa.schemas.media import CSV, JSON, PARQUET, XLSX
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow.arrow_input import read_arrow, read_parquet
from agrupa.tables.json import json_input
from agrupa.tables.text.csv_input import read_csv
from agrupa.tables.workbooks.workbook_input import read_workbook
from tests.support import ARROW, arrow_bytes

FILES = ["csv", "uneven csv", "xlsx"]
COUNTED_BY_SENDER = ["json records", "json columns", "large json", "arrow", "parquet"]
FORMATS = FILES + COUNTED_BY_SENDER


def xlsx_bytes(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet_bytes(table):
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=2)
    return file.getvalue()


def _arrow_column(values):
    if any(isinstance(value, str) for value in values):
        return pa.array([None if value is None else str(value) for value in values])
    return pa.array(values)


def written(form, header, rows):
    """The body and its content type."""
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    if form == "xlsx":
        return xlsx_bytes([header, *rows]), XLSX
    if form in ("csv", "uneven csv"):
        if form == "uneven csv":
            rows = [*rows[:-1], [*rows[-1], None]]
        text = io.StringIO()
        csv.writer(text).writerows([header, *rows])
        return text.getvalue().encode(), CSV
    if form in ("arrow", "parquet"):
        table = pa.table({name: _arrow_column(values) for name, values in columns.items()})
        return (arrow_bytes(table), ARROW) if form == "arrow" else (parquet_bytes(table), PARQUET)
    data = columns if form == "json columns" else [dict(zip(header, row, strict=True)) for row in rows]
    # The indentation makes it long enough for the scanner.
    return json.dumps({"data": data}, indent=64 if form == "large json" else None).encode(), JSON


def read(body, content_type=CSV, **options):
    """The raw table in a body."""
    body = body.encode() if isinstance(body, str) else body
    if content_type == JSON:
        _, bulk = json_input.parse_request(body, ("data",), "The body")
        return json_input.read_table(bulk["data"], "data")
    if content_type == ARROW:
        return read_arrow(body)
    if content_type == PARQUET:
        return read_parquet(body)
    reader = read_workbook if content_type == XLSX else read_csv
    return reader(body, ReadingOptions(**options))
