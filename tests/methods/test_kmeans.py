import mmap

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

from tests.support import ARROW, arrow_bytes, blobs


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


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("count", "width", "k", "spread"), [(6000, 2, 40, 40), (25_000, 8, 30, 5), (4000, 40, 60, 2)]
)
def test_the_default_search_finds_every_cluster(service, seed, count, width, k, spread):
    rows, labels = blobs(count, width, k, spread, seed)
    best = (
        KMeans(k, init=[rows[labels == c].mean(axis=0) for c in range(k)], n_init=1, tol=0).fit(rows).inertia_
    )
    assert service("kmeans", data=rows, k=k, seed=seed, quality=[])["wcss"] <= 1.001 * best


@pytest.mark.parametrize(("count", "width", "k"), [(30, 2, 5), (80, 6, 4), (200, 3, 8)])
def test_small_tables_match_the_best_of_many_restarts(service, rng, count, width, k):
    rows = rng.random((count, width))
    best = KMeans(k, n_init=200, random_state=0).fit(rows).inertia_
    assert service("kmeans", data=rows, k=k)["wcss"] <= best * (1 + 1e-9)


@pytest.mark.parametrize(
    ("count", "width", "k", "spread"), [(10_000, 8, 20, 4), (3_000, 32, 50, 1.5), (25_000, 100, 20, 0.8)]
)
def test_the_default_search_finds_small_groups_beside_large_ones(service, rng, count, width, k, spread):
    shares = rng.uniform(0.15, 1, k) ** 2
    labels = rng.choice(k, count, p=shares / shares.sum())
    rows = rng.normal(size=(count, width)) + spread * rng.normal(size=(k, width))[labels]
    best = (
        KMeans(k, init=[rows[labels == c].mean(axis=0) for c in range(k)], n_init=1, tol=0).fit(rows).inertia_
    )
    assert service.file(f"kmeans?k={k}&quality=[]", arrow_bytes(rows), ARROW)["wcss"] <= 1.001 * best


@pytest.mark.parametrize("last_type", [np.float32, np.float64])
def test_float32_columns_in_a_servers_shared_memory_are_widened_exactly(service, last_type):
    rows = blobs(2_500, 300, 6, spread=0.2)[0]
    columns = [*rows.T[:-1].astype(np.float32), rows[:, -1].astype(last_type)]
    table = pa.table({f"x{place}": column for place, column in enumerate(columns)})
    body = arrow_bytes(table)

    def in_shared_memory():
        shared = mmap.mmap(-1, len(body))
        shared.write(body)
        return memoryview(shared)

    path = "kmeans?init_rows=[0,1,2,3,4,5]&quality=[]"
    widened = np.column_stack(columns).astype(float)
    expected = KMeans(6, init=widened[:6], n_init=1, tol=0).fit(widened)
    answer = service.file(path, in_shared_memory(), ARROW)
    assert answer["labels"] == expected.labels_.tolist()
    assert_allclose(answer["centroids"], expected.cluster_centers_, atol=1e-12)
    returned = pa.ipc.open_stream(service.raw(f"{path}&include=table", in_shared_memory(), ARROW, ARROW))
    assert returned.read_all().select(table.column_names).equals(table)
