from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from agrupa.kernels.partition import medoids
from tests.support import blobs


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("k", [1, 2, 4])
def test_kmedoids_finds_the_best_medoids_of_a_small_table(service, seed, k):
    rows = np.random.default_rng(seed).normal(size=(18, 2))
    d = cdist(rows, rows, "cityblock")
    best = min(d[list(chosen)].min(axis=0).sum() for chosen in combinations(range(18), k))
    for source in ({"data": rows, "metric": "manhattan"}, {"distances": d}):
        answer = service("kmedoids", k=k, **source)
        assert answer["total_distance"] == pytest.approx(best)
        assert answer["labels"] == d[answer["medoids"]].argmin(axis=0).tolist()


def test_no_swap_improves_kmedoids(service, rng):
    rows = rng.random((500, 3))
    d, answer = cdist(rows, rows), service("kmedoids", data=rows, k=6, n_init=1)
    for others in combinations(answer["medoids"], 5):
        assert np.minimum(d, d[list(others)].min(axis=0)).sum(axis=1).min() >= answer["total_distance"] - 1e-9


def test_kmedoids_samples_large_tables_and_says_so(service):
    rows, planted = blobs(medoids.EXACT_ROWS + 1, 2, 3, spread=30)
    answer = service("kmedoids", data=rows, k=3, quality=[])
    assert "sampled" in service.warnings(answer)
    assert len(set(zip(answer["labels"], planted, strict=True))) == 3
