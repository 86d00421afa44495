"""Normal scores: learning each column's knots, and their exact ranks, in two passes."""

import numpy as np
from scipy import special

from agrupa.context import Cost, current, hold, reserve, scope, warn
from agrupa.errors import listed
from agrupa.kernels.jit import Matrix, Vector
from agrupa.parallel import parallel_map
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, merge_each
from agrupa.prepare.transform_curves import NormalScores

# A column with no more distinct values than its share of the knots is exact. All together are about 20 MB of JSON.
_KNOTS_IN_ALL = 500_000
_MOST_KNOTS = 20_000
_FEWEST_KNOTS = 500
# Past that, this many follow a column's curve to about a hundredth of a score.
_SPARSE_KNOTS = 2_000
# Rough nanoseconds to sort each value.
_SORT_WORK = 30
# A share of the weight that rounds to 0 or 1 would have an infinite score.
_LEAST_SHARE = 2.0**-53


def _counted(batch: Batch, place: int) -> tuple[Vector, Vector | None]:
    """A column's values that are present and have some weight, and their weights."""
    values = batch.coded[:, place]
    counts = ~np.isnan(values)
    if batch.weights is None:
        return values[counts], None
    counts &= batch.weights > 0
    return values[counts], batch.weights[counts]


def _sorting(batch: Batch, columns: int) -> Cost:
    """Each thread has a column's values, weights, order and running sums, some of them twice."""
    memory = costs.copies(7, len(batch), min(columns, current().most_threads)).memory
    return Cost(memory, len(batch) * columns * _SORT_WORK)


def _ends(values: Vector, most: int) -> Vector:
    """The distinct values in order; or, of too many, only the lowest and the highest, still over `most`."""
    distinct = np.unique(values)
    half = most // 2 + 1
    return distinct if len(distinct) <= 2 * half else np.concatenate([distinct[:half], distinct[-half:]])


def _sparse_knots(ends: Vector, sampled: Vector, most: int) -> Vector:
    """Half from a sample, at even steps of rank; and half from the two tails, ever closer toward their ends."""
    depths = np.geomspace(1, len(ends) // 2, most // 4).astype(np.int64)
    middle = np.sort(sampled)[:: len(sampled) // (most // 2) + 1]
    return np.unique(np.concatenate([ends[depths - 1], middle, ends[-depths]]))


def _weight_up_to(values: Vector, weights: Vector | None, knots: Vector) -> Matrix:
    """(2, knots): the weight of the values below each knot, and of those at or below it."""
    if weights is None:
        ordered = np.sort(values)
        running = np.arange(len(values) + 1.0)
    else:
        order = values.argsort()
        ordered = values[order]
        running = np.concatenate([[0], weights[order].cumsum()])
    return np.asarray(running[np.array([ordered.searchsorted(knots), ordered.searchsorted(knots, "right")])])


def _curve(knots: Vector, weight_up_to: Matrix) -> NormalScores:
    """The score of a mean rank r among n is Φ⁻¹((r − ½) / n)."""
    if not len(knots):
        return NormalScores(np.zeros(1), np.zeros(1))
    shares = weight_up_to.mean(axis=0) / weight_up_to[-1, -1]
    return NormalScores(knots, special.ndtri(shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)))


def _knots(dataset: Dataset, places: list[int], names: list[str]) -> list[Vector]:
    most = int(np.clip(_KNOTS_IN_ALL // len(places), _FEWEST_KNOTS, _MOST_KNOTS))
    hold(costs.copies(8, min(dataset.count, most), len(places)))

    def ends_of(batch: Batch) -> list[Vector]:
        def of_column(place: int) -> Vector:
            return _ends(_counted(batch, place)[0], most)

        with reserve(_sorting(batch, len(places))):
            return parallel_map(of_column, places, len(batch) * len(places) * _SORT_WORK, "ranks")

    knots = dataset.reduce(ends_of, merge_each(lambda a, b: _ends(np.concatenate([a, b]), most)), "ranks")
    if crowded := [i for i, ends in enumerate(knots) if len(ends) > most]:
        sample = dataset.sample(2 * most, np.random.default_rng(0))
        for i in crowded:
            knots[i] = _sparse_knots(knots[i], _counted(sample, places[i])[0], min(most, _SPARSE_KNOTS))
        warn(
            "ranks_interpolated",
            f"These columns have over {most:,} distinct values, so their normal scores are exact at some of "
            f"them and interpolated between: {listed([names[i] for i in crowded])}.",
        )
    return knots


def fit_normal_scores(dataset: Dataset, places: list[int], names: list[str]) -> list[NormalScores]:
    """A curve for each of the numeric features at these places. Warns of those that are interpolated."""
    with scope():
        knots = _knots(dataset, places, names)
    hold(costs.returned(2 * sum(map(len, knots)), "the rank `transform`"))

    def weights_of(batch: Batch) -> list[Matrix]:
        def of_column(i: int) -> Matrix:
            return _weight_up_to(*_counted(batch, places[i]), knots[i])

        with reserve(_sorting(batch, len(places))):
            return parallel_map(of_column, range(len(places)), len(batch) * len(places) * _SORT_WORK, "ranks")

    weights = dataset.reduce(weights_of, merge_each(np.add), "ranks")
    return [_curve(*parts) for parts in zip(knots, weights, strict=True)]
