import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from agrupa.kernels.statistics.studentized_range import critical_value, upper_tail


@pytest.mark.parametrize("df", [0.05, 1, 3.3, 50, 1e4, 1e7])
def test_two_groups_give_students_t_however_small_the_tail(df):
    q = np.array([0, 0.01, 1, 3, 6, 15, 50, 1e4, np.inf, np.nan])
    assert_allclose(upper_tail(q, 2, df), 2 * special.stdtr(df, -q / np.sqrt(2)), rtol=1e-10, atol=1e-280)


@pytest.mark.parametrize(("k", "df"), [(3, 1), (10, 10), (100, 500), (600, 50)])
def test_tails_and_critical_values_agree_with_scipy(k, df):
    q = np.array([1, 4, 6, 8])
    assert_allclose(upper_tail(q, k, df), stats.studentized_range.sf(q, k, df), rtol=0, atol=1e-10)
    assert stats.studentized_range.sf(critical_value(0.05, k, df), k, df) == pytest.approx(0.05, rel=1e-9)


def test_far_tails_reach_the_sum_over_pairs():
    assert_allclose(upper_tail(np.array([30.0]), 20, 1e5), 380 * special.stdtr(1e5, -30 / 2**0.5), rtol=1e-9)


def test_no_degrees_of_freedom_give_no_figures():
    assert np.isnan(upper_tail(np.ones(2), 3, 0)).all()
    assert np.isnan(critical_value(0.05, 3, 0))
