"""Arrow's types, as pandas, polars and DuckDB write them."""

import datetime
import uuid
from decimal import Decimal
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import agrupa
from agrupa.errors import AgrupaError, TooLargeError
from agrupa.schemas.media import PARQUET
from agrupa.tables.arrow.arrow_cells import column_cells
from agrupa.tables.arrow.arrow_input import cells_from_arrow
from tests.support import ARROW, arrow_bytes
from tests.tables.formats import parquet_bytes, read
from tests.tables.routes import Route, routes

X = [1.0, 2.0, 8.0, 9.0]
NUMERIC = ("numeric", "feature")
CARRIED = ("text", "describe")


def duckdb_routes(service, root, query):
    relation = duckdb.sql(query)
    return routes(service, root, lambda path: relation.write_parquet(str(path)), duckdb.sql(query))


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_a_model_takes_durations_in_any_unit(service, data_root, unit):
    frame = pd.DataFrame({"wait": pd.to_timedelta([1, 3, 600, 900], "s").as_unit("ns")})
    fit = agrupa.run("kmeans", frame, k=2)
    assert fit.centroids == [[2], [750]]
    other = frame.astype(f"timedelta64[{unit}]")
    for route in routes(service, data_root, other.to_parquet, other):
        back = route.table("assign", model=fit.model.model_dump(exclude_unset=True), include="table")
        assert back["cluster"].to_pylist() == [0, 0, 1, 1]
        assert back["wait"].equals(pa.table(other)["wait"])


def test_timestamps_are_the_same_days_in_any_unit():
    moments = pd.to_datetime(["1970-01-02 12:00", "1970-01-04 00:00"])
    frame = pd.DataFrame({unit: moments.as_unit(unit) for unit in ("s", "ms", "us", "ns")})
    assert agrupa.run("kmeans", frame, k=1, features=list(frame)).centroids == [[2.25] * 4]


def test_sparks_timestamps_reach_the_year_9999(service, data_root):
    table = pa.table({"x": [1.0], "until": [datetime.datetime(9999, 12, 31)]})
    write = partial(pq.write_table, table, use_deprecated_int96_timestamps=True, store_schema=False)
    for route in routes(service, data_root, write):
        assert route("columns")["columns"][1]["first_cells"] == ["9999-12-31 00:00:00.000000"]


def test_intervals_are_the_seconds_that_duckdb_counts(service, data_root):
    query = "from (values (interval '14 months 3 days 1.5 seconds'), (interval '2 hours'), (null)) as t(gap)"
    seconds = [row[0] for row in duckdb.sql(f"select epoch(gap) from ({query})").fetchall()]
    for route in duckdb_routes(service, data_root, query):
        assert route("columns")["columns"][0]["first_cells"] == seconds
        assert route("kmeans", k=1, missing="drop")["centroids"] == [[np.mean(seconds[:2])]]


def test_decimals_are_numbers_and_whole_ones_keep_their_digits(service, data_root):
    query = """select (10::hugeint * 10000000000000000000000 + i)::decimal(38, 0) as id, 1.234 as price,
        (i + 1) || ',5' as typed, (1152921504606846977 + i)::decimal(38, 10) as oracle_id from range(2) as t(i)"""
    for route in duckdb_routes(service, data_root, query):
        assert route("kmeans", k=1)["centroids"] == [[1.234, 2]]
        assert list(map(int, route.ids())) == [10**23, 10**23 + 1]
        assert route.ids(id_column="oracle_id") == [2**60 + 1, 2**60 + 2]


def test_decimals_are_rounded_as_python_rounds_them(rng):
    digits = rng.integers(-(10**18), 10**18, 600) // 10 ** rng.integers(0, 16, 600)
    values = [Decimal(int(number)).scaleb(-9) for number in digits]
    floats = list(map(float, values))
    assert cells_from_arrow("a", pa.array(values)).tolist() == floats
    assert agrupa.run("kmeans", pa.table({"v": [values]}), k=1).centroids == [floats]


def test_a_uuid_is_the_id_in_its_usual_spelling(service, data_root):
    keys = [str(uuid.UUID(int=7**45 + row)) for row in range(4)]
    query = f"select unnest({X}) as x, unnest({keys})::uuid as ref"
    for route in duckdb_routes(service, data_root, query):
        assert route.ids() == keys
    assert agrupa.run("kmeans", pd.DataFrame({"x": X, "ref": map(uuid.UUID, keys)}), k=2).ids == keys


def test_nested_columns_and_bytes_are_carried_and_come_back(service, data_root):
    frame = pl.DataFrame(
        {
            "x": X,
            "place": [{"town": "Graz"}, {"town": "Linz"}, None, {"town": "Wels"}],
            "photo": [b"\xff", b"a", b"b", None],
            "visits": [[{"at": "a"}], [], None, []],
            "tags": pl.Series([["a"], ["b"], ["c"], []], dtype=pl.List(pl.Categorical)),
            "words": [["a"], ["b"], ["c"], []],
        }
    )
    for route in routes(service, data_root, partial(frame.write_parquet, row_group_size=2), frame):
        assert route.readings() == dict.fromkeys(frame.columns, CARRIED) | {"x": NUMERIC}
        back = route.table("kmeans", k=2, features=["x"], include="table")
        assert pl.from_arrow(back.select(frame.columns)).to_dicts() == frame.to_dicts()
        with pytest.raises(AgrupaError, match="'place' holds neither"):
            route("kmeans", k=2, features=["x", "place"])


def with_gap(first, second, kind=None):
    return pa.array([first, second, None], kind)


@pytest.mark.parametrize(
    ("array", "cells"),
    [
        (with_gap(np.float16(1.5), np.float16(2), pa.float16()), [1.5, 2, None]),
        (with_gap("a", "b", pa.string_view()), ["a", "b", None]),
        (with_gap(Decimal(1), Decimal(2), pa.decimal32(3, 0)), [1, 2, None]),
        (pc.run_end_encode(pa.array([7.0, 7.0, 1.5, 1.5, None]))[2:], [1.5, 1.5, None]),
        (pa.ExtensionArray.from_storage(pa.bool8(), with_gap(2, 0, pa.int8())), ["true", "false", None]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 1))), ["[1.0,1.0]"] * 3),
        (with_gap(1, 2, pa.timestamp("ns")), [*(f"1970-01-01 00:00:00.00000000{n}" for n in "12"), None]),
        (with_gap(0, 0, pa.timestamp("s", "No/Where")), ["1970-01-01 00:00:00Z"] * 2 + [None]),
        (with_gap("{}", "[]", pa.json_()), ["(arrow.json)", "(arrow.json)", None]),
        (with_gap([("a", 1)], [], pa.map_(pa.string(), pa.int8())), ["(map)", "(map)", None]),
        (with_gap(b"a", b"b", pa.binary_view()), ["(binary_view)", "(binary_view)", None]),
        (
            pa.UnionArray.from_sparse(pa.array([0] * 3, pa.int8()), [pa.array([1] * 3)]),
            ["(sparse_union)"] * 3,
        ),
        (pa.DictionaryArray.from_arrays([0, 1, 0], ["a", None]), ["a", None, "a"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_the_rarer_types_are_read_and_come_back(service, array, cells):
    table = pa.table({"x": X[:3], "rare": array})
    route = Route(service, arrow_bytes(pa.concat_tables([table[:1], table[1:]])), ARROW)
    assert route("columns")["columns"][1]["first_cells"] == cells
    assert route.table("kmeans", k=1, features=["x"], include="table")["rare"].equals(table["rare"])


def test_views_come_back_from_parquet(service):
    table = pa.table({"x": X[:3], "text": with_gap("a", "b", pa.string_view())})
    back = Route(service, parquet_bytes(table), PARQUET).table("kmeans", k=1, features=["x"], include="table")
    assert back["text"].equals(table["text"])


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h", "min", "s"])
def test_a_period_is_the_moment_when_it_starts(frequency):
    periods = pd.period_range("1969-12-30", periods=3, freq=frequency)
    (starts,) = read(pd.DataFrame({"p": periods}).to_parquet(), PARQUET).columns
    assert list(pd.to_datetime(starts.to_pylist())) == list(periods.start_time)


def test_an_extension_reads_alike_where_pandas_is_not_installed():
    bins = pa.array(pd.Series(pd.interval_range(0, 3, closed="left")))
    metadata = {
        "ARROW:extension:name": "pandas.interval",
        "ARROW:extension:metadata": bins.type.__arrow_ext_serialize__(),
    }
    unregistered = column_cells(pa.field("a", bins.storage.type, metadata=metadata), bins.storage)
    assert unregistered.to_pylist() == ["[0, 1)", "[1, 2)", "[2, 3)"]
    assert unregistered == cells_from_arrow("a", bins)


def test_one_long_value_in_every_row_is_measured_before_it_is_copied(service):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int8), ["a" * 10**5])
    for column in (repeated, pa.StructArray.from_arrays([repeated], ["a"])):
        body = arrow_bytes(pa.table({"x": np.arange(20_000.0), "long": column}))
        with pytest.raises(TooLargeError):
            service.raw("kmeans?k=1&features=x&quality=[]&include=table", body, ARROW, "text/csv")


def test_fields_come_back_with_their_metadata(service):
    frame = pl.DataFrame({"x": X, "size": pl.Series(list("abab"), dtype=pl.Enum(list("bac")))})
    back = Route(service, arrow_bytes(pa.table(frame)), ARROW).table(
        "kmeans", k=1, features=["x"], include="table"
    )
    assert pl.from_arrow(back).schema["size"] == frame.schema["size"]


def test_times_are_the_same_in_any_unit():
    times = [datetime.time(6), datetime.time(18)]
    coarse, fine = (pa.table({"at": pa.array(times, kind)}) for kind in (pa.time32("s"), pa.time64("ns")))
    assert agrupa.run("kmeans", fine, k=1, features=["at"]).centroids == [[0.5]]
    fit = agrupa.run("kmeans", coarse, k=2, columns=[{"name": "at", "type": "nominal"}], encode="onehot")
    assert agrupa.run("assign", fine, model=fit.model).labels == [0, 1]


def test_assign_carries_what_is_opaque():
    model = agrupa.run("kmeans", {"x": X}, k=2).model
    assert agrupa.run("assign", pa.table({"x": X, "b": [b"a"] * 4}), model=model).columns[1].type == "text"


def test_decimals_take_the_comma_and_unsigned_ids_may_have_gaps(service):
    table = pa.table({"id": pa.array([2**64 - 1, None], pa.uint64()), "price": [Decimal("1.234")] * 2})
    body = arrow_bytes(table)
    assert b"1,234" in service.raw("kmeans?k=1&include=table&csv_style=semicolon", body, ARROW, "text/csv")
    assert Route(service, body, ARROW).ids() == [2**64 - 1, None]


def test_a_dict_of_series_has_seconds_too():
    assert agrupa.run("kmeans", {"wait": pd.Series(pd.to_timedelta([1, 2], "min"))}, k=1).centroids == [[90]]
