"""Ward's reciprocal nearest neighbours, for rows in so many dimensions that boxes skip few of them.

Every search scans all clusters, so a round searches only for those that are likeliest to merge next. It follows
many nearest-neighbour chains at once (Müllner 2011), and starts new ones where costs are lowest.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.pair import squared_distance
from agrupa.kernels.distances.screen import (
    GONE,
    Screen,
    lists_for,
    make_screen,
    pack,
    screen_if_it_pays,
    search_screen,
)
from agrupa.kernels.hierarchy.box_probe import boxes_skip_little
from agrupa.kernels.hierarchy.boxes import PLAIN_DIVISOR
from agrupa.kernels.hierarchy.tree import Merges
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, kernel
from agrupa.parallel import stage

# A round searches for this share of the clusters. Fewer would waste fewer searches, and take more rounds.
_SHARE_SEARCHED = 1 / 16
# But it multiplies this many terms at least, which takes about as long as the rest of a round.
_LEAST_TERMS = 50_000_000
# The screen is made anew when less than this share of its rows is in use.
_LEAST_FILL = 0.8
# So few clusters are merged faster one by one.
_FEW_CLUSTERS = 128
# Tables take about three searches for each row, and under 200 rounds. Past these, as with many ties, boxes take over.
_MOST_SEARCHES_PER_ROW = 32
_MOST_ROUNDS = 1_000
_UNKNOWN = -1
# A search keeps this many neighbours, among which the next nearest mostly is.
_KEPT = 4
# A tie with the last of them, even but for rounding, is left to a search.
_MARGIN = 1 - 1e-9


class Clusters(NamedTuple):
    """In the order of their first rows."""

    centres: Matrix
    sizes: Vector
    first_rows: Indices


class _Neighbours(NamedTuple):
    """For each cluster: its `nearest` or _UNKNOWN, and what its last search `found` at what `costs`, n × _KEPT.

    Merging brings no cluster nearer, so any that holds none of those costs at least the last of them.
    """

    nearest: Indices
    found: IndexMatrix
    costs: Matrix

    def among(self, kept: Indices) -> "_Neighbours":
        """For only these clusters, which hold all that are referred to."""
        places = np.full(len(self.nearest) + 1, _UNKNOWN)
        places[kept] = np.arange(len(kept))
        return _Neighbours(places[self.nearest[kept]], places[self.found[kept]], self.costs[kept])


@kernel
def _after_merges(screen: Screen, neighbours: _Neighbours, partners: Indices) -> None:
    """Find the nearest again, where it has merged and no search is needed. `partners` is _UNKNOWN for the unmerged."""
    nearest, found, costs = neighbours
    for row in range(len(nearest)):
        for place in range(found.shape[1]):
            other = found[row, place]
            if other != _UNKNOWN and partners[other] != _UNKNOWN:
                found[row, place] = min(other, partners[other])
        if nearest[row] == _UNKNOWN or partners[nearest[row]] == _UNKNOWN:
            continue
        nearest[row] = _UNKNOWN
        if partners[row] != _UNKNOWN:
            continue
        least = costs[row, -1] * _MARGIN
        for other in found[row]:
            square = squared_distance(screen.rows[row], screen.rows[other])
            cost = square / (screen.divisors[row] + screen.divisors[other])
            if cost < least or (cost == least and other < nearest[row]):
                least = cost
                nearest[row] = other
        costs[row, 0] = least


def _next_queries(nearest: Indices, costs: Vector, clusters: Clusters) -> Indices:
    """Of the clusters whose nearest is unknown: the tips of chains, and then those with the lowest costs.

    Merging brings no cluster nearer, so a former cost is a lower bound.
    """
    is_unknown = (nearest == _UNKNOWN) & (clusters.sizes > 0)
    priorities = np.where(is_unknown, costs, np.inf)
    tips = nearest[nearest != _UNKNOWN]
    priorities[tips[is_unknown[tips]]] = -np.inf
    count = max(int(_SHARE_SEARCHED * len(nearest)), _LEAST_TERMS // clusters.centres.size)
    if count >= np.count_nonzero(is_unknown):
        return np.flatnonzero(is_unknown)
    return np.sort(np.argpartition(priorities, count)[:count])


def _merge_pairs(clusters: Clusters, screen: Screen, a: Indices, b: Indices) -> None:
    """Merge each of `b` into its `a`, in the screen too, whose rows are the centres."""
    centres, sizes, _ = clusters
    sizes[a] += sizes[b]
    centres[a] += (sizes[b] / sizes[a])[:, None] * (centres[b] - centres[a])
    sizes[b] = 0
    screen.divisors[a] = PLAIN_DIVISOR / sizes[a]
    screen.divisors[b] = GONE
    pack(screen, np.append(a, b))


def _remaining(clusters: Clusters) -> tuple[Clusters, Indices]:
    """The clusters that have not been merged away, and their former places."""
    kept = np.flatnonzero(clusters.sizes)
    return Clusters(
        clusters.centres.take(kept, axis=0), clusters.sizes[kept], clusters.first_rows[kept]
    ), kept


def merge_by_screen(clusters: Clusters, merges: Merges) -> Clusters:
    """Write as many of the first `merges` as a screen finds faster than boxes do, without their heights.

    Returns the clusters that are left. Those that were given are overwritten.
    """
    count = len(clusters.sizes)
    if not boxes_skip_little(clusters.centres):
        return clusters
    screen = screen_if_it_pays(clusters.centres, PLAIN_DIVISOR / clusters.sizes, 1)
    if screen is None:
        return clusters
    neighbours = _Neighbours(
        np.full(count, _UNKNOWN), np.full((count, _KEPT), _UNKNOWN), np.zeros((count, _KEPT))
    )
    done = 0
    searches = 0
    for _ in range(_MOST_ROUNDS):
        if count - done <= _FEW_CLUSTERS or searches > _MOST_SEARCHES_PER_ROW * count:
            break
        nearest, found, costs = neighbours
        places = np.arange(len(nearest))
        queries = _next_queries(nearest, costs[:, 0], clusters)
        with stage("tree", done / count):
            search_screen(screen, lists_for(places.astype(float), found, costs), queries)
        nearest[queries] = found[queries, 0]
        searches += len(queries)

        a = np.flatnonzero((nearest > places) & (nearest[nearest] == places))
        b = nearest[a]
        merges.a[done : done + len(a)] = clusters.first_rows[a]
        merges.b[done : done + len(a)] = clusters.first_rows[b]
        done += len(a)
        _merge_pairs(clusters, screen, a, b)
        partners = np.full(len(nearest), _UNKNOWN)
        partners[a] = b
        partners[b] = a
        _after_merges(screen, neighbours, partners)

        if count - done < _LEAST_FILL * len(nearest):
            clusters, kept = _remaining(clusters)
            neighbours = neighbours.among(kept)
            screen = make_screen(clusters.centres, PLAIN_DIVISOR / clusters.sizes)
    return _remaining(clusters)[0]
