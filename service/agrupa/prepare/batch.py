"""A Batch: some rows in memory, in each form that preparing them has given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrupa.context import hold, reserve
from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.simd import LANES
from agrupa.prepare import costs
from agrupa.prepare.metric import EUCLIDEAN, Metric
from agrupa.prepare.steps import Preprocessor
from agrupa.tables.raw import RawTable
from agrupa.tables.rows import Rows
from agrupa.tables.table import Table


@dataclass(frozen=True)
class Batch:
    """Every array has a line for each row that is kept."""

    # In original units, with any gaps filled.
    table: Table
    # Transformed and scaled numbers and coded categories, or their principal components.
    # Until the coding step, only the numeric features.
    coded: Matrix
    # The rows as the metric takes them.
    points: Matrix
    metric: Metric = EUCLIDEAN
    preprocessor: Preprocessor = Preprocessor()  # noqa: RUF009
    # The table before its gaps were filled, if any were.
    unfilled: Table | None = None
    # The cells of `coded` that only stand in for a gap, where rows are to be judged by their other cells.
    stand_ins: NDArray[np.bool_] | None = None
    # Every row and column as it was sent, if the response is to repeat them.
    sent: RawTable | None = None
    # The points' space, where it was made along with them.
    laid_out: Space | None = None

    @classmethod
    def of(cls, table: Table, sent: RawTable | None = None) -> "Batch":
        """A table before any step."""
        return cls(table, table.numbers, table.numbers, sent=sent)

    @classmethod
    def of_points(cls, points: Matrix, metric: Metric = EUCLIDEAN, rows: Rows | None = None) -> "Batch":
        """Points with no table behind them."""
        return cls(Table.bare(Rows(len(points)) if rows is None else rows), points, points, metric)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> Rows:
        """Where the rows stood in the table that was sent."""
        return self.table.rows

    @property
    def weights(self) -> Vector | None:
        """Each row's weight, 0 or more, if the caller gave any."""
        return self.table.rows.weights

    @property
    def observed(self) -> Table:
        """The table with only the cells that were sent."""
        return self.table if self.unfilled is None else self.unfilled

    @property
    def coordinates(self) -> Matrix:
        """The rows for means and sums of squares: the points if the metric is Euclidean, else the coded rows.

        Places are unit vectors, whose means are not cut along the date line.
        """
        return self.points if self.metric.is_euclidean or self.metric.name == "haversine" else self.coded

    def but(self, **changes: Any) -> "Batch":
        """A copy with some fields changed. `dataclasses.replace` would add a twentieth to a small request."""
        changed = object.__new__(Batch)
        vars(changed).update(vars(self), **changes)
        vars(changed).pop("space", None)
        return changed

    def with_table(self, table: Table) -> "Batch":
        """With other cells or rows, before any scaling."""
        return self.but(table=table, coded=table.numbers, points=table.numbers)

    def with_coded(self, coded: Matrix) -> "Batch":
        """With other coded rows, before the metric is applied."""
        return self if coded is self.coded else self.but(coded=coded, points=coded)

    @cached_property
    def space(self) -> Space:
        """The points laid out for the tile kernel. Raises if some pair of them has no distance."""
        if self.laid_out is not None:
            return self.laid_out
        count, width = self.points.shape
        hold(costs.copies(1, count + LANES, width))
        space = self.metric.space(self.points)
        if self.metric.may_be_undefined(self.points):
            # The matrix is checked in blocks of about a million entries, and of 32 rows at least.
            block_rows = min(count, 2**20 // count + 32)
            with reserve(costs.pass_over_pairs(space, bytes_per_row=costs.FLOAT_BYTES * block_rows)):
                self.metric.refuse_undefined_pairs(space, self.rows, self.rows)
        return space

    def take(self, positions: Indices) -> "Batch":
        """Some of the rows, in every form."""
        hold(costs.copies(2, len(positions), len(self.table.columns) + self.coded.shape[1]))
        coded = self.coded.take(positions, axis=0)
        return self.but(
            table=self.table.take(positions),
            coded=coded,
            points=coded if self.points is self.coded else self.points.take(positions, axis=0),
            unfilled=None if self.unfilled is None else self.unfilled.take(positions),
            stand_ins=None if self.stand_ins is None else self.stand_ins[positions],
            laid_out=None,
        )

    def bare(self, positions: Indices) -> "Batch":
        """Only the points of some rows, laid out in that order: far cheaper than `take`. The caller claims them."""
        points = self.points.take(positions, axis=0)
        # Other metrics go through the whole space, which is checked for undefined pairs just once.
        space = self.metric.space(points) if self.metric.is_euclidean else subspace(self.space, positions)
        return Batch(Table.bare(self.rows.take(positions)), points, points, self.metric, laid_out=space)
