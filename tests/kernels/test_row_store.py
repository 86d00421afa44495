"""The tree must not depend on how many rows of distances there is memory for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from agrupa import context
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.hierarchy import store_memory
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.methods.job_memory import job_memory
from tests.conftest import BUDGET, Metered

TABLES = {
    "noise": lambda rng: rng.normal(size=(600, 6)),
    "wide": lambda rng: rng.normal(size=(300, 80)),
    "wide enough for products": lambda rng: rng.normal(size=(520, 60)),
    "ratings": lambda rng: rng.integers(4, size=(600, 5)).astype(float),
    # One chain through all rows, and then one cluster that takes them in turn.
    "narrowing gaps": lambda rng: np.cumsum(1.02 ** np.arange(300))[::-1, None].copy(),
}


class Crowded(Metered):
    """Other jobs hold all the memory that is not needed."""

    def admit_at_once(self):
        return False


def tree(job, rows, linkage):
    with context.running(job), job_memory() as memory:
        matrix = build_tree(make_space(EUCLIDEAN, rows), linkage, memory=memory).matrix
    assert job.reserved == 0
    return matrix


@pytest.mark.parametrize("linkage", ["complete", "average", "weighted"])
@pytest.mark.parametrize("table", TABLES)
def test_rebuilt_rows_have_every_bit_of_kept_ones(rng, monkeypatch, table, linkage):
    rows = TABLES[table](rng)
    expected = tree(Metered(2, BUDGET), rows, linkage)
    if table != "ratings":
        assert_allclose(expected, hierarchy.linkage(rows, linkage), 1e-10)
    monkeypatch.setattr(store_memory, "_STEP_BYTES", 0)
    for job in (Crowded(2, BUDGET), Metered(2, budget=300_000), Metered(2, BUDGET)):
        assert_array_equal(tree(job, rows, linkage), expected)
