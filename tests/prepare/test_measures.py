import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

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


def test_hamming_is_the_share_of_the_tables_columns_that_differ(service, rng):
    codes = rng.integers([4, 3, 2, 5, 3], size=(40, 5))
    weights = [1, 2, 0.5, 3, 0]
    table = {
        "colour": np.array(["red", "green", "blue", "grey"])[codes[:, 0]],
        "size": np.array(["small", "medium", "large"])[codes[:, 1]],
        "member": codes[:, 2] == 1,
        "price": codes[:, 3] / 7,
        "floor": codes[:, 4],
    }
    columns = [{"name": name, "weight": weight} for name, weight in zip(table, weights, strict=True)]
    columns[1] |= {"type": "ordinal", "levels": ["small", "medium", "large"]}
    assert (condensed(service, data=table, metric="hamming") == pdist(codes, "hamming")).all()
    assert (condensed(service, data=codes, metric="hamming", scale="zscore") == pdist(codes, "hamming")).all()
    expected = pdist(codes, "hamming", w=weights)
    assert_allclose(condensed(service, data=table, metric="hamming", columns=columns), expected)
    fit = service("kmedoids", data=table, metric="hamming", columns=columns, k=3)
    assigned = service("assign", model=fit["model"], data=table)
    assert_allclose(assigned["distance"], squareform(expected)[fit["medoids"]].min(axis=0))


def test_hamming_against_values_that_the_table_lacks(service):
    first = {"a": ["p", "q", "p"], "b": [0, 1, 1]}
    answer = service(
        "distances", data=first, against=[{"a": "z", "b": 2}, {"a": "p", "b": 2}], metric="hamming"
    )
    assert answer["matrix"] == [[1, 0.5], [1, 1], [1, 0.5]]


def test_hamming_with_encode_compares_the_indicators(service):
    table = {"a": ["p", "p", "q", "p"], "c": ["k", "l", "m", "k"]}
    assert condensed(service, data=table, metric="hamming", encode="onehot")[:2].tolist() == [0.4, 0.8]


def test_gower_equals_daisy_on_a_logical_column_of_the_same_type(service):
    # From cluster 2.1.8: daisy(table), and daisy(table, type = list(symm = 2)).
    table = {"x": [0, 5, 10], "l": [False, False, True]}
    asymmetric = [{"name": "l", "type": "asymmetric"}]
    assert condensed(service, data=table, columns=asymmetric).tolist() == [0.5, 1, 0.75]
    assert condensed(service, data=table).tolist() == [0.25, 1, 0.75]
