import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_circles

from benchmarks.generated import HIDDEN_GROUPS, as_columns, planted, words
from tests.support import ARROW, arrow_bytes, blobs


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


def ari(labels, answer):
    return metrics.adjusted_rand_score(labels, answer["labels"])


def assert_repeats(service, table, answer):
    assert service("assign", data=table, model=answer["model"])["labels"] == answer["labels"]


@pytest.mark.parametrize("kind", HIDDEN_GROUPS)
def test_groups_are_recovered_in_any_form_and_the_model_repeats_them(service, rng, kind):
    table, labels = HIDDEN_GROUPS[kind](rng, 300, 5, 3)
    answer = service("analyze", data=table)
    assert ari(labels, answer) > 0.9
    assert_repeats(service, table, answer)


def test_public_tables_come_out_better_than_by_kmeans_with_k_given(service):
    unaided, given, theirs = [], [], []
    for load in (load_wine, load_breast_cancer, load_iris):
        rows, labels = load(return_X_y=True)
        k = int(labels.max()) + 1
        unaided.append(ari(labels, service("analyze", data=rows)))
        given.append(ari(labels, service("analyze", data=rows, k=k)))
        fit = KMeans(k, n_init=10, random_state=0).fit(stats.zscore(rows))
        theirs.append(metrics.adjusted_rand_score(labels, fit.labels_))
    assert min(unaided) > 0.55
    assert np.mean(given) > np.mean(theirs) + 0.05


@pytest.mark.parametrize("k", ["auto", 2])
def test_rings_are_followed_and_not_called_clearly_separated_at_a_low_silhouette(service, k):
    rows, labels = make_circles(600, noise=0.04, factor=0.5, random_state=0)
    answer = service("analyze", data=rows, k=k)
    assert (ari(labels, answer), answer["method"], answer["linkage"]) == (1, "hierarchical", "genie")
    assert answer["silhouette"]["mean"] < 0.25
    assert answer["selection"]["structure"] == "moderate"
    assert "clearly" not in answer["summary"]
    assert_repeats(service, rows, answer)


def test_noise_columns_only_describe_unless_they_are_named(service, rng):
    labels = np.arange(150) % 3
    table = {"dose": 10 * labels + rng.normal(size=150)} | as_columns(rng.normal(size=(150, 8)))
    answer = service("analyze", data=table)
    assert [column["name"] for column in answer["columns"] if column["role"] == "feature"] == ["dose"]
    assert (ari(labels, answer), answer["selection"]["structure"]) == (1, "strong")
    named = service("analyze", data=table | {"coin": words(np.arange(150) % 2)}, features=[*table, "coin"])
    assert {column["role"] for column in named["columns"]} == {"feature"}
    assert ari(labels, named) == 1
    assert "clearly" not in named["summary"]


def test_with_no_clusters_it_suggests_some_and_judges_those_honestly(service, rng):
    rows = rng.lognormal(size=(300, 4))
    answer = service("analyze", data=rows)
    k = answer["selection"]["working_k"]
    assert (answer["k"], answer["selection"]["structure"]) == (1, "none")
    assert f"ask for {k} clusters" in answer["summary"]
    sliced = service("analyze", data=rows, k=k)
    assert (sliced["k"], sliced["selection"]["structure"]) == (k, "none")
    assert "convenient slices" in sliced["summary"]


@pytest.mark.parametrize("options", [{}, {"method": "kmeans"}, {"metric": "manhattan"}])
def test_with_k_given_outliers_take_no_segment(service, rng, options):
    rows, labels = planted(rng, 300, 3, 3, 8)
    rows[:2] = 300
    answer = service("analyze", data=rows, k=3, **options)
    assert min(answer["sizes"]) > 30
    assert {0, 1} <= set(answer["outliers"])
    assert len(answer["outliers"]) < 10
    assert metrics.adjusted_rand_score(labels[2:], answer["labels"][2:]) > 0.95
    assert_repeats(service, rows, answer)


def test_min_size_gives_up_a_small_group(service, rng):
    rows = rng.normal(size=(420, 2)) + np.repeat([[0, 0], [12, 0], [0, 12]], [200, 200, 20], axis=0)
    assert sorted(service("analyze", data=rows)["sizes"]) == [20, 200, 200]
    for min_size in (30, 0.1):
        assert sorted(service("analyze", data=rows, min_size=min_size)["sizes"]) == [200, 220]
    assert min(service("analyze", data=rows, k=3, min_size=30)["sizes"]) >= 30
    assert service.refusal("analyze", data=rows, k=3, min_size=0.5).errors[0]["option"] == "min_size"


def test_a_verdict_within_a_range_says_so(service, rng):
    answer = service("analyze", data=planted(rng, 300, 4, 6, 9)[0], k_range=[2, 4])
    assert answer["k"] == 4
    assert "Within the range of k from 2 to 4" in answer["summary"]
    assert "k_at_limit" in service.warnings(answer)


def test_tests_use_only_the_cells_that_were_sent(service, rng):
    labels = np.arange(60) // 30
    sparse = np.where(np.arange(60) % 10 == 0, rng.normal(size=60), np.nan)
    table = as_columns(10 * labels[:, None] + rng.normal(size=(60, 2))) | {"sparse": sparse}
    for options in ({}, {"method": "kmeans"}):
        test = service("analyze", data=table, k=2, **options)["anova"]["variables"][2]
        expected = stats.f_oneway(sparse[:30], sparse[30:], nan_policy="omit")
        assert (test["df_within"], test["p_value"]) == (4, pytest.approx(expected.pvalue))


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_a_trees_model_repeats_its_labels_on_overlapping_rows(service, rng, linkage):
    rows = rng.normal(size=(200, 3))
    answer = service("analyze", data=rows, linkage=linkage, k=4)
    assert (
        answer["labels"] == service("hierarchical", data=rows, linkage=linkage, k=4, scale="zscore")["labels"]
    )
    assert_repeats(service, rows, answer)


def test_cosine_takes_the_rows_as_they_are(service, rng):
    rows = rng.lognormal(size=(60, 4))
    assert service("analyze", data=rows, metric="cosine", k=2, include=["scaled"])["scaled"] == rows.tolist()


def test_a_category_of_many_levels_and_a_very_wide_table(service, rng):
    rows, labels = planted(rng, 1_500, 3, 3, 8)
    towns = np.char.add("town ", (100 * labels + rng.integers(100, size=1_500)).astype(str))
    assert ari(labels, service("analyze", data=as_columns(rows) | {"town": towns})) > 0.95
    rows, labels = blobs(90, 3_000, 3, spread=0.3)
    assert ari(labels, json.loads(service.raw("analyze", arrow_bytes(rows), ARROW))) == 1


def test_a_large_tables_widths_are_near_the_exact_ones(service):
    body = arrow_bytes(blobs(21_000, 2, 3, spread=6, seed=1)[0])
    estimate, exact = (
        json.loads(service.raw(path, body, ARROW)) for path in ("analyze", "analyze?quality=silhouette")
    )
    assert "sample_size" in estimate["silhouette"]
    assert "sample_size" not in exact["silhouette"]
    assert_allclose(estimate["silhouette"]["values"], exact["silhouette"]["values"], atol=0.06)


def test_rows_that_all_weigh_nothing_are_refused(service):
    assert service.refusal("analyze", data=[1, 2, 3], weights=[0, 0, 0]).errors[0]["option"] == "weights"


def test_a_role_settles_one_column_and_leaves_the_others_to_the_service(service, rng):
    group = np.arange(120) % 2
    data = {name: 20 * group + rng.normal(size=120) for name in "abc"}
    data |= {name: rng.choice(["heads", "tails"], 120) for name in ("kept", "idle")}
    columns = [{"name": "a", "role": "describe"}, {"name": "kept", "role": "feature"}]
    answer = service("analyze", data=data, columns=columns)
    assert [own["name"] for own in answer["columns"] if own["role"] == "feature"] == ["b", "c", "kept"]
