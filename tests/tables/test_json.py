import csv
import io
import json

import pandas as pd
import pytest

import agrupa
from agrupa.tables.json import json_input, json_text
from tests.support import ARROW, arrow_bytes

MATRIX = [[0, 5], [5, 0]]
LARGE = 2**60


@pytest.fixture(autouse=True, params=[0, float("inf")], ids=["scanned", "as objects"])
def json_path(request, monkeypatch):
    monkeypatch.setattr(json_text, "_WORTH_SCANNING", request.param)


@pytest.mark.parametrize(
    "data",
    [
        [[0, 0], [3, 4]],
        [{"a": 0, "b": 0}, {"b": 4, "a": 3.0}],
        {"a": [0, 3], "b": [0, 4]},
        [0, 5],
        [["p", 0, 0], ["q", 3, 4]],
        {"a [cm]": ["0", " 3 "], "name": ["[p]", "q"], "b": [0, "4"]},
    ],
)
def test_every_shape_reads_alike(service, data):
    assert service("distances", data=data)["matrix"] == MATRIX


def test_numbers_never_become_python_floats(service, monkeypatch):
    monkeypatch.setattr(json_text, "_WORTH_SCANNING", 0)
    monkeypatch.setattr(json_input, "cells_of", None)
    for data in ([[0, 0], [3, 4]], [{"a": 0}, {"a": 3}], {"a": [0, 3], "b": [0, 4]}, [0, 5]):
        assert service("validate", data=data, labels=[0, 1], quality=[])["sizes"] == [1, 1]


@pytest.mark.parametrize(
    ("data", "row"),
    [
        ([[1, 2], [3, [4]]], 1),
        ([[1, 2], 3], 1),
        ([1, [2]], 1),
        ([[[1, 2], []], [3, 4]], 0),
        ([{"a": 1}, [1]], 1),
        ([[1, 2], "ab"], 1),
    ],
)
def test_nesting_is_never_flattened(service, data, row):
    assert service.refusal("distances", data=data).errors[0]["row"] == row


def test_nan_from_a_python_client_is_a_missing_cell(service):
    assert service("distances", data=[0, float("nan"), 5], missing="drop")["matrix"] == MATRIX


@pytest.mark.parametrize("value", [float("inf"), 1e200, 10**400])
def test_numbers_out_of_range_name_their_cell(service, value):
    fault = service.refusal("distances", data={"a": [1, value]}).errors[0]
    assert (fault["row"], fault["column"]) == (1, "a")


def test_large_ids_keep_their_digits(service):
    ids = [7, 2**53 + 3]
    assert service("distances", data={"id": ids, "x": [0, 5]})["ids"] == ids
    assert service("distances", data=list(zip(ids, [0, 5], strict=True)), columns=["id", "x"])["ids"] == ids


def test_arrow_with_names_nulls_and_compression(service):
    body = arrow_bytes({"name": ["p", "q", "r"], "a": [0, 3, None], "b": [0.0, 4.0, 1.0]}, compression="zstd")
    answer = service.file("distances?missing=drop", body, ARROW)
    assert (answer["ids"], answer["matrix"]) == (["p", "q", "r"], MATRIX)


def test_precomputed_distances_in_a_file(service):
    answer = service.file("hierarchical?distances=square", ",a,b,c\na,0,2,7\nb,2,0,5\nc,7,5,0\n")
    assert (answer["ids"], answer["linkage_matrix"][1][2]) == (["a", "b", "c"], 6)
    condensed = service.file("hierarchical?distances=condensed", arrow_bytes({"d": [2.0, 7, 5]}), ARROW)
    assert condensed["linkage_matrix"] == answer["linkage_matrix"]


@pytest.mark.parametrize("text", ['{"a": [0, 5]}', '{"data": [0, 5]}', "\ufeff[[0], [5]]"])
def test_a_json_file_holds_a_table_or_a_request(service, text):
    assert service.file("distances", text, "application/octet-stream")["matrix"] == MATRIX


def test_a_column_named_twice_is_refused(service):
    error = service.refusal("distances", '{"data": {"a": [0, 5], "a": [1, 2]}}', "application/json")
    assert "`a` is given twice" in error.detail


def test_a_fault_in_a_cell_has_its_place_in_the_whole_body(service):
    error = service.refusal("distances", '{"data": [[1, "a"],\n[2, tru]]}', "application/json")
    assert "line 2 column 8" in error.detail


def test_unknown_option_suggests_the_nearest(service):
    assert "`linkage`" in service.refusal("hierarchical", data=[1, 2], linkge="ward").detail


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ([LARGE + 1, LARGE + 2, 5.0, 7], [LARGE + 1, LARGE + 2, 5, 7]),
        ([5.0, -LARGE - 1, -LARGE - 2, float("nan")], [5, -LARGE - 1, -LARGE - 2, None]),
        ([LARGE + 1, LARGE + 2, 5.5, 7], [str(LARGE + 1), str(LARGE + 2), "5.5", "7"]),
        ([2**63 + 1, 2**63 + 2, 5, 7], [str(2**63 + 1), str(2**63 + 2), "5", "7"]),
        ([2**70 + 1, 2**70 + 2, 5.0, 7], [str(2**70 + 1), str(2**70 + 2), "5", "7"]),
    ],
)
def test_large_integers_keep_their_digits_beside_a_float(service, sent, expected):
    x = [1, 2, 8, 9]
    assert service("distances", data=x, ids=sent)["ids"] == expected
    assert service("distances", data={"id": sent, "x": x}, id_column="id")["ids"] == expected
    assert service("validate", data=x[:3], labels=sent[:3], quality=[])["sizes"] == [1, 1, 1]
    series = pd.Series(sent, dtype=object)
    assert agrupa.run("distances", x, ids=series).ids == expected
    assert agrupa.run("distances", pd.DataFrame({"id": series, "x": x}), id_column="id").ids == expected


def test_a_feature_keeps_its_fractions_beside_a_large_integer(service):
    data = {"x": [10**20, 1.234, 7], "y": ["0,5", "1,5", "2,5"]}
    answer = service("distances", data=data, include=["scaled"])
    assert answer["scaled"] == [[1e20, 0.5], [1.234, 1.5], [7, 2.5]]


def test_a_frame_that_arrow_cannot_hold_keeps_its_index():
    frame = pd.DataFrame({"x": pd.Series([LARGE + 1, 0.5], ["p", "q"], object)})
    assert agrupa.run("distances", frame).ids == ["p", "q"]


@pytest.mark.parametrize("third", [None, "none", [1]])
def test_a_column_of_objects_is_carried_and_comes_back_as_json(service, third):
    places = [{"city": "São Paulo", "at": [1, 2.5]}, {"city": None}, third]
    data = [{"place": place, "x": x} for place, x in zip(places, [0, 1, 9], strict=True)]
    answer = service("kmeans", data=data, k=2)
    assert (answer["labels"], answer["ids"]) == ([0, 0, 1], None)
    assert answer["columns"][0] == {"name": "place", "type": "text", "role": "describe"}
    table = service.raw("kmeans", service.body(data=data, k=2, include=["table"]), accept="text/csv")
    records = list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))
    assert [json.loads(record["place"]) for record in records[:2]] == places[:2]
    for use in ({"features": ["place"]}, {"id_column": "place"}):
        assert service.refusal("kmeans", data=data, k=2, **use).errors[0]["column"] == "place"


def test_a_stray_object_does_not_cost_a_table_its_feature(service):
    data = {"a": [1, {"$numberDouble": "NaN"}, 3], "b": [1, 2, 3]}
    fault = service.refusal("distances", data=data).errors[0]
    assert (fault["row"], fault["column"]) == (1, "a")
    assert service("distances", data=data, features=["b"])["n"] == 3
