"""Where k-means starts, when no centroids are given."""

from collections.abc import Callable

import numpy as np

from agrupa.errors import OptionError
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.space import Space, make_space
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.partition.batched_lloyd import with_far_groups
from agrupa.kernels.partition.search import SMALL_TABLE, search_centres
from agrupa.kernels.partition.seeds import greedy_seeds, spread_seeds, squares_space
from agrupa.kernels.resampling import in_proportion
from agrupa.kernels.statistics.moments import group_moments
from agrupa.methods.hierarchical import tree_cost
from agrupa.methods.job_memory import job_memory

# From a run's random numbers to its centres, k × p.
Starter = Callable[[np.random.Generator], Matrix]


def _spread_start(space: Space, k: int, apart: float | None, rng: np.random.Generator) -> Indices:
    """Random rows at least `apart`. Where chance finds too few, ten tries with the farthest rows follow."""
    seeds = spread_seeds(space, k, apart, rng)
    if len(seeds) == k or apart is None:
        return seeds
    for _ in range(10):
        seeds = spread_seeds(space, k, None, rng)
        reached = np.linalg.norm(space.rows[seeds[:-1]] - space.rows[seeds[-1]], axis=1).min()
        if reached >= apart:
            return seeds
    raise OptionError(
        f"No {k} rows were found that are {apart:g} apart; about {reached:.4g} is possible. Lower "
        "`min_seed_distance`, which is in scaled units.",
        option="min_seed_distance",
    )


def _searched(points: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    with job_memory() as memory:
        return search_centres(points, k, rng, memory)


def starter(points: Matrix, k: int, init: str | None, min_seed_distance: float | None) -> Starter:
    """The starts that `init` names. With none, it is the search for the lowest WCSS."""
    if init is None or len(points) == 1:
        return lambda rng: _searched(points, k, rng)
    if init == "hierarchical":
        distances = make_space(EUCLIDEAN, points)
        with job_memory(tree_cost(distances, "ward")) as memory:
            labels = build_tree(distances, "ward", memory=memory).cut(k)
        return lambda _: group_moments(points, labels, k).mean
    space = squares_space(points)
    if init == "k-means++":
        return lambda rng: points[greedy_seeds(space, k, rng)]
    apart = 0.0 if init == "random" else min_seed_distance
    return lambda rng: points[_spread_start(space, k, apart, rng)]


def stand_in_count(count: int) -> int:
    """The most rows that `repeated_rows` gives for a table of `count`."""
    return max(count, SMALL_TABLE)


def repeated_rows(points: Matrix, weights: Vector, k: int, rng: np.random.Generator) -> Matrix:
    """Unweighted rows that stand for weighted ones. Few enough whole-number weights are repeated exactly."""
    size = stand_in_count(len(points))
    if weights.sum() < size and (weights % 1 == 0).all():
        size = int(weights.sum())
    repeated = points.take(in_proportion(weights, size, rng), axis=0)
    return repeated if count_distinct(repeated, k) == k else points[weights > 0]


def weighted_starter(
    points: Matrix, weights: Vector, k: int, init: str | None, min_seed_distance: float | None
) -> Starter:
    """As `starter`, on rows repeated by their weights. The search also tries far rows that were too light for that."""

    def start(rng: np.random.Generator) -> Matrix:
        centres = starter(repeated_rows(points, weights, k, rng), k, init, min_seed_distance)(rng)
        return centres if init else with_far_groups(lambda task, _: task(points, weights), centres, rng)

    return start
