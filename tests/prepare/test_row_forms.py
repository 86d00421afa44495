import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import haversine_distances

RADIUS = 6371.0088


def places(rng, count):
    return rng.uniform([-90, -180], [90, 180], (count, 2))


def test_haversine_agrees_with_scikit_learn(service, rng):
    rows = places(rng, 37)
    answer = service("distances", data=rows, metric="haversine", explain=[0, 1])
    assert_allclose(answer["matrix"], RADIUS * haversine_distances(np.radians(rows)), 1e-12)
    terms = sum(part["weight"] * (1 - part["similarity"]) for part in answer["explanation"]["partials"])
    assert 2 * RADIUS * np.arcsin(np.sqrt(terms)) == pytest.approx(answer["matrix"][0][1])


def test_haversine_keeps_its_digits_near_and_far(service):
    longitudes = np.array([1e-9, 1e-3, 90, 180 - 1e-7, 180])
    answer = service("distances", data=[[0, 0]], against=[[0, x] for x in longitudes], metric="haversine")
    assert_allclose(answer["matrix"][0], RADIUS * np.radians(longitudes), 1e-14)
    same = service("distances", data=[[10, 180], [10, -180], [90, 3], [90, 77]], metric="haversine")["matrix"]
    assert same[0][1] == same[2][3] == 0


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({"data": [[0, 0], [91, 0]]}, {"row": 1}),
        ({"data": [[0, 0], [5, None], [1, 1]], "missing": "mean"}, {"row": 1}),
        ({"data": [[0, 0, 1], [1, 0, 2]]}, {"option": "features"}),
        ({"scale": "zscore"}, {"option": "scale"}),
        ({"transform": "auto"}, {"option": "transform"}),
        ({"columns": [{"name": "a", "transform": "log"}, "b"]}, {"column": "a"}),
    ],
    ids=str,
)
def test_haversine_refusals(service, options, place):
    refusal = service.refusal("distances", metric="haversine", **{"data": [[1, 2], [3, 4]]} | options)
    assert place.items() <= refusal.errors[0].items()


@pytest.mark.parametrize("endpoint", ["kmedoids", "hierarchical", "analyze"])
def test_clusters_cross_the_date_line(service, rng, endpoint):
    rows = rng.normal(size=(90, 2)) + np.repeat([[0, 180], [20, 150], [-20, -150]], 30, axis=0)
    rows[:, 1] = (rows[:, 1] + 180) % 360 - 180
    answer = service(endpoint, data=rows, metric="haversine", k="auto", quality=["calinski_harabasz"])
    assert answer["labels"] == np.repeat([0, 1, 2], 30).tolist()
    assert answer["calinski_harabasz"] > 1_000
    assert service("assign", data=rows, model=answer["model"])["labels"] == answer["labels"]


def test_spearman_agrees_with_scipy_under_ties_and_weights(service, rng):
    rows = rng.integers(5, size=(21, 9))
    answer = service("distances", data=rows, metric="spearman", output="similarity", explain=[0, 1])
    assert_allclose(answer["matrix"], spearmanr(rows, axis=1).statistic, atol=1e-14)
    terms = [part["similarity"] for part in answer["explanation"]["partials"]]
    assert np.mean(terms) == pytest.approx(answer["matrix"][0][1])
    weights = np.arange(9) % 3
    columns = [{"name": f"c{i}", "weight": int(weight)} for i, weight in enumerate(weights)]
    weighted = service("distances", data=rows, metric="spearman", columns=columns)["matrix"]
    assert_allclose(weighted, 1 - spearmanr(rows.repeat(weights, axis=1), axis=1).statistic, atol=1e-14)


def test_spearman_models_repeat_labels_and_refuse_a_constant_row(service, rng):
    rows = rng.normal(size=(40, 12))
    answer = service("kmedoids", data=rows, metric="spearman", k=3)
    assert service("assign", data=np.exp(rows), model=answer["model"])["labels"] == answer["labels"]
    assert service.refusal("assign", data=[[1] * 12], model=answer["model"]).errors[0]["row"] == 0
