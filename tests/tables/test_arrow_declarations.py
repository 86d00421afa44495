"""A data frame's index and its categories."""

import mmap
from functools import partial
from itertools import pairwise, permutations

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import agrupa
from agrupa.errors import AgrupaError
from agrupa.tables.arrow.arrow_declarations import common_order
from agrupa.tables.sources import column_types
from tests.support import ARROW, arrow_bytes
from tests.tables.routes import Route, routes

POINTS = {"x": [1.0, 2.0, 8.0, 9.0], "y": [1.0, 1.0, 9.0, 9.0]}
SIZES = ["small", "medium", "large", "huge"]


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.RangeIndex(4), None),
        (pd.RangeIndex(4, name="seat"), [0, 1, 2, 3]),
        (pd.RangeIndex(40, 0, -10), [40, 30, 20, 10]),
        (pd.RangeIndex(1, 5, name="x"), [1, 2, 3, 4]),
        (pd.Index([5, 70, 9, 11]), [5, 70, 9, 11]),
        (pd.Index([5, 70, 9, 11], name="customer"), [5, 70, 9, 11]),
        (pd.Index(list("aabb"), name="region"), list("aabb")),
        (pd.MultiIndex.from_arrays([list("aabb"), [7, 8, 5, 6]], names=["region", "shop"]), [7, 8, 5, 6]),
        (pd.MultiIndex.from_product([list("ab"), [2020, 2021]]), list("aabb")),
    ],
    ids=str,
)
def test_an_index_names_the_rows_and_is_not_clustered(service, data_root, index, ids):
    frame = pd.DataFrame(POINTS, index)
    fit = agrupa.run("kmeans", frame, k=2)
    assert (fit.ids, fit.centroids) == (ids, [[1.5, 1], [8.5, 9]])
    model = fit.model.model_dump(exclude_unset=True)
    for route in routes(service, data_root, partial(frame.to_parquet, row_group_size=3), frame):
        assert route("kmeans", k=1, quality=[])["centroids"] == [[5, 5]]
        assert route.table("assign", model=model)["id"].to_pylist() == (ids or [0, 1, 2, 3])


def test_what_filtering_leaves_behind_yields_to_an_id_column():
    frame = pd.DataFrame(POINTS | {"name": list("pqrs")}, [5, 70, 9, 11])
    assert agrupa.run("kmeans", frame, k=2).ids == list("pqrs")
    assert agrupa.run("kmeans", frame.rename_axis("customer"), k=2).ids == [5, 70, 9, 11]


def test_an_index_is_kept_among_plain_floats_in_a_servers_shared_memory(service):
    for index in (pd.RangeIndex(1, 5), pd.Index([1.0, 2.0, 3.0, 4.0], name="depth")):
        body = arrow_bytes(pa.table(pd.DataFrame(POINTS, index)))
        shared = mmap.mmap(-1, len(body))
        shared.write(body)
        answer = service.file("kmeans?k=1", memoryview(shared), ARROW)
        assert (answer["ids"], answer["centroids"]) == ([1, 2, 3, 4], [[5, 5]])


def test_stale_or_damaged_notes_are_passed_over():
    table = pa.table(pd.DataFrame(POINTS, pd.RangeIndex(1, 5)))
    assert agrupa.run("kmeans", table[1:], k=1).ids is None
    assert agrupa.run("kmeans", table.replace_schema_metadata({"pandas": "[1"}), k=1).ids is None


def test_an_index_runs_on_through_a_sources_files(service, data_root):
    frame = pd.DataFrame({"x": np.arange(9.0) ** 2})
    for place, part in enumerate([frame[:3], frame[4:6], frame.loc[[8, 3, 7]]]):
        part.to_parquet(data_root / f"{place}.parquet")
    assert Route.to_source(service, ".").ids() == [0, 1, 2, 4, 5, 8, 3, 7]


def test_pandas_categories(service, data_root):
    frame = pd.DataFrame(
        {
            "name": pd.Categorical(list("pqrstu")),
            "serial": pd.Categorical([5, 9, 2, 7, 1, 3]),
            "size": pd.Categorical(["large", "small", "medium"] * 2, SIZES, ordered=True),
            "stars": pd.Categorical([5, 1, 3] * 2, ordered=True),
            "region": pd.Categorical([30, 10, 20] * 2, [10, 20, 30, 40]),
            "floor": pd.Categorical(["2", "1"] * 3),
            "member": pd.Categorical(["yes", "no"] * 3, ["no", "yes", "unsure"]),
            "smokes": pd.Categorical(["yes", "no"] * 3, ["no", "yes"], ordered=True),
            "colour": pd.Categorical(["red", "blue"] * 3, ["red", "green", "blue"]),
            "count": [1, 1, 2] * 2,
            "digits": ["1", "1", "2"] * 2,
        }
    )
    for route in routes(service, data_root, partial(frame.to_parquet, row_group_size=2), frame):
        assert route.readings() == {
            "name": ("text", "id"),
            "serial": ("text", "describe"),
            "size": ("ordinal", "feature", SIZES),
            "stars": ("ordinal", "feature", [1, 3, 5]),
            "region": ("nominal", "feature", [10, 20, 30]),
            "floor": ("nominal", "feature", [1, 2]),
            "member": ("binary", "feature", ["no", "yes"]),
            "smokes": ("binary", "feature", ["no", "yes"]),
            "colour": ("nominal", "feature", ["blue", "red"]),
            "count": ("numeric", "feature"),
            "digits": ("numeric", "feature"),
        }
        told = route.readings(features=["serial", "region"], columns=[{"name": "region", "type": "numeric"}])
        assert (told["serial"][0], told["region"][0]) == ("nominal", "numeric")
        back = route.table("kmeans", k=1, features=["count"], include="table")
        assert back.select(["size", "colour"]).to_pandas().equals(frame[["size", "colour"]])


def test_unused_levels_are_no_groups_and_may_come_later(service, data_root):
    frame = pd.DataFrame(
        POINTS | {"size": pd.Categorical(["large"] * 2 + ["small"] * 2, SIZES, ordered=True)}
    )
    for route in routes(service, data_root, frame.to_parquet, frame):
        answer = route("validate", label_column="size")
        assert (answer["clusters"], answer["sizes"]) == (["small", "large"], [2, 2])
    model = agrupa.run("kmeans", frame, k=2, encode="onehot").model
    assert agrupa.run("assign", [{"x": 1, "y": 1, "size": "huge"}], model=model).labels == [0]


def test_bins_keep_their_order():
    bins = pd.cut([50, 7, 7, 200], [5, 10, 100, 1000])
    (column,) = agrupa.run("columns", pd.DataFrame({"age": bins})).columns
    assert (column.type, column.levels) == ("ordinal", list(map(str, bins.categories)))


def test_polars_categories(service, data_root):
    names = [f"n{row}" for row in range(12)]
    frame = pl.DataFrame(
        {
            "name": pl.Series(names, dtype=pl.Enum(names)),
            "colour": pl.Series(["red", "blue", None] * 4, dtype=pl.Categorical),
            "size": pl.Series(["large", "small", "medium"] * 4, dtype=pl.Enum(SIZES)),
        }
    )
    for route in routes(service, data_root, partial(frame.write_parquet, row_group_size=5), frame):
        assert route.readings() == {
            "name": ("text", "id"),
            "colour": ("nominal", "feature", ["blue", "red"]),
            "size": ("ordinal", "feature", SIZES),
        }
        back = route.table("kmeans", k=1, features=["size"], encode="onehot", include="table")
        assert back.select(frame.columns).to_pylist() == frame.to_dicts()


def test_duckdbs_enum_declares_no_order():
    relation = duckdb.sql("select unnest(['lo', 'hi', 'lo', 'mid'])::enum('lo', 'mid', 'hi') as grade")
    assert agrupa.run("columns", relation).columns[0].type == "nominal"


def ordered(levels):
    return pa.table(pd.DataFrame({"size": pd.Categorical(levels[::-1] * 2, levels, ordered=True)}))


def test_parts_with_different_dictionaries_have_one_order(service, data_root, monkeypatch):
    monkeypatch.setattr(column_types, "HEAD_ROWS", 3)
    parts = [ordered(SIZES[2:]), ordered(SIZES[:3])]
    (data_root / "parts").mkdir()
    for place, part in enumerate(parts):
        pq.write_table(part, data_root / f"parts/{place}.parquet")

    def write_row_groups(path):
        with pq.ParquetWriter(path, parts[0].schema) as writer:
            for part in parts:
                writer.write_table(part)

    found = routes(service, data_root, write_row_groups, pa.concat_tables(parts))
    for route in [*found, Route.to_source(service, "parts")]:
        assert route.readings() == {"size": ("ordinal", "feature", SIZES)}


def test_pandas_notes_alone_declare_categories(service, data_root):
    table = ordered(SIZES)

    def write_as_fastparquet_does(path):
        with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(table.schema.metadata)

    for route in routes(service, data_root, write_as_fastparquet_does):
        assert route.readings() == {"size": ("ordinal", "feature", SIZES)}


def test_an_order_that_the_file_lost_is_asked_for(service, data_root):
    for route in routes(service, data_root, partial(pq.write_table, ordered(SIZES), use_dictionary=False)):
        with pytest.raises(AgrupaError, match="give its `levels`"):
            route("kmeans", k=1, encode="onehot")
        assert route.readings(columns=[{"name": "size", "levels": SIZES}])["size"][0] == "ordinal"


def test_a_common_order_is_the_only_one_that_fits(rng):
    for _ in range(100):
        orders = [rng.permutation(4)[: rng.integers(1, 4)].tolist() for _ in range(rng.integers(1, 4))]
        steps = [step for order in orders for step in pairwise(order)]
        fitting = [
            list(whole)
            for whole in permutations(set().union(*orders))
            if all(whole.index(lower) < whole.index(higher) for lower, higher in steps)
        ]
        assert common_order(orders) == (fitting[0] if len(fitting) == 1 else None)
