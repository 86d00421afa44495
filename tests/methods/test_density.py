import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.datasets import load_iris, make_circles
from sklearn.metrics import adjusted_rand_score, silhouette_score

from agrupa.kernels.density.hdbscan import excess_of_mass
from agrupa.kernels.density.neighbourhoods import index_of
from agrupa.kernels.density.reachability import reachability
from agrupa.kernels.distances.formulas import EUCLIDEAN, MANHATTAN
from agrupa.kernels.distances.space import make_space
from agrupa.methods.density import Density
from tests.support import ARROW, arrow_bytes, blobs

METRICS = {
    "euclidean": "euclidean",
    "sqeuclidean": "sqeuclidean",
    "manhattan": "cityblock",
    "cosine": "cosine",
}


def noisy_blobs(count, width, seed=0):
    rows = blobs(count, width, 4, 6, seed)[0]
    rows[::10] = np.random.default_rng(seed).uniform(-15, 15, rows[::10].shape)
    return rows


def by_appearance(labels):
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels[labels >= 0]))}
    return [numbers.get(label, -1) for label in labels]


@pytest.mark.parametrize("min_samples", [1, 2, 7, 40, 301])
@pytest.mark.parametrize(
    ("kind", "width"), [(EUCLIDEAN, 2), (EUCLIDEAN, 12), (EUCLIDEAN, 70), (MANHATTAN, 3)]
)
@pytest.mark.parametrize("has_ties", [False, True])
def test_the_tree_is_single_linkage_on_mutual_reachability(kind, width, min_samples, has_ties):
    rows = noisy_blobs(301, width)
    if has_ties:
        rows = np.round(rows / 2)[np.random.default_rng(1).integers(200, size=301)]
    distances = squareform(pdist(rows, "euclidean" if kind == EUCLIDEAN else "cityblock"))
    cores = np.sort(distances)[:, min_samples - 1]
    mutual = squareform(np.maximum(distances, np.maximum.outer(cores, cores)), checks=False)
    found = reachability(index_of(make_space(kind, rows)), min_samples)
    assert_allclose(found.cores, cores, 1e-12)
    assert_allclose(cophenet(found.tree.matrix), cophenet(linkage(mutual, "single")), 1e-12)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("size", [2, 5, 30])
def test_clusters_and_strengths_are_scikit_learns_on_the_same_tree(seed, size):
    """Its own tree may order equal heights differently. Odd seeds have heights of 0."""
    from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, tree_to_labels

    rows = noisy_blobs(400, 2, seed)
    tree = reachability(index_of(make_space(EUCLIDEAN, np.round(rows) if seed % 2 else rows)), 4).tree
    labels, strengths = tree_to_labels(np.array(list(map(tuple, tree.matrix)), HIERARCHY_dtype), size)
    found = excess_of_mass(tree, size)
    assert by_appearance(found.labels) == by_appearance(labels)
    assert_allclose(found.strengths, strengths)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("min_samples", [2, None])
def test_hdbscan_is_scikit_learns(service, metric, min_samples):
    rows = noisy_blobs(500, 3)
    distances = pdist(rows, METRICS[metric])
    peer = HDBSCAN(20, min_samples, metric="precomputed", copy=True).fit(squareform(distances))
    options = {"min_cluster_size": 20, "min_samples": min_samples}
    answer = service("density", data=rows, metric=metric, **options)
    assert answer["min_samples"] == (min_samples or 20)
    if min_samples == 2:
        # Mutual reachability is then the distance, and has no ties.
        assert answer["labels"] == by_appearance(peer.labels_)
        assert_allclose(answer["strength"], peer.probabilities_, 1e-8)
    assert adjusted_rand_score(answer["labels"], peer.labels_) > 0.98
    given = service("density", distances=distances, **options)
    assert given["labels"] == answer["labels"]
    assert given["model"] is None


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("min_samples", [1, 5, 40])
@pytest.mark.parametrize("has_ties", [False, True])
def test_dbscan_is_scikit_learns(service, metric, min_samples, has_ties):
    rows = noisy_blobs(500, 2)
    if has_ties:
        rows = np.floor(rows) + 0.5
    distances = pdist(rows, METRICS[metric])
    eps = 0.0013 if metric == "cosine" else 1.0
    peer = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit(squareform(distances))
    answer = service("density", data=rows, metric=metric, eps=eps, min_samples=min_samples, quality=[])
    assert answer["labels"] == by_appearance(peer.labels_)
    assert answer["core_rows"] == peer.core_sample_indices_.tolist()
    if answer["k"]:
        assert service("assign", model=answer["model"], data=rows)["labels"] == answer["labels"]


def test_noise_is_left_out_of_the_figures_and_dropped_rows_keep_their_places(service):
    rows = noisy_blobs(400, 2)
    sent = [[None, 1], *rows.tolist()]
    answer = service("density", data=sent, missing="drop", include=["profiles", "stability"])
    assert answer["labels"][0] is answer["strength"][0] is None
    labels = np.array(answer["labels"][1:])
    is_member = labels >= 0
    assert (answer["min_cluster_size"], answer["min_samples"]) == (20, 5)
    assert answer["noise"] == np.count_nonzero(~is_member) > 0
    assert answer["sizes"] == np.bincount(labels[is_member]).tolist()
    assert answer["silhouette"]["mean"] == pytest.approx(silhouette_score(rows[is_member], labels[is_member]))
    assert answer["profiles"][0]["numeric"][0]["mean"] == pytest.approx(rows[labels == 0, 0].mean())
    assert answer["stability"]["mean"] > 0.75


@pytest.mark.parametrize("options", [{"min_cluster_size": 1_500, "min_samples": 10}, {"eps": 0.02}])
def test_rings_are_stable_in_resamples_far_smaller_than_the_table(service, options):
    rows = make_circles(12_000, noise=0.02, factor=0.4, random_state=0)[0]
    answer = service("density", data=rows, include=["stability"], **options)
    assert np.array(answer["stability"]["by_cluster"])[np.argsort(answer["sizes"])[-2:]].min() > 0.7


@pytest.mark.parametrize("options", [{"min_cluster_size": 9}, {"eps": 0.01}, {"eps": 9, "min_samples": 99}])
def test_all_rows_may_be_noise(service, options):
    answer = service("density", data=np.arange(12), include=["profiles", "stability"], **options)
    assert (answer["k"], answer["noise"], answer["sizes"], answer["model"]) == (0, 12, [], None)
    assert answer["labels"] == [-1] * 12
    assert "all_noise" in service.warnings(answer)


def test_repeated_rows_are_clusters_of_full_strength(service):
    answer = service("density", data=[0, 5] * 3_000)
    assert answer["labels"] == [0, 1] * 3_000
    assert set(answer["strength"]) == {1}
    assert service("assign", model=answer["model"], data=[5, 2])["labels"] == [1, -1]


def test_threads_change_nothing(service):
    body = arrow_bytes(np.round(noisy_blobs(9_000, 3), 1))
    assert service.raw("density", body, ARROW, threads=1) == service.raw("density", body, ARROW, threads=3)


def test_memory_does_not_grow_with_min_samples(service):
    body = arrow_bytes(noisy_blobs(6_000, 2))
    service.raw("density?min_samples=1000", body, ARROW)
    assert service.job.peak < 6_000 * 1_000 * 8


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"k": 3}, "k"),
        ({"k_range": [2, 3]}, "k_range"),
        ({"weights": [1] * 6}, "weights"),
        ({"eps": 0}, "eps"),
        ({"eps": 1, "min_cluster_size": 3}, "min_cluster_size"),
        ({"min_cluster_size": 1}, "min_cluster_size"),
        ({"min_cluster_size": 7}, "min_cluster_size"),
        ({"min_samples": 7}, "min_samples"),
        ({"min_cluster_size": 3, "plots": ["elbow"]}, "plots"),
        ({"min_cluster_size": 3, "plots": ["dendrogram"]}, "plots"),
    ],
)
def test_refusals_name_the_option(service, options, named):
    error = service.refusal("density", data=[1, 2, 3, 11, 12, 13], **options)
    assert error.errors[0]["option"] == named


def test_the_example_and_a_real_table(service):
    assert service("density", **Density.example)["sizes"] == [5, 5, 5]
    assert service("density", data=load_iris().data)["labels"] == [0] * 50 + [1] * 100


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "gower", "jaccard"])
def test_equal_rows_share_a_label(service, rng, metric):
    for _ in range(10):
        rows = rng.integers(2, size=(60, 5)) if metric == "jaccard" else rng.integers(6, size=(60, 2)) ** 2
        labels = service("density", data=rows, metric=metric, quality=[])["labels"]
        assert len(np.unique(np.column_stack([rows, labels]), axis=0)) == len(np.unique(rows, axis=0))
