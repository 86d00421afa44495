"""k-means for a rising series of k, by shorter forms of the search, for the many trials that judge a k."""

from collections.abc import Sequence

import numpy as np

from agrupa.kernels.distances.space import Space
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices
from agrupa.kernels.partition.breathing import breathe, grown
from agrupa.kernels.partition.iterations import lloyd
from agrupa.kernels.partition.lloyd import start_run
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.product_filter import ProductFilter
from agrupa.kernels.partition.search import SMALL_TABLE, best_of_restarts

# Half of the full search's restarts, and under half of its breathing.
_CAREFUL_RESTARTS = 8
_BREATHING_DEPTH = 2
# Reference tables are averaged, so one poor optimum among them does little harm.
_QUICK_RESTARTS = 2
_MAX_ITERATIONS = 300
# Above this k, restarts seldom beat splitting a cluster of the k before, and take far longer.
_MOST_RESTARTED = 12


def _possible(space: Space, ks: Sequence[int]) -> list[int]:
    """Each k, or the number of distinct rows if that is smaller."""
    most = count_distinct(space.rows, ks[-1])
    return [min(k, most) for k in ks]


def careful_labelings(space: Space, ks: Sequence[int], rng: np.random.Generator) -> list[Indices]:
    """Labels near the optimum for each k. On a large table or at a high k, each starts from the k before."""
    rows = space.rows
    centres = rows[:1]
    labelings: list[Indices] = []
    for k in _possible(space, ks):
        if k == 1:
            labelings.append(np.zeros(len(rows), np.int64))
            continue
        if len(rows) <= SMALL_TABLE and (k <= _MOST_RESTARTED or not labelings):
            start = best_of_restarts(space, k, _CAREFUL_RESTARTS, rng)
        else:
            start = grown(rows, centres, k, rng)
        centres = breathe(ProductFilter(rows), start, _BREATHING_DEPTH, rng)
        labelings.append(lloyd(start_run(rows, centres), _MAX_ITERATIONS).labels)
    return labelings


def quick_labelings(space: Space, ks: Sequence[int], rng: np.random.Generator) -> list[Indices]:
    """Labels at a local optimum for each k."""
    rows = space.rows
    centres = rows[:1]
    labelings: list[Indices] = []
    for k in _possible(space, ks):
        if k > _MOST_RESTARTED and labelings:
            centres = lloyd(start_run(rows, grown(rows, centres, k, rng)), _MAX_ITERATIONS).centres
        elif k > 1:
            centres = best_of_restarts(space, k, _QUICK_RESTARTS, rng)
        labelings.append(nearest_centres(rows, centres)[0])
    return labelings
