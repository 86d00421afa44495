"""`previous` and `names`."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine

from agrupa.schemas.media import CSV
from tests.support import ROOT, as_table, blobs

WINE = load_wine(as_frame=True).data
CUSTOMERS = pd.read_csv(ROOT / "examples/customers.csv")
FITS = [
    ("kmeans", {"k": 5, "scale": "zscore"}),
    ("kmeans", {"k": 4, "scale": "range", "transform": "log", "components": 4}),
    ("kmeans", {"k": 4, "metric": "cosine"}),
    (
        "kmeans",
        {"k": 3, "metric": "weighted_euclidean", "weight_matrix": np.eye(13) + 0.5, "scale": "robust"},
    ),
    ("kmedoids", {"k": 5, "metric": "minkowski", "p": 3, "scale": "zscore"}),
    ("mixture", {"k": 4, "covariance": "diagonal"}),
    ("hierarchical", {"k": 3, "linkage": "complete", "scale": "zscore"}),
    ("hierarchical", {"k": 3, "linkage": "genie", "gini": 0.2, "scale": "zscore"}),
    ("density", {"min_cluster_size": 6, "scale": "zscore"}),
    ("analyze", {}),
    ("analyze", {"k": 5}),
    ("analyze", {"k": 4, "method": "kmedoids", "metric": "manhattan"}),
]


def sent(frame):
    return json.loads(frame.to_json(orient="split", index=False, double_precision=15))


@pytest.mark.parametrize(("path", "options"), FITS)
def test_sorting_the_rows_changes_no_number_and_no_option(service, path, options):
    first = service(path, data=sent(WINE), **options)
    model = first["model"] | {"names": [f"segment {own}" for own in range(first["k"])]}
    order = WINE["hue"].argsort().to_numpy()
    again = service(path, data=sent(WINE.iloc[order]), previous=model)
    kept = np.mean(np.array(first["labels"])[order] == again["labels"])
    assert kept > (0.95 if path in ("analyze", "density") else 0.999)
    assert (again["names"], again["model"]["names"]) == (model["names"], model["names"])
    for field in ("method", "metric", "p", "options", "missing"):
        assert again["model"][field] == model[field]
    assert [again["changes"][kind] for kind in ("new", "split", "gone")] == [[], [], []]
    if path == "kmeans":
        assert_allclose(again["centroids"], first["centroids"])
        assert again["wcss_by_cluster"] == pytest.approx(first["wcss_by_cluster"])
        assert again["changes"]["table"] == np.diag(first["sizes"]).tolist()
    if path == "kmedoids":
        assert order[again["medoids"]].tolist() == first["medoids"]
    if path == "mixture":
        assert_allclose(again["means"], first["means"], 1e-2)


@pytest.mark.parametrize("path", ["analyze", "kmedoids", "mixture"])
def test_next_months_mixed_table_keeps_most_rows_in_place(service, path):
    first = service(path, data=sent(CUSTOMERS[:200]), k=5)
    later = CUSTOMERS[60:][::-1]
    again = service(path, data=sent(later), previous=first["model"])
    before = service("assign", data=sent(later), model=first["model"])["labels"]
    changes = again["changes"]
    assert changes["previous_labels"] == before
    assert changes["moved"] == np.count_nonzero(np.array(before) != again["labels"]) < 0.2 * len(later)
    assert changes["table"] == pd.crosstab(np.array(before), np.array(again["labels"])).to_numpy().tolist()
    assert service("assign", data=sent(later), model=again["model"])["labels"] == again["labels"]


@pytest.mark.parametrize("path", ["kmeans", "kmedoids", "mixture", "hierarchical", "analyze"])
class TestOtherClusters:
    rows, groups = blobs(400, 3, 4, spread=12)

    def first(self, service, path):
        answer = service(path, data=self.rows, k=4, names=list("abcd"))
        return answer["model"], np.array(answer["labels"])

    def test_a_cluster_that_has_gone_leaves_its_number_unused(self, service, path):
        model, labels = self.first(service, path)
        rows = self.rows[labels != 1][::-1]
        again = service(path, data=rows, previous=model, k=3, include=["profiles", "rules"])
        assert again["labels"] == labels[labels != 1][::-1].tolist()
        assert (again["clusters"], again["names"], again["changes"]["gone"]) == ([0, 2, 3], list("acd"), [1])
        for entries in (again["profiles"], again["rules"]["by_cluster"]):
            assert [(own["cluster"], own["name"]) for own in entries] == [(0, "a"), (2, "c"), (3, "d")]
        assert service("assign", data=rows, model=again["model"])["labels"] == again["labels"]
        assert service(path, data=rows, previous=again["model"])["labels"] == again["labels"]

    def test_a_large_new_group_takes_no_old_number(self, service, path, rng):
        model, labels = self.first(service, path)
        again = service(path, data=np.vstack([rng.normal(70, size=(200, 3)), self.rows]), previous=model, k=5)
        assert again["labels"] == [4] * 200 + labels.tolist()
        assert (again["changes"]["new"], again["changes"]["split"]) == ([4], [])
        assert again["names"] == [*"abcd", None]

    def test_one_more_cluster_splits_one(self, service, path):
        model, labels = self.first(service, path)
        again = service(path, data=self.rows[::-1], previous=model, k=5)
        (parent,) = again["changes"]["split"]
        now = np.array(again["labels"])[::-1]
        assert (np.where(now == 4, parent, now) == labels).all()


def test_another_scaling_method_or_unit_keeps_the_numbers(service):
    first = service("kmeans", data=sent(WINE), k=3, scale="zscore")
    cents = WINE.assign(proline=100 * WINE["proline"], alcohol=WINE["alcohol"] / 100)
    for path, frame, options in (
        ("kmeans", WINE, {"scale": "range"}),
        ("mixture", WINE, {}),
        ("kmeans", WINE.drop(columns="ash"), {"features": list(WINE.columns.drop("ash"))}),
        ("kmeans", cents, {}),
    ):
        again = service(path, data=sent(frame[::-1]), previous=first["model"], **options)
        assert np.mean(np.array(again["labels"][::-1]) == first["labels"]) > 0.9
        assert ("units_changed" in service.warnings(again)) == (frame is cents)


@pytest.mark.parametrize("scale", ["none", "zscore", "range", "robust"])
def test_a_model_that_does_not_say_its_scale(service, scale):
    first = service("kmeans", data=sent(WINE), k=3, scale=scale)
    bare = {
        name: value for name, value in first["model"].items() if name not in ("options", "baseline", "names")
    }
    again = service("kmeans", data=sent(WINE), previous=bare | {"version": 1})
    assert (again["labels"], again["model"]["options"]["scale"]) == (first["labels"], scale)


def test_weights_vectors_and_bare_rows_are_taken_over(service, rng):
    data = {"v": (rng.normal(size=(60, 3)) * [1, 5, 20]).tolist(), "x": rng.random(60), "w": rng.random(60)}
    first = service("analyze", data=data, k=3, weight_column="w", method="kmeans")
    assert service("analyze", data=data, previous=first["model"])["labels"] == first["labels"]
    rows = load_iris().data
    first = service("kmeans", data=rows, k=3, columns=list("abcd"), features=["c", "a"])
    assert service("kmeans", data=rows, previous=first["model"])["labels"] == first["labels"]


def test_names_are_repeated_and_can_be_edited(service):
    rows = [[1], [2], [None], [9]]
    body = service.body(data=rows, k=2, names=["=low", "São"], missing="drop")
    table = pd.read_csv(io.BytesIO(service.raw("kmeans", body, accept=CSV)), keep_default_na=False)
    assert table["cluster_name"].tolist() == ["'=low", "'=low", "", "São"]
    model = service("kmeans", data=rows, k=2, missing="drop")["model"]
    model["names"] = ["a", "b"]
    assert service("assign", data=rows, model=model)["names"] == ["a", "b"]
    assert service.refusal("assign", data=rows, model=model | {"names": ["a"]}).errors[0]["option"] == "model"
    assert service.refusal("kmeans", data=rows, k=2, names=["a"]).errors[0]["option"] == "names"


def test_faults_name_previous(service):
    model = service("kmeans", data={"a": [1, 2, 9]}, k=2)["model"]
    for options in (
        {"data": {"b": [1, 2, 9]}, "features": ["b"], "previous": model},
        {"distances": [1, 2, 3], "previous": model},
        {"data": {"a": [1, 2, 9]}, "previous": model | {"labels": [0, 0]}},
    ):
        assert service.refusal("kmedoids", **options).errors[0]["option"] == "previous"


@pytest.mark.parametrize("path", ["kmeans", "mixture"])
def test_a_source_is_refitted_and_watched_like_a_table(service, tmp_path, monkeypatch, path):
    rows, _ = blobs(60_000, 3, 4, spread=30)
    model = service(path, data=rows[:500], k=4, names=list("abcd"))["model"]
    for part, own in enumerate(np.array_split(rows[::-1], 3)):
        pq.write_table(as_table(own), tmp_path / f"{part}.parquet")
    monkeypatch.setenv("AGRUPA_DATA_ROOT", str(tmp_path))
    options = {"previous": model, "include": ["rules"], "quality": []}
    whole = service(path, data=rows[::-1], **options)
    parts = service(path, source=".", **options)
    assert parts["changes"] == whole["changes"] | {"previous_labels": None}
    assert parts["rules"] == whole["rules"]
    assert parts["model"]["baseline"]["counts"] == whole["model"]["baseline"]["counts"]
    table = pd.read_csv(io.BytesIO(service.raw(path, service.body(source=".", **options), accept=CSV)))
    assert table["cluster"].tolist() == whole["labels"]
    assert table["previous_cluster"].tolist() == whole["changes"]["previous_labels"]
    assert table["cluster_name"].tolist() == ["abcd"[own] for own in whole["labels"]]
    scored = service("assign", data=rows[::-1], model=model)
    assert service("assign", source=".", model=model)["drift"] == scored["drift"]
    table = pd.read_csv(io.BytesIO(service.raw("assign", service.body(source=".", model=model), accept=CSV)))
    assert table["unusual"].tolist() == scored["unusual"]
