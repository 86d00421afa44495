"""Ward's reciprocal nearest neighbours, for rows in so many dimensions that boxes skip few of them.

Every search scans all clusters, so a round searches only for those that are likeliest to merge next. It follows
many nearest-neighbour chains at once (Müllner 2011), and starts new ones where costs are lowest.
"""

from typing import NamedTuple

import numpy as np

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
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.parallel import stage

# A round searches for this share of the clusters. Fewer would waste fewer searches, and take more rounds.
_SHARE_SEARCHED = 1 / 8
# But it multiplies this many terms at least, which takes about as long as the rest of a round.
_LEAST_TERMS = 50_000_000
# The screen is made anew when less than this share of its rows is in use.
_LEAST_FILL = 0.75
# So few clusters are merged faster one by one.
_FEW_CLUSTERS = 128
# Tables take about five searches for each row, and under 200 rounds. Past these, as with many ties, boxes take over.
_MOST_SEARCHES_PER_ROW = 32
_MOST_ROUNDS = 1_000
_UNKNOWN = -1


class Clusters(NamedTuple):
    """In the order of their first rows."""

    centres: Matrix
    sizes: Vector
    first_rows: Indices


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
    nearest = np.full(count, _UNKNOWN)
    costs = np.zeros(count)
    done = 0
    searches = 0
    for _ in range(_MOST_ROUNDS):
        if count - done <= _FEW_CLUSTERS or searches > _MOST_SEARCHES_PER_ROW * count:
            break
        places = np.arange(len(nearest))
        queries = _next_queries(nearest, costs, clusters)
        with stage("tree", done / count):
            search_screen(screen, lists_for(places.astype(float), nearest[:, None], costs[:, None]), queries)
        searches += len(queries)

        a = np.flatnonzero((nearest > places) & (nearest[nearest] == places))
        b = nearest[a]
        merges.a[done : done + len(a)] = clusters.first_rows[a]
        merges.b[done : done + len(a)] = clusters.first_rows[b]
        done += len(a)
        _merge_pairs(clusters, screen, a, b)
        has_merged = np.zeros(len(nearest), bool)
        has_merged[a] = has_merged[b] = True
        nearest[has_merged[nearest]] = _UNKNOWN

        if count - done < _LEAST_FILL * len(nearest):
            clusters, kept = _remaining(clusters)
            nearest = np.where(nearest == _UNKNOWN, _UNKNOWN, np.searchsorted(kept, nearest))[kept]
            costs = costs[kept]
            screen = make_screen(clusters.centres, PLAIN_DIVISOR / clusters.sizes)
    return _remaining(clusters)[0]
