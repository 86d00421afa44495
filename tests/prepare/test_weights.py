"""Whole-number weights are repeated rows; tests and structure go by the effective sample size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

from tests.support import blobs

IRIS, SPECIES = load_iris(return_X_y=True)
COUNTS = np.random.default_rng(0).integers(0, 5, size=150)
SURVEY = np.random.default_rng(1).lognormal(0, 0.7, size=150)
START = IRIS[[0, 60, 120]]


def figures(profiles):
    numeric = [[*entry.values()][1:] for profile in profiles for entry in profile["numeric"]]
    levels = [level for profile in profiles for entry in profile["categorical"] for level in entry["levels"]]
    shares = [[level["share"], level["overall_share"]] for level in levels]
    return [*np.ravel(numeric), *np.ravel(shares), *(profile["share"] for profile in profiles)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "zscore"},
        {"scale": "robust"},
        {"scale": "range"},
        {"metric": "mahalanobis"},
        {"metric": "cosine"},
        {"transform": "rank", "scale": "zscore"},
        {"components": 2},
        {"max_iter": 1},
    ],
)
def test_kmeans_with_counts_equals_that_of_repeated_rows(service, options):
    columns = dict(zip("abcd", IRIS.T.copy(), strict=True)) | {"kind": np.array(list("xyz"))[SPECIES]}
    columns["b"][[7, 70]] = np.nan
    shared = options | {
        "init": START,
        "features": list("abcd"),
        "missing": "mean",
        "include": ["profiles"],
        "quality": ["calinski_harabasz", "davies_bouldin"],
    }
    weighted = service("kmeans", data=columns | {"n": COUNTS}, weight_column="n", **shared)
    repeated = service("kmeans", data={name: own.repeat(COUNTS) for name, own in columns.items()}, **shared)
    assert np.repeat(weighted["labels"], COUNTS).tolist() == repeated["labels"]
    for name in ("centroids", "wcss", "total_ss", "calinski_harabasz", "davies_bouldin"):
        assert_allclose(weighted[name], repeated[name], 1e-9)
    assert_allclose(figures(weighted["profiles"]), figures(repeated["profiles"]), 1e-9, 1e-12)
    assert weighted["weighted_sizes"] == repeated["sizes"]
    assert weighted["sizes"] == np.bincount(weighted["labels"]).tolist()
    assert weighted["columns"][-1] == {"name": "n", "type": "numeric", "role": "weight"}
    assert service("assign", data=columns, model=weighted["model"])["labels"] == weighted["labels"]


@pytest.mark.parametrize(("count", "width", "k"), [(300, 4, 3), (60_000, 3, 12), (4_000, 70, 20)])
def test_kmeans_equals_scikit_learn_from_the_same_start(service, rng, count, width, k):
    rows, _ = blobs(count, width, k, spread=0.7)
    weights = rng.lognormal(-3, 1, count)
    answer = service("kmeans", data=rows, weights=weights, init=rows[:k], quality=[])
    fit = KMeans(k, init=rows[:k], n_init=1, tol=0).fit(rows, sample_weight=weights)
    assert answer["labels"] == fit.labels_.tolist()
    assert_allclose(answer["centroids"], fit.cluster_centers_, 1e-9, 1e-12)
    assert answer["wcss"] == pytest.approx(fit.inertia_)


@pytest.mark.parametrize("k", [3, 7])
def test_the_search_is_as_good_as_many_starts(service, rng, k):
    rows = stats.zscore(load_wine().data)
    weights = rng.lognormal(0, 1.5, len(rows))
    best = KMeans(k, n_init=30, random_state=0).fit(rows, sample_weight=weights).inertia_
    assert service("kmeans", data=rows, weights=weights, k=k)["wcss"] <= 1.001 * best


@pytest.mark.parametrize("init", [None, "k-means++", "random", "spread", "hierarchical"])
def test_a_row_of_no_weight_is_labelled_but_has_no_say(service, init):
    answer = service("kmeans", data=[0, 1, 10, 11, 1000], weights=[1, 3, 1, 1, 0], k=2, init=init)
    assert (answer["labels"], answer["centroids"]) == ([0, 0, 1, 1, 1], [[0.75], [10.5]])


def test_a_light_row_far_away_takes_a_cluster_if_that_is_best(service, rng):
    rows = np.append(rng.normal(size=500), 1e6)
    answer = service("kmeans", data=rows, weights=[*[1] * 500, 1e-6], k=2)
    assert answer["sizes"] == [500, 1]


def test_a_heavy_row_leaves_no_rounding_error_behind(service):
    answer = service("kmeans", data=[0, 0.1, 4, 9], weights=[1, 1, 1e20, 1e21], init=[3, 20, 6])
    assert sorted(np.ravel(answer["centroids"])) == pytest.approx([0.05, 4, 9])


def test_shares_as_weights_scale_as_equal_weights_do(service):
    plain = service("distances", data=IRIS, scale="zscore", include=["scaled"], neighbors=1)
    shares = service(
        "distances", data=IRIS, scale="zscore", include=["scaled"], neighbors=1, weights=[0.001] * 150
    )
    assert_allclose(shares["scaled"], plain["scaled"], 1e-9, 1e-12)


@pytest.mark.parametrize("precomputed", [False, True])
def test_kmedoids_finds_the_best_weighted_pair(service, precomputed):
    distances = cdist(IRIS, IRIS, "cityblock")
    table = {"distances": distances} if precomputed else {"data": IRIS, "metric": "manhattan"}
    answer = service("kmedoids", **table, weights=COUNTS, k=2, include=["stability"])
    totals = np.minimum(distances[:, None], distances) @ COUNTS
    assert answer["total_distance"] == pytest.approx(totals[np.ix_(COUNTS > 0, COUNTS > 0)].min())
    assert COUNTS[answer["medoids"]].all()
    assert answer["stability"]["mean"] > 0.85


def test_anova_has_the_sums_of_repeated_rows_and_the_tests_of_their_effective_number(service):
    large = IRIS[:, 1] > 3
    answer = service("anova", data={"x": IRIS[:, 0], "large": large}, labels=SPECIES, weights=COUNTS)
    (variable,) = answer["variables"]
    groups = [IRIS[kind == SPECIES, 0].repeat(COUNTS[kind == SPECIES]) for kind in range(3)]
    total = COUNTS.sum()
    effective = total**2 / np.square(COUNTS).sum()
    f = stats.f_oneway(*groups).statistic * (effective - 3) / (total - 3)
    assert answer["effective_size"] == pytest.approx(effective)
    assert variable["means"] == pytest.approx([group.mean() for group in groups])
    assert variable["ss_within"] == pytest.approx(sum(group.var() * len(group) for group in groups))
    assert (variable["f"], variable["p_value"]) == pytest.approx((f, stats.f.sf(f, 2, effective - 3)))
    assert answer["manova"]["wilks"]["f"] == pytest.approx(f)
    h = stats.kruskal(*groups).statistic * (effective - 1) / (total - 1)
    assert variable["kruskal_wallis"]["h"] == pytest.approx(h)
    crossing = stats.contingency.crosstab(SPECIES.repeat(COUNTS), large.repeat(COUNTS)).count
    chi_square = stats.chi2_contingency(crossing).statistic * effective / total
    assert answer["categorical"][0]["chi_square"] == pytest.approx(chi_square)


@pytest.mark.parametrize(("first", "second"), [(None, np.full(150, 250.0)), (SURVEY / 1e4, SURVEY * 1e4)])
def test_the_unit_of_the_weights_changes_no_test(service, first, second):
    def statistics(weights):
        answer = service("anova", data=IRIS[:, :2], labels=SPECIES, weights=weights, include=["pairwise"])
        variable = answer["variables"][1]
        pair = variable["pairwise"][2]
        return [
            variable["f"],
            *variable["welch"].values(),
            variable["kruskal_wallis"]["h"],
            pair["low"],
            pair["p_value"],
            answer["manova"]["pillai"]["f"],
        ]

    assert statistics(first) == pytest.approx(statistics(second))


@pytest.mark.parametrize("seed", range(3))
def test_survey_weights_make_no_structure(service, seed):
    rng = np.random.default_rng(seed)
    answer = service("analyze", data=rng.normal(size=(500, 3)), weights=1_000 * rng.lognormal(size=500))
    assert (answer["k"], answer["selection"]["structure"]) == (1, "none")


def test_analyze_finds_the_groups_and_does_not_cluster_the_weights(service, rng):
    rows, labels = blobs(600, 3, 3, spread=8)
    weights = rng.choice([10, 40], 600)
    answer = service(
        "analyze", data=dict(zip("abc", rows.T, strict=True)) | {"w": weights}, weight_column="w"
    )
    assert adjusted_rand_score(labels, answer["labels"]) == 1
    shares = np.bincount(answer["labels"], weights) / weights.sum()
    assert [profile["share"] for profile in answer["profiles"]] == pytest.approx(shares)
    assert [variable["name"] for variable in answer["anova"]["variables"]] == ["a", "b", "c"]


def test_weights_go_by_the_rows_as_they_were_sent(service):
    answer = service(
        "kmeans", data=[5, 0, 1, 7, 10], weights=[9, 1, 3, None, 2], skip_rows=[0], missing="drop", k=2
    )
    assert (answer["labels"], answer["centroids"]) == ([None, 0, 0, None, 1], [[0.75], [10]])


@pytest.mark.parametrize(
    ("endpoint", "options", "place"),
    [
        ("kmeans", {"weights": [1, -1, 1]}, {"row": 1, "option": "weights"}),
        ("kmeans", {"weights": [1, 1, None]}, {"row": 2}),
        ("kmeans", {"weights": [1, 1]}, {"option": "weights"}),
        ("kmeans", {"weights": [1, "a", 1]}, {"option": "weights"}),
        ("kmeans", {"weights": [0, 0, 0]}, {"option": "weights"}),
        ("kmeans", {"weights": [0, 0, 1]}, {"option": "k"}),
        ("kmedoids", {"weights": [0, 0, 1]}, {"option": "k"}),
        ("kmeans", {"weight_column": "b"}, {"row": 0, "column": "b"}),
        ("kmeans", {"weight_column": "c"}, {"option": "weight_column"}),
        ("kmeans", {"weight_column": "a", "weights": [1, 1, 1]}, {"option": "weights"}),
        ("kmeans", {"weight_column": "a", "features": ["a"]}, {"option": "weight_column"}),
        ("hierarchical", {"weights": [1, 1, 1]}, {"option": "weights"}),
        ("analyze", {"weight_column": "a", "linkage": "ward"}, {"option": "weight_column"}),
    ],
)
def test_bad_weights_are_named(service, endpoint, options, place):
    error = service.refusal(endpoint, data={"a": [1, 2, 4], "b": [-1, 5, 9]}, k=2, **options)
    assert place.items() <= error.errors[0].items()
