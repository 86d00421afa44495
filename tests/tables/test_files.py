import datetime
import io
import unicodedata

import openpyxl
import pyarrow as pa
import pytest

from agrupa.schemas.media import PARQUET, XLSX
from agrupa.tables.text import csv_input
from tests.tables.formats import parquet_bytes

CLEAN = """\
name,pay,age,region,member,joined
Zé,1250.5,31,São Paulo,yes,2021-03-04
Ann,980.25,,Köln,no,2020-11-30
Bo,12000,45,Köln,yes,2019-01-15
Cy,2200.75,52,São Paulo,no,2022-07-01
Di,1500,28,Köln,no,2018-02-20
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
PATH = "distances?layout=condensed"


def essence(answer):
    """The distances, the ids of the rows that were analysed, and how each column was read."""
    kept = answer.get("kept_rows") or range(answer["n"])
    ids = [answer["ids"][row] for row in kept]
    columns = [(column["name"], column["type"], column["role"]) for column in answer["columns"]]
    return answer["condensed"], ids, columns


@pytest.fixture(scope="module")
def clean(service):
    return essence(service.file(PATH, CLEAN))


def test_types_are_inferred(clean):
    assert [column[1:] for column in clean[2]] == [
        ("text", "id"), ("numeric", "feature"), ("numeric", "feature"),
        ("nominal", "feature"), ("binary", "feature"), ("date", "describe"),
    ]  # fmt: skip


SAVED = {
    "semicolons": SEMICOLONS,
    "windows-1252": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "excel hint": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,,\n\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "leading separator": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "quoted after a space": "\n".join(
        ", ".join(f'"{c}"' for c in line.split(",")) for line in CLEAN.splitlines()
    ),
    "title": "Members, spring\nExported 2024\n\n" + SEMICOLONS,
    "padded title": "Members,,,,,\nDate:,2024-01-01,,,,\n" + CLEAN,
    "note below": CLEAN + "\nSource: our own books\n",
    "NA": CLEAN.replace(",,", ",NA,"),
    "n/a": CLEAN.replace(",,", ",n/a,"),
    "thousands": CLEAN.replace("1250.5", '"1,250.50"').replace("12000", '"12,000"'),
    "german thousands": SEMICOLONS.replace("1250,5", "1.250,50").replace("12000", "12.000"),
    "currency": SEMICOLONS.replace("1250,5", "R$ 1.250,50").replace("980,25", "R$ 980,25"),
    "spellings": CLEAN.replace("45,Köln,yes", "45, KÖLN ,Yes").replace(
        "28,Köln", unicodedata.normalize("NFD", "28,Köln")
    ),
    "dotted dates": CLEAN.replace("2021-03-04", "04.03.2021").replace("2020-11-30", "30 Nov 2020"),
    "totals": CLEAN + "Total,17931.5,156,,,\n",
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("large_from", [0, 2**16])
def test_files_as_people_save_them(service, monkeypatch, clean, saved, large_from):
    monkeypatch.setattr(csv_input, "_LARGE_TEXT", large_from)
    assert essence(service.file(PATH, SAVED[saved])) == clean


def typed_rows():
    header, *lines = (line.split(",") for line in CLEAN.splitlines())
    rows = [
        [name, float(pay), int(age) if age else None, region, member, datetime.date.fromisoformat(joined)]
        for name, pay, age, region, member, joined in lines
    ]
    return header, rows


def test_xlsx(service, clean):
    header, rows = typed_rows()
    book = openpyxl.Workbook()
    book.active.append(["Cover"])
    sheet = book.create_sheet("members")
    for row in (["Our members"], [], header, *rows[:2], [], *rows[2:]):
        sheet.append(row)
    sheet["C5"] = "n/a"
    file = io.BytesIO()
    book.save(file)
    for path in (PATH, f"{PATH}&sheet=members", f"{PATH}&sheet=1"):
        assert essence(service.file(path, file.getvalue(), XLSX)) == clean
    assert "members" in service.refusal(f"{PATH}&sheet=other", file.getvalue(), XLSX).detail


def test_parquet(service, clean):
    header, rows = typed_rows()
    table = pa.table(list(zip(*rows, strict=True)), names=header)
    assert essence(service.file(PATH, parquet_bytes(table), PARQUET)) == clean


@pytest.mark.parametrize(
    ("text", "option", "settling", "expected"),
    [
        ('a,b\n"1,234",1\n"2,500",2\n', "decimal", "decimal=.", [[1234, 1], [2500, 2]]),
        ("a;b\n1.234;1\n2.500;2\n", "decimal", "decimal=,", [[1234, 1], [2500, 2]]),
        ("a\n1,5\n2,5\n", "decimal", "decimal=,", [[1.5], [2.5]]),
        ("1,2\n5,9\n", "header", "header=false", [[1, 2], [5, 9]]),
        ("Sales\nx\n1\n3\n", "title_rows", "title_rows=1", [[1], [3]]),
        ("a,b\nkg,cm\n1,2\n3,5\n", "skip_rows", "skip_rows=[0]", [[1, 2], [3, 5]]),
        ("a,b\n1,2\n3,5\n4,1\n8,8\n", "totals_row", "totals_row=true", [[1, 2], [3, 5], [4, 1]]),
        ("n,a\np,1\nq,2\nTotal,7\n", "totals_row", "totals_row=false", [[1], [2], [7]]),
        ("n,a\np,1\nq,2\nSubtotal,3\nr,9\n", "skip_rows", "skip_rows=2", [[1], [2], [9]]),
    ],
)
def test_the_ambiguous_is_refused_with_the_option_that_settles_it(service, text, option, settling, expected):
    assert f"`{option}`" in service.refusal("distances", text).detail
    assert service.file(f"distances?include=scaled&{settling}", text)["scaled"] == expected


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        (",a\n0,5\n1,7\n", ["id", "feature"]),
        ('"a","b"\n"1",5,6\n"2",7,9\n', ["id", "feature", "feature"]),
        ("customer_id,paid,grid\n7,1,4\n7,2,9\n", ["id", "feature", "feature"]),
        ("Kundennummer,a\n10,5\n12,7\n", ["id", "feature"]),
        ("name,mail,a\np,p@x,5\nq,q@x,7\n", ["id", "describe", "feature"]),
        ("country,2019,2020\np,5,1\nq,7,3\n", ["id", "feature", "feature"]),
        ("Exported by us, on Monday\nid,b\n1,2\n3,5\n", ["id", "feature"]),
        ("1.5,7\n2,9\n", ["feature", "feature"]),
    ],
)
def test_roles(service, text, roles):
    answer = service.file("distances", text)
    assert (answer["n"], [column["role"] for column in answer["columns"]]) == (2, roles)


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n3\n4,5\n", "a,b\n1,2\n3,4,5\n", "a,b\n1,10%\n2,0.5\n3,30%\n", 'a,b\n1,x\n2,"y\n3,x\n']
)
def test_a_broken_row_is_named(service, text):
    assert service.refusal("distances", text).errors[0]["row"] == 1


def test_merged_spellings_are_announced_unless_declared_apart(service):
    table = {"c": ["a", "A", "a", "b"]}
    merged = service("distances", data=table)
    apart = service(
        "distances", data=table, columns=[{"name": "c", "type": "nominal", "levels": ["a", "A", "b"]}]
    )
    assert (merged["matrix"][0], service.warnings(merged)) == ([0, 0, 0, 1], ["levels_merged"])
    assert (apart["matrix"][0], service.warnings(apart)) == ([0, 1, 0, 1], [])


def test_na_beside_other_codes_is_a_region(service):
    assert service.file("distances", "r,x\nNA,1\nEU,2\nAPAC,3\nNA,4\n")["columns"][0]["levels"] == [
        "APAC",
        "EU",
        "NA",
    ]


def test_dates_are_features_only_on_request(service):
    assert service.file("distances?features=d", "d,x\n30/01/2024,1\n02/02/2024,2\n")["matrix"][0] == [0, 3]
    assert (
        service.refusal("distances?features=d", "d,x\n01/02/2024,1\n03/04/2024,2\n").code == "ambiguous_date"
    )
