"""The numbers and names that callers know clusters by, and how a refit keeps them."""

from itertools import count
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.validity.agreement import best_pairs
from agrupa.methods.base import NOISE

# A cluster follows an earlier one only if they share this much of the smaller of the two.
_LEAST_SHARED = 0.2
# What a row counts for in the matching if the earlier model finds it unusual: it was only put in the nearest.
_UNUSUAL_WEIGHT = 0.01


class Numbering(NamedTuple):
    """The rising `numbers` of clusters 0 to k − 1, and any `names`."""

    numbers: Indices
    names: list[str | None] | None = None

    @property
    def has_gaps(self) -> bool:
        """Whether the numbers are any but 0 to k − 1."""
        return bool(len(self.numbers) and self.numbers[-1] >= len(self.numbers))

    def shown(self, labels: Indices) -> Indices:
        """The labels as callers see them. Noise stays as it is."""
        return np.append(self.numbers, NOISE)[labels] if self.has_gaps else labels


class Succession(NamedTuple):
    """`order` lists the fit's clusters as `numbering` does. The other lists hold numbers, as in `Changes`."""

    order: Indices
    numbering: Numbering
    new: list[int]
    split: list[int]
    gone: list[int]


def succession(earlier: Numbering, usual: Matrix, unusual: Matrix) -> Succession:
    """From the rows of each earlier cluster (down) in each fitted one (across), counted apart if `unusual` there."""
    shared = usual + _UNUSUAL_WEIGHT * unusual
    numbers = earlier.numbers.tolist()
    follows = {
        new: old
        for old, new in best_pairs(shared)
        if shared[old, new] >= _LEAST_SHARED * min(shared[old].sum(), shared[:, new].sum())
    }
    # A number that has just gone is not used again at once, for a cluster that has nothing to do with it.
    taken = set(numbers)
    free = (number for number in count() if number not in taken)
    fitted = range(shared.shape[1])
    given = np.array([numbers[follows[own]] if own in follows else next(free) for own in fitted], np.int64)
    order = np.argsort(given)
    names = None
    if earlier.names:
        names = [earlier.names[follows[own]] if own in follows else None for own in order.tolist()]
    fresh = [own for own in fitted if own not in follows]
    sizes = (usual + unusual).sum(axis=0)
    parents = {int(usual[:, own].argmax()) for own in fresh if 2 * usual[:, own].max() > sizes[own]}
    return Succession(
        order,
        Numbering(given[order], names),
        new=given[fresh].tolist(),
        split=[numbers[old] for old in sorted(parents)],
        gone=sorted(taken.difference(given.tolist())),
    )
