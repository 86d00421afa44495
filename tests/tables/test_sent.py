"""The table that a response returns beside its results."""

import csv
import datetime
import decimal
import json
import math
import uuid

import pyarrow as pa
import pytest

from agrupa.schemas.media import JSON, PARQUET
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.sent import as_sent
from agrupa.tables.text.csv_input import read_csv
from tests.support import ARROW, arrow_bytes
from tests.tables.formats import FORMATS, parquet_bytes, read, written


@pytest.mark.parametrize("form", FORMATS)
def test_every_row_comes_back_with_its_values(form):
    rows = [["007", 1, 1.5], [None, None, None], ["010", 50, 2.0], ["011", 3, None]]
    raw = read(*written(form, ["code", "count", "mass"], rows))
    table = as_sent(raw, ReadingOptions(skip_rows=[2], totals_row=True), for_csv=False)
    assert table.schema == pa.schema({"code": pa.string(), "count": pa.int64(), "mass": pa.float64()})
    assert [list(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize("repeats", [1, 5_000])
def test_csv_cells_stay_as_they_were_typed(repeats):
    text = "code;mass;price\n" + "007;1,50;R$ 3\n;;\n8;2,0;R$ 4\n" * repeats
    raw = read_csv(text.encode(), ReadingOptions(), keep_text=True)
    assert as_sent(raw, ReadingOptions(), for_csv=True).to_pydict() == {
        "code": ["007", None, "8"] * repeats,
        "mass": ["1,50", None, "2,0"] * repeats,
        "price": ["R$ 3", None, "R$ 4"] * repeats,
    }


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["-1", " 20 "], [-1, 20]),
        (["1,50", "2"], [1.5, 2.0]),
        (["0.30000000000000004", "1e-07"], [0.1 + 0.2, 1e-7]),
        (["007", "8"], None),
        (["+5511", "8"], None),
        (["12345678901234567890", "1"], None),
        (["0.1234567890123456789", "1"], None),
        (["1e999", "1"], None),
        (["1.234", "2.500"], None),
        (["1.234", "2,5"], None),
        (["5%", "6%"], None),
        (["1", "NA"], None),
    ],
)
def test_text_becomes_numbers_only_if_nothing_is_lost(cells, numbers):
    raw = read("name;a\n" + "".join(f"p;{cell}\n" for cell in cells), header=True)
    column = as_sent(raw, ReadingOptions(), for_csv=False)["a"]
    assert column.equals(pa.chunked_array([numbers or cells]))


def test_thousands_are_never_taken_for_decimals():
    table = as_sent(read("a;b\n1.234;1\n2.500;2\n"), ReadingOptions(decimal=","), for_csv=False)
    assert table["a"].to_pylist() == ["1.234", "2.500"]


@pytest.mark.parametrize(("write", "content_type"), [(arrow_bytes, ARROW), (parquet_bytes, PARQUET)])
def test_arrow_and_parquet_keep_their_types(write, content_type):
    sent = pa.table(
        {
            "whole": [1.0, 2.0, 3.0],
            "single": pa.array([0.1, 0.2, 0.3], pa.float32()),
            "small": pa.array([1, None, 3], pa.int8()),
            "digits": ["1", "2", None],
            "large": pa.array(["p", None, "q"], pa.large_string()),
            "bytes": [b"p", b"q", None],
            "category": pa.array(["p", "p", "q"]).dictionary_encode(),
            "price": [decimal.Decimal("1.50"), None, decimal.Decimal("2.00")],
            "wait": pa.array([1, 2, None], pa.duration("ms")),
            "time": [datetime.time(9), None, datetime.time(10)],
            "nothing": pa.nulls(3),
            "gaps": [math.nan, None, 1.0],
        }
    )
    table = as_sent(read(write(sent), content_type), ReadingOptions(), for_csv=False)
    assert table.schema == sent.schema
    # By their text, since NaN equals nothing.
    assert str(table.to_pydict()) == str(sent.to_pydict())


@pytest.mark.parametrize(("write", "content_type"), [(arrow_bytes, ARROW), (parquet_bytes, PARQUET)])
def test_csv_spells_what_it_has_no_type_for(service, write, content_type):
    key = uuid.UUID(int=2**100 + 5)
    sent = {
        "x": pa.array([0.1], pa.float32()),
        "key": pa.array([key.bytes], pa.uuid()),
        "price": [decimal.Decimal("1.50")],
        "wait": pa.array([1_500], pa.duration("ms")),
        "bytes": [b"\xff\x00"],
        "place": [{"town": "Graz", "tags": ["a"]}],
    }
    text = service.raw("kmeans?k=1&features=x&include=table", write(pa.table(sent)), content_type, "text/csv")
    row = list(csv.reader(text.decode().splitlines()))[1]
    assert row[:6] == ["0.1", str(key), "1.50", "1.5", "ff00", '{"town":"Graz","tags":["a"]}']


def test_columns_have_the_names_that_options_use():
    bare = read(json.dumps({"data": [[1, 2.5], [3, 4]]}), JSON)
    assert as_sent(bare, ReadingOptions(), for_csv=False).column_names == ["x0", "x1"]
    named = as_sent(bare, ReadingOptions(columns=["a", "b"]), for_csv=False)
    assert named.schema == pa.schema({"a": pa.int64(), "b": pa.float64()})
    assert as_sent(read(",a\n0,5\n1,7\n"), ReadingOptions(), for_csv=True).column_names == ["x0", "a"]
