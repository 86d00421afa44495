import numpy as np
import pytest
from numpy.testing import assert_allclose

from agrupa.kernels.hierarchy.box_search import NO_LIMITS, search
from agrupa.kernels.hierarchy.boxes import build_boxes
from agrupa.kernels.partition.breathing import merged_down


@pytest.mark.parametrize("count", [9, 12, 20, 40])
def test_a_centre_with_no_rows_merges_away(rng, count):
    means = rng.normal(size=(count, 3))
    sizes = np.append(np.full(count - 1, 2.0), 1e-9)
    assert_allclose(merged_down(means, sizes, count - 1), means[:-1], atol=1e-8)


def test_a_nearly_weightless_centre_finds_nothing_where_there_is_nothing(rng):
    """With every other slot skipped, a bound that overflowed would send the search past the last leaf."""
    tags = np.arange(20.0)
    boxes = build_boxes(rng.normal(size=(20, 3)), np.full(20, 0.5 / 1e-9), tags, tags)
    nearest = np.zeros(20, np.int64)
    search(boxes, np.array([0]), np.inf, NO_LIMITS, nearest, np.zeros(20))
    assert nearest[0] == -1
