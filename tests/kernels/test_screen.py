"""Searches through the float32 screen, against SciPy in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist

from agrupa.kernels.distances.screen import lists_for, make_screen, screen_if_it_pays, search_screen
from agrupa.kernels.hierarchy import screened_ward
from agrupa.kernels.hierarchy.tree import empty_merges
from tests.support import ARROW, arrow_bytes

COUNT = 1_050


def normal(rng, count=COUNT):
    return rng.normal(size=(count, 37))


def with_a_far_row(rows, value):
    rows[5] = value
    return rows


HARD_FOR_FLOAT32 = {
    "plain": normal,
    "ties": lambda rng, count: rng.integers(3, size=(count, 20)).astype(float),
    "nearly equal distances": lambda rng, count: np.eye(count) + 1e-9 * rng.normal(size=(count, count)),
    "mostly zeros": lambda rng, count: normal(rng, count) * (rng.random((count, 37)) < 0.1),
    "far from 0": lambda rng, count: 1e9 + normal(rng, count),
    "groups far apart": lambda rng, count: normal(rng, count) + 1e6 * rng.integers(3, size=(count, 1)),
    "underflow": lambda rng, count: 1e-22 * normal(rng, count),
    "overflow": lambda rng, count: 1e19 * normal(rng, count),
    "one far row": lambda rng, count: with_a_far_row(normal(rng, count), 1e40),
}


@pytest.mark.parametrize("kind", HARD_FOR_FLOAT32)
def test_the_screen_loses_no_neighbour(rng, kind):
    rows = HARD_FOR_FLOAT32[kind](rng, 203)
    divisors = 0.5 / rng.choice([1, 2, 64], len(rows))
    groups = rng.integers(5, size=len(rows)).astype(float)
    lists = lists_for(groups, np.empty((len(rows), 4), np.int64), np.empty((len(rows), 4)))
    search_screen(make_screen(rows, divisors), lists, np.arange(len(rows)))
    costs = cdist(rows, rows, "sqeuclidean") / np.add.outer(divisors, divisors)
    costs[np.equal.outer(groups, groups)] = np.inf
    assert_array_equal(lists.found, np.argsort(costs, kind="stable")[:, :4])
    assert_allclose(lists.costs, np.sort(costs)[:, :4], 1e-13)


def test_it_is_used_only_where_few_pairs_pass(rng):
    divisors = np.full(COUNT, 0.5)
    assert screen_if_it_pays(normal(rng), divisors, 1)
    assert not screen_if_it_pays(HARD_FOR_FLOAT32["groups far apart"](rng, COUNT), divisors, 1)


@pytest.mark.parametrize(("spread", "is_screened"), [(0, True), (20, False)])
def test_ward_is_screened_where_boxes_would_skip_little(rng, spread, is_screened):
    rows = normal(rng) + spread * normal(rng, 8)[rng.integers(8, size=COUNT)]
    start = screened_ward.Clusters(rows, np.ones(COUNT), np.arange(COUNT))
    left = screened_ward.merge_by_screen(start, empty_merges(COUNT - 1))
    assert (len(left.sizes) < COUNT / 5, left.sizes.sum()) == (is_screened, COUNT)


@pytest.mark.parametrize(
    ("method", "metric"), [("ward", "euclidean"), ("single", "euclidean"), ("single", "cosine")]
)
def test_trees_are_scipys(service, rng, method, metric):
    rows = normal(rng)
    found = np.array(
        service("hierarchical", data=rows, linkage=method, metric=metric, quality=[])["linkage_matrix"]
    )
    assert_allclose(found, linkage(pdist(rows, metric), method), 1e-10)


@pytest.mark.parametrize("method", ["centroid", "median"])
def test_wide_centroid_trees_are_scipys(service, rng, method):
    rows = rng.normal(size=(COUNT, 100))
    found = service.file(f"hierarchical?linkage={method}&quality=[]", arrow_bytes(rows), ARROW)[
        "linkage_matrix"
    ]
    assert_allclose(found, linkage(rows, method), 1e-10)


def test_ward_on_repeated_rows_and_when_boxes_take_over(service, rng, monkeypatch):
    monkeypatch.setattr(screened_ward, "_MOST_ROUNDS", 9)
    rows = normal(rng)
    rows = np.vstack([rows, rows[:300]])
    found = np.array(service("hierarchical", data=rows, quality=[])["linkage_matrix"])
    assert_allclose(found[:, 2], linkage(rows, "ward")[:, 2], 1e-10)


def test_neighbours_are_scipys(service, rng):
    rows = normal(rng, 1_500)
    distances = cdist(rows, rows)
    found = service("distances", data=rows, neighbors=3)["neighbors"]
    assert found["indices"] == np.argsort(distances)[:, 1:4].tolist()
    assert_allclose(found["distances"], np.sort(distances)[:, 1:4], 1e-13)
