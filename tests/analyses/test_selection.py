import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine

from benchmarks.generated import GROUPS, NO_GROUPS, as_columns, planted
from tests.support import ARROW, arrow_bytes, blobs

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


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("count", "width", "k", "spread"), [(6000, 2, 40, 40), (25_000, 8, 30, 5), (4000, 40, 60, 2)]
)
def test_the_default_search_finds_every_cluster(service, seed, count, width, k, spread):
    rows, labels = blobs(count, width, k, spread, seed)
    best = (
        KMeans(k, init=[rows[labels == c].mean(axis=0) for c in range(k)], n_init=1, tol=0).fit(rows).inertia_
    )
    assert service("kmeans", data=rows, k=k, seed=seed, quality=[])["wcss"] <= 1.001 * best


@pytest.mark.parametrize(("count", "width", "k"), [(30, 2, 5), (80, 6, 4), (200, 3, 8)])
def test_small_tables_match_the_best_of_many_restarts(service, rng, count, width, k):
    rows = rng.random((count, width))
    best = KMeans(k, n_init=200, random_state=0).fit(rows).inertia_
    assert service("kmeans", data=rows, k=k)["wcss"] <= best * (1 + 1e-9)


@pytest.mark.parametrize("endpoint", ["kmeans", "kmedoids", "hierarchical"])
def test_stability_tells_groups_from_slices(service, rng, endpoint):
    groups = service(endpoint, data=planted(rng, 200, 3, 3, 9)[0], k=3, include=["stability"])["stability"]
    slices = service(endpoint, data=rng.normal(size=(200, 6)), k=3, include=["stability"])["stability"]
    assert min(groups["by_cluster"]) > 0.97
    assert slices["mean"] < 0.75


def test_profiles_describe_every_column_in_original_units(service):
    table = {
        "name": list("pqrstu"),
        "x": [1, 2, 6, 101, 102, 103],
        "age": [20, None, 30, 50, 60, 70],
        "c": list("aabbbb"),
    }
    first, second = service("kmeans", data=table, features=["x"], k=2, scale="zscore", include=["profiles"])[
        "profiles"
    ]
    assert [(n["name"], n["mean"], n["median"], n["overall_median"]) for n in first["numeric"]] == [
        ("x", 3, 2, 53.5),
        ("age", 25, 25, 50),
    ]
    assert first["categorical"][0]["levels"][0] == pytest.approx(
        {"level": "a", "share": 2 / 3, "overall_share": 1 / 3}
    )
    assert (first["typical_id"], second["typical_row"], second["distinctive"][0]["column"]) == ("q", 4, "x")


def test_analyze_keeps_rows_with_gaps_and_says_how(service, rng):
    rows, labels = planted(rng, 500, 5, 3, 10)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    rows[0] = np.nan
    answer = service("analyze", data=as_columns(rows))
    assert (answer["k"], answer["labels"][0]) == (3, None)
    assert metrics.adjusted_rand_score(labels[1:], answer["labels"][1:]) > 0.95
    assert {"cells_filled", "rows_dropped"} <= set(service.warnings(answer))
    assert_allclose([n["overall_mean"] for n in answer["profiles"][0]["numeric"]], np.nanmean(rows, axis=0))
    assert service("assign", data=as_columns(rows), model=answer["model"])["labels"] == answer["labels"]


def test_analyze_states_its_choices_and_takes_overrides(service, rng):
    answer = service("analyze", data=planted(rng, 90, 2, 3, 9)[0], linkage="complete", k=2, scale="range")
    choices = {choice["option"]: choice["value"] for choice in answer["choices"]}
    assert (choices["method"], choices["k"], choices["scale"], answer["linkage"]) == (
        "hierarchical",
        "2",
        "range",
        "complete",
    )


@pytest.mark.parametrize(
    ("count", "width", "k", "spread"), [(10_000, 8, 20, 4), (3_000, 32, 50, 1.5), (25_000, 100, 20, 0.8)]
)
def test_the_default_search_finds_small_groups_beside_large_ones(service, rng, count, width, k, spread):
    shares = rng.uniform(0.15, 1, k) ** 2
    labels = rng.choice(k, count, p=shares / shares.sum())
    rows = rng.normal(size=(count, width)) + spread * rng.normal(size=(k, width))[labels]
    best = (
        KMeans(k, init=[rows[labels == c].mean(axis=0) for c in range(k)], n_init=1, tol=0).fit(rows).inertia_
    )
    assert service.file(f"kmeans?k={k}&quality=[]", arrow_bytes(rows), ARROW)["wcss"] <= 1.001 * best


@pytest.mark.parametrize("seed", range(12))
def test_the_fringe_of_one_hump_is_no_cluster_but_a_small_far_group_is(service, seed):
    rows = np.random.default_rng(seed).normal(size=(1000, 3))
    assert service("hierarchical", data=rows, k="auto", metric="gower")["k"] == 1
    rows[:30] += 6
    assert sorted(service("kmeans", data=rows, k="auto")["sizes"]) == [30, 970]
