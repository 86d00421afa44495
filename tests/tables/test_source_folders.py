"""Folders of Parquet files, as Spark, pandas, polars and DuckDB leave them."""

from decimal import Decimal

import duckdb
import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agrupa.tables.sources import column_types
from tests.tables.routes import Route

LARGE = 2**60


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns or {"x": [1.0, 2.0]}), path)


@pytest.mark.parametrize("source", ["t.parquet", "t.parquet/*", "t.parquet/**/*.parquet", "*.parquet", "."])
def test_unfinished_and_hidden_files_are_passed_over(service, data_root, source):
    folder = data_root / "t.parquet"
    write(folder / "part-0.snappy.parquet")
    write(folder / "_temporary/0/attempt_1/part-0.snappy.parquet")
    for name in ("_SUCCESS", ".part-0.snappy.parquet.crc", "._part-0.snappy.parquet"):
        (folder / name).write_text("no table")
    assert service("kmeans", source=source, k=1)["n"] == 2


@pytest.mark.parametrize(
    ("source", "rows"),
    [("a [1]/b[2].parquet", 2), ("a [1]/b[0-9].parquet", 4), ("a [1]", 10), ("_kept", 2), ("*/_day=1/*", 2)],
)
def test_what_exists_as_typed_is_no_pattern(service, data_root, source, rows):
    for name in ("b[2].parquet", "b2.parquet", "b3.parquet", "000000_0"):
        write(data_root / "a [1]" / name)
    write(data_root / "_kept/a.parquet")
    write(data_root / "other/_day=1/a.parquet")
    (data_root / "a [1]/link.parquet").symlink_to(data_root / "_kept/a.parquet")
    (data_root / "a [1]/README").write_text("no table")
    assert service("kmeans", source=source, k=1)["n"] == rows


def test_a_link_in_a_folder_may_not_lead_out(service, data_root, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    write(outside / "a.parquet")
    write(data_root / "t/a.parquet")
    (data_root / "t/linked").symlink_to(outside)
    assert service("kmeans", source="t", k=1)["n"] == 2
    (data_root / "t/b.parquet").symlink_to(outside / "a.parquet")
    for source in ("t", "t/*.parquet", "t/linked/*"):
        assert service.refusal("kmeans", source=source, k=1).code == "path_outside_root"


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"]
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(service, data_root, log):
    write(data_root / "lake/t/data/a.parquet")
    write(data_root / "lake/plain/a.parquet")
    (data_root / "lake/t" / log).parent.mkdir()
    (data_root / "lake/t" / log).write_text("{}")
    for source in ("lake", "lake/t", "lake/t/data", "lake/t/data/a.parquet", "**/*.parquet"):
        error = service.refusal("kmeans", source=source, k=1)
        assert (error.code, "'lake/t'" in error.detail) == ("not_plain_parquet", True)
    assert service("kmeans", source="lake/plain", k=1)["n"] == 2


WRITERS = {
    "pandas": lambda frame, path, keys: frame.to_pandas().to_parquet(path, partition_cols=keys),
    "polars": lambda frame, path, keys: frame.write_parquet(path, partition_by=keys),
    "duckdb": lambda frame, path, keys: duckdb.from_arrow(frame.to_arrow()).write_parquet(
        str(path), partition_by=keys
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_hives_keys_are_columns(service, data_root, writer):
    columns = {"x": [1.0, 2.0, 3.0, 4.0], "year": [9, 9, 10, 10], "zip": ["01234", "01234", "00501", "01234"]}
    frame = pl.DataFrame(columns | {"the town": ["São/Paulo", None, "a=b", "a=b"]})
    WRITERS[writer](frame, data_root / "t", ["year", "zip", "the town"])
    for source in ("t", "t/year=*", "t/**/*.parquet"):
        route = Route.to_source(service, source)
        back = route.table("kmeans", k=1, features=["x"], include="table")
        assert back.select(frame.columns).sort_by("x").to_pylist() == frame.to_dicts()
    assert route("kmeans", k=1, features=["year"])["centroids"] == [[9.5]]
    assert route.readings()["the town"] == ("nominal", "feature", ["a=b", "São/Paulo"])


def test_a_key_that_was_categorical_is_nominal(service, data_root):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "shop": pd.Categorical([7, 7, 9, 9])})
    frame.to_parquet(data_root / "t", partition_cols=["shop"])
    assert Route.to_source(service, "t").readings()["shop"] == ("nominal", "feature", [7, 9])
    assert list(Route.to_source(service, "t/shop=7").readings()) == ["x"]


def test_a_folder_may_be_in_any_file_system(service, monkeypatch):
    for name in ("year=1/a.parquet", "year=3/a.parquet", "_temporary/a.parquet"):
        with fsspec.open(f"memory://hive/t/{name}", "wb") as file:
            pq.write_table(pa.table({"x": [1.0]}), file)
    monkeypatch.setenv("AGRUPA_DATA_ROOT", "memory://hive")
    assert service("kmeans", source="t", k=1)["centroids"] == [[1, 2]]


@pytest.mark.parametrize(
    ("others", "texts"),
    [
        ([5.0, 1e15], ["5", str(10**15)]),
        (["a7", "007"], ["a7", "007"]),
        (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), [str(2**64 - 1), str(2**64 - 2)]),
        ([Decimal(10**30), Decimal(10**30 + 1)], [str(10**30), str(10**30 + 1)]),
    ],
)
def test_ids_keep_their_digits_when_files_differ_in_their_type(service, data_root, others, texts):
    write(data_root / "0.parquet", id=[LARGE + 1, LARGE + 2], x=[1.0, 2.0])
    write(data_root / "1.parquet", id=others, x=[8, 9])
    route = Route.to_source(service, ".")
    expected = [str(LARGE + 1), str(LARGE + 2), *texts]
    assert list(map(str, route.ids())) == expected
    assert list(map(str, route("hierarchical", k=2)["ids"])) == expected
    back = route.table("kmeans", k=2, include="table")
    assert (list(map(str, back["id"].to_pylist())), back["x"].to_pylist()) == (expected, [1, 2, 8, 9])


def test_files_may_differ_in_units_and_in_kinds_of_number(service, data_root):
    write(
        data_root / "0.parquet", wait=pa.array([1], pa.duration("s")), price=[Decimal("1.25")], n=pa.nulls(1)
    )
    write(data_root / "1.parquet", wait=pa.array([3_000], pa.duration("ms")), price=[0.75], n=[4])
    assert service("kmeans", source=".", k=1, missing="mean")["centroids"] == [[2, 1, 4]]


def test_words_in_one_file_for_numbers_in_another_are_refused(service, data_root):
    write(data_root / "0.parquet", age=[1, 2])
    write(data_root / "1.parquet", age=["old", "old"])
    assert service.refusal("kmeans", source=".", k=1).code == "unlike_files"


def test_a_missing_code_is_no_level(service, data_root, monkeypatch):
    monkeypatch.setattr(column_types, "HEAD_ROWS", 4)
    write(data_root / "0.parquet", colour=["red", "red", "blue", "blue", "refused"])
    readings = Route.to_source(service, ".").readings(missing_values=["refused"])
    assert readings == {"colour": ("nominal", "feature", ["blue", "red"])}


def test_a_distance_matrix_is_not_taken_for_data(service, data_root):
    write(data_root / "d.parquet", name=list("ABC"), A=[0, 2.5, 7], B=[2.5, 0, 5], C=[7, 5, 0.0])
    assert service.refusal("kmeans", source="d.parquet", k=2).code == "distances_as_data"
    assert service("kmedoids", source="d.parquet", k=2, distances="square")["labels"] == [0, 0, 1]
