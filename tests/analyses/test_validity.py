from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics

from tests.support import blobs


@pytest.mark.parametrize(("count", "k"), [(9, 2), (300, 7), (2600, 3), (2600, 2400)])
def test_validate_agrees_with_scikit_learn(service, rng, count, k):
    rows, labels = blobs(count, 4, k, spread=1)
    other, tree = rng.integers(4, size=count), hierarchy.linkage(rows, "median")
    answer = service("validate", data=rows, labels=labels, reference_labels=other, linkage_matrix=tree)
    d, same = cdist(rows, rows), labels[:, None] == labels
    assert_allclose(
        answer["silhouette"]["values"],
        metrics.silhouette_samples(d, labels, metric="precomputed"),
        atol=1e-12,
    )
    assert answer["calinski_harabasz"] == pytest.approx(metrics.calinski_harabasz_score(rows, labels))
    assert answer["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(rows, labels))
    assert answer["dunn"] == pytest.approx(d[~same].min() / d[same].max())
    assert answer["cophenetic_correlation"] == pytest.approx(hierarchy.cophenet(tree, pdist(rows))[0])
    assert answer["agreement"] == pytest.approx(
        {
            "adjusted_rand": metrics.adjusted_rand_score(labels, other),
            "nmi": metrics.normalized_mutual_info_score(labels, other),
        }
    )


@pytest.mark.parametrize("metric", ["russellrao", "jaccard", "cityblock", "cosine"])
def test_silhouette_on_other_measures(service, rng, metric):
    rows, labels = rng.integers(2, size=(90, 30)), rng.integers(3, size=90)
    d = cdist(rows, rows, metric) * (1 - np.eye(90))
    expected = metrics.silhouette_samples(d, labels, metric="precomputed")
    for source in ({"data": rows, "metric": metric}, {"distances": d}):
        assert_allclose(
            service("validate", labels=labels, **source)["silhouette"]["values"], expected, atol=1e-12
        )


def test_labels_are_echoed_and_null_ones_dropped(service):
    answer = service("validate", data=[0, 1, 5, 9, 10], labels=["b", "b", None, -1, -1])
    assert answer["clusters"] == ["-1", "b"]
    assert answer["silhouette"]["neighbors"] == ["-1", "-1", None, "b", "b"]
    assert service.warnings(answer)[0] == "rows_dropped"


@pytest.mark.parametrize(
    "tree",
    [
        [[0, 1, 1, 2]],
        [[0, 1, 1, 2], [0, 3, 2, 3]],
        [[0, 3, 1, 2], [1, 2, 2, 3]],
        [[0, 1, -1, 2], [2, 3, 2, 3]],
    ],
)
def test_broken_trees_are_refused(service, tree):
    assert (
        service.refusal("validate", data=[0, 1, 5], linkage_matrix=tree).errors[0]["option"]
        == "linkage_matrix"
    )


def test_anova_agrees_with_scipy(service, rng):
    rows, labels = blobs(120, 2, 3, spread=0.4)
    rows, colour = rows.round(1), rng.choice(["red", "green", "blue", "grey"], 120)
    table = {"a": rows[:, 0], "b": rows[:, 1], "colour": colour, "group": labels}
    answer = service("anova", data=table, label_column="group", include=["pairwise"])
    for variable, values in zip(answer["variables"], rows.T, strict=True):
        groups = [values[labels == group] for group in range(3)]
        assert (variable["f"], variable["p_value"]) == pytest.approx(tuple(stats.f_oneway(*groups)))
        assert (variable["welch"]["f"], variable["welch"]["p_value"]) == pytest.approx(
            tuple(stats.f_oneway(*groups, equal_var=False))
        )
        assert (variable["kruskal_wallis"]["h"], variable["kruskal_wallis"]["p_value"]) == pytest.approx(
            tuple(stats.kruskal(*groups))
        )
        tukey = stats.tukey_hsd(*groups)
        assert variable["pairwise"][1]["p_value"] == pytest.approx(tukey.pvalue[2, 0])
        assert variable["pairwise"][1]["low"] == pytest.approx(tukey.confidence_interval().low[2, 0])
    counts, found = stats.contingency.crosstab(labels, colour).count, answer["categorical"][0]
    assert (found["chi_square"], found["p_value"]) == pytest.approx(
        stats.chi2_contingency(counts, correction=False)[:2]
    )
    assert found["cramers_v"] == pytest.approx(stats.contingency.association(counts))


def test_anova_keeps_its_digits(service, rng):
    labels = np.repeat(np.arange(5), 2001)
    values = 1e12 + (rng.integers(2, 7, size=len(labels)) + labels % 2) / 10
    groups = [[Fraction(value) for value in values[labels == group]] for group in range(5)]
    means = [sum(group) / 2001 for group in groups]
    between = 2001 * sum((mean - sum(means) / 5) ** 2 for mean in means)
    within = sum((value - mean) ** 2 for group, mean in zip(groups, means, strict=True) for value in group)
    for scale in ("none", "zscore"):
        variable = service("anova", data=values, labels=labels, scale=scale)["variables"][0]
        assert variable["f"] == pytest.approx(float(between / 4 / (within / 10_000)), rel=1e-11)


def test_manova_of_a_perfect_separator_is_undefined(service):
    answer = service(
        "anova", data={"a": [1, 2, 4, 3, 5, 9], "b": [0, 0, 0, 1, 1, 1]}, labels=[0, 0, 0, 1, 1, 1]
    )
    assert answer["manova"] is None
    assert any("manova" in warning["message"] for warning in answer["warnings"])
