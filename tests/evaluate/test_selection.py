from itertools import cycle, product

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_wine, make_circles

from benchmarks.generated import GROUPS, NO_GROUPS, ONE_TRAIT, as_ordinals, planted

AUTO = ["analyze", "kmedoids", "hierarchical"]


@pytest.mark.parametrize(
    ("kind", "endpoint"), [*product(NO_GROUPS, AUTO[:1]), *zip(NO_GROUPS, cycle(AUTO[1:]))]
)
def test_tables_without_groups_get_none(service, rng, kind, endpoint):
    answer = service(endpoint, data=NO_GROUPS[kind](rng, 300, 3), k="auto", scale="zscore")
    if answer["selection"]["structure"] == "weak":
        # About one such table in a hundred is lumpy by chance, but not two in a row.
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


@pytest.mark.parametrize("endpoint", ["kmeans", "kmedoids", "hierarchical", "mixture"])
def test_the_search_goes_past_ten(service, rng, endpoint):
    labels = np.arange(14 * 20) % 14
    rows = 12 * np.column_stack(divmod(labels, 4)) + rng.normal(size=(len(labels), 2))
    answer = service(endpoint, data=rows, k="auto")
    assert (answer["k"], answer["selection"]["structure"]) == (14, "strong")
    assert [entry["k"] for entry in answer["selection"]["sweep"]] == list(range(1, 18))
    assert "k_at_limit" not in service.warnings(answer)
    assert "k_at_limit" in service.warnings(service(endpoint, data=rows, k="auto", k_range=[1, 5]))


@pytest.mark.parametrize("kind", [*ONE_TRAIT, "ordinals"])
def test_one_trait_is_weak_at_most(service, rng, kind):
    table = ONE_TRAIT.get(kind, ONE_TRAIT["words"])(rng, 400, 8)
    options = {"columns": as_ordinals(table)} if kind == "ordinals" else {}
    assert service("analyze", data=table, **options)["selection"]["structure"] in ("none", "weak")


def test_a_rating_that_few_people_choose_is_no_valley(service, rng):
    answers = rng.choice(5, (1_500, 3), p=[0.3, 0.15, 0.04, 0.3, 0.21])
    assert service("analyze", data=answers)["k"] == 1


def test_a_method_that_misses_the_groups_does_not_call_its_own_real(service):
    rows, _ = make_circles(500, noise=0.04, factor=0.5, random_state=0)
    assert service("kmeans", data=rows, k="auto")["selection"]["structure"] in ("none", "weak")
    assert service("hierarchical", data=rows, k="auto", linkage="genie")["sizes"] == [250, 250]


def test_a_cluster_of_one_row_is_not_stable(service, rng):
    rows = np.append(rng.normal(size=40), 50)
    assert service("kmeans", data=rows, k=2, include=["stability"])["stability"]["by_cluster"][1] == 0


def test_a_table_of_a_few_rows_shows_wide_gaps(service):
    assert service("analyze", data=[[1, 1], [1, 2], [2, 1], [8, 8], [8, 9], [9, 8]])["labels"] == [
        0,
        0,
        0,
        1,
        1,
        1,
    ]
