import json

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agrupa.context import Context, running
from agrupa.prepare import partitioned
from agrupa.settings import Settings
from agrupa.tables.sources import column_types, output, partitions, runners
from benchmarks.generated import GROUPS
from tests.conftest import Service
from tests.support import ARROW, as_table, blobs, response_model

NUMBERS = {"features": ["a", "b", "c"]}
WEIGHTED = NUMBERS | {"weight_column": "group", "missing": "mean"}


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch, root, tmp_path):
    monkeypatch.setenv("AGRUPA_DATA_ROOT", str(root))
    monkeypatch.setenv("AGRUPA_OUTPUT_ROOT", str(tmp_path))
    monkeypatch.setattr(partitions, "BATCH_CELLS", 3_000)
    monkeypatch.setattr(runners.LocalRunner, "KEPT_BYTES", 150_000)
    monkeypatch.setattr(column_types, "HEAD_ROWS", 500)
    with running(Context(Settings())):
        yield


@pytest.mark.parametrize("source", ["whole.parquet", "split/*.parquet"])
@pytest.mark.parametrize(
    ("endpoint", "options"),
    [
        (
            "kmeans",
            NUMBERS
            | {"init_rows": [1, 2, 3, 4], "missing": "drop", "scale": "zscore", "include": ["profiles"]},
        ),
        ("kmeans", NUMBERS | {"init_rows": [1, 2, 3], "missing": "mean", "scale": "robust", "max_iter": 3}),
        (
            "kmeans",
            NUMBERS | {"init_rows": [1, 2, 3], "missing": "mean", "metric": "mahalanobis", "tol": 0.001},
        ),
        ("kmeans", {"features": ["b", "c"], "init_rows": [1, 2, 3], "missing": "drop", "metric": "cosine"}),
        ("kmeans", WEIGHTED | {"init_rows": [1, 2, 3], "scale": "robust", "include": ["profiles"]}),
        ("anova", WEIGHTED | {"label_column": "colour"}),
        ("kmeans", {"features": ["c"], "init": [[0], [900], [1000]], "quality": ["silhouette"]}),
        ("kmeans", {"init_rows": [1, 2, 3], "missing": "drop", "scale": "range", "encode": "onehot"}),
        ("anova", {"label_column": "group", "missing": "mean", "scale": "zscore"}),
        ("anova", {"label_column": "colour", "missing": "drop"}),
        ("validate", NUMBERS | {"label_column": "group", "missing": "drop"}),
        ("validate", {"label_column": "group"}),
        ("hierarchical", NUMBERS | {"missing": "drop", "k": 3}),
    ],
)
def test_results_equal_those_in_memory(service, in_memory, assert_alike, source, endpoint, options):
    answer = service(endpoint, source=source, **options)
    response_model(endpoint).model_validate(answer, extra="forbid")
    assert_alike(answer, in_memory(endpoint, **options))


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_labels_stream_back_or_are_written(service, in_memory, table, tmp_path, missing):
    options = NUMBERS | {"init_rows": [1, 2, 3], "missing": missing}
    expected = in_memory("kmeans", **options)
    streamed = pa.ipc.open_stream(
        service.raw("kmeans", service.body(source="split", **options), accept=ARROW)
    ).read_all()
    assert (streamed["id"], streamed["cluster"].to_pylist()) == (table["id"], expected["labels"])
    assert json.loads(streamed.schema.metadata[b"agrupa"])["sizes"] == expected["sizes"]

    request = {"source": "split", "model": expected["model"], "destination": "out/labels.parquet"}
    assert service("assign", **request)["sizes"] == expected["sizes"]
    assert pq.read_table(tmp_path / "out/labels.parquet")["cluster"].to_pylist() == expected["labels"]
    assert service.refusal("assign", **request).code == "destination_exists"


def test_a_failed_or_overtaken_write_changes_nothing(tmp_path):
    def batches(then):
        yield pa.record_batch({"cluster": [0]})
        then()

    with pytest.raises(ZeroDivisionError):
        output.write_parquet("new/labels.parquet", batches(lambda: 1 / 0))
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(Exception, match="exists already"):
        output.write_parquet(
            "labels.parquet", batches(lambda: (tmp_path / "labels.parquet").write_text("mine"))
        )
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_auto_k_and_a_far_group_that_the_sample_misses(service, root):
    rows, labels = blobs(400_000, 2, 3, spread=20)
    pq.write_table(pa.table({"x": rows[:, 0], "y": rows[:, 1], "g": labels}), root / "three.parquet")
    answer = service("kmeans", source="three.parquet", features=["x", "y"], k="auto")
    assert (answer["k"], answer["labels"], "sampled" in service.warnings(answer)) == (3, None, True)
    means = [
        service("validate", source="three.parquet", label_column="g", seed=seed)["silhouette"]
        for seed in (0, 1)
    ]
    assert 0 < abs(means[0]["mean"] - means[1]["mean"]) < 6 * means[0]["standard_error"] < 0.02
    rows[777:779] += 1e5
    pq.write_table(pa.table({"x": rows[:, 0], "y": rows[:, 1]}), root / "far.parquet")
    assert sorted(service("kmeans", source="far.parquet", k=4)["sizes"]) == sorted(
        [2, *np.bincount(np.delete(labels, [777, 778]))]
    )


@pytest.mark.parametrize(
    "path",
    [
        "../x.parquet",
        "a/../../x",
        "/etc/*",
        "file:///x",
        "s3://b/x",
        "zip::x",
        "~/x",
        "out/x.parquet",
        "o*/x.parquet",
    ],
)
def test_paths_stay_inside_their_roots(service, table, root, tmp_path_factory, tmp_path, path):
    outside = tmp_path_factory.mktemp("outside")
    pq.write_table(table, outside / "x.parquet")
    for link in (root / "out", tmp_path / "out", tmp_path / "o*"):
        link.unlink(missing_ok=True)
        link.symlink_to(outside)
    assert service.refusal("kmeans", source=path, k=2).code in (
        "path_outside_root",
        *["no_such_source"] * path.startswith("o*"),
    )
    assert service.refusal("kmeans", source="split", k=2, destination=path).code == "path_outside_root"


def test_sources_are_off_by_default(service, monkeypatch):
    monkeypatch.delenv("AGRUPA_DATA_ROOT")
    assert "AGRUPA_DATA_ROOT" in service.refusal("kmeans", source="split", k=2).detail


def test_the_root_may_be_an_fsspec_location(service, monkeypatch, table):
    with fsspec.open("memory://lake/t/0.parquet", "wb") as file:
        pq.write_table(table, file)
    monkeypatch.setenv("AGRUPA_DATA_ROOT", "memory://lake")
    assert service("kmeans", source="t/*.parquet", features=["c"], k=2)["n"] == 6_000


@pytest.mark.parametrize("fault", ["cut off", "garbled", "other columns", "other type", "gap"])
def test_a_bad_file_is_named(service, root, fault):
    (folder := root / fault).mkdir()
    good = {"x": np.arange(5_000.0), "y": np.ones(5_000)}
    changed = {
        "other columns": {"z": good["x"]},
        "other type": {"y": ["a"] * 5_000},
        "gap": {"y": [1.0] * 4_999 + [None]},
    }
    pq.write_table(pa.table(good), folder / "a.parquet")
    pq.write_table(pa.table(good | changed.get(fault, {})), bad := folder / "b.parquet")
    if fault not in changed:
        data = bad.read_bytes()
        bad.write_bytes(data[:-20] if fault == "cut off" else data[:4] + b"\xff" * 200 + data[204:])
    error = service.refusal("kmeans", source=fault, k=2)
    assert f"'{fault}/b.parquet'" in error.detail
    assert error.errors[0]["row"] == (9_999 if fault == "gap" else None)


def streamed(service, endpoint, **request):
    return pa.ipc.open_stream(service.raw(endpoint, service.body(**request), accept=ARROW)).read_all()


def write_in_parts(table, folder, parts):
    folder.mkdir()
    for part, rows in enumerate(np.array_split(np.arange(len(table)), parts)):
        pq.write_table(table.take(rows), folder / f"{part}.parquet")


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_a_mixed_table_gives_the_same_clusters_as_when_it_is_sent(service, root, rng, missing):
    columns, _ = GROUPS["with coin flips"](rng, 4_000, 3, 3)
    columns["x0"] = np.where(rng.random(4_000) < 0.05, np.nan, columns["x0"])
    write_in_parts(pa.table(columns), root / f"mixed-{missing}", 5)
    options = {"k": "auto", "encode": "onehot", "scale": "zscore", "missing": missing}
    sent = service("kmeans", data=columns, **options)
    found = streamed(service, "kmeans", source=f"mixed-{missing}", **options)
    answer = json.loads(found.schema.metadata[b"agrupa"])
    assert "columns_set_aside" in service.warnings(sent)
    assert (answer["k"], answer["columns"], answer["warnings"]) == (3, sent["columns"], sent["warnings"])
    assert found["cluster"].to_pylist() == sent["labels"]


def test_a_search_that_starts_on_a_sample_ends_where_the_one_in_memory_does(service, root, monkeypatch):
    monkeypatch.setattr(partitioned, "SAMPLE_ROWS", 1_000)
    rows, _ = blobs(5_000, 3, 4, spread=6)
    write_in_parts(as_table(rows), root / "sampled", 3)
    found = streamed(service, "kmeans", source="sampled", k=4)
    assert found["cluster"].to_pylist() == service("kmeans", data=rows, k=4)["labels"]


def test_empty_rows_keep_their_place_and_other_gaps_are_refused(service, root):
    columns = {
        "name": ["p", None, "q", None, "r", "s"],
        "a": [1, None, 2, None, 8, 9],
        "b": [1, None, 1, None, 9, 9],
        "note": [5, None, 5, None, 5, 5],
    }
    write_in_parts(pa.table(columns), root / "empty rows", 6)
    found = streamed(service, "kmeans", source="empty rows", features=["a", "b"], k=2)
    assert found.to_pydict() == {"id": columns["name"], "cluster": [0, None, 0, None, 1, 1]}
    (warning,) = json.loads(found.schema.metadata[b"agrupa"])["warnings"]
    assert warning["message"] == "2 of 6 rows were dropped for being empty: row 1, row 3."

    columns["note"][3] = 5
    write_in_parts(pa.table(columns), root / "not empty", 2)
    error = service.refusal("kmeans", source="not empty", features=["a", "b"], k=2)
    assert (error.code, error.errors[0]["row"], "row 3" in error.detail) == ("missing_value", 3, True)


def test_the_table_comes_back_with_its_clusters(service, in_memory, table, tmp_path):
    options = NUMBERS | {"init_rows": [1, 2, 3], "missing": "drop"}
    expected = table.append_column("cluster", [in_memory("kmeans", **options)["labels"]])
    assert streamed(service, "kmeans", source="split", include=["table"], **options) == expected
    service("kmeans", source="split", include=["table"], destination="whole.parquet", **options)
    assert pq.read_table(tmp_path / "whole.parquet") == expected


def test_each_batch_gives_its_memory_back(root, monkeypatch):
    monkeypatch.setattr(partitions, "BATCH_CELLS", 2**20)
    service = Service(budget=400 * 2**20)
    rows, _ = blobs(2_000_000, 4, 3)
    model = service("kmeans", data=rows[:500], k=3, scale="zscore")["model"]
    peaks = []
    for count in (1_000_000, 2_000_000):
        write_in_parts(as_table(rows[:count]), root / f"long-{count}", count // 250_000)
        assert len(streamed(service, "assign", source=f"long-{count}", model=model)) == count
        peaks.append(service.job.peak)
    assert max(peaks) < 200 * 2**20
