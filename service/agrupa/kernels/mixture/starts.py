"""Labelings for EM to start from. No one kind finds the best optimum on every table."""

from functools import cached_property

import numpy as np

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.linear_algebra import RANK_TOLERANCE
from agrupa.kernels.mixture.em import Observations
from agrupa.kernels.partition.iterations import lloyd
from agrupa.kernels.partition.lloyd import start_run
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.seeds import greedy_centres, squares_space
from agrupa.kernels.partition.sweep import careful_labelings

# A category's further levels share these indicators, which is good enough for a start.
MOST_INDICATORS = 16
# Above this many columns, whitening costs more than its starts are worth.
_MOST_WHITENED = 200
_LLOYD_ITERATIONS = 20
# The ways in which rows are seen.
_STANDARDISED, _WHITENED, _RAW, _HALF_WHITENED = range(4)
VIEWS = 4
# The first start that is a single short run of k-means.
QUICK_START = 2 * VIEWS
# This many rows show where most of a column's values are.
_PROBED_ROWS = 31
# Squares about a centre that is this many times their spread away keep under four digits.
_TOO_FAR = 1e6


def nearby_centre(means: Vector, numbers: Matrix) -> Vector:
    """The `means` of `numbers` (n, p), but a middle value in a column whose mean a few far values have carried off."""
    probe = np.sort(numbers[evenly_spaced(len(numbers), _PROBED_ROWS)], axis=0)
    # Gaps sort last.
    known = np.count_nonzero(~np.isnan(probe), axis=0)
    low, middle, high = (probe[known * quarter // 4, np.arange(len(means))] for quarter in (1, 2, 3))
    return np.where((high > low) & (np.abs(means - middle) > _TOO_FAR * (high - low)), middle, means)


class Starts:
    """An endless series of labelings of some rows: by k-means, by Ward's method, and at random."""

    def __init__(self, observations: Observations) -> None:
        layout = observations.layout
        numbers = observations.rows[:, layout.numbers]
        known = np.maximum(np.count_nonzero(~np.isnan(numbers), axis=0), 1)
        centre = nearby_centre(np.nansum(numbers, axis=0) / known, numbers)
        self.centred: Matrix = np.nan_to_num(numbers - centre)
        spreads = self.centred.std(axis=0)
        self.standardised: Matrix = self.centred / np.where(spreads > 0, spreads, 1)
        levels = np.rint(observations.rows[:, layout.categories] * layout.spacings) % MOST_INDICATORS
        counts = np.minimum(np.diff(layout.starts), MOST_INDICATORS)
        self.indicators = [levels[:, [place]] == np.arange(count) for place, count in enumerate(counts)]
        self._views: dict[int, Matrix] = {}
        self._trees: dict[int, Tree] = {}

    @cached_property
    def _principal(self) -> tuple[Matrix, Matrix]:
        """Scores with unit variance, and the SDs that they had."""
        scores, values, _ = np.linalg.svd(self.standardised, full_matrices=False)
        kept = values >= RANK_TOLERANCE * values[0]
        size = len(scores) ** 0.5
        return scores[:, kept] * size, values[kept] / size

    def _numbers(self, view: int) -> Matrix:
        if view == _RAW:
            return self.centred
        if view == _STANDARDISED or not 1 < self.centred.shape[1] <= _MOST_WHITENED:
            return self.standardised
        scores, spreads = self._principal
        # Half whitened are mclust's own coordinates for its start (Scrucca and Raftery 2015).
        return scores if view == _WHITENED else scores * np.sqrt(spreads)

    def view(self, view: int) -> Matrix:
        """The rows as coordinates with no gaps."""
        if view not in self._views:
            parts = [self._numbers(view), *self.indicators, np.zeros((len(self.centred), 0))]
            joined = np.ascontiguousarray(np.hstack(parts))
            self._views[view] = joined if joined.size else np.zeros((len(joined), 1))
        return self._views[view]

    def labels(self, number: int, k: int, rng: np.random.Generator) -> Indices:
        """The start with this place in the series. It has fewer than k clusters only if the rows do."""
        turn, view = divmod(number, VIEWS)
        rows = self.view(view)
        if k == 1 or count_distinct(rows, k) < k:
            return rng.permutation(len(rows)) % k
        if turn == 0:
            return careful_labelings(squares_space(rows), [k], rng)[0]
        if turn == 1 and self.centred.size:
            if view not in self._trees:
                self._trees[view] = build_tree(make_space(EUCLIDEAN, rows), "ward")
            return self._trees[view].cut(k)
        if turn % 3 == 2:
            return np.asarray(lloyd(start_run(rows, greedy_centres(rows, k, rng)), _LLOYD_ITERATIONS).labels)
        if turn % 3 == 1 and view == _RAW:
            return rng.permutation(len(rows)) % k
        return nearest_centres(rows, rows[rng.choice(len(rows), k, replace=False)])[0]
