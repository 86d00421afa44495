import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist, squareform


def test_against_uses_the_first_tables_scaling(service, rng):
    first, second = rng.normal(size=(20, 3)), 5 * rng.normal(size=(7, 3))
    answer = service("distances", data=first, against=second, scale="zscore")
    assert_allclose(answer["matrix"], cdist(first, second, "seuclidean", V=first.var(0, ddof=1)))
    mixed = service("distances", data={"x": [0, 10, 5], "c": ["a", "b", "a"]}, against=[{"c": "z", "x": 5}])
    assert (mixed["matrix"], service.warnings(mixed)) == ([[0.75], [0.75], [0.5]], ["unseen_level"])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_neighbors_break_ties_by_row(service, rng, metric):
    rows = rng.integers(6, size=(700, 2))
    matrix = squareform(pdist(rows, metric)) + np.diag([np.inf] * 700)
    found = service("distances", data=rows, metric=metric, neighbors=30)["neighbors"]
    assert found["indices"] == np.argsort(matrix, kind="stable")[:, :30].tolist()
    assert_allclose(found["distances"], np.sort(matrix)[:, :30])


def test_triangle_check(service, rng):
    assert service("distances", data=rng.random(60), include=["triangle"])["triangle"] == {
        "holds": True,
        "worst": None,
    }
    worst = service("distances", distances=[1, 5, 1], include=["triangle"])["triangle"]["worst"]
    assert worst == {"rows": [0, 1, 2], "excess": 3}


def test_similarity_of_equal_distances_is_undefined(service):
    answer = service("distances", data=[0, 1], output="similarity")
    assert (answer["matrix"], service.warnings(answer)) == ([[1, None], [None, 1]], ["undefined_value"])
