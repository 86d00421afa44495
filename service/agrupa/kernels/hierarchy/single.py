"""Single linkage: the minimum spanning tree by Borůvka's algorithm, in O(n) memory.

In each round every component takes its shortest edge to another. Edges compare by length, then by their lower
and their higher row, so the tree is unique.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.neighbors import screen_for, search_outside
from agrupa.kernels.distances.screen import lists_for, search_screen
from agrupa.kernels.distances.space import Space
from agrupa.kernels.hierarchy.box_search import FAR, search_all
from agrupa.kernels.hierarchy.boxes import PLAIN_DIVISOR, Boxes, build_boxes, fit_boxes, with_floors
from agrupa.kernels.hierarchy.spatial_order import spatial_order
from agrupa.kernels.hierarchy.ties import pair_rank
from agrupa.kernels.hierarchy.tree import Merges, empty_merges, find_root, record_merge
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, indices, inline, kernel
from agrupa.parallel import stage

# A scan of all rows keeps this many neighbours, which spares most scans in later rounds.
SCAN_NEIGHBOURS = 8


class Start(NamedTuple):
    """What is known of each row before the first round."""

    # n × a few: its nearest rows in order, then −1; and their distances, then a bound under any other's.
    neighbours: IndexMatrix
    distances: Matrix
    # (n,): an edge is at least as long as the floors of its two rows.
    floors: Vector | None = None

    @classmethod
    def blank(cls, count: int, places: int) -> "Start":
        """Nothing, with room for some neighbours."""
        return cls(np.full((count, places), -1), np.zeros((count, places)))


class _Forest(NamedTuple):
    """The components so far. Ids and components are floats, as the searches take them."""

    # By row:
    ids: Vector  # its number in the table
    components: Vector
    neighbours: IndexMatrix  # n × a few: its nearest in other components when it last searched, or −1
    distances: Matrix  # to those neighbours
    # By component, its shortest known edge to another:
    edge_lengths: Vector
    edge_starts: Indices
    edge_ends: Indices


@inline
def _offer_edge(forest: _Forest, component: int, start: int, end: int, length: float) -> None:
    """Keep an edge if it beats the component's shortest."""
    if length == forest.edge_lengths[component]:
        ids = forest.ids
        kept_rank = pair_rank(ids[forest.edge_starts[component]], ids[forest.edge_ends[component]])
        is_better = pair_rank(ids[start], ids[end]) < kept_rank
    else:
        is_better = length < forest.edge_lengths[component]
    if is_better:
        forest.edge_lengths[component] = length
        forest.edge_starts[component] = start
        forest.edge_ends[component] = end


@kernel
def _offer_edges(forest: _Forest, rows: Indices, queries: Indices) -> int:
    """Offer the edge from each of `rows` to its first neighbour that is still in another component.

    Lists in `queries` the rows that have none left and must search again. Returns how many there are.
    """
    exhausted = 0
    for row in rows:
        component = int(forest.components[row])
        for place in range(forest.neighbours.shape[1]):
            neighbour = forest.neighbours[row, place]
            if neighbour >= 0 and forest.components[neighbour] != component:
                _offer_edge(forest, component, row, neighbour, forest.distances[row, place])
                break
        else:
            queries[exhausted] = row
            exhausted += 1
    # A new neighbour is no nearer than the last known one, which may already be too far to matter.
    count = 0
    for row in queries[:exhausted]:
        may_matter = forest.distances[row, -1] <= forest.edge_lengths[int(forest.components[row])]
        # Every row is written and only the count depends on the test: no branch to mispredict.
        queries[count] = row
        count += 1 if may_matter else 0
    return count


@kernel
def _note_nearest(forest: _Forest, queries: Indices, nearest: Indices, costs: Vector) -> None:
    """Put what each query found in its last place. A search that was cut short may give a weaker bound."""
    for row in queries:
        forest.neighbours[row, -1] = nearest[row]
        forest.distances[row, -1] = max(forest.distances[row, -1], costs[row])


@kernel
def _join_components(forest: _Forest, parent: Indices, merges: Merges, done: int) -> int:
    """Add every component's shortest edge, and number the new components from 0. Returns the merges in all."""
    for component in range(len(parent)):
        start = forest.edge_starts[component]
        end = forest.edge_ends[component]
        a = find_root(parent, component)
        b = find_root(parent, int(forest.components[end]))
        if a != b:
            parent[max(a, b)] = min(a, b)
            record_merge(
                merges, done, int(forest.ids[start]), int(forest.ids[end]), forest.edge_lengths[component]
            )
            done += 1
    # The edges are spent, so their array is free. A root is its set's lowest component, and is numbered first.
    new_numbers = forest.edge_starts
    count = 0
    for component in range(len(parent)):
        if parent[component] == component:
            new_numbers[component] = count
            count += 1
        else:
            new_numbers[component] = new_numbers[find_root(parent, component)]
    for row in range(len(forest.components)):
        forest.components[row] = new_numbers[int(forest.components[row])]
    return done


def _boruvka(ids: Vector, start: Start, find_neighbours: Callable[[_Forest, Indices], None]) -> Merges:
    """The tree's edges. `find_neighbours` renews the forest's neighbours and distances for some rows."""
    count = len(ids)
    forest = _Forest(
        ids=ids,
        components=np.arange(count, dtype=float),
        neighbours=start.neighbours,
        distances=start.distances,
        edge_lengths=np.empty(count),
        edge_starts=indices(count),
        edge_ends=indices(count),
    )
    merges = empty_merges(count - 1)
    all_rows = np.arange(count)
    listed = indices(count)
    done = 0
    while done < count - 1:
        component_count = count - done
        # Each round divides the number of components, so progress goes by its logarithm.
        with stage("tree", 1 - np.log(component_count) / np.log(count)):
            forest.edge_lengths[:component_count] = FAR
            query_count = _offer_edges(forest, all_rows, listed)
            queries = listed[:query_count].copy()
            find_neighbours(forest, queries)
            _offer_edges(forest, queries, listed)
            done = _join_components(forest, np.arange(component_count), merges, done)
    return merges


def scan_bytes(space: Space) -> int:
    """What `span_by_tiles` takes: each row's list of neighbours, the distance to each, and perhaps a screen."""
    return 2 * np.dtype(float).itemsize * SCAN_NEIGHBOURS * space.targets + space.rows.nbytes // 2


def span_by_tiles(space: Space, start: Start | None = None) -> Merges:
    """The n − 1 edges of the minimum spanning tree, unsorted. A Euclidean space must be given as squares."""
    start = start or Start.blank(space.targets, SCAN_NEIGHBOURS)
    screen = screen_for(space, start.neighbours.shape[1])

    def find_neighbours(forest: _Forest, queries: Indices) -> None:
        state = (forest.components, forest.neighbours, forest.distances, start.floors)
        if screen:
            search_screen(screen, lists_for(*state), queries)
        else:
            search_outside(space, queries, *state)

    return _boruvka(np.arange(space.targets, dtype=float), start, find_neighbours)


def plain_boxes(rows: Matrix, numbers: Indices) -> Boxes:
    """The index of the Euclidean `rows` (n × p) with these `numbers`, which become its ids."""
    chosen = rows if len(numbers) == len(rows) else rows.take(numbers, axis=0)
    order = numbers[spatial_order(chosen)]
    ids = order.astype(float)
    return build_boxes(rows.take(order, axis=0), np.full(len(order), PLAIN_DIVISOR), tags=ids, ids=ids)


def span_by_boxes(boxes: Boxes, start: Start | None = None) -> Merges:
    """The same as `span_by_tiles`, with squared heights, for `plain_boxes` of distinct rows."""
    count = len(boxes.rows)
    start = start or Start.blank(count, 1)
    if start.floors is not None:
        boxes = with_floors(boxes, start.floors)
    nearest = indices(count)
    costs = np.empty(count)

    def find_neighbours(forest: _Forest, queries: Indices) -> None:
        # With components as tags, a row skips its own, and looks no farther than that one's shortest edge.
        boxes.tags[:count] = forest.components
        fit_boxes(boxes, True)
        search_all(boxes, queries, 0.0, forest.edge_lengths.copy(), nearest, costs)
        _note_nearest(forest, queries, nearest, costs)

    return _boruvka(boxes.ids[:count], start, find_neighbours)
