import json

import pytest

from agrupa.errors import TableError
from agrupa.tables import json_input
from tests.support import ARROW, arrow_bytes

MATRIX = [[0, 5], [5, 0]]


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
    monkeypatch.setattr(json_input, "cells_of", None)
    for data in ([[0, 0], [3, 4]], {"a": [0, 3], "b": [0, 4]}, [0, 5]):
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


@pytest.mark.parametrize("request_", [{"a\0": 1}, {"data": {"a\0": [1]}}])
def test_nul_in_a_name_is_refused(service, request_):
    assert "NUL" in service.refusal("distances", **request_).detail


def test_unknown_option_suggests_the_nearest(service):
    assert "`linkage`" in service.refusal("hierarchical", data=[1, 2], linkge="ward").detail


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "shape", ["rows", "records", "columns", "flat", "shuffled records", "mixed column", "ragged", "nested"]
)
def test_large_tables_read_as_small_ones_do(service, monkeypatch, rng, shape, indent):
    columns = {
        'na"me': [f'r{i} ["\\,:}}é' for i in range(60)],
        "x": [None if i % 7 == 0 else value for i, value in enumerate(rng.normal(size=60) * 1e-7)],
        "none": [None] * 60,
        "n": rng.integers(-9, 9, 60).tolist(),
        "flag": [[True, False, None][i % 3] for i in range(60)],
        "word": [["a", None, "b:", "a"][i % 4] for i in range(60)],
    }
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    data = {
        "rows": rows,
        "records": records,
        "columns": columns,
        "flat": columns["x"],
        "shuffled records": [*records, dict(reversed(records[1].items()))],
        "mixed column": [*rows, ["z", "2", None, 1, True, "a"]],
        "ragged": [*rows, rows[0][:-1], [*rows[0], 1]],
        "nested": [*rows, [[], *rows[0][1:]]],
    }[shape]
    body = json.dumps({"include": ["scaled"], "data": data, "missing": "mean"}, indent=indent)

    def outcome():
        try:
            return service.raw("distances", body)
        except TableError as error:
            return error.detail

    expected = outcome()
    assert isinstance(expected, str) == (shape in ("ragged", "nested"))
    monkeypatch.setattr(json_input, "_LARGE_TEXT", 0)
    if shape in ("rows", "records", "columns", "flat"):
        monkeypatch.setattr(json_input, "cells_of", None)
    assert outcome() == expected
