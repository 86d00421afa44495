from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

from agrupa.kernels.statistics.moments import ONE_GROUP, Moments, group_moments
from agrupa.kernels.statistics.quantiles import add_histograms, exact_quantiles, histograms

SHARES = [0, 0.25, 0.5, 0.9, 1]


def scan_in_parts(rows, labels):
    parts = list(zip(np.array_split(rows, 3), np.array_split(labels, 3), strict=True))
    return lambda brackets: reduce(add_histograms, [histograms(*part, None, brackets) for part in parts])


def expected(rows):
    return np.nanquantile(rows, SHARES, axis=0).T


@pytest.mark.parametrize("count", [1, 2, 501])
def test_smooth_skewed_tied_and_constant_columns(rng, count):
    smooth = rng.normal(size=count)
    # Spanning many orders of magnitude, this column takes several passes.
    skewed = rng.lognormal(sigma=20, size=count)
    tied = rng.integers(4, size=count)
    rows = np.column_stack([smooth, skewed, tied, np.full(count, 7.0)])
    found = exact_quantiles(group_moments(rows), SHARES, scan_in_parts(rows, ONE_GROUP))
    assert_allclose(found, [expected(rows)], rtol=1e-12)


def test_groups_with_missing_cells_and_an_empty_group(rng):
    rows = rng.normal(size=(300, 2))
    rows[rng.random(rows.shape) < 0.2] = np.nan
    labels = rng.integers(2, size=300)
    by_group = group_moments(rows, labels, 3)
    moments = Moments(*map(np.vstack, zip(by_group, by_group.pooled(), strict=True)))
    first, second, empty, whole = exact_quantiles(moments, SHARES, scan_in_parts(rows, labels))
    assert_allclose(first, expected(rows[labels == 0]), rtol=1e-12)
    assert_allclose(second, expected(rows[labels == 1]), rtol=1e-12)
    assert np.isnan(empty).all()
    assert_allclose(whole, expected(rows), rtol=1e-12)
