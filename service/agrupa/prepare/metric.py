"""A Metric: a measure with its constants, which is all that it takes to lay points out for the tile kernel."""

from dataclasses import dataclass, field

import numpy as np

from agrupa.errors import TableError
from agrupa.kernels.distances import formulas
from agrupa.kernels.distances.bits import pack_bits
from agrupa.kernels.distances.matrix import first_undefined_pair
from agrupa.kernels.distances.space import Space, make_space, toward
from agrupa.kernels.jit import Matrix, Vector
from agrupa.prepare.measures import MEASURES, Measure
from agrupa.tables.rows import Rows


@dataclass(frozen=True)
class Metric:
    """`weights` has an entry for each coded column (under hamming, for each feature), and `asymmetric` for Gower's.

    With precomputed distances a point is just its row's place in the `condensed` matrix.
    """

    name: str
    measure: Measure
    p: float = 2.0
    weights: Vector = field(default_factory=lambda: np.zeros(0))
    asymmetric: tuple[bool, ...] = ()
    condensed: Vector | None = None

    @classmethod
    def precomputed(cls, condensed: Vector) -> "Metric":
        """The caller's own distances."""
        return cls("precomputed", Measure(formulas.PRECOMPUTED), condensed=condensed)

    @property
    def is_precomputed(self) -> bool:
        """Whether there are only distances, and no table."""
        return self.condensed is not None

    @property
    def is_euclidean(self) -> bool:
        """Whether means and sums of squares of the points fit it."""
        return self.measure.is_euclidean

    def _kind_for(self, *point_sets: Matrix) -> int:
        """On zeros and ones, Hamming's distance is simple matching, which compares 64 columns at a time."""
        kind = self.measure.kind
        if kind == formulas.HAMMING and all(((own == 0) | (own == 1)).all() for own in point_sets):
            return formulas.SIMPLE_MATCHING
        return kind

    def _for_kernel(self, kind: int, points: Matrix) -> tuple[Matrix, Vector]:
        if self.condensed is not None:
            return points, self.condensed
        if kind in formulas.BINARY_KINDS:
            return pack_bits(points, self.weights)
        if kind == formulas.HAMMING:
            return points, np.append(self.weights, self.weights.sum())
        if kind == formulas.GOWER:
            floors = np.where(self.asymmetric, 0.0, -np.inf)
            return points, np.concatenate([self.weights, floors])
        if kind == formulas.MINKOWSKI:
            return points, np.array([self.p])
        return points, self.weights

    def space(self, points: Matrix) -> Space:
        """The points among themselves."""
        kind = self._kind_for(points)
        return make_space(kind, *self._for_kernel(kind, points))

    def space_between(self, points: Matrix, targets: Matrix) -> Space:
        """From each of the points to each of the targets."""
        kind = self._kind_for(points, targets)
        rows, constants = self._for_kernel(kind, points)
        unaimed = make_space(kind, rows[:1], constants)._replace(rows=rows)
        return toward(unaimed, self._for_kernel(kind, targets)[0])

    def may_be_undefined(self, *point_sets: Matrix) -> bool:
        """Whether some pair of these points might have no distance."""
        if self.measure.kind == formulas.BRAY_CURTIS:
            return any(points.min() < 0 for points in point_sets)
        if self.measure.kind != formulas.GOWER:
            return False
        always_counts = (self.weights > 0) & ~np.array(self.asymmetric)
        for points in point_sets:
            always_counts &= ~np.isnan(points).any(axis=0)
        return not always_counts.any()

    def refuse_undefined_pairs(self, space: Space, rows: Rows, targets: Rows | str) -> None:
        """Raise if a pair has no distance. `targets` is `rows` again, other rows, or a word for what they are."""
        pair = first_undefined_pair(space, condensed=targets is rows)
        if pair is None:
            return
        first, second = pair
        if isinstance(targets, str):
            target = f"{targets} {second}"
        elif targets is rows:
            target = rows.describe(second)
        else:
            target = f"`against` {targets.describe(second)}"
        if self.name == "gower":
            reason = "they have nothing to compare, since each column is missing in one or absent in both"
        else:
            reason = "they are each other's negative"
        raise TableError(
            f"There is no {self.name} distance between {rows.describe(first)} and {target}: {reason}. Leave one "
            "out, or use another measure.",
            code="undefined_distance",
            row=rows.number(first),
        )


EUCLIDEAN = Metric("euclidean", MEASURES["euclidean"])
