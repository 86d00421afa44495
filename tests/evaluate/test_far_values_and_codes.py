import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import zscore

ROWS = np.array([[1e20, 1], [1, 1], [3, 1], [31, 1], [35, 1]])


def test_scaled_rows_stay_z_scores_beside_a_far_value(service):
    answer = service("distances", data=ROWS[:, :1], scale="zscore", include=["scaled"])
    assert_allclose(answer["scaled"], zscore(ROWS[:, :1], ddof=1))


def test_davies_bouldin_beside_a_far_cluster(service):
    answer = service("validate", data=ROWS, labels=[0, 1, 1, 2, 2])
    assert answer["davies_bouldin"] == pytest.approx(2 * (3 / 31) / 3)


def test_hamming_is_explained_by_column(service):
    options = {"metric": "hamming", "explain": [0, 1]}
    codes = service("distances", data={"a": [2, 2], "b": [0.1, 0.2]}, **options)["explanation"]
    assert [partial["similarity"] for partial in codes["partials"]] == [1, 0]
    bits = service("distances", data=[[1, 0], [1, None], [0, 1], [0, 1]], missing="mean", **options)
    assert bits["explanation"]["contingency"] == {"a": 1, "b": 0, "c": 1, "d": 0}


@pytest.mark.parametrize("covariance", ["auto", "tied"])
def test_a_mixture_keeps_its_groups_beside_a_far_value(service, rng, covariance):
    values = np.r_[1e20, rng.normal(size=60), rng.normal(30, size=40)]
    assert service("mixture", data=values, k=3, covariance=covariance)["sizes"] == [1, 60, 40]
