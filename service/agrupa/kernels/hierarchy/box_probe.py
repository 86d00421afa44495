"""Whether a tree of boxes would spare a search for nearest neighbours much of the table."""

import numpy as np

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.screen import is_large_enough
from agrupa.kernels.hierarchy.spatial_order import spatial_order
from agrupa.kernels.jit import Matrix

# Boxes are judged on a sample of the rows, in leaves of this many, by the share that a few probes must visit.
# Above that share a screen was the faster, on tables of 12 to 384 columns.
_ROWS_PER_SAMPLED = 8
_LEAST_SAMPLE = 512
_LEAF_ROWS = 16
_PROBES = 8
_MOST_SHARE_FOR_BOXES = 0.3
# Beyond this width a leaf outgrows the first-level cache, and the share falls in proportion.
_CACHED_WIDTH = 80


def _share_of_leaves_visited(rows: Matrix) -> float:
    """The share of the boxes that lie as near to a row as its nearest neighbour does."""
    leaves = max(len(rows) // _ROWS_PER_SAMPLED, _LEAST_SAMPLE) // _LEAF_ROWS
    sample = rows[evenly_spaced(len(rows), leaves * _LEAF_ROWS)]
    by_leaf = sample[spatial_order(sample)].reshape(leaves, _LEAF_ROWS, -1)
    low = by_leaf.min(axis=1)
    high = by_leaf.max(axis=1)
    shares = []
    for probe in sample[evenly_spaced(len(sample), _PROBES)]:
        gaps = sample - probe
        # The nearest is the probe itself.
        nearest = np.partition(np.einsum("ij,ij->i", gaps, gaps), 1)[1]
        to_boxes = ((np.clip(probe, low, high) - probe) ** 2).sum(axis=1)
        shares.append(np.mean(to_boxes <= nearest))
    return float(np.mean(shares))


def boxes_skip_little(rows: Matrix) -> bool:
    """Whether a scan of all `rows` (n × p) is the faster. For few rows, or narrow ones, it never is."""
    most_share = _MOST_SHARE_FOR_BOXES * min(1, _CACHED_WIDTH / rows.shape[1])
    return is_large_enough(rows) and _share_of_leaves_visited(rows) > most_share
