"""Columns in ten bins and a place for gaps: choosing the borders, and counting rows."""

import numpy as np

from agrupa.kernels.jit import Matrix, kernel
from agrupa.kernels.simd import LANES, if_less, load, padded, scratch, splat, store
from agrupa.kernels.statistics.moments import load_within
from agrupa.parallel import parallel_map, spans

# The shares of the rows below each border. The outer bins are narrow, so that a change in the tails shows.
_SHARES = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
CUTS = len(_SHARES)
# The bins, and then the gaps.
PLACES = CUTS + 2
# A border outside the values is this share of the largest away, which is more than float32 rounds off.
_MARGIN = 1e-6
_LEAST_MARGIN = 1e-30
# A block stays in the first-level cache while each border is counted.
_BLOCK_ROWS = 128
_TASK_CELLS = 2**18


@kernel
def _choose(ordered: Matrix, cuts: Matrix, counts: Matrix) -> None:
    """`ordered` has a line of sorted values for each column, with its gaps last."""
    for column in range(len(ordered)):
        known = ordered.shape[1]
        while known and np.isnan(ordered[column, known - 1]):
            known -= 1
        counts[column, -1] = ordered.shape[1] - known
        if not known:
            continue
        values = ordered[column, :known]
        margin = max(_MARGIN * max(abs(values[0]), abs(values[-1])), _LEAST_MARGIN)
        below = 0
        for place in range(CUTS):
            # A border lies midway between two different values, so that rounding moves no tie across it.
            # The first goes below a tie, and the others above, so that even a constant has a bin on each side.
            end = max(int(_SHARES[place] * known), below, min(place, 1))
            while 0 < end < known and values[end - 1] == values[end]:
                end += 1 if place else -1
            if end == 0:
                cuts[column, place] = values[0] - margin
            elif end == known:
                cuts[column, place] = values[-1] + margin
            else:
                cuts[column, place] = (values[end - 1] + values[end]) / 2
            counts[column, place] = end - below
            below = end
        counts[column, CUTS] = known - below


def chosen_bins(numbers: Matrix) -> tuple[Matrix, Matrix]:
    """For `numbers` (n, p): rising borders (p, CUTS), some of which may be equal, and the counts (p, PLACES)."""
    ordered = numbers.T.copy()
    ordered.sort()
    cuts = np.zeros((len(ordered), CUTS))
    counts = np.zeros((len(ordered), PLACES))
    _choose(ordered, cuts, counts)
    return cuts, counts


@kernel
def _count_above(numbers: Matrix, borders: Matrix, above: Matrix) -> None:
    """Add the rows that exceed each border to `above`. Both are (any, padded p). A gap exceeds none."""
    count, width = numbers.shape
    spare = scratch(LANES)
    for top in range(0, count, _BLOCK_ROWS):
        for left in range(0, width, LANES):
            for line in range(len(borders)):
                border = load(borders[line], left)
                total = load(above[line], left)
                for row in range(top, min(top + _BLOCK_ROWS, count)):
                    values = load_within(numbers, row * width + left, spare)
                    total = total + if_less(border, values, splat(1.0), splat(0.0))
                store(above[line], left, total)


def bin_counts(numbers: Matrix, cuts: Matrix) -> Matrix:
    """(p, PLACES), for `numbers` (n, p) and the borders that `chosen_bins` gave."""
    count, width = numbers.shape
    borders = np.full((CUTS + 1, padded(width)), -np.inf)
    borders[1:, :width] = cuts.T

    def count_span(span: tuple[int, int]) -> Matrix:
        above = np.zeros(borders.shape)
        _count_above(numbers[slice(*span)], borders, above)
        return above

    tasks = spans(max(count, 1), max(_TASK_CELLS // max(width, 1), 8 * _BLOCK_ROWS))
    above = np.sum(parallel_map(count_span, tasks, numbers.size), axis=0)[:, :width].T
    return np.column_stack([-np.diff(above, append=0), count - above[:, 0]])
