import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_samples

NEAR = np.array([[1.1, 1], [2.3, 1.5], [5.7, 0.2], [31.4, 9], [33.9, 8.1], [30.2, 7.7]])
WEIGHTS = [{"name": "a", "weight": 3}, {"name": "b", "weight": 2}]
TABLES = {
    "one cell": np.vstack([NEAR, [1e20, 1]]),
    "first and negative": np.vstack([[-1e20, -1e20], NEAR]),
    "most rows": np.vstack([np.full((9, 2), 9.97e36), NEAR]),
    "both sides": np.vstack([NEAR, [[3e20, 1e15], [-1e20, -1e30]]]),
    "a zero among timestamps": np.vstack([NEAR + 1.7e12, [0, 0]]),
}


@pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)
def test_a_far_value_costs_the_others_no_digits(service, rows):
    ranges = np.ptp(rows, axis=0)
    variances = rows.var(axis=0, ddof=1)
    for options, expected in (
        ({"columns": WEIGHTS}, pdist(rows, w=[3, 2])),
        ({"metric": "mean_euclidean"}, pdist(rows) / np.sqrt(2)),
        ({"metric": "manhattan", "columns": WEIGHTS}, pdist(rows, "cityblock", w=[3, 2])),
        ({"metric": "minkowski", "p": 3, "columns": WEIGHTS}, pdist(rows, "minkowski", p=3, w=[3, 2])),
        (
            {"metric": "weighted_euclidean", "weight_matrix": [[2, 1], [1, 3]]},
            pdist(rows, "mahalanobis", VI=[[2, 1], [1, 3]]),
        ),
        ({"scale": "zscore"}, pdist(rows, "seuclidean", V=variances)),
        ({"scale": "zscore", "columns": WEIGHTS}, pdist(rows, w=[3, 2] / variances)),
        ({"scale": "range"}, pdist(rows, w=ranges**-2)),
        ({"metric": "gower"}, pdist(rows, "cityblock", w=0.5 / ranges)),
        ({"components": 2}, pdist(rows)),
    ):
        found = service("distances", data=rows, layout="condensed", **options)["condensed"]
        assert_allclose(found, expected, rtol=1e-9, err_msg=str(options))


@pytest.mark.parametrize("options", [{"metric": "mean_euclidean"}, {"scale": "zscore"}, {"scale": "range"}])
def test_clusters_beside_a_far_row(service, options):
    rows = TABLES["first and negative"]
    labels = [0, 1, 1, 1, 2, 2, 2]
    fit = service("kmeans", data=rows, k=3, quality=["silhouette"], **options)
    assert fit["labels"] == labels
    assert_allclose(fit["silhouette"]["values"], silhouette_samples(rows, labels, metric="minkowski"))
    assert service("assign", model=fit["model"], data=rows)["labels"] == labels
    heights = np.array(service("hierarchical", data=rows, linkage="ward", **options)["linkage_matrix"])[:, 2]
    expected = linkage(rows, "ward")[:, 2]
    assert_allclose(heights / heights[-1], expected / expected[-1])
