"""Clusters that hold only a few outlying rows."""

from operator import add
from typing import Any

import numpy as np

from agrupa.context import warn
from agrupa.errors import listed
from agrupa.evaluate.groups import Groups
from agrupa.kernels.jit import Indices
from agrupa.prepare.batch import Batch

# A tiny cluster has at most this share of the rows and this many, or this smaller share of a large table.
_TINY_SHARE = 0.04
_TINY_ROWS = 10
_TINY_SHARE_OF_MANY = 0.002
# And the largest cluster is this many times its size, so that many small clusters alike are not all tiny.
OUTNUMBERED = 12
_NAMED_ROWS = 12


def most_outlying_rows(count: int) -> int:
    """The most rows that may lie far out together, in a table of `count`, and still be no group."""
    return int(max(min(_TINY_SHARE * count, _TINY_ROWS), _TINY_SHARE_OF_MANY * count))


def tiny_clusters(sizes: Indices) -> Indices:
    """The clusters of a few rows, where others are far larger."""
    counts = sizes.tolist()
    most = min(max(most_outlying_rows(sum(counts)), 1), max(counts) / OUTNUMBERED)
    return np.array([cluster for cluster, size in enumerate(counts) if 0 < size <= most], np.int64)


def warn_of_outliers(names: list[Any], count: int, consequence: str) -> None:
    """Name the first of `count` outlying rows, given at least as many of their ids as are shown."""
    if count:
        shown = listed(names[:_NAMED_ROWS], _NAMED_ROWS)
        if count > _NAMED_ROWS:
            shown += f" and {count - _NAMED_ROWS:,} more"
        warn("tiny_cluster", f"A few outlying rows ({shown}) {consequence}. Check them, or leave them out.")


def first_ids(batch: Batch, positions: Indices) -> list[Any]:
    """As many of these rows' ids as a warning shows."""
    return [batch.rows.id_of(position) for position in positions[:_NAMED_ROWS]]


def warn_of_tiny_clusters(groups: Groups) -> None:
    """Name the rows that took a cluster of their own, if any did."""
    tiny = tiny_clusters(groups.sizes)
    if len(tiny):
        names = groups.reduce(
            lambda batch, labels: first_ids(batch, np.flatnonzero(np.isin(labels, tiny))),
            add,
            "outliers",
            described=True,
        )
        warn_of_outliers(names, int(groups.sizes[tiny].sum()), "took a cluster of their own")
