"""Silhouette widths for tables on which a pass over all pairs would take longer than the whole analysis."""

import numpy as np

from agrupa.context import Cost, hold, reserve, warn
from agrupa.evaluate.groups import Groups
from agrupa.kernels.distances.matrix import blocks
from agrupa.kernels.distances.space import pair_work, toward
from agrupa.kernels.jit import indices
from agrupa.kernels.partition.prototypes import sorted_by_cluster
from agrupa.prepare import costs
from agrupa.prepare.dataset import sample_of
from agrupa.schemas.quality import Silhouette

# Up to here, the exact widths take about a second.
EXACT_ROWS = 20_000
# Rows are measured to about this many others, and to this many of each cluster at least. A mean distance is then
# good to a few hundredths.
_TARGETS = 2_000
_FEWEST_TARGETS = 100
# A block of the matrix holds about a million distances, beside its rows' sums.
_BLOCK_BYTES = 10 * 2**20


def estimated_silhouette(groups: Groups, seed: int) -> Silhouette:
    """Every row's width, from its distances to a seeded sample of each of two or more clusters, none empty."""
    batch, labels = groups.in_memory()
    rng = np.random.default_rng(seed)
    order, bounds = sorted_by_cluster(labels, groups.k)
    most = max(_TARGETS // groups.k, _FEWEST_TARGETS)
    drawn = [members[sample_of(len(members), most, rng)] for members in np.split(order, bounds[1:-1])]
    targets = np.concatenate(drawn)
    sizes = np.array([len(own) for own in drawn])
    is_target = np.isin(np.arange(len(batch)), targets)
    space = toward(batch.space, batch.space.rows[targets])
    hold(costs.returned(1.5 * batch.rows.sent, "`silhouette`"))
    widths = np.zeros(len(batch))
    neighbors = indices(len(batch))
    with reserve(Cost(_BLOCK_BYTES, len(batch) * len(targets) * pair_work(space))):
        for first, block in blocks(space, condensed=False):
            sums = np.add.reduceat(block.reshape(-1, len(targets)), sizes.cumsum() - sizes, axis=1)
            rows = np.arange(first, first + len(sums))
            own = rows - first, labels[rows]
            others = sizes[labels[rows]] - is_target[rows]
            within = sums[own] / np.maximum(others, 1)
            means = sums / sizes
            means[own] = np.inf
            neighbors[rows] = means.argmin(axis=1)
            between = means.min(axis=1)
            larger = np.maximum(within, between)
            widths[rows] = np.where(others > 0, (between - within) / np.where(larger > 0, larger, 1), 0)
    warn(
        "sampled",
        f"Silhouette widths were measured to a seeded sample of {len(targets):,} rows. For exact ones, set "
        '`quality` to ["silhouette"].',
    )
    return Silhouette(
        mean=widths.mean(),
        by_cluster=np.bincount(labels, widths) / groups.sizes,
        values=batch.rows.spread(widths),
        neighbors=batch.rows.spread(neighbors),
        sample_size=len(targets),
    )
