import numpy as np
import pytest
from scipy.spatial.distance import cdist

from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.stacking import parent_matrix, stack


@pytest.mark.parametrize("width", [1, 3, 4, 8, 13, 16, 37])
def test_columns_become_rows_at_every_width(rng, width):
    columns = rng.normal(size=(width, 203))
    rows = stack(list(columns), 203)
    assert np.array_equal(rows, columns.T)
    assert np.array_equal(stack(list(rows.T), 203), rows)
    labels, first, _ = nearest_centres(rows, rows[:5].copy())
    squares = cdist(rows, rows[:5], "sqeuclidean")
    assert np.array_equal(labels, squares.argmin(axis=1))
    assert first == pytest.approx(squares.min(axis=1))


def test_only_all_of_a_matrixs_columns_in_order_are_that_matrix(rng):
    rows = rng.normal(size=(4, 4))
    assert np.shares_memory(parent_matrix(list(rows.T)), rows)
    for columns in (list(rows), list(rows.T)[::-1], list(rows.T)[:3], list(rows[:2].T), [np.zeros(4)], []):
        assert parent_matrix(columns) is None
