import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agrupa.kernels.linear_algebra import product, stack_roots, triangular_root, whitening, within_root
from agrupa.kernels.statistics.moments import group_moments


def test_roots_of_parts_stack_into_a_root_of_the_whole(rng):
    rows = rng.normal(size=(50, 4))
    root = stack_roots([triangular_root(part) for part in np.split(rows, [2, 30])])
    assert_array_equal(root, np.triu(root))
    assert_allclose(root.T @ root, rows.T @ rows, atol=1e-12)


# The larger count takes several blocks.
@pytest.mark.parametrize("count", [40, 20_000])
def test_within_root_gives_the_scatter_about_each_groups_mean(rng, count):
    labels = rng.integers(3, size=count)
    rows = rng.normal(size=(count, 4)) + 100 * labels[:, None]
    means = np.array([rows[labels == group].mean(axis=0) for group in range(3)])
    centred = rows - means[labels]
    root = within_root(rows, labels, group_moments(rows, labels, 3))
    assert_allclose(root.T @ root, centred.T @ centred, atol=1e-12 * count)


def test_whitening_inverts_the_scatter_whatever_the_units(rng):
    rows = rng.normal(size=(50, 3))
    units = np.array([1e-9, 1, 1e9])
    transform = whitening(triangular_root(rows * units)) * units[:, None]
    assert_allclose(transform @ transform.T, np.linalg.inv(rows.T @ rows), atol=1e-14)


def test_whitening_drops_collinear_and_zero_columns(rng):
    free = rng.normal(size=(50, 2))
    rows = np.column_stack([free, free.sum(axis=1), np.zeros(50)])
    white = rows @ whitening(triangular_root(rows))
    assert_allclose(white.T @ white, np.eye(2), atol=1e-12)


def test_whitening_does_not_depend_on_the_order_of_rows(rng):
    rows = rng.normal(size=(50, 4))
    shuffled = rng.permutation(rows)
    assert_allclose(whitening(triangular_root(shuffled)), whitening(triangular_root(rows)), atol=1e-12)


# The larger count takes several blocks.
@pytest.mark.parametrize("count", [7, 3_000])
def test_product_rounds_equal_rows_alike(rng, count):
    distinct = rng.normal(size=(3, 61))
    which = np.arange(count) % 3
    transform = rng.normal(size=(61, 47))
    found = product(distinct[which], transform)
    assert_allclose(found, distinct[which] @ transform, atol=1e-12)
    assert_array_equal(found, found[which])
