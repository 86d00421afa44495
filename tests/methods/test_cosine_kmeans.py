import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import normalize

DIGITS = load_digits().data


def spherical_kmeans(rows, centres):
    """Dhillon and Modha (2001), as written."""
    rows = normalize(rows)
    labels = None
    while not np.array_equal(labels, labels := (rows @ normalize(centres).T).argmax(axis=1)):
        centres = np.array([rows[labels == cluster].sum(axis=0) for cluster in range(len(centres))])
    return labels


def test_from_the_same_start_it_is_spherical_kmeans(service):
    answer = service("kmeans", data=DIGITS, metric="cosine", init_rows=list(range(10)))
    labels = spherical_kmeans(DIGITS, DIGITS[:10])
    assert answer["labels"] == labels.tolist()
    assert_allclose(
        answer["centroids"], [DIGITS[labels == cluster].mean(axis=0) for cluster in range(10)], atol=1e-12
    )
    assert answer["silhouette"]["mean"] == pytest.approx(silhouette_score(DIGITS, labels, metric="cosine"))
    assert service("assign", data=DIGITS * 7, model=answer["model"])["labels"] == answer["labels"]


@pytest.mark.parametrize("options", [{"k": 4}, {"k": "auto"}, {"k": 4, "init": "hierarchical"}])
def test_a_rows_length_has_no_say(service, rng, options):
    labels = rng.integers(4, size=400)
    rows = (rng.normal(size=(4, 12))[labels] + 0.2 * rng.normal(size=(400, 12))) * rng.lognormal(
        0, 2, (400, 1)
    )
    answer = service("kmeans", data=rows, metric="cosine", include=["profiles", "stability"], **options)
    assert adjusted_rand_score(labels, answer["labels"]) == 1


def test_opposite_rows_in_one_cluster(service):
    assert service("kmeans", data=[[1, 0], [-1, 0]], metric="cosine", k=1)["labels"] == [0, 0]
