"""How well each cluster survives resampling, as in Hennig's clusterboot."""

import numpy as np

from agrupa.evaluate.methods import Method
from agrupa.kernels.distances.space import Space, subspace
from agrupa.kernels.jit import Indices, Vector
from agrupa.kernels.validity.agreement import cross
from agrupa.parallel import parallel_map

RESAMPLES = 50


def resample_size(method: Method, k: int) -> int:
    return max(2 * method.trial_rows, 50 * k)


def mean_jaccard(space: Space, labels: Indices, k: int, method: Method, rng: np.random.Generator) -> Vector:
    """Each cluster's best Jaccard match in a clustering of the distinct rows of a bootstrap sample.

    NaN for a cluster that no sample held.
    """
    size = min(space.targets, resample_size(method, k))

    def best_matches(own_rng: np.random.Generator) -> Vector:
        rows = np.unique(own_rng.integers(space.targets, size=size))
        again = method.labelings(subspace(space, rows), [k], own_rng, careful=method.name == "kmeans")[0]
        cells, best = cross(labels[rows], again), np.full(k, np.nan)
        either = cells.row_totals[cells.rows] + cells.column_totals[cells.columns] - cells.counts
        np.fmax.at(best, cells.rows, cells.counts / either)
        return best

    matches = np.array(parallel_map(best_matches, rng.spawn(RESAMPLES), 1e4 * size, "stability"))
    held = np.count_nonzero(~np.isnan(matches), axis=0)
    return np.asarray(np.divide(np.nansum(matches, axis=0), held, out=np.full(k, np.nan), where=held > 0))
