import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from agrupa.kernels.partition import product_filter
from agrupa.kernels.partition.bounded_nearest import bounded_nearest, bounds_between
from agrupa.kernels.partition.iterations import lloyd
from agrupa.kernels.partition.lloyd import start_run
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.product_filter import ProductFilter
from agrupa.kernels.partition.sketch import leading_axes, sketch_centres, sketch_rows
from tests.support import blobs


def near_a_subspace(rng, count, width):
    return rng.normal(size=(count, 5)) @ rng.normal(size=(5, width)) + rng.normal(size=(count, width))


KINDS = {
    "plain": lambda rows: rows,
    "far from zero": lambda rows: rows + 1e12,
    "far groups": lambda rows: rows + 1e5 * (np.arange(len(rows)) % 2)[:, None],
    "lengths of every size": lambda rows: rows * np.logspace(-6, 6, len(rows))[:, None],
    "one long column": lambda rows: rows * np.append(1e4, np.ones(rows.shape[1] - 1)),
    "huge": lambda rows: rows * 1e15,
    "small": lambda rows: rows * 1e-15,
    "underflowing": lambda rows: rows * 1e-22,
    "beyond float32": lambda rows: rows * 1e-60,
    "ties": lambda rows: (rows > 3).astype(float),
    "repeats": lambda rows: rows[np.arange(len(rows)) % 7],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(("width", "k"), [(51, 4), (64, 32), (70, 67)])
def test_bounds_hold_and_labels_are_those_of_float64(rng, kind, is_turned, width, k):
    rows = KINDS[kind](near_a_subspace(rng, 301, width))
    centres = (rows[:k] + rows[-k:]) / 2
    centres[:2] = rows[:2]
    # The bounds must hold along any axes, however poor.
    axes = np.linalg.svd(rows - rows[0], full_matrices=False)[2][:5].T if is_turned else None
    sketch = sketch_rows(rows, axes)
    table = bounds_between(rows, centres, sketch, sketch_centres(centres, sketch))
    chosen = np.flatnonzero(rng.random(len(rows)) < 0.8)
    first, second = np.sort(cdist(rows[chosen], centres, "sqeuclidean"))[:, :2].T

    bounded, _ = bounded_nearest(table, chosen)
    exact, _ = bounded_nearest(table, chosen, exactly=True)

    assert_array_equal(bounded.labels, nearest_centres(rows[chosen], centres)[0])
    assert (bounded.first >= first * (1 - 1e-12)).all()
    assert (bounded.second <= second * (1 + 1e-12)).all()
    assert_array_equal(exact.labels, bounded.labels)
    assert_allclose([exact.first, exact.second], [first, second], rtol=1e-12)


def test_leading_axes_are_found_only_where_a_few_hold_the_variance(rng):
    axes = leading_axes(near_a_subspace(rng, 2_000, 60))
    assert_allclose(axes.T @ axes, np.eye(5), atol=1e-14)
    assert leading_axes(rng.normal(size=(2_000, 60))) is None
    assert leading_axes(np.ones((2_000, 60))) is None


def test_axes_are_given_up_when_centres_differ_off_them():
    rows = blobs(8_000, 48, 2)[0]
    product = ProductFilter(rows)
    assert product.outline(200).shape[1] < 48
    assert product.bounds(rows[:200]).row_lines.shape[1] > 48


@pytest.mark.parametrize("change", ["none", "weights", "sphere", "far row", "far centre", "twin centres"])
def test_the_filter_changes_no_iteration(rng, monkeypatch, change):
    rows = near_a_subspace(rng, 8_000, 48)
    if change == "sphere":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    start = rows[:128].copy()
    weights = rng.exponential(size=len(rows)) ** 4 if change == "weights" else None
    if change == "far row":
        rows[-1] = 1e90
    if change == "far centre":
        start[0] = 1e90
    if change == "twin centres":
        start[1] = start[0]

    def fit():
        return lloyd(start_run(rows, start, weights, on_sphere=change == "sphere"), 8)

    filtered = fit()
    monkeypatch.setattr(product_filter, "pays", lambda count, width, k: False)
    plain = fit()
    assert_array_equal(filtered.labels, plain.labels)
    assert_array_equal(filtered.centres, plain.centres)
