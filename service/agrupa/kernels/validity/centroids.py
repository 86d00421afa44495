"""Figures that need only the clusters' means and spreads."""

import numpy as np

from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.matrix import blocks
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.moments import Moments, squares_to_centre

# Two centres that are closer than this share of their clusters' spreads differ by rounding alone.
_SAME_CENTRE_TOLERANCE = 1e-14


def between_ss(moments: Moments) -> float:
    """The sum of squares between clusters, over all columns, from their moments (k, p)."""
    return float((moments.size * moments.centred_means**2).sum())


def calinski_harabasz(moments: Moments) -> float | None:
    """The mean square between clusters over that within them (Caliński and Harabasz, 1974).

    None for one cluster, or if no cluster has any spread.
    """
    sizes = moments.size[:, 0]
    k = int(np.count_nonzero(sizes))
    within_ss = float(moments.squares.sum())
    if k < 2 or within_ss == 0 or sizes.sum() <= k:
        return None
    ms_between = between_ss(moments) / (k - 1)
    ms_within = within_ss / (float(sizes.sum()) - k)
    return ms_between / ms_within


def summed_radii(rows: Matrix, labels: Indices, moments: Moments, weights: Vector | None = None) -> Vector:
    """Each cluster's total distance from its rows to its mean: (k,)."""
    radii = np.sqrt(squares_to_centre(rows, labels, moments))
    if weights is not None:
        radii *= weights
    return np.asarray(np.bincount(labels, weights=radii, minlength=len(moments.size)), float)


def davies_bouldin(moments: Moments, radii: Vector) -> float | None:
    """The mean over clusters of the worst ratio of spread to separation (Davies and Bouldin, 1979).

    `radii` (k,) is from `summed_radii`. None for one cluster, or if two have the same centre.
    """
    used = moments.size[:, 0] > 0
    spreads = radii[used] / moments.size[used, 0]
    if len(spreads) < 2:
        return None
    # One far cluster drags the overall mean away, so each column is measured from its anchor nearest to 0.
    anchors = moments.anchor[used]
    origin = np.take_along_axis(anchors, np.abs(anchors).argmin(axis=0)[None], axis=0)
    centres = make_space(EUCLIDEAN, (anchors - origin) + moments.offset[used])
    worst_ratios = []
    for first, block in blocks(centres, condensed=False):
        separations = block.reshape(-1, len(spreads))
        # No cluster is compared with itself.
        np.fill_diagonal(separations[:, first:], np.inf)
        pair_spreads = spreads[first : first + len(separations), None] + spreads
        if (separations <= _SAME_CENTRE_TOLERANCE * pair_spreads).any():
            return None
        worst_ratios.append((pair_spreads / separations).max(axis=1))
    return float(np.concatenate(worst_ratios).mean())
