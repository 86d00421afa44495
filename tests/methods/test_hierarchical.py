from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from tests.support import blobs

LINKAGES = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]


def tree(service, **request):
    return np.array(service("hierarchical", quality=[], **request)["linkage_matrix"])


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("shape", [(2, 1), (17, 2), (900, 3), (400, 40)])
def test_agrees_with_scipy(service, linkage, shape):
    rows = blobs(*shape, 5)[0]
    expected = hierarchy.linkage(rows, linkage)
    for source in ({"data": rows}, {"distances": pdist(rows)}):
        answer = service("hierarchical", linkage=linkage, include=["cophenetic_distances"], **source)
        assert_allclose(answer["linkage_matrix"], expected, 1e-9)
        assert answer["leaf_order"] == hierarchy.leaves_list(expected).tolist()
        assert_allclose(answer["cophenetic_distances"], hierarchy.cophenet(expected), 1e-9)
        if len(rows) > 2:
            assert answer["cophenetic_correlation"] == pytest.approx(
                hierarchy.cophenet(expected, pdist(rows))[0]
            )


def assert_each_merge_joins_a_closest_pair(rows, matrix, linkage):
    count, squared = len(rows), linkage in ("ward", "centroid", "median")
    d = np.full((2 * count, 2 * count), np.inf)
    d[:count, :count] = squareform(pdist(rows, "sqeuclidean" if squared else "euclidean"))
    np.fill_diagonal(d, np.inf)
    size = np.ones(2 * count)
    for new, (a, b, height, _) in enumerate(matrix, count):
        a, b = int(a), int(b)
        x, y, z, i, j = d[a], d[b], d[a, b], size[a], size[b]
        assert [z, height ** (1 + squared)] == pytest.approx([d.min()] * 2, abs=1e-9)
        d[new] = d[:, new] = {
            "single": np.where(np.isinf(x + y), np.inf, np.minimum(x, y)),
            "complete": np.maximum(x, y),
            "average": (i * x + j * y) / (i + j),
            "weighted": (x + y) / 2,
            "ward": ((i + size) * x + (j + size) * y - size * z) / (i + j + size),
            "centroid": (i * x + j * y) / (i + j) - i * j * z / (i + j) ** 2,
            "median": (x + y) / 2 - z / 4,
        }[linkage]
        d[[a, b]] = d[:, [a, b]] = np.inf
        size[new] = i + j


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize(("count", "width", "values"), [(40, 1, 9), (150, 2, 5), (420, 3, 9), (120, 14, 2)])
def test_tied_data_replays(service, rng, linkage, count, width, values):
    rows = rng.integers(values, size=(count, width))
    for source in ({"data": rows}, {"distances": pdist(rows)}):
        matrix = tree(service, linkage=linkage, **source)
        assert hierarchy.is_valid_linkage(matrix)
        assert_each_merge_joins_a_closest_pair(rows, matrix, linkage)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_ties_go_to_the_lowest_rows(service, linkage):
    assert tree(service, data=[20, 21, 0, 1, 10, 11], linkage=linkage)[:3, :2].tolist() == [
        [0, 1],
        [2, 3],
        [4, 5],
    ]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_chain_is_no_deeper_than_any_tree(service, linkage):
    rows = np.cumsum(1.004 ** np.arange(3000))[:, None]
    assert_allclose(tree(service, data=rows, linkage=linkage), hierarchy.linkage(rows, linkage), 1e-9)


@pytest.mark.parametrize("linkage", ["ward", "centroid", "median"])
def test_far_apart_groups_keep_their_digits(service, rng, linkage):
    rows = rng.normal(size=(60, 2)) + np.repeat([0, 1.7e9], 30)[:, None]
    assert_allclose(tree(service, data=rows, linkage=linkage), hierarchy.linkage(rows, linkage), 1e-11)


@pytest.mark.parametrize("linkage", ["single", "average"])
def test_other_measures(service, rng, linkage):
    rows = rng.normal(size=(300, 5))
    assert_allclose(
        tree(service, data=rows, metric="cosine", linkage=linkage),
        hierarchy.linkage(rows, linkage, "cosine"),
        1e-8,
    )


def naive_diana(d):
    heights, waiting = [], [list(range(len(d)))]
    while waiting:
        rest, splinter = waiting.pop(), []
        heights.append(max(d[i][j] for i in rest for j in rest))
        while len(rest) > 1:
            gains = [
                sum(d[i][j] for j in rest) / (len(rest) - 1)
                - sum(d[i][j] for j in splinter) / max(len(splinter), 1)
                for i in rest
            ]
            if splinter and max(gains) <= 0:
                break
            splinter.append(rest.pop(gains.index(max(gains))))
        waiting += [sorted(part) for part in (rest, splinter) if len(part) > 1]
    return sorted(map(float, heights))


@pytest.mark.parametrize("values", [4, 10**6])
def test_divisive_agrees_with_its_definition(service, rng, values):
    rows = rng.integers(values, size=(45, 3))
    exact = [[Fraction(int(value)) for value in row] for row in squareform(pdist(rows, "cityblock"))]
    matrix = tree(service, data=rows, linkage="divisive", metric="manhattan")
    assert hierarchy.is_valid_linkage(matrix)
    assert matrix[:, 2].tolist() == naive_diana(exact)


def test_cuts_agree_with_scipy(service, rng):
    rows = rng.normal(size=(80, 2))
    expected = hierarchy.linkage(rows, "ward")
    for k in (1, 2, 9, 79):
        labels = hierarchy.cut_tree(expected, k).ravel().tolist()
        assert service("hierarchical", data=rows, k=k)["labels"] == labels
        assert service("hierarchical", data=rows, height=expected[-k, 2])["labels"] == labels


def test_steps_and_schedule(service):
    answer = service(
        "hierarchical", data=[0, 2, 7], ids=["a", "b", "c"], linkage="average", include=["steps", "schedule"]
    )
    assert answer["steps"][0] == {"step": 1, "clusters": [["a", "b"], ["c"]], "matrix": [[0, 6], [6, 0]]}
    assert answer["schedule"][1] == {"step": 2, "left": "c", "right": "step 1", "height": 6, "size": 3}


def test_large_tables_skip_quality_and_say_so(service, rng):
    answer = service("hierarchical", data=rng.random(5001), k=2)
    assert (answer["silhouette"], service.warnings(answer)) == (None, ["quality_skipped"])
