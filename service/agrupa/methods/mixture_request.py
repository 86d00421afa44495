"""The options of /mixture, and what a fit with them costs."""

from typing import Literal

from pydantic import Field

from agrupa.context import Cost, current
from agrupa.kernels.mixture.em import BLOCKS_AT_ONCE
from agrupa.kernels.mixture.expectation import TILE
from agrupa.kernels.mixture.starts import MOST_INDICATORS, VIEWS
from agrupa.kernels.simd import padded
from agrupa.methods import mixture_fitting as fitting
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.schemas.clustering import ClusteringOptions, Extra
from agrupa.schemas.mixture import Covariance
from agrupa.schemas.table import DestinationOptions

# About the passes of one search, for estimates of work.
_USUAL_PASSES = 100


class MixtureRequest(DestinationOptions, ClusteringOptions):
    covariance: Literal["auto", Covariance] = "auto"
    """A cluster's numbers have one variance, one for each column, a matrix that all share, or one of their own.
    `auto` takes the lowest BIC."""
    n_init: int | None = Field(default=None, ge=1, le=1_000)
    """Starts, of which the best go on to the end. By default from 4 to 64, by the table's size."""
    max_iter: int = Field(default=1_000, ge=1, le=1_000_000)
    tol: float = Field(default=1e-6, ge=0, le=1e30)
    """Stop once an iteration changes the mean log-likelihood of a row by less than this."""
    missing: Literal["auto", "error", "drop", "mean", "zero"] = "auto"  # type: ignore[assignment]
    """`auto` integrates gaps out, so that each row counts by the cells that it has."""
    include: list[Literal[Extra, "probabilities"]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""


def fitting_cost(options: MixtureRequest, batch: Batch, k: int) -> Cost:
    """What a fit of k components takes while it runs."""
    count, width = batch.points.shape
    k = min(k, count)
    categories = [len(own.levels) for own in batch.table.features if own.is_categorical]
    numbers = max(width - len(categories), 1) if batch.metric.name == "gower" else width
    is_correlated = options.covariance in ("tied", "full") or (
        options.covariance == "auto" and numbers <= fitting.MOST_CORRELATED
    )
    depth = numbers if is_correlated else 1
    model = k * numbers * (2 * depth + 2) + (sum(categories) + 1) * padded(k)
    sample = min(count, fitting.search_rows(k))
    pass_work = k * (5 + width * (1 + depth / 8))
    starts = options.n_init or fitting.start_count(fitting.THOROUGH, sample * pass_work)
    coordinates = width + sum(min(levels, MOST_INDICATORS) for levels in categories)
    # To start from, rows are centred, standardised, joined with their indicators and laid out.
    for_a_start = 3 * numbers + 2 * coordinates + 8
    # Further starts add the other views, the principal axes and trees.
    for_more_starts = (VIEWS + 3) * coordinates if starts > 1 else 0
    has_a_rival = sample < count and not options.n_init
    # The rows are copied to restore their gaps, and to leave out those of no weight.
    copies = (batch.stand_ins is not None) + (batch.weights is not None)
    compared = min(count, fitting.COMPARED_ROWS) if "auto" in (options.covariance, options.k) else 0
    cells = (
        (starts + 2 * BLOCKS_AT_ONCE) * model
        + sample * (starts + for_a_start + for_more_starts + 100)
        + current().most_threads * 2 * TILE * (width + k)
        + compared * width
        # A rival start on all rows has ended before their probabilities are made.
        + count * (copies * width + max(for_a_start if has_a_rival else 0, k + 6))
    )
    work = min(options.max_iter, _USUAL_PASSES) * (count + starts * sample / 4) * pass_work
    advice = "Lower `k`, set `covariance` to diagonal, or send fewer rows."
    return Cost(costs.FLOAT_BYTES * cells, work, advice)
