import csv
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

import agrupa
from agrupa.errors import AgrupaError, TooLargeError
from agrupa.schemas.table import ReadingOptions
from agrupa.tables import raw
from agrupa.tables.arrow.arrow_input import from_arrow
from agrupa.tables.interpret import interpret, interpret_like
from agrupa.tables.json import json_text
from tests.support import ARROW, arrow_bytes, response_model

PARQUET = "application/vnd.apache.parquet"
# Whole numbers, which every type of entry holds exactly.
POINTS = np.random.default_rng(0).integers(-9, 9, (7, 4))
LISTS = POINTS.tolist()
IDS = [f"doc [{row}]" for row in range(7)]
TAGS = [["a", "é["], [], None, ["b"], ["a"], ["c"], ["a"]]
VECTOR = {"name": "emb", "type": "vector", "role": "feature", "length": 4}
EXPECTED = cdist(POINTS, POINTS)


def parquet_bytes(columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


def shaped(columns, shape):
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if shape == "rows":
        return {"data": rows, "columns": list(columns)}
    return {"data": columns if shape == "columns" else [dict(zip(columns, row, strict=True)) for row in rows]}


def replaced(row, cell):
    return [*LISTS[:row], cell, *LISTS[row + 1 :]]


def place(error):
    return error.errors[0]["column"], error.errors[0]["row"]


@pytest.fixture(params=[0, float("inf")], ids=["scanned", "as objects"])
def json_path(request, monkeypatch):
    monkeypatch.setattr(json_text, "_WORTH_SCANNING", request.param)


@pytest.mark.usefixtures("json_path")
@pytest.mark.parametrize("shape", ["rows", "records", "columns"])
def test_json_of_any_shape(service, shape):
    columns = {"id": IDS, "tags": TAGS, "emb": LISTS, "size": list(range(0, 14, 2))}
    answer = service("distances", **shaped(columns, shape))
    response_model("distances").model_validate(answer, extra="forbid")
    points = np.column_stack([POINTS, columns["size"]])
    np.testing.assert_allclose(answer["matrix"], cdist(points, points))
    assert answer["ids"] == IDS
    assert answer["columns"][1:3] == [{"name": "tags", "type": "text", "role": "describe"}, VECTOR]


@pytest.mark.parametrize("shape", ["rows", "records", "columns"])
def test_numbers_in_json_lists_never_become_python_floats(service, monkeypatch, shape):
    monkeypatch.setattr(json_text, "_WORTH_SCANNING", 0)
    seen = []
    lists_of = raw.lists_of
    monkeypatch.setattr(raw, "lists_of", lambda values: seen.append(values) or lists_of(values))
    service("columns", **shaped({"id": IDS, "emb": replaced(3, None), "tags": TAGS}, shape))
    assert set(map(type, seen[0])) == {np.ndarray, type(None)}


@pytest.mark.parametrize("entry", [pa.float16(), pa.float32(), pa.float64(), pa.int8(), pa.int64()])
@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda entry: pa.list_(entry, 4)])
@pytest.mark.parametrize("media", [ARROW, PARQUET])
def test_arrow_and_parquet_lists(service, kind, entry, media):
    emb = pa.array([*LISTS[:2], None, *LISTS[2:]], kind(pa.float64())).cast(kind(entry))
    columns = {"id": list(range(8)), "emb": pa.chunked_array([emb[:3], emb[3:]])}
    body = arrow_bytes(columns) if media == ARROW else parquet_bytes(columns)
    answer = service.file("distances?missing=drop", body, media)
    assert answer["columns"][1] == VECTOR
    assert answer["kept_rows"] == [0, 1, 3, 4, 5, 6, 7]
    np.testing.assert_allclose(answer["matrix"], EXPECTED)
    assert place(service.refusal("distances", body, media)) == ("emb", 2)


@pytest.mark.parametrize(
    "table",
    [
        lambda: {"id": IDS, "emb": POINTS},
        lambda: {"id": IDS, "emb": list(POINTS.astype(np.float32))},
        lambda: {"id": IDS, "emb": pd.Series(list(POINTS))},
        lambda: [{"id": name, "emb": cell} for name, cell in zip(IDS, POINTS, strict=True)],
        lambda: pd.DataFrame({"id": IDS, "emb": list(POINTS.astype(np.float32)), "tags": TAGS}),
        lambda: pd.DataFrame({"id": IDS, "emb": [POINTS[0].astype(np.float32), *POINTS[1:]]}),
        lambda: pl.DataFrame({"id": IDS, "emb": LISTS, "tags": TAGS}),
        lambda: pl.DataFrame({"id": IDS, "emb": POINTS.astype(np.float32)}),
    ],
)
def test_python_tables(table):
    answer = agrupa.run("distances", table(), skip_rows=[6])
    assert (answer.ids, answer.columns[1].length) == (IDS, 4)
    np.testing.assert_allclose(answer.matrix, EXPECTED[:6, :6])


def test_a_fault_in_a_data_frame_names_its_row():
    with pytest.raises(AgrupaError) as caught:
        agrupa.run("distances", pd.DataFrame({"emb": [pd.NA, *replaced(3, [1, "x", 2, 3])]}))
    assert place(caught.value) == ("emb", 4)


def test_a_lone_vector_is_the_table_s_matrix():
    table = interpret(from_arrow(pa.table({"id": IDS, "emb": LISTS})), ReadingOptions())
    assert [(c.name, c.part_of) for c in table.features] == [(f"emb[{at}]", "emb") for at in range(4)]
    assert all(np.shares_memory(column.values, table.numbers) for column in table.features)


def test_a_vector_s_weight_goes_to_every_part(service):
    data = {"emb": LISTS, "other": POINTS[:, :2].tolist(), "left": LISTS}
    specs = [{"name": "EMB", "type": "vector", "weight": 4}]
    answer = service("distances", data=data, columns=specs, features=["emb", "other"])
    points = np.hstack([2 * POINTS, POINTS[:, :2]])
    np.testing.assert_allclose(answer["matrix"], cdist(points, points))
    assert [column.get("length") for column in answer["columns"]] == [4, 2, None]


def test_a_null_entry_is_missing_in_its_part_only(service):
    answer = service(
        "distances", data={"emb": [[0, 2], [7, None], [2, 4]]}, missing="mean", include=["scaled"]
    )
    assert answer["scaled"] == [[0, 2], [7, 3], [2, 4]]


@pytest.mark.usefixtures("json_path")
@pytest.mark.parametrize("shape", ["records", "columns"])
@pytest.mark.parametrize(
    "cell",
    [[1, 2], [], [1, 2, 3, [4]], [1, 2, 3, 4, []], [1, 2, "x", 4], [1, 2, True, 4], [1, {}, 3, 4], 5, "x"]
    + [[1, 2, 3, number] for number in (1e200, float("inf"), 10**400)],
)
def test_a_faulty_vector_is_named_unless_it_is_left_out(service, cell, shape):
    request = shaped({"x": list(range(0, 14, 2)), "emb": replaced(4, cell)}, shape)
    assert place(service.refusal("distances", skip_rows=[1], **request)) == ("emb", 4)
    assert service("distances", features=["x"], **request)["columns"][1]["type"] == "text"
    answer = service("distances", features=["emb"], skip_rows=[4], **request)
    np.testing.assert_allclose(answer["matrix"][0], np.delete(EXPECTED[0], 4))


def test_a_skipped_list_has_no_say_in_a_column_s_type(service):
    assert service("distances", data={"a": [0, [1, 2], 5]}, skip_rows=[1])["matrix"] == [[0, 5], [5, 0]]


def test_a_null_vector_hides_no_nesting_elsewhere(service):
    assert place(service.refusal("distances", data={"a": [[1], None], "b": [1, [2]]})) == ("b", 1)


@pytest.mark.parametrize(
    ("cells", "query", "row"),
    [
        ([None, [[1.0]], [[2.0]]], "", 1),
        ([[1.0], [2.0], [1.0, 2.0]], "", 2),
        ([[], [], []], "", 0),
        ([[1.0], [-np.inf], [2.0]], "", 1),
        ([None, ["a"], ["b"]], "features=emb", 1),
        ([None, [1], [2]], "id_column=emb", 1),
        ([None, [1], [2]], "label_column=emb", 1),
        ([None, [1], [2]], "weight_column=emb", 1),
        ([None, [1], [2]], 'columns=[{"name":"emb","type":"nominal"}]', 1),
        ([None, 1.5, 2], 'columns=[{"name":"emb","type":"vector"}]', 1),
        ([None, "a", "b"], 'columns=[{"name":"emb","type":"vector"}]', 1),
    ],
)
def test_faults_in_arrow(service, cells, query, row):
    body = arrow_bytes({"x": [1.0, 5, 2], "emb": cells, "g": [0, 0, 1]})
    labelled = query if "label_column" in query else f"label_column=g&{query}"
    assert place(service.refusal(f"validate?{labelled}", body, ARROW)) == ("emb", row)


def test_a_column_may_not_have_a_part_s_name(service):
    error = service.refusal("distances", data={"emb": [[1], [2]], "emb[0]": [1, 5]})
    assert error.errors[0]["column"] == "emb[0]"


@pytest.mark.parametrize(
    "columns",
    [
        lambda: {name: pa.array([np.zeros(30_000, np.int8)] * 2) for name in "ab"},
        # A few megabytes that would be 32 GB as a matrix.
        lambda: {"x": np.ones(100_000), "emb": pa.array([np.zeros(40_000)] + [None] * 99_999)},
    ],
)
def test_limits_count_the_parts(service, columns):
    assert isinstance(service.refusal("kmeans?k=2", arrow_bytes(columns()), ARROW), TooLargeError)


def test_columns_shows_one_entry_and_lists_faults(service):
    answer = service("columns", data={"emb": [[0.125] * 40, None], "bad": [[1], [1, 2]], "x": [1, 2]})
    response_model("columns").model_validate(answer, extra="forbid")
    emb, bad, _ = answer["columns"]
    assert (emb["type"], emb["length"], bad["type"]) == ("vector", 40, "vector")
    assert emb["first_cells"] == ["[" + "0.125," * 9 + "0.125…", None]
    assert [(fault["column"], fault["row"]) for fault in answer["errors"]] == [("bad", 1)]


@pytest.mark.parametrize(
    "against",
    [{"Emb": LISTS[:2], "tags": TAGS[:2]}, [["p", LISTS[0]], ["q", LISTS[1]]], [LISTS[:1], LISTS[1:2]]],
)
def test_against_finds_the_vector(service, against):
    answer = service("distances", data={"id": IDS, "emb": LISTS}, against=against)
    np.testing.assert_allclose(answer["matrix"], EXPECTED[:, :2])


@pytest.mark.parametrize(
    ("against", "fault"),
    [
        ({"emb": [None, [1, 2]], "x": [1, 2]}, ("emb", 1)),
        ({"emb": [None, 3], "x": [1, 2]}, ("emb", 1)),
        ({"emb": LISTS[:2], "x": [None, [2]]}, ("x", 1)),
    ],
)
def test_against_must_match(service, against, fault):
    assert place(service.refusal("distances", data={"emb": LISTS, "x": [1] * 7}, against=against)) == fault


def test_new_rows_are_read_as_a_model_s_parts():
    first = interpret(from_arrow(pa.table({"id": IDS, "emb": LISTS})), ReadingOptions())
    parts = [column.header() for column in first.features]

    def read(cells, features=parts):
        return interpret_like(from_arrow(pa.table({"emb": cells})), ReadingOptions(), features, [], "model")

    assert read(LISTS[2:]).numbers.tolist() == LISTS[2:]
    assert np.isnan(read(pa.nulls(2)).numbers).sum() == 8
    for damaged in (parts[:3], [parts[0]._replace(type="nominal"), *parts[1:]], [parts[0], *parts[:3]]):
        with pytest.raises(AgrupaError):
            read(LISTS, damaged)


@pytest.mark.parametrize("media", ["application/json", ARROW, PARQUET])
def test_the_table_comes_back_with_its_lists(service, media):
    columns = {
        "emb": replaced(2, None),
        "half": (POINTS / 2).tolist(),
        "tags": TAGS,
        "refs": [[2**60 + 1]] * 7,
    }
    bodies = {ARROW: arrow_bytes, PARQUET: parquet_bytes}
    body = bodies[media](columns) if media in bodies else json.dumps({"data": columns})
    path = "kmeans?k=2&include=table&missing=drop&features=emb,half"
    table = pa.ipc.open_stream(service.raw(path, body, media, accept=ARROW)).read_all()
    assert table.select(list(columns)).to_pydict() == columns
    assert table["emb"].type.value_type == pa.int64()
    text = service.raw(path, body, media, accept="text/csv").decode("utf-8-sig")
    records = list(csv.DictReader(io.StringIO(text)))
    assert {name: [json.loads(record[name] or "null") for record in records] for name in columns} == columns
