import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agrupa.kernels.simd import LANES
from agrupa.kernels.statistics.moments import combine, group_moments, squares_to_centre


def assert_describes(moments, rows):
    assert_array_equal(moments.size, np.count_nonzero(~np.isnan(rows), axis=0))
    assert_allclose(moments.mean, np.nanmean(rows, axis=0), rtol=1e-12)
    assert_allclose(moments.variance, np.nanvar(rows, axis=0, ddof=1), rtol=1e-12)
    assert_array_equal(moments.low, np.nanmin(rows, axis=0))
    assert_array_equal(moments.high, np.nanmax(rows, axis=0))


# The last shape takes several blocks.
@pytest.mark.parametrize("shape", [(60, 1), (60, LANES), (60, LANES + 1), (9_000, 40)])
def test_groups_with_missing_cells(rng, shape):
    rows = rng.normal(10, 2, shape)
    rows[rng.random(shape) < 0.1] = np.nan
    labels = rng.integers(3, size=len(rows))
    moments = group_moments(rows, labels, 3)
    for group in range(3):
        assert_describes(moments.group(group), rows[labels == group])
    assert_describes(moments.pooled(), rows)
    assert_describes(group_moments(rows).group(0), rows)


def test_parts_combine_into_the_whole(rng):
    rows = rng.normal(10, 2, (100, 3))
    parts = [group_moments(part) for part in np.split(rows, [0, 1, 40])]
    assert_describes(combine(parts).group(0), rows)


def test_an_empty_group_has_no_mean_and_adds_nothing(rng):
    rows = rng.normal(10, 2, (20, 3))
    moments = group_moments(rows, np.ones(20, np.int64), 2)
    assert_array_equal(moments.size[0], 0)
    assert np.isnan(moments.mean[0]).all()
    assert_describes(moments.pooled(), rows)


def test_large_values_keep_their_digits(rng):
    # Eighths are exact beside 1e12, so the small numbers are an exact oracle.
    small = rng.integers(80, size=(200, 2)) / 8
    labels = np.arange(200) % 2
    moments = group_moments(small + 1e12, labels, 2)
    groups = [small[labels == group] for group in range(2)]
    means = np.array([group.mean(axis=0) for group in groups])
    assert_allclose(moments.variance, [group.var(axis=0, ddof=1) for group in groups], rtol=1e-12)
    assert_allclose(moments.centred_means, means - small.mean(axis=0), atol=1e-12)
    expected = ((small - means[labels]) ** 2).sum(axis=1)
    assert_allclose(squares_to_centre(small + 1e12, labels, moments), expected, atol=1e-12)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_groups_of_wide_rows(rng, is_weighted):
    rows = rng.normal(size=(4_000, 70))
    labels = rng.integers(19, size=len(rows))
    weights = rng.integers(3, size=len(rows)) if is_weighted else np.ones(len(rows), int)
    moments = group_moments(rows, labels, 20, weights.astype(float) if is_weighted else None)
    groups = [np.repeat(rows, weights * (labels == group), axis=0) for group in range(19)]
    assert_allclose(moments.mean[:19], [group.mean(axis=0) for group in groups], atol=1e-14)
    assert_allclose(moments.variance[:19], [group.var(axis=0, ddof=1) for group in groups])
    assert not moments.size[19].any()
