"""/analyze against what an analyst would write: scikit-learn's k-means for each k, and the best silhouette."""

import numpy as np
import orjson
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import normalize, scale

from benchmarks.harness import Job
from tests.support import arrow_bytes, blobs

# Silhouettes of all 100,000 rows would take the peer many minutes.
SILHOUETTE_ROWS = 10_000


def against_a_sweep(rows, labels, target):
    def sweep():
        scaled = scale(rows)
        fits = [KMeans(k, n_init=10, random_state=0).fit_predict(scaled) for k in range(2, 11)]
        return max(
            fits, key=lambda fit: silhouette_score(scaled, fit, sample_size=SILHOUETTE_ROWS, random_state=0)
        )

    def check(response, theirs):
        ours = orjson.loads(response)["labels"]
        assert adjusted_rand_score(labels, ours) >= adjusted_rand_score(labels, theirs) - 0.02

    return Job("/analyze", arrow_bytes(rows), {"scikit-learn": sweep}, check, target)


def embeddings(count, width, k):
    """Unit vectors: overlapping topics in 40 dimensions, projected up, with noise in every column."""
    rng = np.random.default_rng(0)
    latent, labels = blobs(count, 40, k, spread=0.6)
    return normalize(latent @ rng.normal(size=(40, width)) + 3 * rng.normal(size=(count, width))), labels


JOBS = {
    "1,000 × 20": lambda: against_a_sweep(*blobs(1_000, 20, 5, spread=1), 2),
    "100,000 × 20": lambda: against_a_sweep(*blobs(100_000, 20, 5, spread=1), 3),
    "embeddings, 8,000 × 384": lambda: against_a_sweep(*embeddings(8_000, 384, 8), 2),
}
