"""Linkages that need cluster-to-cluster distances, on rows of the matrix that are made when needed.

Centroid and median linkage merge the closest pair first, and the others follow a nearest-neighbour chain.
Müllner (2011) describes both algorithms.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.hierarchy.linkages import WITH_INVERSIONS
from agrupa.kernels.hierarchy.row_store import RowStore, merge_rows, update_row
from agrupa.kernels.hierarchy.store_memory import claimed_store, make_room, slots_in_a_step
from agrupa.kernels.hierarchy.ties import pair_rank
from agrupa.kernels.hierarchy.tournament import champion, play_all, replay
from agrupa.kernels.hierarchy.tree import WORK_BETWEEN_REPORTS, Merges
from agrupa.kernels.jit import Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.memory import Memory
from agrupa.kernels.simd import LANES, counting, if_equal, if_less, load, lowest, padded, smaller, splat
from agrupa.parallel import parallel_map, progress, spans

# Scanning this many rows of a store repays a task's call, and takes milliseconds at most.
_ROWS_PER_TASK = 256


@inline
def _closest(row: Vector, births: Vector, before: float) -> tuple[float, int]:
    """The least entry of `row` and its first place. With `births`, only among clusters born `before` a date."""
    infinity = splat(np.inf)
    # Each lane keeps its own least entry, and where that entry's vector starts.
    least = infinity
    starts = splat(0.0)
    for j in range(0, len(row), LANES):
        distances = load(row, j)
        if len(births) > 0:
            distances = if_less(load(births, j), splat(before), distances, infinity)
        starts = if_less(distances, least, splat(j), starts)
        least = smaller(distances, least)
    distance = lowest(least)
    places = if_equal(least, splat(distance), starts + counting(), infinity)
    return distance, int(lowest(places))


class _Chain(NamedTuple):
    """A stack of clusters, each the nearest neighbour of the one before."""

    clusters: Indices
    links: Vector  # each one's distance from the one before


@inline
def _extends(chain: _Chain, length: int, neighbour: int, distance: float) -> bool:
    """Whether the tip's nearest `neighbour` joins the chain. If not, the last two clusters merge.

    The two rows of a pair may differ by rounding, so only a strictly better link to a new cluster counts.
    """
    if length == 1:
        return True
    extends = (distance, neighbour) < (chain.links[length - 1], chain.clusters[length - 2])
    # With no early exit, the loop can be vectorised.
    for earlier in chain.clusters[: length - 1]:
        if earlier == neighbour:
            extends = False
    return bool(extends)


@kernel
def _follow_chain(space: Space, rows: RowStore, chain: _Chain, length: int, done: int, until: int) -> int:
    """Go on from a chain of `length` clusters until there are `until` merges. Returns its new length."""
    clusters = chain.clusters
    no_births = chain.links[:0]
    while done < until:
        # An empty chain starts again from cluster 0, which is never merged away and stays at the bottom.
        length = max(length, 1)
        tip = clusters[length - 1]
        previous = clusters[max(length - 2, 0)]
        row = rows.distances[update_row(space, rows, tip, previous, done)]
        distance, neighbour = _closest(row, no_births, 0.0)
        if _extends(chain, length, neighbour, distance):
            clusters[length] = neighbour
            chain.links[length] = distance
            length += 1
        else:
            merge_rows(space, rows, min(tip, previous), max(tip, previous), done)
            done += 1
            length -= 2
    return length


class _Queue(NamedTuple):
    """A tournament of the clusters' closest pairs. A pair holds while its partner's date of birth is the same."""

    winners: Indices
    costs: Vector
    ranks: Indices
    partners: Indices
    births: Vector  # padded; inf for a cluster that has gone
    partner_births: Vector


@kernel
def _merge_closest(space: Space, rows: RowStore, queue: _Queue, done: int, until: int) -> None:
    """Merge the closest pair until there are `until` merges. Each cluster answers for the older ones."""
    winners, costs, ranks, partners, births, partner_births = queue
    play_all(winners, costs, ranks)
    while done < until:
        cluster = champion(winners)
        partner = partners[cluster]
        if births[partner] == partner_births[cluster]:
            gone = max(cluster, partner)
            cluster = min(cluster, partner)
            merge_rows(space, rows, cluster, gone, done)
            done += 1
            births[cluster] = space.targets + done
            births[gone] = np.inf
            costs[gone] = np.inf
            replay(winners, costs, ranks, gone)
        row = rows.distances[update_row(space, rows, cluster, cluster, done)]
        costs[cluster], partner = _closest(row, births, births[cluster])
        partners[cluster] = partner
        partner_births[cluster] = births[partner]
        ranks[cluster] = pair_rank(cluster, partner)
        replay(winners, costs, ranks, cluster)


@kernel
def _pair_with_earlier(distances: Matrix, queue: _Queue, top: int, bottom: int) -> None:
    """Give each row from `top` to `bottom` the nearest of the rows before it. The first has none, at inf."""
    for row in range(top, bottom):
        queue.costs[row], partner = _closest(distances[row, :row], queue.births, row)
        queue.partners[row] = partner
        queue.partner_births[row] = partner
        queue.ranks[row] = pair_rank(row, partner)


def _first_queue(rows: RowStore) -> _Queue:
    """The closest pairs in a new store that holds every row."""
    count = len(rows.sizes)
    queue = _Queue(
        winners=indices(2 * count),
        costs=np.empty(count),
        ranks=indices(count),
        partners=indices(count),
        births=np.arange(padded(count), dtype=float),
        partner_births=np.empty(count),
    )
    tasks = spans(count, _ROWS_PER_TASK)
    parallel_map(lambda span: _pair_with_earlier(rows.distances, queue, *span), tasks, count**2 / 2)
    return queue


def merge_by_rows(space: Space, linkage: int, memory: Memory) -> Merges:
    """The n − 1 merges, in the order found. Geometric linkages square the distances, and give squared heights."""
    count = space.targets
    rows = claimed_store(space, linkage, memory)
    # A merge makes about one row, and updates an entry for each cluster.
    merge_work = count * (1 + pair_work(space))
    at_once = max(1, int(WORK_BETWEEN_REPORTS / merge_work))
    if linkage in WITH_INVERSIONS:
        queue = _first_queue(rows)
        for done, until in spans(count - 1, at_once):
            progress("tree", done / count)
            _merge_closest(space, rows, queue, done, until)
    else:
        chain = _Chain(clusters=indices(count), links=np.zeros(count))
        length = 0
        for done, until in spans(count - 1, min(at_once, slots_in_a_step(count))):
            progress("tree", done / count)
            make_room(rows, until - done, memory)
            length = _follow_chain(space, rows, chain, length, done, until)
    return rows.merges
