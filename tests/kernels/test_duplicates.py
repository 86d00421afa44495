import numpy as np
import pytest
from numpy.testing import assert_array_equal

from agrupa.kernels.duplicates import count_distinct, first_equal_row


@pytest.mark.parametrize("shape", [(1, 1), (50, 1), (500, 3), (500, 12)])
def test_equal_rows_are_those_that_numpy_finds(rng, shape):
    rows = rng.integers(4, size=shape).astype(float)
    _, firsts, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(first_equal_row(rows), firsts[inverse.reshape(-1)])
    for enough in (1, 3, len(firsts), len(rows) + 1):
        assert count_distinct(rows, enough) == min(enough, len(firsts))


def test_zeros_of_either_sign_are_equal():
    rows = np.array([[0.0, 1.0], [-0.0, 1.0], [1.0, 0.0]])
    assert_array_equal(first_equal_row(rows), [0, 0, 2])


def test_the_last_bit_makes_a_difference():
    rows = np.array([[1.0], [np.nextafter(1.0, 2.0)], [1.0]])
    assert_array_equal(first_equal_row(rows), [0, 1, 0])


def test_a_row_with_nan_equals_no_other():
    assert_array_equal(first_equal_row(np.full((3, 2), np.nan)), [0, 1, 2])
