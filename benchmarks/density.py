"""HDBSCAN and Genie, each with an Arrow body, against the fastest library in process."""

import fast_hdbscan
import genieclust
import hdbscan
import orjson
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Job
from benchmarks.tables import on_every_kind
from tests.support import arrow_bytes

MIN_CLUSTER_SIZE = 15
# Enough rows for a peer to compile and load all that it uses.
WARM_UP_ROWS = 2_000


def against(name, labels_of, rows, path, least_agreement, target):
    labels_of(rows[:WARM_UP_ROWS])

    def check(response, labels):
        assert adjusted_rand_score(orjson.loads(response)["labels"], labels) >= least_agreement

    return Job(f"{path}&quality=[]", arrow_bytes(rows), {name: lambda: labels_of(rows)}, check, target)


def density(library, rows, target):
    def labels_of(rows):
        # These libraries do not count the row itself.
        return library.HDBSCAN(
            min_cluster_size=MIN_CLUSTER_SIZE, min_samples=MIN_CLUSTER_SIZE - 1
        ).fit_predict(rows)

    # Ties move a few rows, and so do the peers' single precision and approximate trees.
    path = f"/density?min_cluster_size={MIN_CLUSTER_SIZE}"
    return against(library.__name__, labels_of, rows, path, 0.95, target)


def genie(rows):
    def labels_of(rows):
        return genieclust.Genie(10, gini_threshold=0.3).fit_predict(rows)

    return against("genieclust", labels_of, rows, "/hierarchical?linkage=genie&k=10", 0.999, 1.5)


JOBS = {
    "HDBSCAN, 100,000 × 3": on_every_kind(lambda rows: density(fast_hdbscan, rows(100_000, 3), 3)),
    "HDBSCAN, 20,000 × 10": on_every_kind(lambda rows: density(fast_hdbscan, rows(20_000, 10), 3)),
    "HDBSCAN, 10,000 × 64": on_every_kind(lambda rows: density(hdbscan, rows(10_000, 64), 5)),
    "Genie, 100,000 × 3": on_every_kind(lambda rows: genie(rows(100_000, 3))),
}
