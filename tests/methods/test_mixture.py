import copy
import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from agrupa.methods.mixture import Mixture
from agrupa.prepare import partitioned
from agrupa.tables.sources import partitions
from tests.support import as_table, blobs

KINDS = {"spherical": "spherical", "diagonal": "diag", "tied": "tied", "full": "full"}
# R's Mclust(x, 3, model)$loglik, for VII, VVI, EEE and VVV.
MCLUST = {
    load_iris: [-384.3168036, -307.1808329, -256.3547426, -180.1858387],
    load_wine: [-11183.63354, -3294.270337, -3171.229396, -2788.429858],
}


def with_nulls(rows):
    return np.where(np.isnan(rows), None, rows).tolist()


def mixed_table(rng, count=300):
    labels = rng.integers(3, size=count)
    rows = rng.normal(size=(count, 2)) + 6 * labels[:, None]
    rows[rng.random(count) < 0.1, 0] = np.nan
    colours = np.where(rng.random(count) < 0.8, labels, rng.integers(3, size=count))
    colours = np.where(rng.random(count) < 0.1, None, np.array(["blue", "green", "red"])[colours])
    return {"x": with_nulls(rows[:, 0]), "y": rows[:, 1].tolist(), "colour": colours.tolist()}, labels


@pytest.mark.parametrize("covariance", KINDS)
def test_the_fit_is_scikit_learns(service, covariance):
    rows, _ = blobs(500, 5, 3, spread=2.5)
    peer = GaussianMixture(3, covariance_type=KINDS[covariance], tol=1e-12, reg_covar=0, random_state=0)
    labels = peer.fit_predict(rows)
    answer = service("mixture", data=rows, k=3, covariance=covariance, tol=1e-12, include=["probabilities"])
    order = list(dict.fromkeys(labels))
    assert answer["labels"] == np.argsort(order)[labels].tolist()
    assert_allclose([answer["log_likelihood"], answer["bic"]], [500 * peer.score(rows), peer.bic(rows)], 1e-9)
    assert_allclose(answer["probabilities"], peer.predict_proba(rows)[:, order], atol=1e-4)
    assert_allclose(answer["means"], peer.means_[order], atol=1e-4)
    assert_allclose(answer["shares"], peer.weights_[order], atol=1e-4)


@pytest.mark.parametrize("load", MCLUST)
def test_the_likelihood_is_at_least_mclusts(service, load):
    for covariance, expected in zip(KINDS, MCLUST[load], strict=True):
        answer = service("mixture", data=load().data, k=3, covariance=covariance)
        # EM stops a little short of its limit.
        assert answer["log_likelihood"] > expected - 1e-3
        assert "collapsed_cluster" not in service.warnings(answer)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_gaps_are_integrated_out_at_a_maximum(service, rng, covariance):
    rows = blobs(120, 4, 2)[0] @ rng.normal(size=(4, 4))
    rows[:, 1:][rng.random((120, 3)) < 0.3] = np.nan
    answer = service("mixture", data=with_nulls(rows), k=2, covariance=covariance, tol=1e-12)
    stored = answer["model"]["mixture"]
    roots = [np.array(root) if covariance == "full" else np.diag(np.ravel(root)) for root in stored["roots"]]
    covariances = np.array([np.linalg.inv(root.T @ root) for root in roots])

    def likelihood(means, covariances):
        terms = np.zeros((120, 2))
        for pattern in np.unique(np.isnan(rows), axis=0):
            own, known = (np.isnan(rows) == pattern).all(axis=1), ~pattern
            for c in range(2):
                normal = multivariate_normal(means[c][known], covariances[c][np.ix_(known, known)])
                terms[own, c] = normal.logpdf(rows[own][:, known])
        return logsumexp(terms + np.log(stored["shares"]), axis=1).sum()

    means = np.array(stored["means"])
    best = likelihood(means, covariances)
    assert answer["log_likelihood"] == pytest.approx(best, rel=1e-10)
    for step in (-1e-3, 1e-3):
        assert likelihood(means + step, covariances) < best
        assert likelihood(means, covariances * (1 + step)) < best


def test_a_mixed_tables_likelihood_is_in_its_own_units(service, rng):
    table, labels = mixed_table(rng)
    answer = service("mixture", data=table, k=3, covariance="diagonal")
    model = answer["model"]
    spreads = [column["spread"] for column in model["columns"][:2]]
    sds = spreads / np.array(model["mixture"]["roots"])[np.argsort(model["mixture"]["labels"]), :, 0]
    rows = np.array([table["x"], table["y"]], float).T[:, None]
    terms = np.nansum(-(((rows - answer["means"]) / sds) ** 2) / 2 - np.log(sds * np.sqrt(2 * np.pi)), axis=2)
    (colour,) = answer["categories"]
    for level, probabilities in zip(colour["levels"], np.transpose(colour["probabilities"]), strict=True):
        terms[np.array(table["colour"]) == level] += np.log(probabilities)
    assert answer["log_likelihood"] == pytest.approx(
        logsumexp(terms + np.log(answer["shares"]), axis=1).sum()
    )
    assert answer["parameters"] == 2 + 3 * (2 + 2 + 2)
    assert adjusted_rand_score(labels, answer["labels"]) > 0.9


def test_latent_classes_are_found_and_counted(service, rng):
    labels = rng.integers(3, size=400)
    codes = np.where(rng.random((400, 6)) < 0.75, labels[:, None], rng.integers(3, size=(400, 6)))
    answer = service("mixture", data=np.array(list("abc"))[codes], k="auto")
    assert (answer["k"], answer["selection"]["k"], answer["covariance"]) == (3, 3, None)
    assert answer["bic"] == min(criterion["bic"] for criterion in answer["criteria"])
    assert adjusted_rand_score(labels, answer["labels"]) > 0.9


def test_weights_are_repeats_but_do_not_inflate_bic(service, rng):
    rows, _ = blobs(200, 3, 2, spread=2)
    weights = rng.integers(4, size=200)
    options = {"k": 2, "covariance": "full", "tol": 1e-12}
    weighted = service("mixture", data=rows, weights=weights, **options)
    repeated = service("mixture", data=rows.repeat(weights, axis=0), **options)
    assert_allclose(sorted(weighted["means"]), sorted(repeated["means"]), atol=1e-5)
    assert weighted["log_likelihood"] == pytest.approx(repeated["log_likelihood"])
    assert service("mixture", data=rows, weights=1000 * weights, **options)["bic"] == pytest.approx(
        weighted["bic"]
    )


SPIKES = {
    "duplicates": lambda rows: np.vstack([rows, rows[:1].repeat(6, axis=0)]),
    "whole numbers": np.rint,
    "constant": lambda rows: np.column_stack([rows, np.full(len(rows), 7)]),
    "collinear": lambda rows: np.column_stack([rows, rows.sum(axis=1)]),
    "wide": lambda rows: rows.reshape(20, -1),
}


@pytest.mark.parametrize("kind", SPIKES)
def test_no_spike_wins(service, rng, kind):
    answer = service("mixture", data=SPIKES[kind](rng.normal(size=(200, 3))), k="auto", k_range=[1, 4])
    assert (answer["k"], answer["selection"]["structure"]) == (1, "none")


@pytest.mark.parametrize(
    "data", [[5], [5, 5, 5], [1, 2], [[1, None], [None, 2], [3, 4], [5, 7]], list("aabb")]
)
def test_tiny_tables_get_an_answer(service, data):
    assert len(service("mixture", data=data, k="auto")["labels"]) == len(data)


def test_a_cluster_that_wins_no_row_breaks_nothing(service, rng):
    data = np.array(list("abc"))[rng.integers(3, size=60)]
    include = ["profiles", "stability"]
    answer = service(
        "mixture", data=data, k=3, n_init=1, max_iter=1, weights=[1e-9, *[1] * 59], include=include
    )
    assert sum(answer["sizes"]) == 60
    rows = np.append(rng.normal(size=300), [0.0] * 3)
    answer = service(
        "mixture", data=rows, k=8, n_init=2, covariance="tied", include=include, plots=["silhouette", "elbow"]
    )
    assert ("empty_cluster" in service.warnings(answer)) == (0 in answer["sizes"])


def test_iterations_are_exact_and_threads_change_nothing(service):
    body = service.body(
        data=blobs(12_000, 6, 9, 1)[0], k=9, covariance="full", n_init=1, tol=0, max_iter=30, quality=[]
    )
    answer = service.raw("mixture", body, threads=1)
    assert answer == service.raw("mixture", body, threads=2)
    assert json.loads(answer)["iterations"] == 30


@pytest.mark.parametrize("features", [["x", "y"], ["x", "y", "colour"], ["colour"]])
def test_a_model_repeats_the_training_labels(service, rng, features):
    table, _ = mixed_table(rng)
    answer = service("mixture", data=table, features=features, k=3, include=["probabilities", "profiles"])
    again = service("assign", data=table, model=answer["model"], include=["probabilities"])
    for name in ("labels", "certainty", "probabilities"):
        assert again[name] == answer[name]


def test_a_damaged_model_is_refused(service, rng):
    table, _ = mixed_table(rng)
    model = service("mixture", data=table, k=2, covariance="full")["model"]
    for name, values in model["mixture"].items():
        for damaged in (values[1:], np.full(np.shape(values), -(10**140), object).tolist()):
            broken = copy.deepcopy(model)
            broken["mixture"][name] = damaged
            assert service.refusal("assign", data=table, model=broken).code == "invalid_model"


def test_a_table_has_the_probabilities(service):
    body = service.raw("mixture", service.body(**Mixture.example), accept="text/csv").decode("utf-8-sig")
    first = next(csv.DictReader(io.StringIO(body)))
    assert float(first["certainty"]) == float(first["probability_0"]) > float(first["probability_2"])


def test_it_serves_analyze(service):
    rows, labels = blobs(200, 3, 3, spread=6)
    answer = service("analyze", data=rows, method="mixture")
    assert adjusted_rand_score(labels, answer["labels"]) > 0.95
    assert answer["stability"]["mean"] > 0.9


@pytest.mark.parametrize("features", [["x", "y"], ["x", "y", "colour"]])
def test_a_source_gives_the_fit_in_memory(service, rng, monkeypatch, tmp_path, features):
    table, _ = mixed_table(rng, 4_000)
    pq.write_table(as_table(table), tmp_path / "rows.parquet", row_group_size=900)
    monkeypatch.setenv("AGRUPA_DATA_ROOT", str(tmp_path))
    monkeypatch.setattr(partitioned, "SAMPLE_ROWS", 1_000)
    monkeypatch.setattr(partitions, "BATCH_CELLS", 3_000)
    options = {"features": features, "k": 3, "covariance": "full", "tol": 1e-12, "n_init": 2, "quality": []}
    streamed = service("mixture", source="rows.parquet", **options)
    whole = service("mixture", data=table, **options)
    assert "sampled" in service.warnings(streamed)
    assert streamed["sizes"] == whole["sizes"]
    assert streamed["bic"] == pytest.approx(whole["bic"], rel=1e-9)
    assert_allclose(streamed["means"], whole["means"], atol=1e-4)
