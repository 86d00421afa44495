"""Segments: clusters as /analyze gives them. Every row has one, and has the one that the model would give it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agrupa.analyses.fitted import Fitted
from agrupa.context import hold, reserve
from agrupa.evaluate.structure.labelings import renumbered
from agrupa.kernels.distances.neighbors import nearest_target
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Indices, indices
from agrupa.kernels.partition.prototypes import sorted_by_cluster
from agrupa.methods.base import NOISE, Clustering, SoftPredictor
from agrupa.methods.exemplars import Exemplars, choose_exemplars
from agrupa.methods.guided import Guided, GuidedGenie
from agrupa.methods.predictors import Assignment, Predictor, Prototypes
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch

# Tukey's far fence, in interquartile ranges above the upper quartile of a cluster's distances.
_FENCE = 3
# Fewer rows give no quartiles to go by.
_FEWEST_ROWS_FOR_A_FENCE = 12


class Segments(NamedTuple):
    """`outliers` are the positions of the rows that fit no cluster."""

    fitted: Fitted
    outliers: Indices


def far_rows(found: Assignment) -> Indices:
    """The rows that lie far beyond the others of their cluster."""
    order, bounds = sorted_by_cluster(found.labels, int(found.labels.max()) + 1)
    far = [indices(0)]
    for rows in np.split(order, bounds[1:-1]):
        if len(rows) >= _FEWEST_ROWS_FOR_A_FENCE:
            lower, upper = np.quantile(found.distances[rows], (0.25, 0.75))
            # Where many rows share one distance, as with ratings, the quartiles say too little.
            if lower > 0:
                far.append(rows[found.distances[rows] > upper + max(_FENCE * (upper - lower), upper / 2)])
    return np.sort(np.concatenate(far))


def by_model(batch: Batch, clustering: Clustering, predictor: Predictor) -> tuple[Clustering, Indices]:
    """The clustering as the predictor labels the rows, and its far rows."""
    hold(costs.copies(4, len(batch), 1))
    found = predictor.predict(batch)
    far = far_rows(found)
    numbers = number_by_appearance(found.labels, predictor.k)
    predictor = predictor.renumbered(numbers)
    memberships = None
    if isinstance(predictor, SoftPredictor):
        hold(costs.copies(2, len(batch), predictor.k))
        memberships = predictor.memberships(batch)
    medoids = None if clustering.medoids is None else clustering.medoids[np.argsort(numbers)]
    labelled = replace(clustering, labels=found.labels, memberships=memberships, medoids=medoids, sizes=None)
    return replace(labelled, k=predictor.k, predictor=predictor), far


def guided(batch: Batch, method: Guided, labels: Indices, least_size: int) -> tuple[Clustering, Indices]:
    """From the `labels` of some rows, and NOISE for the rest. A cluster below `least_size` is given up."""
    has_all_rows = isinstance(method, GuidedGenie) or (labels != NOISE).all()
    while True:
        predictor = method.model_of(batch, labels)
        found = predictor.predict(batch)
        sizes = np.bincount(found.labels, minlength=predictor.k)
        if predictor.k > 1 and sizes.min() < least_size:
            labels = np.where(labels == sizes.argmin(), NOISE, labels)
            labels[labels != NOISE] = renumbered(labels[labels != NOISE])
        elif has_all_rows or not sizes.all():
            return by_model(batch, Clustering(None, None), predictor)
        else:
            has_all_rows = True
            is_far = np.isin(np.arange(len(batch)), far_rows(found))
            kept = np.where(is_far, NOISE, found.labels)
            counted = kept if batch.weights is None else kept[batch.weights > 0]
            if len(np.unique(counted[counted != NOISE])) == predictor.k:
                labels = kept


def _with_nearest(batch: Batch, labels: Indices) -> Indices:
    """With each row of noise in the cluster of its nearest row."""
    labels = labels.copy()
    noise = np.flatnonzero(labels == NOISE)
    members = np.flatnonzero(labels != NOISE)
    if len(noise):
        with reserve(costs.copies(4, len(batch), batch.points.shape[1])):
            nearest, _ = nearest_target(
                batch.metric.space_between(batch.points[noise], batch.points[members])
            )
        labels[noise] = labels[members[nearest]]
    return labels


def completed(batch: Batch, clustering: Clustering) -> tuple[Clustering, Indices]:
    """A method's own clustering with no row left as noise, and the rows that were noise or are far."""
    labels = clustering.labels
    assert labels is not None
    noise = np.flatnonzero(labels == NOISE)
    predictor = clustering.predictor
    if not clustering.k:
        clustering = replace(clustering, k=1, labels=indices(len(batch)))
        predictor = (
            None if batch.metric.is_precomputed else Exemplars(Prototypes(batch.points[:1], indices(1)))
        )
    elif predictor is None:
        clustering = replace(clustering, labels=_with_nearest(batch, labels), sizes=None)
    elif clustering.tree and not np.array_equal(predictor.predict(batch).labels, labels):
        # A tree's clusters need not be those of their centres.
        predictor = choose_exemplars(batch, labels, predictor.k)
    if isinstance(predictor, Exemplars):
        predictor = Exemplars(predictor.members)
    if predictor is None:
        return clustering, noise
    modelled, far = by_model(batch, clustering, predictor)
    assert modelled.labels is not None
    if not len(noise) and modelled.labels.max() < labels.max():
        # A tree has parted equal rows, which no model can do.
        return clustering, noise
    return modelled, np.union1d(noise, far)
