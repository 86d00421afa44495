import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import agrupa

JSON = "application/json"
ORIENTS = ["columns", "split", "table"]
# Enough rows for the scanner. "data" and "model" are also the names of options.
FRAME = pd.DataFrame(np.random.default_rng(0).integers(40, size=(30, 3)) / 4, columns=["data", "model", "z"])
NAMES = [f"row/é {row}" for row in range(30)]


def sent(service, text, way="under data", query=""):
    body = f'{{"data": {text}}}' if way == "under data" else text
    kind = "application/octet-stream" if way == "file" else JSON
    return service.file(f"distances?include=scaled{query}", body, kind)


@pytest.mark.parametrize("way", ["under data", "body", "file"])
@pytest.mark.parametrize("orient", ORIENTS)
@pytest.mark.parametrize("index", [list(range(30)), NAMES, list(range(90, 0, -3))])
def test_the_index_names_the_rows_and_is_no_feature(service, orient, way, index):
    answer = sent(service, FRAME.set_axis(index).to_json(orient=orient), way)
    assert answer["ids"] == index
    assert answer["coded_columns"] == list(FRAME)
    assert answer["scaled"] == FRAME.to_numpy().tolist()


@pytest.mark.parametrize("orient", ORIENTS)
def test_an_index_that_only_counts_gives_way_to_a_column_of_names(service, orient):
    answer = sent(service, FRAME.assign(name=NAMES).to_json(orient=orient))
    assert (answer["ids"], answer["coded_columns"]) == (NAMES, list(FRAME))


@pytest.mark.parametrize("orient", ORIENTS)
def test_numbered_columns_gaps_and_a_double_index(service, orient):
    index = pd.MultiIndex.from_tuples([("a", 1), ("b", 1), ("c", 2)])
    frame = pd.DataFrame([[0, 1], [None, 2], [4, 3]], index)
    answer = sent(service, frame.to_json(orient=orient), "body", "&missing=mean")
    assert (answer["coded_columns"], answer["scaled"]) == (["0", "1"], [[0, 1], [2, 2], [4, 3]])
    assert len(set(answer["ids"])) == 3


def test_columns_are_matched_by_key_and_a_missing_key_is_a_gap(service):
    data = {"index": {"a": 1, "b": 3}, "y": {"c": 9, "a": 2, "b": 4}}
    answer = service("distances", data=data, missing="mean", features=["index", "y"], include=["scaled"])
    assert (answer["ids"], answer["scaled"]) == (["a", "b", "c"], [[1, 2], [3, 4], [2, 9]])


def test_the_table_layout_keeps_categories(service):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["big", "small", "mid"], ["small", "mid", "big"], ordered=True),
            "zone": pd.Categorical([30, 10, 30]),
            "band": pd.cut([1, 5, 9], 2),
        }
    )
    size, zone, band = service.file("columns", frame.to_json(orient="table"), JSON)["columns"][1:]
    assert (size["type"], size["levels"]) == ("ordinal", ["small", "mid", "big"])
    assert (zone["type"], zone["levels"]) == ("nominal", [10, 30])
    assert band["role"] == "describe"


@pytest.mark.parametrize("orient", ["dict", "split"])
def test_a_frame_as_python_dicts(orient):
    assert agrupa.run("distances", FRAME.set_axis(NAMES).to_dict(orient)).ids == NAMES


def test_layouts_with_no_index(service):
    file = io.StringIO()
    pl.from_pandas(FRAME).with_columns(nested=pl.struct("z")).write_json(file)
    texts = [FRAME.to_json(orient=orient, index=False) for orient in ("split", "table")]
    for text in (*texts, FRAME.to_json(orient="records"), file.getvalue()):
        for way in ("under data", "body"):
            answer = sent(service, text, way)
            assert (answer["ids"], answer["scaled"]) == (None, FRAME.to_numpy().tolist())


@pytest.mark.parametrize("option", ["data", "distances"])
def test_an_option_that_is_an_object_is_no_frame(service, option):
    assert "must be a list" in service.refusal("hierarchical", **{option: {"a": 1, "b": 2}}).detail


def test_columns_that_are_named_like_a_layout_stay_columns(service):
    data = {"columns": [0, 0], "index": [0, 3], "data": [0, 4]}
    assert service("distances", data=data, features=list(data))["matrix"] == [[0, 5], [5, 0]]


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ({"columns": ["a"], "index": [0, 1], "data": [[1, 2], [3, 4]]}, "`columns`"),
        ({"columns": ["a", "b"], "index": [0], "data": [[1, 2], [3, 4]]}, "`index`"),
        ({"columns": ["a", "b"], "index": 0, "data": [[1, 2], [3, 4]]}, "'index'"),
        ({"schema": {"fields": [1]}, "data": [{"a": 1}]}, "`schema`"),
        ({"schema": [], "data": [{"a": 1}]}, "`schema`"),
        ({"a": {"p": 1}, "b": [1]}, "'a'"),
    ],
)
def test_a_broken_layout_names_its_fault(service, data, named):
    assert named in service.refusal("distances", json.dumps({"data": data}), JSON).detail


@pytest.mark.parametrize("index", [list(range(30)), NAMES])
def test_rows_under_their_index_are_never_read_as_columns(service, index):
    frame = FRAME.set_axis(index)
    text = frame.to_json(orient="index")
    assert service.refusal("distances", text, JSON).code == "ambiguous_layout"
    told_by_types = sent(
        service, frame.assign(kind="a").to_json(orient="index"), query="&features=data,model,z"
    )
    for answer in (sent(service, text, "body", "&orient=index"), told_by_types):
        assert (answer["ids"], answer["scaled"]) == (index, FRAME.to_numpy().tolist())


def test_a_wide_frame_in_the_default_layout(service):
    wide = FRAME.set_axis(NAMES).T
    assert sent(service, wide.reset_index(drop=True).to_json())["scaled"] == wide.to_numpy().tolist()
    assert sent(service, wide.to_json(), query="&orient=columns")["ids"] == list(FRAME)
