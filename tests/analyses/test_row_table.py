"""Results beside their rows, in CSV and Arrow."""

import csv
import io
import json
from urllib.parse import quote

import pyarrow as pa
import pytest

from tests.support import ARROW, arrow_bytes

SHEET = """\
Spring figures

code;name;spend;visits;cluster
;;EUR;;
007;=Zé;-1,50;1;x
;;;;
010;"Ann; Bo";2,25;1;x
011;Cy;80,00;9;y
012;Di;90,10;9;y
"""
QUERY = "features=spend,visits&skip_rows=0&include=table"


def rows_of(service, path, body, content_type="text/csv", delimiter=","):
    text = service.raw(path, body, content_type, accept="text/csv").decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def table_of(service, path, body, content_type):
    return pa.ipc.open_stream(service.raw(path, body, content_type, accept=ARROW)).read_all()


@pytest.mark.parametrize("endpoint", ["kmeans", "kmedoids", "hierarchical", "analyze"])
def test_a_sheet_comes_back_as_it_was_typed(service, endpoint):
    rows = rows_of(service, f"{endpoint}?k=2&{QUERY}", SHEET)
    assert [row[:-1] for row in rows] == [
        ["code", "name", "spend", "visits", "cluster", "cluster_2"],
        ["", "", "EUR", "", "", ""],
        ["007", "'=Zé", "-1,50", "1", "x", "0"],
        ["", "", "", "", "", ""],
        ["010", "Ann; Bo", "2,25", "1", "x", "0"],
        ["011", "Cy", "80,00", "9", "y", "1"],
        ["012", "Di", "90,10", "9", "y", "1"],
    ]
    assert [bool(row[-1]) for row in rows[1:]] == [False, True, False, True, True, True]


def test_assign_and_validate_add_their_own_columns(service):
    model = service.file("kmeans?k=2&features=spend,visits&skip_rows=0", SHEET)["model"]
    assigned = rows_of(service, f"assign?skip_rows=0&include=table&model={quote(json.dumps(model))}", SHEET)
    assert [row[-3] for row in assigned] == ["cluster_2", "", "0", "", "0", "1", "1"]
    assert assigned[0][-2:] == ["distance", "unusual"]
    judged = rows_of(
        service, f"validate?label_column=cluster&{QUERY}&csv_style=semicolon", SHEET, delimiter=";"
    )
    assert [row[-2] for row in judged] == ["cluster_2", "", "x", "", "x", "y", "y"]


def test_arrow_keeps_its_types(service):
    sent = pa.table(
        {
            "x": pa.array([1, None, 2, 9], pa.float32()),
            "n": pa.array([1, None, 1, 7], pa.int8()),
            "when": pa.array([0, None, 1, 2], pa.timestamp("ms", "UTC")),
            "kind": pa.array(["a", None, "a", "b"]).dictionary_encode(),
        }
    )
    table = table_of(service, "kmedoids?k=2&include=table", arrow_bytes(sent), ARROW)
    assert table.select(sent.column_names) == sent
    assert table["cluster"].to_pylist() == [0, None, 0, 1]


def test_given_ids_go_in_front(service):
    body = service.body(data=[[1, 2.5], [9, 9]], ids=["p", "q"], k=2, include=["table"], quality=[])
    assert table_of(service, "kmeans", body, "application/json").to_pydict() == {
        "id": ["p", "q"],
        "x0": [1, 9],
        "x1": [2.5, 9],
        "cluster": [0, 1],
        "silhouette": [None, None],
    }


def test_a_row_of_totals_keeps_its_place_among_numbered_ids(service):
    rows = rows_of(service, "kmeans?k=2", "id,a\n1,1\n2,2\n3,10\nTotal,13\n")
    assert [row[:2] for row in rows[1:]] == [["1", "0"], ["2", "0"], ["3", "1"], ["Total", ""]]


def test_a_file_of_distances_keeps_its_empty_row(service):
    answer = service.file("kmedoids?k=2&distances=square", ",a,b,c\na,0,2,7\n,,,\nb,2,0,5\nc,7,5,0\n")
    assert (answer["ids"], answer["labels"], answer["medoids"][1]) == (
        ["a", None, "b", "c"],
        [0, None, 0, 1],
        3,
    )


def test_json_has_no_place_for_the_table(service):
    error = service.refusal("kmeans", data=[1, 2], k=2, include=["table"])
    assert (error.errors[0]["option"], "CSV or Arrow" in error.detail) == ("include", True)
