"""Row weights: reading them, and what they add up to."""

from dataclasses import dataclass, replace

import numpy as np

from agrupa.errors import TableError
from agrupa.kernels.jit import Vector
from agrupa.tables.table import Table

# Weighted sums of squares, and the squares of the weights, stay finite and above 0 within these.
_LARGEST_WEIGHT = 1e30
_SMALLEST_WEIGHT = 1e-30


def with_weights(table: Table, weights: Vector, column: str | None = None) -> Table:
    """The table with a weight for each row, from a `column` or else from the option. NaN is left for later."""
    is_bad = (weights != 0) & ((weights < _SMALLEST_WEIGHT) | (weights > _LARGEST_WEIGHT))
    if is_bad.any():
        position = int(is_bad.argmax())
        raise TableError(
            f"The weight of {table.rows.describe(position)} is {weights[position]:g}. Weights must be 0, or "
            "from 1e-30 to 1e30.",
            row=table.rows.number(position),
            column=column,
            option="weights" if column is None else "weight_column",
        )
    return replace(table, rows=replace(table.rows, weights=np.require(weights, float, ["C", "A", "W"])))


@dataclass(frozen=True)
class Weighing:
    """The sum of some rows' weights, that of their squares, and how many are above 0."""

    total: float
    squares: float
    count: int

    @classmethod
    def of(cls, weights: Vector) -> "Weighing":
        """That of one batch."""
        return cls(float(weights.sum()), float(np.square(weights).sum()), int(np.count_nonzero(weights)))

    def merge(self, later: "Weighing") -> "Weighing":
        """That of two batches together."""
        return Weighing(self.total + later.total, self.squares + later.squares, self.count + later.count)

    @property
    def effective_size(self) -> float:
        """How many equally weighted rows would give a mean as precisely (Kish 1965)."""
        return self.total**2 / self.squares

    @property
    def to_effective(self) -> float:
        """The factor that makes the weights add up to the effective size, as tests and criteria need."""
        return self.total / self.squares

    @property
    def to_repeats(self) -> float:
        """The factor that makes the weights repeats of their rows, as variances and quantiles need.

        It is 1 unless they are below 1 on average, as shares are.
        """
        return max(1.0, self.count / self.total)
