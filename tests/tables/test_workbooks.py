import io
import re
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pytest
import xlwt
from openpyxl.styles import Font

from agrupa.errors import AgrupaError
from agrupa.schemas.media import UNLABELLED, XLSX
from agrupa.tables.workbooks import xls_size
from tests.tables.formats import read, xlsx_bytes

FORMS = ["xlsx", "xls"]
MIB = 2**20


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def workbook(form, rows, merges=()):
    """A merge is (top, bottom, left, right), from 0. None is an empty cell."""
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for top, bottom, left, right in merges:
            book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
        return saved(book)
    book = xlwt.Workbook()
    sheet = book.add_sheet("table", cell_overwrite_ok=True)
    for merge in merges:
        sheet.merge(*merge)
    as_date = xlwt.easyxf(num_format_str="YYYY-MM-DD")
    for top, row in enumerate(rows):
        for left, value in enumerate(row):
            if value is not None:
                sheet.write(top, left, value, *[as_date] * isinstance(value, date))
    return saved(book)


def rewritten(body, change, **added):
    """An xlsx with its sheet's XML changed, and with more parts."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(body)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if name not in added:
                new.writestr(name, change(old.read(name)) if "worksheets/" in name else old.read(name))
        for name, content in added.items():
            new.writestr(name, content)
    return file.getvalue()


def cells(body):
    raw = read(body, XLSX)
    columns = [column.tolist() for column in raw.columns]
    return {
        name: [None if value != value else value for value in column]
        for name, column in zip(raw.names, columns, strict=True)
    }


@pytest.mark.parametrize("form", FORMS)
def test_merges_fill_the_body_but_not_a_title_or_a_note(form):
    rows = [
        [],
        [None, "Sales by region"],
        [None, "region", "spring", "autumn"],
        [None, "North", 1, 2],
        [None, None, 3, None],
        [None, None, 4, 5],
        [None, "South", 6, None],
        [None, None, None, None],
        [None, "West", 7, None],
        [None, "East", None, None],
        [None, "Source: made up"],
    ]
    merges = [
        (1, 1, 1, 3),
        (3, 5, 1, 1),
        (4, 4, 2, 3),
        (6, 7, 1, 1),
        (6, 6, 2, 3),
        (8, 9, 2, 3),
        (10, 12, 1, 5),
    ]
    assert cells(workbook(form, rows, merges)) == {
        "region": ["North", "North", "North", "South", None, "West", "East"],
        "spring": [1, 3, 4, 6, None, 7, 7],
        "autumn": [2, 3, 5, 6, None, 7, 7],
    }


def test_merging_to_widen_a_column_does_not_double_it():
    rows = [["x", None, "y"], [1, None, 2], [3, None, 4]]
    body = workbook("xlsx", rows, [(row, row, 0, 1) for row in range(3)])
    assert cells(body) == {"x": [1, 3], "y": [2, 4]}


def test_a_merged_label_of_totals_leaves_the_columns_numeric(service):
    rows = [["shop", "age", "sales", "cost"], ["a", 30, 1, 5], ["b", 41, 2, 6], ["c", 52, 9, 7]]
    body = workbook("xlsx", [*rows, ["Total", None, 12, 18]], [(4, 4, 0, 1)])
    answer = service.file("kmeans?k=1", body, XLSX)
    assert (answer["labels"], answer["centroids"]) == ([0, 0, 0, None], [[41, 4, 6]])


def test_overlapping_merges_are_refused(service):
    body = workbook("xlsx", [["x", "y"], [1, 2], [3, 4]], [(1, 2, 0, 0)])
    body = rewritten(body, lambda xml: re.sub(rb"<mergeCell [^>]*>", rb"\g<0>" * 9, xml))
    assert "overlap" in service.refusal("columns", body, XLSX).detail


def prefixed(xml):
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


def without_addresses(xml):
    return re.sub(rb' r="[A-Z]+\d+"', b"", xml)


def with_closing_tags(xml):
    return re.sub(rb"(<c [^>]*)/>", rb"\1></c>", xml)


@pytest.mark.parametrize("written", [bytes, prefixed, without_addresses, with_closing_tags])
def test_far_formats_cost_nothing_and_far_values_are_refused(service, written):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["x", "y"], *[[row, row % 7] for row in range(49)]]:
        sheet.append(row)
    sheet["XFD1"].font = sheet["A1048576"].font = sheet["XFD1048576"].font = Font(bold=True)
    sheet.row_dimensions[1048575].height = 30
    assert service.file("columns", rewritten(saved(book), written), XLSX)["n"] == 49
    assert service.job.peak < MIB
    for column in range(1, 101):
        sheet.cell(1048576, column, 1)
    assert service.refusal("columns", rewritten(saved(book), written), XLSX).code == "too_large"


def test_a_declared_size_is_not_trusted(service):
    body = xlsx_bytes([["x", "y"], [1, 2], [3, 4]])
    far = rewritten(body, lambda xml: xml.replace(b'<c r="B3"', b'<c r="XFD1048576"'))
    assert service.refusal("columns", far, XLSX).code == "too_large"
    small = rewritten(body, lambda xml: xml.replace(b"A1:B3", b"A1:XFD1048576"))
    assert service.file("columns", small, XLSX)["n"] == 2


def sharing_two_strings(form, count, length):
    texts = ["a" * length, "b" * length]
    if form == "xls":
        return workbook(form, [["x", "text"], *[[row, texts[row % 2]] for row in range(count)]])
    rows = "".join(
        f'<row><c><v>{row}</v></c><c t="s"><v>{row % 2 + 1}</v></c></row>' for row in range(count)
    ).encode()
    strings = f"<sst><si><t>text</t></si><si><t>{texts[0]}</t></si><si><t>{texts[1]}</t></si></sst>"
    return rewritten(
        xlsx_bytes([[0.5]]),
        lambda xml: re.sub(rb"<sheetData>.*</sheetData>", b"<sheetData>%s</sheetData>" % rows, xml),
        **{"xl/sharedStrings.xml": strings},
    )


@pytest.mark.parametrize("form", FORMS)
def test_shared_strings_are_claimed_for_each_cell(service, form):
    assert service.file("columns", sharing_two_strings(form, 100, 10_000), XLSX)["n"] == 100
    assert service.job.peak > 4 * 100 * 10_000
    assert service.refusal("columns", sharing_two_strings(form, 2000, 32_000), XLSX).code == "memory_limit"


def test_merged_text_is_claimed_for_each_cell(service):
    rows = [["x", "text"], [0, "a" * 32_000], *[[row] for row in range(200)]]
    assert service.file("columns", workbook("xlsx", rows, [(1, 201, 1, 1)]), XLSX)["n"] == 201
    assert service.job.peak > 2 * 201 * 32_000


@pytest.mark.parametrize("label", [UNLABELLED, "application/vnd.ms-excel", XLSX])
def test_xls_reads_as_xlsx_does(service, label):
    rows = [["name", "x", "big", "since"]]
    rows += [[f"São {row} 東京", row / 4, row > 2, date(2024, 1, row + 1)] for row in range(6)]
    answer = service.file("kmedoids?k=2", workbook("xls", rows), label)
    assert answer == service.file("kmedoids?k=2", workbook("xlsx", rows), XLSX)
    assert [column["type"] for column in answer["columns"]] == ["text", "numeric", "binary", "date"]


def test_a_far_value_in_xls_is_refused(service):
    book = xlwt.Workbook()
    sheet = book.add_sheet("table")
    sheet.write(0, 0, 1)
    sheet.write(65_535, 255, 1)
    assert service.refusal("columns", saved(book), XLSX).code == "memory_limit"


def test_xls_strings_are_measured_across_records(rng):
    texts = [rng.choice(["a", "東"]) * int(length) for length in rng.permutation(12_000)[:60] + 1]
    book = xlwt.Workbook()
    sheet = book.add_sheet("table")
    for row, text in enumerate(texts):
        if row % 3:
            sheet.write(row, 0, text)
        else:
            sheet.write_rich_text(row, 0, [text[:1], (text[1:], xlwt.easyfont("bold on"))])
    records = list(xls_size._records(xls_size._workbook_stream(saved(book)), 0))
    sizes = xls_size._string_sizes(xls_size._shared_string_pieces(records))
    assert sizes == [len(text.encode()) for text in texts]


def test_passwords_and_other_formats_are_named(service):
    body = workbook("xls", [["x"], [1]])
    # The record that follows the first becomes FilePass.
    with_password = body.replace(b"\xe1\x00\x02\x00\xb0\x04", b"\x2f\x00\x02\x00\x01\x00")
    # A protected xlsx is a stream of this name, in the container of xls.
    entry = "Workbook".encode("utf-16-le").ljust(64, b"\0") + b"\x12"
    wrapped = body.replace(entry, "EncryptedPackage".encode("utf-16-le").ljust(64, b"\0") + b"\x22")
    for protected in (with_password, wrapped):
        assert "has a password" in service.refusal("columns", protected, UNLABELLED).detail
    ods = rewritten(xlsx_bytes([[1]]), bytes, **{"content.xml": ""})
    assert "Save it as .xlsx" in service.refusal("columns", ods, UNLABELLED).detail


@pytest.mark.parametrize("form", FORMS)
def test_damaged_workbooks_are_read_or_refused(service, rng, form):
    rows = [["name", "x", "y"], *[[f"n{row}", row, row / 3] for row in range(9)]]
    body = workbook(form, rows, [(1, 2, 0, 0)])

    def damaged(data):
        values = np.frombuffer(data, np.uint8).copy()
        values[rng.choice(np.flatnonzero(values), 2)] = rng.choice([0, 48, 57, 65, 255], 2)
        return values.tobytes()

    codes = set()
    for _ in range(40):
        try:
            service.file("columns", damaged(body) if form == "xls" else rewritten(body, damaged), XLSX)
        except AgrupaError as error:
            codes.add(error.code)
    assert "unreadable_body" in codes
    assert service.refusal("columns", body[:1500], XLSX).code == "unreadable_body"


def test_damage_that_makes_calamine_panic_is_refused(service):
    body = workbook("xls", [["x", "y"], [1, 2], [None, 3]], [(1, 2, 0, 0)])
    # The record of merged ranges loses its length, and its content becomes an unknown record.
    merged = b"\xe5\x00\x0a\x00\x01\x00\x01\x00"
    body = body.replace(merged, b"\xe5\x00\x00\x00\x01\x00\x06\x00")
    assert service.refusal("columns", body, XLSX).code == "unreadable_body"
