"""Sums that a split hands down must give the tree that fresh ones would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.hierarchy.divisive import divide

TABLES = {
    "log-normal": lambda rng: rng.lognormal(sigma=2, size=(150, 4)),
    "outliers that swamp the sums": lambda rng: (
        rng.normal(size=(90, 3)) * 1e9 ** np.clip(np.arange(90) - 84, 0, 9)[:, None]
    ),
    "repeats beside an outlier": lambda rng: np.append(rng.random(9).repeat(7), 1e15)[:, None],
}


def diameters_by_definition(distances):
    if distances.max() == 0:
        return [0.0] * (len(distances) - 1)
    left = np.arange(len(distances)) == distances.sum(axis=1).argmax()
    while (~left).sum() > 1:
        gains = distances[:, ~left].sum(axis=1) / ((~left).sum() - 1) - distances[:, left].mean(axis=1)
        gains[left] = 0
        if gains.max() <= 0:
            break
        left[gains.argmax()] = True
    parts = [diameters_by_definition(distances[np.ix_(part, part)]) for part in (left, ~left)]
    return [distances.max(), *parts[0], *parts[1]]


@pytest.mark.parametrize("table", TABLES)
def test_heights_are_the_diameters_of_the_definition(rng, table):
    rows = TABLES[table](rng)
    heights = divide(make_space(EUCLIDEAN, rows)).heights
    assert_allclose(np.sort(heights), sorted(diameters_by_definition(cdist(rows, rows))), rtol=1e-13)
