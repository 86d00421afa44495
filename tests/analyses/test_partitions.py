from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from agrupa.kernels.partition import medoids
from tests.support import blobs


@pytest.mark.parametrize("options", [{}, {"max_iter": 3}, {"tol": 1e-2}])
@pytest.mark.parametrize(
    ("count", "width", "k"), [(50, 1, 3), (700, 5, 9), (30_000, 20, 30), (6_000, 64, 40)]
)
def test_lloyd_agrees_with_scikit_learn(service, count, width, k, options):
    rows = blobs(count, width, k, spread=3 / width**0.5)[0]
    expected = KMeans(k, init=rows[:k], n_init=1, **{"tol": 0} | options).fit(rows)
    answer = service("kmeans", data=rows, init_rows=list(range(k)), quality=[], **options)
    assert answer["labels"] == expected.labels_.tolist()
    assert answer["iterations"] == expected.n_iter_
    assert_allclose(answer["centroids"], expected.cluster_centers_, atol=1e-10)
    assert answer["wcss"] == pytest.approx(expected.inertia_)
    assert answer["total_ss"] == pytest.approx(count * rows.var(axis=0).sum())


@pytest.mark.parametrize("init", [None, "k-means++", "random", "spread", "hierarchical"])
def test_every_start_finds_clear_groups(service, init):
    rows, planted = blobs(200, 3, 3, spread=20)
    answer = service("kmeans", data=rows, k=3, init=init, scale="zscore", include=["steps"])
    assert len(set(zip(answer["labels"], planted, strict=True))) == 3
    assert list(dict.fromkeys(answer["labels"])) == [0, 1, 2]
    assert_allclose(answer["centroids"], [rows[np.equal(answer["labels"], c)].mean(axis=0) for c in range(3)])
    assert_allclose(answer["steps"][-1]["centroids"], answer["centroids"])


def test_given_centroids_are_in_original_units_and_keep_their_order(service):
    answer = service("kmeans", data=[100, 102, 200, 204], init=[[190], [110]], scale="zscore")
    assert (answer["labels"], answer["centroids"]) == ([1, 1, 0, 0], [[202], [101]])


def test_an_empty_cluster_takes_the_farthest_row(service):
    assert service("kmeans", data=[0, 1, 2, 10], init=[[1], [500]])["labels"] == [0, 0, 0, 1]


def test_timestamps_keep_their_digits(service):
    answer = service("kmeans", data=[0, 1, 1.7e12, 1.7e12 + 1, 1.7e12 + 10, 1.7e12 + 11], k=3)
    assert (answer["labels"], answer["wcss"]) == ([0, 0, 1, 1, 2, 2], 1.5)


def test_seeds_that_cannot_be_that_far_apart(service):
    error = service.refusal("kmeans", data=[0, 1, 2], k=2, init="spread", min_seed_distance=5)
    assert error.errors[0]["option"] == "min_seed_distance"


def test_kmeans_on_categories_says_what_to_use(service):
    table = {"x": [1, 2, 9], "c": ["a", "a", "b"]}
    assert "/kmedoids" in service.refusal("kmeans", data=table, k=2).detail
    assert service("kmeans", data=table, k=2, encode="onehot")["centroids"] == [[1.5, 1, 0], [9, 0, 1]]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("k", [1, 2, 4])
def test_kmedoids_finds_the_best_medoids_of_a_small_table(service, seed, k):
    rows = np.random.default_rng(seed).normal(size=(18, 2))
    d = cdist(rows, rows, "cityblock")
    best = min(d[list(chosen)].min(axis=0).sum() for chosen in combinations(range(18), k))
    for source in ({"data": rows, "metric": "manhattan"}, {"distances": d}):
        answer = service("kmedoids", k=k, **source)
        assert answer["total_distance"] == pytest.approx(best)
        assert answer["labels"] == d[answer["medoids"]].argmin(axis=0).tolist()


def test_no_swap_improves_kmedoids(service, rng):
    rows = rng.random((500, 3))
    d, answer = cdist(rows, rows), service("kmedoids", data=rows, k=6, n_init=1)
    for others in combinations(answer["medoids"], 5):
        assert np.minimum(d, d[list(others)].min(axis=0)).sum(axis=1).min() >= answer["total_distance"] - 1e-9


def test_kmedoids_samples_large_tables_and_says_so(service):
    rows, planted = blobs(medoids.EXACT_ROWS + 1, 2, 3, spread=30)
    answer = service("kmedoids", data=rows, k=3, quality=[])
    assert "sampled" in service.warnings(answer)
    assert len(set(zip(answer["labels"], planted, strict=True))) == 3
