"""The exported query is run, and must give /assign's labels."""

import json

import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from sklearn.datasets import load_iris, load_wine

import agrupa
from agrupa.cli import main

TABLE = 'o\'clock "rows"'
NUMBERS = ["spend", "visits", 'it\'s "odd"']
MIXED = [*NUMBERS, "time", "rating", "member", "zone"]
RATING = {"name": "rating", "type": "ordinal", "levels": ["low", "mid", "high"]}
ZONE = {"name": "zone", "type": "nominal"}
TIMES = ["o'clock", "São Paulo", "back\\slash; --", "100%"]


def customers(seed, gaps=0.0, count=200):
    """Whole numbers and few levels, so that many rows tie between two medoids."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=count)
    columns = {
        "spend": np.exp(rng.normal(group, 0.6)).round(2) + 0.5,
        "visits": rng.poisson(2 + 2 * group),
        NUMBERS[2]: rng.integers(1, 6, count),
        "time": np.array(TIMES)[(group + rng.integers(2, size=count))],
        "rating": np.array(RATING["levels"])[(group + (rng.random(count) < 0.3)) % 3],
        "member": rng.random(count) < 0.2 + 0.3 * group,
        "zone": 10 * rng.integers(1, 4, count),
    }
    arrays = {name: pa.array(values, mask=rng.random(count) < gaps) for name, values in columns.items()}
    return pa.table({"id": np.arange(count)} | arrays)


def check(service, database, model, table, **options):
    """Returns the query's rows."""
    expected = service("assign", data=table.to_pydict(), model=model, **options)["labels"]
    name = '"' + TABLE.replace('"', '""') + '"'
    sql = service("export", model=model, dialect=database.dialect, table=name, **options)["sql"]
    database.load(table, TABLE)
    rows = sorted(database.rows(sql), key=lambda row: row["id"])
    assert [row["cluster"] for row in rows] == expected
    assert len(set(expected) - {None}) > 1
    assert list(rows[0])[: table.num_columns + 1] == [*table.column_names, "cluster"]
    return rows


def fitted(service, path, table, **options):
    return service(path, data=table.to_pydict(), **{"k": 3, "quality": []} | options)["model"]


@pytest.mark.parametrize(
    "metric",
    [
        "euclidean",
        "sqeuclidean",
        "mean_euclidean",
        "mahalanobis",
        "manhattan",
        "chebyshev",
        "canberra",
        "correlation",
        "spearman",
        "cosine",
        "braycurtis",
        "hamming",
        "gower",
    ],
)
@pytest.mark.parametrize("features", [NUMBERS, [*NUMBERS[1:], "zone"]])
def test_medoids_under_every_numeric_measure(service, database, metric, features):
    scale = "none" if metric == "braycurtis" else "zscore"
    columns = [{"name": "visits", "weight": 1 if metric == "mahalanobis" else 2}]
    model = fitted(
        service, "kmedoids", customers(1), metric=metric, features=features, scale=scale, columns=columns
    )
    check(service, database, model, customers(2))


@pytest.mark.parametrize(
    "metric",
    ["simple_matching", "russell_rao", "jaccard", "dice", "rogers_tanimoto", "sokal_sneath", "ochiai"],
)
def test_binary_measures(service, database, metric):
    columns = [RATING, ZONE, {"name": "member", "weight": 0.3}]
    model = fitted(service, "kmedoids", customers(1), metric=metric, features=MIXED[3:], columns=columns, k=4)
    check(service, database, model, customers(2))


CODED = {"features": MIXED, "columns": [RATING, ZONE], "encode": "onehot", "scale": "zscore"}
PLAIN = {"features": NUMBERS, "scale": "zscore"}
FITS = {
    "log": ("kmeans", PLAIN | {"transform": "log", "missing": "drop"}),
    "rank": ("kmeans", PLAIN | {"transform": "rank", "missing": "mean"}),
    "power": ("kmeans", PLAIN | {"transform": "auto", "missing": "zero", "scale": "robust"}),
    "codes": ("kmeans", CODED | {"missing_values": [3, "100%"], "missing": "mean"}),
    "dummy": ("kmeans", CODED | {"encode": "dummy", "missing": "drop", "scale": "range"}),
    "components": ("kmeans", CODED | {"components": 3, "missing": "mean"}),
    "cosine": ("kmeans", CODED | {"metric": "cosine", "missing": "mean"}),
    "minkowski": ("kmedoids", PLAIN | {"metric": "minkowski", "p": 3, "missing": "mean"}),
    "weight matrix": (
        "kmeans",
        PLAIN | {"metric": "weighted_euclidean", "weight_matrix": np.eye(3) + 0.4, "missing": "mean"},
    ),
    "gower": ("kmedoids", {"columns": [RATING, ZONE, {"name": "member", "type": "asymmetric"}]}),
    "hamming": ("kmedoids", {"metric": "hamming", "features": MIXED[1:], "missing": "mean"}),
    "ward": ("hierarchical", PLAIN | {"missing": "mean"}),
    "average": ("hierarchical", {"columns": [RATING]}),
    "latent classes": ("mixture", {"features": MIXED[3:], "columns": [RATING, ZONE]}),
    "analyze": ("analyze", {}),
    "analyze by k-means": ("analyze", {"method": "kmeans"}),
    "analyze on components": ("analyze", {"components": 2, "features": NUMBERS}),
    **{
        f"{covariance} {name}": ("mixture", options | {"covariance": covariance})
        for covariance in ("spherical", "diagonal", "tied", "full")
        for name, options in {
            "numbers": PLAIN,
            "mixed": {"columns": [RATING, ZONE]},
            "filled": {"missing": "mean"},
        }.items()
    },
}


@pytest.mark.parametrize(("path", "options"), FITS.values(), ids=FITS)
def test_through_transforms_coding_gaps_and_unseen_levels(service, database, path, options):
    model = fitted(service, path, customers(1, gaps=0.03), **options)
    table = customers(2, gaps=0.1)
    times = table["time"].to_pylist()
    times[:6] = ["never seen", " SÃO PAULO ", "O'Clock", "NA", "", "são paulo"]
    check(service, database, model, table.set_column(4, "time", pa.array(times)))


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("options", [{}, {"method": "mixture"}])
def test_real_tables_with_gaps(service, database, rng, load, options):
    rows = load().data

    def table(gaps):
        columns = {f"x {j}": pa.array(own, mask=rng.random(len(own)) < gaps) for j, own in enumerate(rows.T)}
        return pa.table({"id": np.arange(len(rows))} | columns)

    check(service, database, fitted(service, "analyze", table(0), **options), table(0.2))


def test_places_and_lists(service, database, rng):
    places = pa.table({"id": range(99), "lat": rng.uniform(-80, 80, 99), "lon": rng.uniform(-180, 180, 99)})
    check(service, database, fitted(service, "kmedoids", places, metric="haversine"), places)
    lists = pa.table({"id": range(99), "vector": rng.normal(size=(99, 4)).tolist()})
    model = fitted(service, "kmeans", lists, metric="cosine")
    if database.dialect == "sqlite":
        assert service.refusal("export", model=model, dialect="sqlite").code == "not_exportable"
    else:
        check(service, database, model, lists)


def test_names_stay_text_and_numbers_are_kept(service, database):
    names = ["o'clock", "'); DROP TABLE x; --", None]
    model = fitted(service, "kmeans", customers(1), **PLAIN, names=names) | {"clusters": [0, 2, 7]}
    rows = check(service, database, model, customers(2))
    assert {row["cluster"]: row["cluster_name"] for row in rows} == dict(zip([0, 2, 7], names, strict=True))


def test_rows_that_assign_refuses_get_null(service, database):
    model = fitted(service, "kmeans", customers(1), **CODED, transform="log")
    table = customers(2, count=5).to_pydict()
    table["spend"][:3] = [-1, None, float("nan")]
    table["rating"][3] = "unheard of"
    database.load(pa.table(table), "data")
    rows = database.rows(service("export", model=model, dialect=database.dialect)["sql"] + " ORDER BY id")
    assert [row["cluster"] is None for row in rows] == [True] * 4 + [False]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_csv_file_that_sqlite_imported_as_text(service, database):
    table = customers(2, gaps=0.1)
    texts = {name: table[name].cast(pa.string()).fill_null("") for name in MIXED}
    model = fitted(service, "kmeans", customers(1), **CODED, missing="mean")
    check(service, database, model, pa.table({"id": table["id"]} | texts))


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark"])
def test_other_dialects_are_one_query_that_means_the_same(service, dialect):
    model = fitted(service, "mixture", customers(1, gaps=0.03), columns=[RATING], names=TIMES[:3])
    sql = service("export", model=model, dialect=dialect, table="sales.customers")["sql"]
    (query,) = sqlglot.parse(sql, dialect)
    assert set(TIMES) <= {own.name for own in query.find_all(sqlglot.exp.Literal)} | {"100%"}
    assert ("sales", "customers") in {(own.db, own.name) for own in query.find_all(sqlglot.exp.Table)}


@pytest.mark.parametrize(
    ("path", "options"), [("density", {}), ("hierarchical", {"linkage": "single", "k": 2})]
)
def test_shapes_are_refused_with_an_offer_of_rules(service, path, options):
    model = service(path, data=load_iris().data, **options)["model"]
    error = service.refusal("export", model=model)
    assert (error.code, "rules" in error.detail) == ("not_exportable", True)


def test_a_model_too_large_for_one_query_is_refused(service, rng):
    model = service("mixture", data=rng.normal(size=(400, 70)), k=2, covariance="full", n_init=1)["model"]
    assert service.refusal("export", model=model).code == "not_exportable"
    assert service("export", model=model, missing="mean")["sql"]


@pytest.mark.parametrize("table", ["a..b", "a.b.c.d", '"open'])
def test_a_table_name_that_is_none_is_refused(service, table):
    model = fitted(service, "kmeans", customers(1), **PLAIN)
    assert service.refusal("export", model=model, table=table).errors[0]["option"] == "table"


def test_from_the_command_line_and_python(service, tmp_path):
    model = fitted(service, "kmeans", customers(1), **PLAIN)
    (tmp_path / "model.json").write_text(json.dumps(model))
    output = tmp_path / "segments.sql"
    assert (
        main(
            ["export", str(tmp_path / "model.json"), "--dialect", "duckdb", "--table", "t", "-o", str(output)]
        )
        == 0
    )
    assert output.read_text().strip() == agrupa.run("export", model=model, dialect="duckdb", table="t").sql
