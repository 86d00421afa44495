"""Exact quantiles of a dataset's columns, from a few passes of histograms."""

from collections.abc import Callable, Sequence

import numpy as np

from agrupa.context import reserve, scope
from agrupa.kernels.jit import Cube, Indices, Matrix
from agrupa.kernels.statistics.moments import Moments
from agrupa.kernels.statistics.quantiles import Brackets, add_histograms, exact_quantiles, histograms
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset

# From a batch to its values (rows × columns) and their groups, which are `ONE_GROUP` if there are none.
Grouped = Callable[[Batch], tuple[Matrix, Indices]]


def quantiles(
    dataset: Dataset, values: Grouped, moments: Moments, shares: Sequence[float], described: bool = False
) -> Cube:
    """groups × columns × shares, interpolated as R and NumPy do by default; NaN where there is no value.

    `moments` are those of the values, for each group and then for all rows together. Rows are repeated by
    their weights, in `moments` too, as `Dataset.moments_of` repeats them.
    """
    to_repeats = dataset.weighing.to_repeats if dataset.weighing else 1.0

    def count(brackets: Brackets) -> Cube:
        # Three numbers for each bin, and a few copies of them while they are added up and searched.
        cost = costs.copies(3 * 4, brackets.low.size, brackets.bins)

        def in_batch(batch: Batch) -> Cube:
            with scope():
                weights = None if batch.weights is None else batch.weights * to_repeats
                return histograms(*values(batch), weights, brackets)

        with reserve(cost._replace(advice="Use fewer groups or columns.")):
            return dataset.reduce(in_batch, add_histograms, "quantiles", described)

    return exact_quantiles(moments, shares, count)


def with_whole(moments: Moments) -> Moments:
    """Moments by group, with those of all rows together as one more group."""
    return Moments(*(np.vstack(parts) for parts in zip(moments, moments.pooled(), strict=True)))
