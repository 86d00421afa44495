import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, is_monotonic, is_valid_linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from agrupa.kernels.hierarchy import genie
from tests.support import blobs


def naive_genie(distances, threshold):
    """The labels for each k, from the paper's definition: no spanning tree, and the index from all pairs."""
    labels = np.arange(len(distances))
    cuts = {}
    for k in range(len(labels), 1, -1):
        cuts[k] = labels.copy()
        _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        allowed = labels[:, None] != labels
        if np.abs(sizes[:, None] - sizes).sum() / 2 / ((k - 1) * len(labels)) > threshold:
            allowed &= (sizes[clusters] == sizes.min())[:, None]
        a, b = np.unravel_index(np.where(allowed, distances, np.inf).argmin(), distances.shape)
        labels[labels == labels[b]] = labels[a]
    return cuts


@pytest.mark.parametrize("gini", [0, 0.1, None, 0.7])
@pytest.mark.parametrize(("metric", "width"), [("euclidean", 2), ("euclidean", 20), ("cityblock", 3)])
def test_every_cut_is_the_naive_one_and_scipys(service, monkeypatch, metric, width, gini):
    monkeypatch.setattr(genie, "_STEPS_BETWEEN_REPORTS", 37)
    rows = blobs(110, width, 4, seed=width)[0]
    cuts = naive_genie(squareform(pdist(rows, metric)), 0.3 if gini is None else gini)
    answer = service("hierarchical", data=rows, metric=metric, linkage="genie", gini=gini, k=4)
    matrix = np.array(answer["linkage_matrix"])
    assert is_valid_linkage(matrix)
    assert is_monotonic(matrix)
    assert adjusted_rand_score(answer["labels"], cuts[4]) == 1
    for k in range(2, 100):
        assert len(set(zip(fcluster(matrix, k, "maxclust"), cuts[k], strict=True))) == k
        assert fcluster(matrix, k, "maxclust").max() == k


def test_a_threshold_of_one_is_single_linkage(service):
    rows = np.round(blobs(200, 2, 3)[0])
    single = service("hierarchical", data=rows, linkage="single")
    unbounded = service("hierarchical", data=rows, linkage="genie", gini=1)
    assert unbounded["linkage_matrix"] == single["linkage_matrix"]


def test_it_chooses_k_and_has_the_other_linkages_figures(service):
    rows, labels = blobs(90, 2, 3, 15, seed=3)
    answer = service(
        "hierarchical",
        data=rows,
        linkage="genie",
        k="auto",
        include=["stability", "steps"],
        plots=["dendrogram"],
    )
    assert adjusted_rand_score(answer["labels"], labels) == 1
    assert answer["stability"]["mean"] > 0.9
    assert answer["steps"][-2]["matrix"][0][1] == pytest.approx(answer["linkage_matrix"][-1][2])
    assert "cut into 3" in answer["plots"]["dendrogram"]


@pytest.mark.parametrize(
    "options", [{"gini": 0.3}, {"gini": 0.3, "linkage": "single"}, {"gini": 2, "linkage": "genie"}]
)
def test_gini_is_checked(service, options):
    assert service.refusal("hierarchical", data=[1, 2, 9], **options).errors[0]["option"] == "gini"
