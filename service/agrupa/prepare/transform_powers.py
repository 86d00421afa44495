"""The `auto` transform: which columns are skewed enough, and the power that makes each symmetric.

Each column is judged by its quantiles alone, so that neither its unit nor its zero matters.
"""

import numpy as np
from numpy.typing import NDArray

from agrupa.context import hold, scope
from agrupa.kernels.jit import Matrix, Vector
from agrupa.parallel import parallel_map, spans
from agrupa.prepare import costs
from agrupa.prepare.dataset import Dataset, sample_of
from agrupa.prepare.transform_curves import Power, box_cox

# A power of two, so that whole-number weights meet each quantile exactly where repeated rows do.
_QUANTILES = 256
_SHARES = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
# The quantiles come from a sample of about this many cells, and of rows within these limits.
_SAMPLE_CELLS = 2**21
_FEWEST_ROWS = 2_000
_MOST_ROWS = 20_000
_COLUMNS_IN_A_TASK = 32
# Rough nanoseconds to judge a column.
_COLUMN_WORK = 100_000

# An exponential column has 2, and a log-normal one with σ = 0.25 has this.
_SKEWED = 0.75
# A group with more skewness than this has a tail of its own.
_SKEWED_GROUP = 1.0
# Two groups are apart if their means differ by this many times the sum of their SDs. A uniform column has 1.73.
_APART = 2.0
# Fewer rows than this share are a tail, not a group.
_SMALLEST_GROUP = 0.03
_LOWEST_POWER = -1.0
# A lower power presses the tail into a second hump. A smaller unit then brings the curve nearer to a log.
_HARSH_POWER = -0.25
_UNIT_STEP = 4
_SMALLER_UNITS = 5
# These settle the power well past the two decimals that are kept.
_BISECTIONS = 10


def _quantiles(values: Vector, weights: Vector | None) -> Vector:
    """The column's own values at `_SHARES` of its weight, or zeros if it has none."""
    counts = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    values = values[counts]
    if not len(values):
        return np.zeros(_QUANTILES)
    if weights is None:
        return np.sort(values)[(_SHARES * len(values)).astype(np.int64)]
    order = values.argsort()
    running = weights[counts][order].cumsum()
    return np.asarray(values[order[running.searchsorted(_SHARES * running[-1], "right")]])


def _moments(rows: Matrix, within: NDArray[np.bool_] | bool = True) -> tuple[Vector, Vector, Vector]:
    """The mean, SD and skewness of each row, or of its cells `within` a part. A constant has no skew."""
    mean = rows.mean(axis=1, where=within)
    deviations = rows - mean[:, None]
    squares = deviations * deviations
    spread = np.sqrt(squares.mean(axis=1, where=within))
    third = (squares * deviations).mean(axis=1, where=within)
    # Rows are of the order of 1, so a smaller spread is the rounding of a constant's mean.
    return mean, spread, third / np.maximum(spread, 1e-12) ** 3


def _is_two_groups(rising: Matrix) -> NDArray[np.bool_]:
    """For rows of quantiles with a high tail: whether it is a group apart, and the rest has no tail of its own."""
    below = np.arange(1, _QUANTILES)
    sums = (rising - rising.mean(axis=1, keepdims=True)).cumsum(axis=1)[:, :-1]
    # The cut that leaves the least sum of squares.
    cut = below[(sums**2 / (below * (_QUANTILES - below))).argmax(axis=1)]
    is_low = np.arange(_QUANTILES) < cut[:, None]
    low_mean, low_spread, low_skew = _moments(rising, is_low)
    high_mean, high_spread, _ = _moments(rising, ~is_low)
    is_apart = high_mean - low_mean > _APART * (low_spread + high_spread)
    return np.asarray(is_apart & (low_skew < _SKEWED_GROUP) & (cut <= (1 - _SMALLEST_GROUP) * _QUANTILES))


def _symmetric_powers(above: Matrix) -> Vector:
    """For each row, the power under which it has no skew. Skewness rises with the power."""
    step = (1 - _LOWEST_POWER) / 2
    powers = np.full(len(above), 1 - step)
    for _ in range(_BISECTIONS):
        step /= 2
        _, _, skew = _moments(box_cox(above, powers[:, None]))
        powers += np.where(skew > 0, -step, step)
    # Adding 0 turns −0 into 0.
    return np.asarray(powers.round(2) + 0.0)


def _curves(quantiles: Matrix) -> list[Power | None]:
    """For each row of (columns, quantiles)."""
    span = quantiles[:, -1:] - quantiles[:, :1]
    rising = (quantiles - quantiles[:, :1]) / np.where(span > 0, span, 1)
    _, _, skew = _moments(rising)
    # A low tail is mirrored into a high one.
    rising = np.where(skew[:, None] < 0, 1 - rising[:, ::-1], rising)
    has_three_values = (np.diff(rising) > 0).sum(axis=1) > 1
    chosen = np.flatnonzero((np.abs(skew) > _SKEWED) & has_three_values)
    chosen = chosen[~_is_two_groups(rising[chosen])]
    curves: list[Power | None] = [None] * len(quantiles)
    if not len(chosen):
        return curves
    rising = rising[chosen]
    # The unit is the median distance from the short end, of the values that are not at it, as many zeros are.
    middle = ((rising == 0).sum(axis=1) + _QUANTILES) // 2
    units = rising[np.arange(len(chosen)), middle]
    powers = _symmetric_powers(rising / units[:, None])
    for _ in range(_SMALLER_UNITS):
        if not (is_harsh := powers < _HARSH_POWER).any():
            break
        units[is_harsh] /= _UNIT_STEP
        powers[is_harsh] = _symmetric_powers(rising[is_harsh] / units[is_harsh, None])
    for column, unit, power in zip(chosen, units * span[chosen, 0], powers.tolist(), strict=True):
        if skew[column] > 0:
            curves[column] = Power(float(quantiles[column, 0]), float(unit), power)
        else:
            curves[column] = Power(float(quantiles[column, -1]), -float(unit), power)
    return curves


def powers_of(numbers: Matrix, weights: Vector | None = None) -> list[Power | None]:
    """A curve for each column of (n, p), or None for one that is best left alone."""
    columns = np.ascontiguousarray(numbers.T)
    return _curves(np.array([_quantiles(values, weights) for values in columns]))


def _sample(dataset: Dataset) -> tuple[Matrix, Vector | None]:
    """The numeric features and the weights of the same rows, wherever the table is."""
    most = int(np.clip(_SAMPLE_CELLS // len(dataset.features), _FEWEST_ROWS, _MOST_ROWS))
    hold(costs.copies(2, min(dataset.count, most) + 2 * _QUANTILES, len(dataset.features)))
    positions = sample_of(dataset.count, most, np.random.default_rng(0))
    if (whole := dataset.whole) is None:
        sample = dataset.take(positions)
        return sample.coded, sample.weights
    return whole.coded.take(positions, axis=0), None if whole.weights is None else whole.weights[positions]


def fit_powers(dataset: Dataset, places: list[int]) -> list[Power | None]:
    """A curve for each of the numeric features at these places, or None for one that is best left alone."""
    with scope():
        numbers, weights = _sample(dataset)

        def curves_of(span: tuple[int, int]) -> list[Power | None]:
            return powers_of(numbers[:, places[slice(*span)]], weights)

        tasks = spans(len(places), _COLUMNS_IN_A_TASK)
        parts = parallel_map(curves_of, tasks, len(places) * _COLUMN_WORK, "transform")
    return [curve for part in parts for curve in part]
