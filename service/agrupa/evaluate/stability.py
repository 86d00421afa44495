"""How well each cluster survives resampling, as in Hennig's clusterboot (2007)."""

from typing import Any

import numpy as np

from agrupa.context import reserve, warn, warn_undefined
from agrupa.evaluate.sweep import trials_cost
from agrupa.kernels.jit import Indices, Vector
from agrupa.kernels.validity.agreement import best_matches
from agrupa.methods.base import NOISE, Method
from agrupa.parallel import parallel_map
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import sample_of
from agrupa.schemas.clustering import Stability

# Half of clusterboot's default, which still gives a mean to within about 0.03.
_MOST_RESAMPLES = 50
# Wide tables and many clusters get fewer: as many as keep rows × columns × k below this in all.
_FEWEST_RESAMPLES = 10
_MOST_TERMS = 1.5e7
_ROWS_PER_CLUSTER = 50


def stability(batch: Batch, labels: Indices, k: int, method: Method[Any]) -> Stability:
    """Each cluster's mean best match in clusterings of the distinct rows of bootstrap samples."""
    rng = np.random.default_rng(method.options.seed)
    # About two thirds of a bootstrap sample's rows are distinct.
    size = max(2 * method.trial_rows, _ROWS_PER_CLUSTER * k)
    if len(batch) > size:
        warn("sampled", f"`stability` clustered resamples of {size:,} rows.")
    size = min(size, len(batch))
    resamples = int(
        np.clip(_MOST_TERMS / (size * batch.points.shape[1] * k), _FEWEST_RESAMPLES, _MOST_RESAMPLES)
    )
    positions = sample_of(len(batch), resamples * size, rng)

    def matches_in_resample(own_rng: np.random.Generator) -> Vector:
        drawn = positions[np.unique(own_rng.integers(len(positions), size=size))]
        if method.integrates_gaps:
            # It needs no distances, which rows with gaps may not have.
            resample = Batch.of_points(batch.points[drawn], batch.metric, batch.rows.take(drawn))
        else:
            resample = batch.bare(drawn)
        (again,) = method.trial_labels(resample, [k], own_rng, "resample")
        return best_matches(labels[drawn], again, k)

    cost = trials_cost(method, batch, size, k, resamples).plus(costs.copies(1, resamples, k))
    with reserve(cost):
        matches = np.array(parallel_map(matches_in_resample, rng.spawn(resamples), 1e4 * size, "stability"))
    held = np.count_nonzero(~np.isnan(matches), axis=0)
    if not held.all():
        warn_undefined("A cluster's `stability`", "no resample held any of its rows")
    by_cluster = np.nansum(matches, axis=0) / np.where(held, held, np.nan)
    # A lone row matches itself whenever it is drawn, and in every other resample its cluster is gone.
    is_lone = np.bincount(labels[labels != NOISE], minlength=k) == 1
    by_cluster[is_lone] = 0
    return Stability(by_cluster=by_cluster, mean=float(np.nanmean(by_cluster)), resamples=resamples)
