import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics

from tests.support import blobs


@pytest.mark.parametrize(("count", "k"), [(9, 2), (300, 7), (2600, 3), (2600, 2400)])
def test_validate_agrees_with_scikit_learn(service, rng, count, k):
    rows, labels = blobs(count, 4, k, spread=1)
    other, tree = rng.integers(4, size=count), hierarchy.linkage(rows, "median")
    answer = service("validate", data=rows, labels=labels, reference_labels=other, linkage_matrix=tree)
    d, same = cdist(rows, rows), labels[:, None] == labels
    assert_allclose(
        answer["silhouette"]["values"],
        metrics.silhouette_samples(d, labels, metric="precomputed"),
        atol=1e-12,
    )
    assert answer["calinski_harabasz"] == pytest.approx(metrics.calinski_harabasz_score(rows, labels))
    assert answer["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(rows, labels))
    assert answer["dunn"] == pytest.approx(d[~same].min() / d[same].max())
    assert answer["cophenetic_correlation"] == pytest.approx(hierarchy.cophenet(tree, pdist(rows))[0])
    assert {name: answer["agreement"][name] for name in ("adjusted_rand", "nmi")} == pytest.approx(
        {
            "adjusted_rand": metrics.adjusted_rand_score(labels, other),
            "nmi": metrics.normalized_mutual_info_score(labels, other),
        }
    )


@pytest.mark.parametrize("metric", ["russellrao", "jaccard", "cityblock", "cosine"])
def test_silhouette_on_other_measures(service, rng, metric):
    rows, labels = rng.integers(2, size=(90, 30)), rng.integers(3, size=90)
    d = cdist(rows, rows, metric) * (1 - np.eye(90))
    expected = metrics.silhouette_samples(d, labels, metric="precomputed")
    for source in ({"data": rows, "metric": metric}, {"distances": d}):
        assert_allclose(
            service("validate", labels=labels, **source)["silhouette"]["values"], expected, atol=1e-12
        )


def test_labels_are_echoed_and_null_ones_dropped(service):
    answer = service("validate", data=[0, 1, 5, 9, 10], labels=["b", "b", None, -1, -1])
    assert answer["clusters"] == ["-1", "b"]
    assert answer["silhouette"]["neighbors"] == ["-1", "-1", None, "b", "b"]
    assert service.warnings(answer)[0] == "rows_dropped"


@pytest.mark.parametrize(
    "tree",
    [
        [[0, 1, 1, 2]],
        [[0, 1, 1, 2], [0, 3, 2, 3]],
        [[0, 3, 1, 2], [1, 2, 2, 3]],
        [[0, 1, -1, 2], [2, 3, 2, 3]],
    ],
)
def test_broken_trees_are_refused(service, tree):
    assert (
        service.refusal("validate", data=[0, 1, 5], linkage_matrix=tree).errors[0]["option"]
        == "linkage_matrix"
    )
