import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_wine

from benchmarks.generated import GROUPS, NO_GROUPS, planted

AUTO = ["analyze", "kmedoids", "hierarchical"]


@pytest.mark.parametrize("endpoint", AUTO)
@pytest.mark.parametrize("kind", NO_GROUPS)
def test_tables_without_groups_get_none(service, rng, kind, endpoint):
    answer = service(endpoint, data=NO_GROUPS[kind](rng, 300, 3), k="auto", scale="zscore")
    assert (answer["k"], answer["selection"]["structure"], set(answer["labels"])) == (1, "none", {0})
    assert "outliers" not in kind or "tiny_cluster" in service.warnings(answer)


@pytest.mark.parametrize("endpoint", AUTO)
@pytest.mark.parametrize("kind", GROUPS)
def test_planted_groups_get_their_k(service, rng, kind, endpoint):
    table, labels = GROUPS[kind](rng, 400, 3, 3)
    answer = service(endpoint, data=table, k="auto", scale="zscore")
    assert sum(size > 3 for size in answer["sizes"]) == 3
    assert metrics.adjusted_rand_score(labels, answer["labels"]) > (0.9 if endpoint == "analyze" else 0.5)


def test_halving_a_line_is_significant_but_is_not_structure(service):
    assert (
        service("anova", data=list(range(20)), labels=[0] * 10 + [1] * 10)["variables"][0]["p_value"] < 1e-6
    )
    assert service("kmeans", data=list(range(20)), k="auto")["k"] == 1
    forced = service("kmeans", data=list(range(20)), k="auto", k_range=[2, 4])
    assert (forced["k"], forced["selection"]["structure"]) == (2, "none")


def test_the_sweep_agrees_with_scikit_learn(service):
    rows = load_wine().data
    scaled = (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)
    selection = service("hierarchical", data=scaled, k="auto")["selection"]
    assert (selection["k"], selection["elbow_k"], selection["jump_k"]) == (3, 3, 3)
    for entry in selection["sweep"][1:]:
        labels = service("hierarchical", data=scaled, k=entry["k"])["labels"]
        expected = [
            f(scaled, labels)
            for f in (metrics.silhouette_score, metrics.calinski_harabasz_score, metrics.davies_bouldin_score)
        ]
        assert [
            entry[name] for name in ("silhouette", "calinski_harabasz", "davies_bouldin")
        ] == pytest.approx(expected)


def test_a_large_table_is_swept_on_a_sample_and_says_so(service, rng):
    answer = service("kmeans", data=planted(rng, 12_000, 3, 4, 8)[0], k="auto")
    assert (answer["k"], answer["selection"]["rows_scored"], len(answer["labels"])) == (4, 10_000, 12_000)
    assert "sampled" in service.warnings(answer)


def test_a_long_sweep_is_refused(service):
    assert service.refusal("kmeans", data=[1, 2], k="auto", k_range=[1, 101]).code == "too_large"


@pytest.mark.parametrize("endpoint", ["kmeans", "kmedoids", "hierarchical"])
def test_stability_tells_groups_from_slices(service, rng, endpoint):
    groups = service(endpoint, data=planted(rng, 200, 3, 3, 9)[0], k=3, include=["stability"])["stability"]
    slices = service(endpoint, data=rng.normal(size=(200, 6)), k=3, include=["stability"])["stability"]
    assert min(groups["by_cluster"]) > 0.97
    assert slices["mean"] < 0.75


@pytest.mark.parametrize("seed", range(12))
def test_the_fringe_of_one_hump_is_no_cluster_but_a_small_far_group_is(service, seed):
    rows = np.random.default_rng(seed).normal(size=(1000, 3))
    assert service("hierarchical", data=rows, k="auto", metric="gower")["k"] == 1
    rows[:30] += 6
    assert sorted(service("kmeans", data=rows, k="auto")["sizes"]) == [30, 970]
