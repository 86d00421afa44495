"""The main table: each job with an Arrow body, against the fastest library in process."""

from functools import partial

import fastcluster
import kmedoids
import numpy as np
import orjson
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import cophenet, fcluster
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.client import arrow_table
from benchmarks.generated import as_columns, words
from benchmarks.harness import Job
from benchmarks.peers import in_r, loopback, tree_peers
from tests.support import ARROW, arrow_bytes, blobs


def table(count, width, k=10, spread=4.0):
    """With `spread` 0 there are no groups, which is the harder case for most of our searches."""
    return blobs(count, width, k, spread, seed=count + width)[0]


def same_heights(response, heights):
    assert_allclose(np.sort(np.array(orjson.loads(response)["linkage_matrix"])[:, 2]), np.sort(heights), 1e-8)


def tree(linkage, count, width, target, spread=4.0):
    rows = table(count, width, spread=spread)
    return Job(
        f"/hierarchical?linkage={linkage}&quality=[]",
        arrow_bytes(rows),
        tree_peers(rows, linkage),
        same_heights,
        target,
    )


def tree_with_quality():
    rows = table(10_000, 64)

    def peer():
        matrix = fastcluster.linkage_vector(rows, "ward")
        return cophenet(matrix, pdist(rows))[0], silhouette_score(rows, fcluster(matrix, 10, "maxclust"))

    def check(response, expected):
        answer = orjson.loads(response)
        assert_allclose([answer["cophenetic_correlation"], answer["silhouette"]["mean"]], expected, 1e-8)

    path = "/hierarchical?k=10&quality=silhouette,cophenetic"
    return Job(path, arrow_bytes(rows), {"fastcluster, SciPy, scikit-learn": peer}, check, 8)


def divisive():
    rows = table(2_000, 10)
    peers = {"R diana": lambda: in_r(rows, "diana(x)$height")}
    return Job("/hierarchical?linkage=divisive&quality=[]", arrow_bytes(rows), peers, same_heights, 50)


def lloyd_on(rows, k, target):
    def check(response, fit):
        assert np.array_equal(arrow_table(response)["cluster"], fit.labels_)

    peers = {
        f"scikit-learn ({algorithm})": partial(
            KMeans(k, init=rows[:k], n_init=1, max_iter=50, tol=0, algorithm=algorithm).fit, rows
        )
        for algorithm in ("lloyd", "elkan")
    }
    path = f"/kmeans?max_iter=50&quality=[]&init_rows={','.join(map(str, range(k)))}"
    return Job(path, arrow_bytes(rows), peers, check, target, accept=ARROW)


def lloyd(count, width, k, spread, target):
    return lloyd_on(table(count, width, k, spread), k, target)


def search(count, width, k, spread):
    rows = table(count, width, k, spread)

    def check(response, fit):
        assert orjson.loads(response)["wcss"] <= 1.001 * fit.inertia_

    peers = {"scikit-learn, ten starts": partial(KMeans(k, n_init=10, random_state=0).fit, rows)}
    return Job(f"/kmeans?k={k}&quality=[]", arrow_bytes(rows), peers, check, 5)


def sweep(spread):
    rows = table(10_000, 10, 5, spread)

    def loop():
        return [silhouette_score(rows, KMeans(k, random_state=0).fit_predict(rows)) for k in range(2, 11)]

    def check(response, widths):
        assert (
            abs(
                max(entry["silhouette"] for entry in orjson.loads(response)["selection"]["sweep"])
                - max(widths)
            )
            < 0.02
        )

    return Job("/kmeans?k=auto&k_range=2,10&quality=[]", arrow_bytes(rows), {"scikit-learn": loop}, check, 10)


def medoids():
    rows = table(10_000, 10)

    def check(response, found):
        assert orjson.loads(response)["total_distance"] <= 1.001 * found.loss

    peers = {"kmedoids FasterPAM": lambda: kmedoids.fasterpam(pairwise_distances(rows), 8, random_state=0)}
    return Job("/kmedoids?k=8&quality=[]", arrow_bytes(rows), peers, check, 2)


def silhouette(count, width, target):
    rows, labels = blobs(count, width, 10)

    def check(response, mean):
        assert_allclose(orjson.loads(response)["silhouette"]["mean"], mean, 1e-8)

    body, peers = (
        arrow_bytes(as_columns(rows) | {"group": labels}),
        {"scikit-learn": lambda: silhouette_score(rows, labels)},
    )
    return Job("/validate?label_column=group&quality=silhouette", body, peers, check, target)


def neighbors():
    rows = table(20_000, 16)

    def check(response, expected):
        assert orjson.loads(response)["neighbors"]["indices"] == expected[1].tolist()

    peers = {"scikit-learn": lambda: NearestNeighbors(n_neighbors=10).fit(rows).kneighbors()}
    return Job("/distances?neighbors=10", arrow_bytes(rows), peers, check)


def same_distances(response, expected):
    assert_allclose(arrow_table(response)["distance"].to_numpy(), expected, 1e-9, 1e-13)


def condensed(data, query, peers, target, check=same_distances):
    return Job(f"/distances?layout=condensed&{query}", arrow_bytes(data), peers, check, target, accept=ARROW)


def gower():
    rng = np.random.default_rng(0)
    data = as_columns(table(5_000, 6)) | {f"c{i}": words(rng.integers(2 + i, size=5_000)) for i in range(6)}
    data["x0"] = np.where(rng.random(5_000) < 0.05, np.nan, data["x0"])
    return condensed(data, "metric=gower", {"R daisy": lambda: in_r(data, 'daisy(x, "gower")')}, 10)


def by_scipy(metric, width, target, **options):
    rows = table(5_000, width) > 2 if metric == "jaccard" else table(5_000, width)
    query = "&".join(f"{name}={value}" for name, value in {"metric": metric, **options}.items())
    return condensed(rows, query, {"SciPy": lambda: pdist(rows, metric, **options)}, target)


def against_the_wire(metric):
    rows = table(5_000, 32)
    peers = {"a bare socket": loopback(4 * 5_000 * 4_999)}
    return condensed(
        rows,
        f"metric={metric}",
        peers,
        1 / 1.5,
        lambda response, _: same_distances(response, pdist(rows, metric)),
    )


JOBS = {
    "Ward, 20,000 × 10": lambda: tree("ward", 20_000, 10, 4),
    "Ward, 20,000 × 10, no groups": lambda: tree("ward", 20_000, 10, 4, 0),
    "Ward, 10,000 × 64": lambda: tree("ward", 10_000, 64, 3),
    "Ward, 10,000 × 64, no groups": lambda: tree("ward", 10_000, 64, 3, 0),
    "Ward, 100,000 × 3": lambda: tree("ward", 100_000, 3, 30),
    "complete, 20,000 × 10": lambda: tree("complete", 20_000, 10, 5),
    "complete, 20,000 × 10, no groups": lambda: tree("complete", 20_000, 10, 5, 0),
    "average, 20,000 × 10": lambda: tree("average", 20_000, 10, 5),
    "centroid, 20,000 × 10": lambda: tree("centroid", 20_000, 10, 2),
    "single, 10,000 × 64": lambda: tree("single", 10_000, 64, 2),
    "single, 100,000 × 3": lambda: tree("single", 100_000, 3, 1),
    "Ward + cophenetic + silhouette, 10,000 × 64": tree_with_quality,
    "divisive, 2,000 × 10": divisive,
    "k-means, same start, 1,000,000 × 8, k 10": lambda: lloyd(1_000_000, 8, 10, 2, 2.5),
    "k-means, same start, 200,000 × 32, k 50": lambda: lloyd(200_000, 32, 50, 2, 2.5),
    "k-means, same start, overlapping, 50,000 × 256, k 100": lambda: lloyd(50_000, 256, 100, 0.1, 1.5),
    "k-means search, 7,500 × 2, k 50": lambda: search(7_500, 2, 50, 30),
    "k-means search, 100,000 × 2, k 100": lambda: search(100_000, 2, 100, 30),
    "k-means search, 20,000 × 16, k 30": lambda: search(20_000, 16, 30, 3),
    "k-means sweep 2…10, 10,000 × 10": lambda: sweep(4),
    "k-means sweep 2…10, 10,000 × 10, no groups": lambda: sweep(0),
    "k-medoids, 10,000 × 10, k 8": medoids,
    "silhouette, 20,000 × 10": lambda: silhouette(20_000, 10, 10),
    "silhouette, 10,000 × 64": lambda: silhouette(10_000, 64, 3),
    "10 neighbours, 20,000 × 16": neighbors,
    "Gower matrix, 5,000 × 12": gower,
    "Jaccard matrix, 5,000 × 128": lambda: by_scipy("jaccard", 128, 5),
    "Mahalanobis matrix, 5,000 × 32": lambda: by_scipy("mahalanobis", 32, 5),
    "Minkowski p 3 matrix, 5,000 × 32": lambda: by_scipy("minkowski", 32, 10, p=3),
    "Euclidean matrix, 5,000 × 32, 100 MB": lambda: against_the_wire("euclidean"),
    "Manhattan matrix, 5,000 × 32, 100 MB": lambda: against_the_wire("cityblock"),
}
