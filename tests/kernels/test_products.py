"""Distances by products must be as good as those by differences, however the rows lie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import silhouette_samples

from agrupa.kernels.distances.formulas import EUCLIDEAN, MANHATTAN, SQUARES
from agrupa.kernels.distances.products import fill_pairs, product_norms
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.simd import padded

COUNT = 531


def with_close_rows(rng, width):
    """Among ordinary rows: an equal pair, pairs that are ever closer, and a tight group far away."""
    rows = rng.normal(size=(COUNT, width))
    rows[-1] = rows[0]
    rows[1:13] = rows[13:25] + np.logspace(-12, -1, 12)[:, None] * rng.normal(size=(12, width))
    rows[100:120] += 1e5
    return rows


def by_products(kind, rows, height):
    space = make_space(kind, rows)
    norms = product_norms(space)
    assert len(norms) == padded(COUNT)
    out = np.empty((COUNT, len(norms)))
    for top in range(0, COUNT, height):
        chosen = np.arange(top, min(top + height, COUNT))
        fill_pairs(space, norms, chosen, 0, COUNT, out[top:].reshape(-1), len(norms))
    return out[:, :COUNT]


@pytest.mark.parametrize("width", [32, 77, 300])
@pytest.mark.parametrize("scale", [1e-100, 1])
def test_every_pair_is_accurate_wherever_it_falls(rng, width, scale):
    rows = scale * with_close_rows(rng, width)
    distances = by_products(EUCLIDEAN, rows, 16)
    assert_allclose(distances, cdist(rows, rows), rtol=1e-12, atol=0)
    assert_array_equal(distances, distances.T)
    assert_array_equal(distances[0], distances[-1])
    for height in (1, 11):
        assert_array_equal(by_products(EUCLIDEAN, rows, height), distances)


@pytest.mark.parametrize("values", [2, 10**6])
def test_whole_numbers_stay_exact(rng, values):
    rows = rng.integers(values, size=(COUNT, 50)).astype(float)
    assert_array_equal(by_products(SQUARES, rows, 16), cdist(rows, rows, "sqeuclidean"))


def test_differences_stay_where_products_would_do_harm(rng):
    rows = rng.normal(size=(COUNT, 64))
    one_huge_row = rows.round()
    one_huge_row[5] *= 1e9
    for harmed in (rows + 1e4, one_huge_row, 0.1 * (rows > 0)):
        assert len(product_norms(make_space(EUCLIDEAN, harmed))) == 0
    assert len(product_norms(make_space(MANHATTAN, rows))) == 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("linkage", ["average", "complete"])
def test_wide_trees_and_their_figures_agree_with_scipy(service, rng, linkage, metric):
    rows = rng.normal(size=(COUNT, 140))
    rows[-1] = rows[0]
    answer = service("hierarchical", data=rows, linkage=linkage, metric=metric, k=7)
    distances = pdist(rows, metric)
    expected = hierarchy.linkage(distances, linkage)
    assert answer["linkage_matrix"][0][2] == 0
    assert_allclose(answer["linkage_matrix"], expected, rtol=1e-12, atol=1e-15)
    assert_allclose(answer["cophenetic_correlation"], hierarchy.cophenet(expected, distances)[0], rtol=1e-10)
    widths = silhouette_samples(cdist(rows, rows, metric), answer["labels"], metric="precomputed")
    assert_allclose(answer["silhouette"]["values"], widths, atol=1e-12)
