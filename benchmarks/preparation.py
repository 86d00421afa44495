"""Transforms, components, row weights and the measures for places, ranks and vectors, on skewed rows."""

import numpy as np
import orjson
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import haversine_distances
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, normalize

from benchmarks.client import arrow_table
from benchmarks.harness import Job
from benchmarks.jobs import condensed, table
from tests.support import ARROW, arrow_bytes

EARTH_RADIUS = 6371.0088
K = 8
ITERATIONS = 30
LLOYD = f"/kmeans?quality=[]&max_iter={ITERATIONS}&init_rows={','.join(map(str, range(K)))}"


def lloyd(rows, weights=None):
    return KMeans(K, init=rows[:K], n_init=1, max_iter=ITERATIONS, tol=0).fit(rows, sample_weight=weights)


def same_labels(response, fit):
    assert np.mean(arrow_table(response)["cluster"] == fit.labels_) > 0.999


def as_tight(response, fit):
    """The two sides' curves differ a little, and so do their labels."""
    answer = orjson.loads(response)
    assert answer["wcss"] / answer["total_ss"] <= 1.25 * fit.inertia_ / fit.total_ss


def weighted():
    rows = np.exp(table(200_000, 12, spread=1) / 2)
    weights = np.random.default_rng(0).lognormal(size=len(rows))
    body = arrow_bytes(np.column_stack([rows, weights]))
    peers = {"scikit-learn": lambda: lloyd(rows, weights)}
    return Job(f"{LLOYD}&weight_column=x12", body, peers, same_labels, accept=ARROW)


def transformed(name, transformer):
    rows = np.exp(table(100_000, 12, spread=0.5))

    def peer():
        scores = transformer.fit_transform(rows)
        fit = lloyd(scores)
        fit.total_ss = scores.var(axis=0).sum() * len(scores)
        return fit

    return Job(f"{LLOYD}&transform={name}&scale=zscore", arrow_bytes(rows), {"scikit-learn": peer}, as_tight)


def components():
    rows = table(20_000, 384, k=40, spread=0.5)
    peers = {"scikit-learn": lambda: lloyd(PCA(30).fit_transform(rows))}
    return Job(f"{LLOYD}&components=30", arrow_bytes(rows), peers, same_labels, accept=ARROW)


def cosine():
    """scikit-learn does not bring its centres back to length 1, so the labels are checked against NumPy's."""
    rows = table(50_000, 96, k=40, spread=0.3)

    def check(response, _):
        units = normalize(rows)
        centres = units[:K]
        for _ in range(ITERATIONS):
            centres = normalize(np.eye(K)[:, (units @ centres.T).argmax(axis=1)] @ units)
        assert np.mean(orjson.loads(response)["labels"] == (units @ centres.T).argmax(axis=1)) > 0.999

    peers = {"scikit-learn, unit rows": lambda: lloyd(normalize(rows))}
    return Job(f"{LLOYD}&metric=cosine", arrow_bytes(rows), peers, check)


def haversine():
    degrees = np.random.default_rng(0).uniform((-90, -180), (90, 180), (4_000, 2))

    def peer():
        return EARTH_RADIUS * squareform(haversine_distances(np.radians(degrees)), checks=False)

    def check(response, expected):
        assert_allclose(arrow_table(response)["distance"].to_numpy(), expected, 1e-6)

    return condensed(degrees, "metric=haversine", {"scikit-learn": peer}, 2, check)


def spearman():
    rows = table(4_000, 60)
    peers = {"SciPy": lambda: pdist(rankdata(rows, axis=1), "correlation")}
    return condensed(rows, "metric=spearman", peers, 2)


JOBS = {
    "weighted k-means, 200,000 × 12": weighted,
    "power transform and k-means, 100,000 × 12": lambda: transformed("auto", PowerTransformer()),
    "normal scores and k-means, 100,000 × 12": lambda: transformed(
        "rank", QuantileTransformer(output_distribution="normal")
    ),
    "30 components and k-means, 20,000 × 384": components,
    "cosine k-means, 50,000 × 96": cosine,
    "haversine matrix, 4,000 places": haversine,
    "Spearman matrix, 4,000 × 60": spearman,
}
