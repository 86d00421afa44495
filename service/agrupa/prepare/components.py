"""Principal components of the coded rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from agrupa.context import Cost, current, hold, reserve, scope
from agrupa.errors import OptionError
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.linear_algebra import product
from agrupa.parallel import parallel_map, spans, stage
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.scatter import coded_centre, coded_moments, scatter_root
from agrupa.prepare.steps import Plan, Saved, Step, too_large
from agrupa.prepare.stored import LARGEST_PREPARED, require, stored_array
from agrupa.schemas.model import Model
from agrupa.schemas.preparation import StoredComponents
from agrupa.tables.table import Column

_ADVICE = "Use fewer columns, or leave out `components`."
# Rows are centred in blocks of 4 MiB, which are tall enough for BLAS to reach its speed.
_BLOCK_CELLS = 2**19
_FEWEST_BLOCK_ROWS = 256
# The products of this many blocks are held at once, and then added in order.
_BLOCKS_AT_ONCE = 4
# Rough nanoseconds for each term of a matrix product.
_TERM_WORK = 0.06
# Products square the condition number: a variance below this share of the largest keeps under nine digits.
_TRUSTED_VARIANCE = 1e-7
# Loadings this close are equal but for rounding, as those of two z-scored columns are.
_TIE = 1e-7
# Each round moves a gap toward what the row's other cells imply. Few rounds keep it from being overfitted.
GAP_ROUNDS = 10


def _blocks(rows: Matrix) -> list[slice]:
    return [slice(*span) for span in spans(len(rows), max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // rows.shape[1]))]


def _cost_of_blocks(rows: Matrix, terms_per_cell: float) -> Cost:
    """Two copies of a block on each thread."""
    cells = min(rows.size, current().most_threads * rows[_blocks(rows)[0]].size)
    return Cost(2 * costs.FLOAT_BYTES * cells, rows.size * terms_per_cell * _TERM_WORK, _ADVICE)


def _deviations(batch: Batch, block: slice, mean: Vector) -> Matrix:
    """Some coded rows less the mean, times the roots of their weights."""
    centred = batch.coded[block] - mean
    if batch.weights is not None:
        centred *= np.sqrt(batch.weights[block, None])
    return centred


def _cross_products(batch: Batch, mean: Vector) -> Matrix:
    """(p, p): the sums of squares and products about the mean."""

    def of_block(block: slice) -> Matrix:
        centred = _deviations(batch, block, mean)
        return centred.T @ centred

    width = len(mean)
    blocks = _blocks(batch.coded)
    cost = _cost_of_blocks(batch.coded, width / 2)
    with reserve(cost.plus(costs.copies(min(len(blocks), _BLOCKS_AT_ONCE) + 1, width, width))):
        total = np.zeros((width, width))
        for first, last in spans(len(blocks), _BLOCKS_AT_ONCE):
            with stage("components", first / len(blocks)):
                for part in parallel_map(of_block, blocks[first:last], cost.work):
                    total += part
    return total


def _count_kept(squares: Vector, wanted: float) -> int:
    """`wanted` is a count, or a share: then the fewest components that have more of the variance than that."""
    if wanted >= 1:
        return int(wanted)
    if not squares.any():
        return 1
    return min(int(squares.cumsum().searchsorted(wanted * squares.sum(), "right")) + 1, len(squares))


def _principal_axes(dataset: Dataset, mean: Vector, factors: Vector, wanted: float) -> tuple[Vector, Matrix]:
    """The sum of squares along every axis, largest first, and the axes that are kept (p, kept).

    Eigenvectors of the smaller matrix of products are quickest. Where they would lose digits, an SVD follows.
    """
    width = len(mean)
    side = min(dataset.count, width)
    hold(costs.decomposition(side, side, _ADVICE))
    rows = None
    if dataset.count < width:
        hold(costs.copies(4, side, width)._replace(advice=_ADVICE))
        rows = _deviations(dataset.take(np.arange(side)), slice(None), mean) * factors
        products = rows @ rows.T
    else:
        products = dataset.reduce(lambda batch: _cross_products(batch, mean), np.add, "components")
        products *= factors * factors[:, None]
    squares, vectors = np.linalg.eigh(products)
    squares = np.maximum(squares[::-1], 0)
    kept = _count_kept(squares, wanted)
    if squares[kept - 1] > _TRUSTED_VARIANCE * squares[0]:
        axes = vectors[:, ::-1][:, :kept]
        return squares, axes if rows is None else rows.T @ axes / np.sqrt(squares[:kept])
    root = scatter_root(dataset, _ADVICE) * factors if rows is None else rows
    with reserve(costs.decomposition(side, width, _ADVICE)):
        _, singular_values, axes = np.linalg.svd(root, full_matrices=False)
    return singular_values**2, axes[:kept].T


def _signed(axes: Matrix) -> Matrix:
    """Each axis with its largest loading positive, as in scikit-learn; or the first of its largest."""
    sizes = np.abs(axes)
    largest = (sizes >= sizes.max(axis=0) - _TIE).argmax(axis=0)
    return np.ascontiguousarray(axes * np.sign(axes[largest, np.arange(axes.shape[1])]))


@dataclass(frozen=True)
class Components(Step):
    """Coded rows, less their `mean` and times the `factors` of their column weights, become scores on `axes`.

    `axes` is (coded columns, components), and `shares` has each component's share of the variance.
    Where a far value has dragged a column's mean away from the rest, `mean` holds another centre, and `shift`
    what the scores then lack of their usual values.
    """

    mean: Vector
    factors: Vector
    axes: Matrix
    shares: Vector
    shift: Vector | None = None

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self | None:
        if plan.components is None:
            return None
        factors = np.sqrt(dataset.preprocessor.step(Coding).weights(dataset.features))
        usable = int(np.count_nonzero(factors))
        if not usable:
            # Measuring refuses such a table.
            return None
        if plan.components > min(dataset.count, usable):
            raise OptionError(
                f"`components` is {plan.components:,}, but {dataset.count:,} rows of {usable:,} columns have "
                f"only {min(dataset.count, usable):,}.",
                option="components",
            )
        moments = coded_moments(dataset).group(0)
        with np.errstate(over="ignore", invalid="ignore"):
            if not (np.maximum(moments.high, -moments.low) * np.maximum(factors, 1) < LARGEST_PREPARED).all():
                raise too_large()
        with scope():
            squares, axes = _principal_axes(dataset, moments.mean, factors, plan.components)
        hold(costs.returned(axes.size, "some `components`"))
        axes = _signed(axes)
        mean = moments.mean
        centre = coded_centre(dataset, mean, moments) if plan.measure.ignores_shifts else mean
        shift = None if centre is mean else ((centre - mean) * factors) @ axes
        return cls(centre, factors, axes, squares[: axes.shape[1]] / (squares.sum() or 1), shift)

    @property
    def share_kept(self) -> float:
        """The share of the variance that the components keep together."""
        return min(float(self.shares.sum()), 1.0)

    @property
    def coded_names(self) -> list[str]:
        return [f"PC{number}" for number in range(1, len(self.shares) + 1)]

    def _centred(self, coded: Matrix) -> Matrix:
        with np.errstate(over="ignore", invalid="ignore"):
            centred = coded - self.mean
            centred *= self.factors
        return centred

    def scores(self, coded: Matrix) -> Matrix:
        """rows × components, for rows × coded columns."""
        cost = _cost_of_blocks(coded, 4 * len(self.shares))
        out = np.empty((len(coded), len(self.shares)))

        def score_block(block: slice) -> None:
            out[block] = product(self._centred(coded[block]), self.axes)

        with reserve(cost):
            parallel_map(score_block, _blocks(coded), cost.work, "components")
        return out

    def _scores_by_known_cells(self, coded: Matrix, gaps: NDArray[np.bool_]) -> Matrix:
        """Scores that do not depend on what stands in for the gaps, which a model does not keep."""
        known = np.where(gaps, 0, self._centred(coded))
        backward = np.ascontiguousarray(self.axes.T)
        scores = product(known, self.axes)
        for _ in range(GAP_ROUNDS):
            scores = product(np.where(gaps, product(scores, backward), known), self.axes)
        return scores

    def apply(self, batch: Batch) -> Batch:
        hold(costs.copies(1, len(batch), len(self.shares)))
        scores = self.scores(batch.coded)
        if batch.stand_ins is not None and len(with_gaps := np.flatnonzero(batch.stand_ins.any(axis=1))):
            with reserve(costs.copies(6, len(with_gaps), len(self.mean))):
                gaps = batch.stand_ins[with_gaps]
                scores[with_gaps] = self._scores_by_known_cells(batch.coded[with_gaps], gaps)
        return batch.with_coded(scores).but(stand_ins=None)

    def save(self) -> Saved:
        stored = StoredComponents(
            mean=self.mean.tolist(), axes=self.axes.tolist(), shares=self.shares.tolist()
        )
        return Saved({"components": stored})

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self | None:
        if model.components is None:
            return None
        mean = stored_array(model.components.mean, "components")
        axes = stored_array(model.components.axes, "components")
        shares = stored_array(model.components.shares, "components")
        factors = np.sqrt(Coding.of(features, model.encode).weights(features))
        fits = len(mean) == len(factors) and axes.shape == (len(mean), len(shares))
        require(fits, "`components` do not fit")
        return cls(mean, factors, axes, shares)
