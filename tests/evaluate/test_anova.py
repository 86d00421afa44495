from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from tests.support import blobs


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


@pytest.mark.parametrize("transform", ["none", "log"])
def test_differences_are_in_the_units_of_the_means_beside_them(service, rng, transform):
    labels = np.repeat([0, 1], 6)
    values = rng.lognormal(labels + 3)
    tested = np.log(values) if transform == "log" else values
    options = {"scale": "zscore", "transform": transform, "include": ["pairwise"]}
    (variable,) = service("anova", data=values, labels=labels, **options)["variables"]
    assert variable["means"] == pytest.approx(values.reshape(2, 6).mean(axis=1))
    assert ("transformed_means" in variable) == (transform == "log")
    first, second = variable.get("transformed_means", variable["means"])
    # For two groups, Tukey's interval is Student's.
    low, high = stats.ttest_ind(tested[6:], tested[:6]).confidence_interval()
    (pair,) = variable["pairwise"]
    assert (pair["difference"], pair["low"], pair["high"]) == pytest.approx((second - first, low, high))
    assert variable["ss_between"] + variable["ss_within"] == pytest.approx(11)


@pytest.mark.parametrize("scale", ["none", "zscore"])
def test_a_far_group_costs_the_others_no_digits(service, scale):
    groups = [[1, 2, 4], [11, 13, 14], [1e20, 5, 7]]
    options = {"labels": np.repeat([0, 1, 2], 3), "scale": scale, "include": ["pairwise"]}
    (variable,) = service("anova", data=np.ravel(groups), **options)["variables"]
    assert variable["pairwise"][0]["difference"] == pytest.approx(31 / 3)
    assert variable["welch"]["f"] == pytest.approx(stats.f_oneway(*groups, equal_var=False).statistic)


def test_every_pair_of_many_groups_is_compared(service, rng):
    labels = np.repeat(np.arange(110), 4)
    values = rng.normal(labels / 30)
    (variable,) = service("anova", data=values, labels=labels, include=["pairwise"])["variables"]
    assert len(variable["pairwise"]) == 110 * 109 // 2
    pair = variable["pairwise"][108]
    q = abs(pair["difference"]) / np.sqrt(variable["ms_within"] / 4)
    assert pair["p_value"] == pytest.approx(stats.studentized_range.sf(q, 110, 330), abs=1e-10)


def test_adjusted_p_values_and_residuals_are_scipys(service, rng):
    labels, kind = rng.integers(3, size=90), rng.choice(["a", "b", "c", "d"], 90)
    data = {f"x{place}": rng.normal(size=90) + 0.1 * place * labels for place in range(8)} | {"kind": kind}
    answer = service("anova", data=data, labels=labels)
    tests = answer["variables"] + answer["categorical"]
    adjusted = stats.false_discovery_control([own["p_value"] for own in tests])
    np.testing.assert_allclose([own["p_adjusted"] for own in tests], adjusted)

    (tested,) = answer["categorical"]
    counts = stats.contingency.crosstab(labels, kind, levels=(range(3), tested["levels"])).count
    expected = stats.contingency.expected_freq(counts)
    by_group, by_level = stats.contingency.margins(counts / 90)
    np.testing.assert_allclose(tested["residuals"], (counts - expected) / np.sqrt(expected))
    errors = np.sqrt(expected * (1 - by_group) * (1 - by_level))
    np.testing.assert_allclose(tested["adjusted_residuals"], (counts - expected) / errors)
