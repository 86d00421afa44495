"""DBSCAN's clusters (Ester, Kriegel, Sander and Xu 1996), as a cut of the reachability tree."""

import numpy as np

from agrupa.kernels.density.hdbscan import NOISE
from agrupa.kernels.density.neighbourhoods import Index, visit_neighbourhoods
from agrupa.kernels.density.reachability import Reachability
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix


def within_eps(index: Index, reach: Reachability, eps: float, min_samples: int) -> Indices:
    """The labels (n,): NOISE, or numbers with gaps between them.

    A border row within `eps` of several clusters joins the one whose first core row comes first, as it does in
    scikit-learn.
    """
    count = len(reach.cores)
    # No cluster has this number, and any cluster's is lower.
    unlabelled = count
    merges_made = np.count_nonzero(reach.tree.heights <= eps)
    components = reach.tree.cut(count - int(merges_made))
    core_labels = np.where(reach.cores <= eps, components, unlabelled)[index.rows]
    labels = core_labels.copy()

    def label_borders(queries: Indices, found: IndexMatrix, distances: Matrix) -> None:
        if index.are_squared:
            distances = np.sqrt(distances)
        labels[queries] = np.where(distances <= eps, core_labels[found], unlabelled).min(axis=1)

    # A row that is not core has fewer than `min_samples` rows within `eps`, so its nearest include them all.
    visit_neighbourhoods(index, np.flatnonzero(core_labels == unlabelled), min_samples, label_borders)
    labels[labels == unlabelled] = NOISE
    return labels[index.places]
