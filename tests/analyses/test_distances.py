import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist, squareform

PLAIN = [
    "euclidean",
    "sqeuclidean",
    "cityblock",
    "chebyshev",
    "canberra",
    "correlation",
    "cosine",
    "braycurtis",
]
BINARY = ["hamming", "russellrao", "jaccard", "dice", "rogerstanimoto", "sokalsneath"]


def condensed(service, **request):
    return np.array(service("distances", layout="condensed", **request)["condensed"])


@pytest.mark.parametrize("shape", [(5, 3), (37, 7), (300, 20)])
@pytest.mark.parametrize(
    ("metric", "options"),
    [(name, {}) for name in PLAIN] + [("minkowski", {"p": p}) for p in (1, 1.01, 1.5, 2, 3, 7, 40.5)],
)
def test_numeric_measures_agree_with_scipy(service, rng, shape, metric, options):
    rows = rng.normal(size=shape)
    assert_allclose(
        condensed(service, data=rows, metric=metric, **options), pdist(rows, metric, **options), 1e-10
    )


@pytest.mark.parametrize("metric", [name for name in PLAIN + BINARY if name != "chebyshev"])
def test_column_weights_agree_with_scipy(service, rng, metric):
    rows, weights = rng.random((20, 70)), rng.choice([0.5, 1, 3], 70)
    rows = rows.round() if metric in BINARY else rows
    columns = [{"name": f"c{i}", "weight": weight} for i, weight in enumerate(weights)]
    assert_allclose(
        condensed(service, data=rows, metric=metric, columns=columns), pdist(rows, metric, w=weights), 1e-10
    )


def test_generalised_euclidean_measures(service, rng):
    rows, root = rng.normal(size=(30, 4)) * [1, 1e6, 1e-6, 1] + 1e3 * rng.random(4), rng.normal(size=(4, 4))
    unit = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    assert_allclose(condensed(service, data=rows, metric="mahalanobis"), pdist(unit, "mahalanobis"), 1e-6)
    assert_allclose(condensed(service, data=unit, metric="mean_euclidean"), pdist(unit) / 2)
    weighted = condensed(service, data=unit, metric="weighted_euclidean", weight_matrix=root @ root.T)
    assert_allclose(weighted, pdist(unit @ root))
    assert (
        "semi-definite"
        in service.refusal(
            "distances", data=[[0, 1], [1, 1]], metric="weighted_euclidean", weight_matrix=[[1, 2], [2, 1]]
        ).detail
    )


def test_large_powers_do_not_overflow(service):
    assert condensed(service, data=[[0, 0], [1e6, 1e6]], metric="minkowski", p=500) == pytest.approx(
        1e6 * 2**0.002
    )


@pytest.mark.parametrize("width", [3, 64, 200])
@pytest.mark.parametrize("metric", [*BINARY, "ochiai"])
def test_binary_measures_agree_with_scipy(service, rng, width, metric):
    rows = rng.integers(2, size=(40, width))
    rows[:, 0] = 1
    expected = pdist(rows, "cosine") if metric == "ochiai" else pdist(rows.astype(bool), metric)
    matrix = service("distances", data=rows, metric=metric)["matrix"]
    assert_allclose(matrix, squareform(expected), atol=1e-14)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("zscore", lambda x: (x - x.mean(0)) / x.std(0, ddof=1)),
        ("range", lambda x: (x - x.min(0)) / np.ptp(x, axis=0)),
        ("robust", lambda x: (x - np.median(x, 0)) / np.subtract(*np.percentile(x, [75, 25], axis=0))),
    ],
)
def test_scaling(service, rng, scale, expected):
    rows = rng.exponential(size=(25, 3))
    assert_allclose(
        service("distances", data=rows, scale=scale, include=["scaled"])["scaled"], expected(rows), atol=1e-13
    )


def test_robust_scale_falls_back_to_the_range(service):
    assert service("distances", data=[1, 1, 1, 1, 5], scale="robust", include=["scaled"])["scaled"][-1] == [1]


def test_missing_policies(service):
    assert condensed(service, data=[0, None, 4], missing="mean").tolist() == [2, 4, 2]
    dropped = service("distances", data=[0, None, 4], missing="drop")
    assert (dropped["kept_rows"], dropped["matrix"]) == ([0, 2], [[0, 4], [4, 0]])
    assert service.refusal("distances", data={"a": [1, 2], "b": [1, None]}).errors[0]["row"] == 1


def naive_gower(table, kinds, weights, i, j):
    above = below = 0
    for values, kind, weight in zip(table.values(), kinds, weights, strict=True):
        x, y, known = values[i], values[j], [value for value in values if value is not None]
        if x is None or y is None or (kind == "asymmetric" and x == y == 0):
            continue
        span = {"numeric": max(known) - min(known) if kind == "numeric" else 0, "ordinal": 5}.get(kind)
        above, below = above + weight * (abs(x - y) / span if span else x != y), below + weight
    return above / below


def test_gower_agrees_with_its_definition(service, rng):
    kinds, weights = (
        ["numeric", "numeric", "nominal", "ordinal", "binary", "asymmetric"],
        [1, 2, 0.5, 1, 3, 1],
    )
    draws = [rng.normal(size=40) - 9, *(rng.integers(levels, size=40) for levels in (50, 4, 4, 2, 2))]
    table = {
        f"c{i}": [None if i and rng.random() < 0.2 else v for v in d.tolist()] for i, d in enumerate(draws)
    }
    columns = [{"name": n, "type": t, "weight": w} for n, t, w in zip(table, kinds, weights, strict=True)]
    columns[3]["levels"] = list(range(6))
    expected = [naive_gower(table, kinds, weights, i, j) for i in range(40) for j in range(i + 1, 40)]
    assert_allclose(condensed(service, data=table, columns=columns), expected, atol=1e-14)


def test_a_pair_with_nothing_to_compare_is_named(service):
    error = service.refusal("hierarchical", data=[[1, 2], [3, None], [None, 5]], metric="gower")
    assert "row 1 and row 2" in error.detail


def test_coding(service):
    table = {"size": ["S", "L", "M"], "fuel": ["gas", "oil", "gas"], "owner": [True, False, True]}
    columns = [{"name": "size", "type": "ordinal", "levels": ["S", "M", "L"]}]
    for encode, expected in (
        ("onehot", [[0, 0, 1, 0, 1], [1, 1, 0, 1, 0], [1, 0, 1, 0, 1]]),
        ("dummy", [[0, 0, 1, 1], [1, 1, 0, 0], [1, 0, 1, 1]]),
    ):
        answer = service(
            "distances", data=table, columns=columns, metric="euclidean", encode=encode, include=["coded"]
        )
        assert answer["coded"] == expected
    assert service.refusal("distances", data=table, metric="euclidean").errors[0]["option"] == "encode"


def test_against_uses_the_first_tables_scaling(service, rng):
    first, second = rng.normal(size=(20, 3)), 5 * rng.normal(size=(7, 3))
    answer = service("distances", data=first, against=second, scale="zscore")
    assert_allclose(answer["matrix"], cdist(first, second, "seuclidean", V=first.var(0, ddof=1)))
    mixed = service("distances", data={"x": [0, 10, 5], "c": ["a", "b", "a"]}, against=[{"c": "z", "x": 5}])
    assert (mixed["matrix"], service.warnings(mixed)) == ([[0.75], [0.75], [0.5]], ["unseen_level"])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_neighbors_break_ties_by_row(service, rng, metric):
    rows = rng.integers(6, size=(700, 2))
    matrix = squareform(pdist(rows, metric)) + np.diag([np.inf] * 700)
    found = service("distances", data=rows, metric=metric, neighbors=30)["neighbors"]
    assert found["indices"] == np.argsort(matrix, kind="stable")[:, :30].tolist()
    assert_allclose(found["distances"], np.sort(matrix)[:, :30])


def test_triangle_check(service, rng):
    assert service("distances", data=rng.random(60), include=["triangle"])["triangle"] == {
        "holds": True,
        "worst": None,
    }
    worst = service("distances", distances=[1, 5, 1], include=["triangle"])["triangle"]["worst"]
    assert worst == {"rows": [0, 1, 2], "excess": 3}


def test_similarity_of_equal_distances_is_undefined(service):
    answer = service("distances", data=[0, 1], output="similarity")
    assert (answer["matrix"], service.warnings(answer)) == ([[1, None], [None, 1]], ["undefined_value"])
