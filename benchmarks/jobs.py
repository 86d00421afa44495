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
from benchmarks.peers import distances_by_product, float32_kmeans_peers, in_r, loopback, tree_peers
from benchmarks.tables import digits, embeddings, on_every_kind, term_weights
from tests.support import ARROW, arrow_bytes, blobs


def table(count, width, k=10, spread=4.0):
    """For the jobs whose time does not depend on the groups."""
    return blobs(count, width, k, spread, seed=count + width)[0]


def same_heights(response, heights):
    ours = np.sort(np.array(orjson.loads(response)["linkage_matrix"])[:, 2])
    # Where distances tie, as between whole numbers, the trees may differ.
    if len(np.unique(ours)) < len(ours):
        assert_allclose(ours.sum(), np.sum(heights), 0.01)
    else:
        assert_allclose(ours, np.sort(heights), 1e-8)


def tree(linkage, rows, target=2):
    path = f"/hierarchical?linkage={linkage}&quality=[]"
    return Job(path, arrow_bytes(rows), tree_peers(rows, linkage), same_heights, target)


def tree_with_quality(linkage, rows):
    def peer():
        distances = distances_by_product(rows)
        matrix = fastcluster.linkage(distances, linkage)
        return cophenet(matrix, distances)[0], silhouette_score(rows, fcluster(matrix, 10, "maxclust"))

    def check(response, expected):
        answer = orjson.loads(response)
        assert_allclose([answer["cophenetic_correlation"], answer["silhouette"]["mean"]], expected, 1e-8)

    path = f"/hierarchical?linkage={linkage}&k=10&quality=silhouette,cophenetic"
    return Job(path, arrow_bytes(rows), {"fastcluster, SciPy, scikit-learn": peer}, check, 8)


def divisive(rows):
    peers = {"R diana": lambda: in_r(rows, "diana(x)$height")}
    return Job("/hierarchical?linkage=divisive&quality=[]", arrow_bytes(rows), peers, same_heights, 50)


def from_first_rows(k, iterations):
    return f"/kmeans?max_iter={iterations}&quality=[]&init_rows={','.join(map(str, range(k)))}"


def lloyd(rows, k, target=2, iterations=50):
    def check(response, fit):
        assert np.mean(arrow_table(response)["cluster"] == fit.labels_) > 0.999

    peers = {
        f"scikit-learn ({algorithm})": partial(
            KMeans(k, init=rows[:k], n_init=1, max_iter=iterations, tol=0, algorithm=algorithm).fit, rows
        )
        for algorithm in ("lloyd", "elkan")
    }
    return Job(from_first_rows(k, iterations), arrow_bytes(rows), peers, check, target, accept=ARROW)


def lloyd_in_float32(rows, k, iterations):
    """The peers round differently, and SuperKMeans takes no start, so the sums of squares are compared."""
    rows = rows.astype(np.float32)

    def wcss(labels):
        labels = np.ravel(labels)
        return sum(
            np.var(rows[labels == own], axis=0, dtype=float).sum() * (labels == own).sum()
            for own in set(labels)
        )

    def check(response, labels):
        assert wcss(arrow_table(response)["cluster"]) <= 1.01 * wcss(labels)

    peers = float32_kmeans_peers(rows, k, iterations)
    return Job(from_first_rows(k, iterations), arrow_bytes(rows), peers, check, accept=ARROW)


def search(rows, k, starts=10, target=5):
    def check(response, fit):
        assert orjson.loads(response)["wcss"] <= (1.001 if starts > 1 else 1) * fit.inertia_

    peers = {f"scikit-learn, n_init {starts}": partial(KMeans(k, n_init=starts, random_state=0).fit, rows)}
    return Job(f"/kmeans?k={k}&quality=[]", arrow_bytes(rows), peers, check, target)


def sweep(rows):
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


def medoids(rows):
    def check(response, found):
        assert orjson.loads(response)["total_distance"] <= 1.001 * found.loss

    peers = {"kmedoids FasterPAM": lambda: kmedoids.fasterpam(pairwise_distances(rows), 8, random_state=0)}
    return Job("/kmedoids?k=8&quality=[]", arrow_bytes(rows), peers, check, 2)


def silhouette(rows, target=2):
    labels = KMeans(10, max_iter=3, random_state=0).fit_predict(rows)

    def check(response, mean):
        assert_allclose(orjson.loads(response)["silhouette"]["mean"], mean, 1e-8)

    body, peers = (
        arrow_bytes(as_columns(rows) | {"group": labels}),
        {"scikit-learn": lambda: silhouette_score(rows, labels)},
    )
    return Job("/validate?label_column=group&quality=silhouette", body, peers, check, target)


def neighbors(rows):
    def check(response, expected):
        assert_allclose(orjson.loads(response)["neighbors"]["distances"], expected[0], 1e-7)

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


def log_normal(count, width):
    return np.random.default_rng(0).lognormal(size=(count, width))


REAL = {
    "Ward": lambda: tree("ward", digits()),
    "average": lambda: tree("average", digits()),
    "single": lambda: tree("single", digits()),
    "k-means search": lambda: search(digits(), 10, target=2),
    "k-medoids": lambda: medoids(digits()),
    "silhouette": lambda: silhouette(digits()),
    "10 neighbours": lambda: neighbors(digits()),
}
JOBS = {
    "Ward, 20,000 × 10": on_every_kind(lambda rows: tree("ward", rows(20_000, 10), 4)),
    "Ward, 9,000 × 72": on_every_kind(lambda rows: tree("ward", rows(9_000, 72), 3)),
    "Ward, 8,000 × 384": on_every_kind(lambda rows: tree("ward", rows(8_000, 384)), embeddings),
    "Ward, TF-IDF, 3,076 × 300": lambda: tree("ward", term_weights(3_076, 300)),
    "Ward, 40,000 × 3": on_every_kind(lambda rows: tree("ward", rows(40_000, 3), 30)),
    "complete, 12,000 × 10": on_every_kind(lambda rows: tree("complete", rows(12_000, 10), 5)),
    "complete, embeddings, 8,000 × 384": lambda: tree("complete", embeddings(8_000, 384)),
    "average, 8,000 × 384": on_every_kind(lambda rows: tree("average", rows(8_000, 384)), embeddings),
    "centroid, 20,000 × 10": on_every_kind(lambda rows: tree("centroid", rows(20_000, 10))),
    "centroid, embeddings, 4,000 × 384": lambda: tree("centroid", embeddings(4_000, 384)),
    "single, 11,000 × 56": on_every_kind(lambda rows: tree("single", rows(11_000, 56))),
    "single, 150,000 × 3": on_every_kind(lambda rows: tree("single", rows(150_000, 3), 1.5)),
    "complete + cophenetic + silhouette, 9,000 × 48": on_every_kind(
        lambda rows: tree_with_quality("complete", rows(9_000, 48))
    ),
    "divisive, 1,500 × 10": on_every_kind(lambda rows: divisive(rows(1_500, 10)), log_normal),
    "k-means, same start, 1,000,000 × 8, k 10": on_every_kind(
        lambda rows: lloyd(rows(1_000_000, 8), 10, 2.5)
    ),
    "k-means, same start, 60,000 × 192, k 120": on_every_kind(
        lambda rows: lloyd(rows(60_000, 192, 120), 120)
    ),
    "k-means, float32 embeddings, 100,000 × 384, k 256": lambda: lloyd_in_float32(
        embeddings(100_000, 384), 256, 20
    ),
    "k-means search, 7,500 × 2, k 50": on_every_kind(lambda rows: search(rows(7_500, 2, 50), 50)),
    "k-means search, 20,000 × 16, k 30": on_every_kind(lambda rows: search(rows(20_000, 16, 30), 30)),
    "k-means search, embeddings, 80,000 × 320, k 200": lambda: search(embeddings(80_000, 320), 200, 1, 1),
    "k-means sweep 2…10, 10,000 × 10": on_every_kind(lambda rows: sweep(rows(10_000, 10, 5))),
    "k-medoids, 10,000 × 10, k 8": on_every_kind(lambda rows: medoids(rows(10_000, 10))),
    "silhouette, 20,000 × 10": on_every_kind(lambda rows: silhouette(rows(20_000, 10), 10)),
    "silhouette, 8,000 × 384": on_every_kind(lambda rows: silhouette(rows(8_000, 384)), embeddings),
    "10 neighbours, 20,000 × 16": on_every_kind(lambda rows: neighbors(rows(20_000, 16))),
    "digits, 1,797 × 64": REAL,
    "Gower matrix, 5,000 × 12": gower,
    "Jaccard matrix, 5,000 × 128": lambda: by_scipy("jaccard", 128, 5),
    "Mahalanobis matrix, 5,000 × 32": lambda: by_scipy("mahalanobis", 32, 5),
    "Minkowski p 3 matrix, 5,000 × 32": lambda: by_scipy("minkowski", 32, 10, p=3),
    "Euclidean matrix, 5,000 × 32, 100 MB": lambda: against_the_wire("euclidean"),
    "Manhattan matrix, 5,000 × 32, 100 MB": lambda: against_the_wire("cityblock"),
}
