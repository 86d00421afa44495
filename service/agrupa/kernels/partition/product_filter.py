"""For wide tables: whether, and from which sketch, float32 products narrow the search for nearest centres.

The choice changes only the time taken. Work is counted here in float32 multiplications.
"""

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.partition.bounded_nearest import (
    AMONG_ALL_WORK,
    MIN_CENTRES,
    Bounds,
    bounded_nearest,
    bounds_between,
)
from agrupa.kernels.partition.nearest_centres import block_size_for, nearest_centres, row_work
from agrupa.kernels.partition.sketch import Sketch, leading_axes, sketch_centres, sketch_rows
from agrupa.parallel import parallel_map, spans

# The filter costs a copy of the table and some work for each bound. Only long products, and many, repay that.
_MIN_WIDTH = 48
_MIN_CENTRE_VALUES = 1_200
# A float64 pass of fewer rough nanoseconds is no slower than setting the filter up for it.
_MIN_PASS_WORK = 750_000
# Making a sketch takes as long as passes of this much `row_work` for each column.
_SKETCH_WORK = 0.9
# Finding leading axes, and turning the rows to them, is repaid only by this many centres and rows.
_MIN_CENTRES_TO_TURN = 64
_MIN_ROWS_TO_TURN = 8_000

# The rows on which a sketch is tried before each pass.
_TRIAL_ROWS = 96
# A start's centres are often rows, whose remainders are far longer than those of the means that follow.
_PATIENCE_AT_START = 2


def pays(count: int, width: int, k: int) -> bool:
    """Whether the filter can be worth making for `count` rows and k centres of `width` columns."""
    is_wide = width >= _MIN_WIDTH and k >= MIN_CENTRES and k * width >= _MIN_CENTRE_VALUES
    return is_wide and count * row_work(width, k) >= _MIN_PASS_WORK


def _work_per_cell(table: Bounds) -> float:
    """What the filter costs for a row, a centre and a column, by a trial on a few rows."""
    count, width = table.rows.shape
    chosen = np.arange(0, count, max(1, count // _TRIAL_ROWS))
    _, work_left = bounded_nearest(table, chosen)
    return float(table.row_lines.shape[1] / width + work_left / (len(chosen) * len(table.centres)))


class ProductFilter:
    """The filter for some `rows` (n × p), which any number of runs on them may share, one at a time."""

    def __init__(self, rows: Matrix) -> None:
        self.rows = rows
        self._sketch: Sketch | None = None
        self._is_sketched = False
        # Rough nanoseconds for each row that passes without a sketch have taken.
        self._spent = 0.0
        self._patience = _PATIENCE_AT_START

    def _sketch_for(self, k: int, share: float) -> Sketch | None:
        """The sketch, which is made once passes without it would have cost as much: many runs end sooner."""
        count, width = self.rows.shape
        if not pays(count, width, k):
            return None
        self._spent += share * row_work(width, k)
        if not self._is_sketched and self._spent > _SKETCH_WORK * width:
            may_turn = k >= _MIN_CENTRES_TO_TURN and count >= _MIN_ROWS_TO_TURN
            self._sketch = sketch_rows(self.rows, leading_axes(self.rows) if may_turn else None)
            self._is_sketched = True
        return self._sketch

    def bounds(self, centres: Matrix, share: float = 1.0) -> Bounds | None:
        """What `bounded_nearest` needs for a pass over a `share` of the rows, or None if float64 is faster."""
        sketch = self._sketch_for(len(centres), share)
        if sketch is None or (of_centres := sketch_centres(centres, sketch)) is None:
            return None
        table = bounds_between(self.rows, centres, sketch, of_centres)
        work = _work_per_cell(table)
        if sketch.axes is None:
            return table if work < AMONG_ALL_WORK else None
        if work < self._patience:
            self._patience = 1
            return table
        # The centres differ too much off the leading axes.
        self._sketch = None
        del sketch, table
        self._sketch = sketch_rows(self.rows, None)
        return self.bounds(centres, share)

    def outline(self, k: int) -> Matrix:
        """The rows along their leading axes, if k centres call for those. Otherwise, the rows themselves."""
        sketch = self._sketch_for(k, 1.0)
        return self.rows if sketch is None or sketch.axes is None else sketch.coordinates

    def nearest_centres(self, centres: Matrix) -> tuple[Indices, Vector, Vector]:
        """As the function of that name, but for the last bits of the squares."""
        table = self.bounds(centres)
        if table is None:
            return nearest_centres(self.rows, centres)
        count, width = self.rows.shape
        parts = parallel_map(
            lambda span: bounded_nearest(table, np.arange(*span), exactly=True)[0],
            spans(count, block_size_for(self.rows, len(centres))),
            count * row_work(width, len(centres)),
        )
        labels, first, second = map(np.concatenate, zip(*parts, strict=True))
        return labels, first, second
