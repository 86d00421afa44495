"""Driving Lloyd's iterations until they settle."""

from collections.abc import Callable
from dataclasses import dataclass

from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.lloyd import Run, advance, assign
from agrupa.kernels.partition.product_filter import ProductFilter
from agrupa.parallel import progress


def iterate(
    run: Run,
    product: ProductFilter,
    max_iter: int,
    few_changes: int = 0,
    small_shift: float = 0.0,
    watch: Callable[[Run], None] | None = None,
) -> tuple[int, bool]:
    """Iterate, in parallel if the table is large. Returns the iterations made, and whether the run settled.

    It settles when at most `few_changes` labels change, or the centres' squared moves add up to less than
    `small_shift`. `watch` sees the run after each iteration. `product` is a filter for the run's rows.
    """
    if len(run.changes) == 1 and watch is None:
        return advance(run, max_iter, False, few_changes, small_shift)
    for iteration in range(1, max_iter + 1):
        progress("iterations", (iteration - 1) / max_iter)
        assign(run, product)
        _, settled = advance(run, 1, True, few_changes, small_shift)
        if watch is not None:
            watch(run)
        if settled:
            return iteration, True
    return max_iter, False


@dataclass(frozen=True)
class Fit:
    """`labels` (n,) are by the nearest of `centres` (k × p), which are the means of the clusters in `members`.

    `labels` and `members` are the same unless iteration was stopped early.
    """

    labels: Indices
    members: Indices
    centres: Matrix
    iterations: int
    converged: bool


def lloyd(
    run: Run, max_iter: int, small_shift: float = 0.0, watch: Callable[[Run], None] | None = None
) -> Fit:
    """The k-means fit (Lloyd, 1982) that a new run ends in. See `iterate` for the rest."""
    product = ProductFilter(run.rows)
    iterations, settled = iterate(run, product, max_iter, small_shift=small_shift, watch=watch)
    members = run.labels
    if run.changes.any():
        # The centres have moved since the rows were last assigned.
        members = members.copy()
        assign(run, product)
    return Fit(run.labels, members, run.centres, iterations, converged=settled or not run.changes.any())
