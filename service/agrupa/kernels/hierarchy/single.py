"""Single linkage: the minimum spanning tree by Borůvka's rounds, in O(n) memory.

Edges compare by length, then by their lower and their higher row, so the tree is unique.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.neighbors import search_outside
from agrupa.kernels.distances.space import Space
from agrupa.kernels.hierarchy.boxes import FAR, build_boxes, fit_boxes, search_all, spatial_order
from agrupa.kernels.hierarchy.tournament import pair_rank
from agrupa.kernels.hierarchy.tree import Merges, empty_merges, find_root
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, indices, kernel
from agrupa.parallel import stage

# A scan of all rows keeps this many candidates, which spares most scans in later rounds.
_CANDIDATES = 8


class _Forest(NamedTuple):
    """By row: its name, component and candidates. By component: its shortest known edge to another."""

    names: Vector
    component: Vector
    candidates: IndexMatrix
    distances: Matrix
    shortest: Vector
    start: Indices
    end: Indices


@kernel
def _offer_edges(forest: _Forest, rows: Indices, spent: Indices) -> int:
    """Offer each row's nearest outside candidate. Lists the rows with none left that might still matter."""
    names, count = forest.names, 0
    for row in rows:
        own = int(forest.component[row])
        for place in range(forest.candidates.shape[1]):
            other, length = forest.candidates[row, place], forest.distances[row, place]
            if other >= 0 and forest.component[other] != own:
                if length < forest.shortest[own] or (
                    length == forest.shortest[own]
                    and pair_rank(names[row], names[other])
                    < pair_rank(names[forest.start[own]], names[forest.end[own]])
                ):
                    forest.shortest[own], forest.start[own], forest.end[own] = length, row, other
                break
        else:
            spent[count] = row
            count += 1
    kept = 0
    for row in spent[:count]:
        spent[kept] = row
        kept += forest.distances[row, -1] <= forest.shortest[int(forest.component[row])]
    return kept


@kernel
def _join(forest: _Forest, parent: Indices, merges: Merges, done: int) -> int:
    """Add every component's shortest edge, and number the new components from 0."""
    for own in range(len(parent)):
        start, end = forest.start[own], forest.end[own]
        a, b = find_root(parent, own), find_root(parent, int(forest.component[end]))
        if a != b:
            parent[max(a, b)] = min(a, b)
            merges.a[done], merges.b[done] = forest.names[start], forest.names[end]
            merges.heights[done] = forest.shortest[own]
            done += 1
    count = 0
    for own in range(len(parent)):
        forest.start[own] = count if parent[own] == own else forest.start[find_root(parent, own)]
        count += parent[own] == own
    for row in range(len(forest.component)):
        forest.component[row] = forest.start[int(forest.component[row])]
    return done


def _grow(names: Vector, candidates: int, look: Callable[[_Forest, Indices], None]) -> Merges:
    count, done = len(names), 0
    found, distances = np.full((count, candidates), -1), np.zeros((count, candidates))
    edges = np.empty(count), indices(count), indices(count)
    forest = _Forest(names, np.arange(count, dtype=float), found, distances, *edges)
    merges, rows, spent = empty_merges(count - 1), np.arange(count), indices(count)
    while done < count - 1:
        with stage("tree", 1 - np.log(count - done) / np.log(count)):
            forest.shortest[: count - done] = FAR
            queries = spent[: _offer_edges(forest, rows, spent)].copy()
            look(forest, queries)
            _offer_edges(forest, queries, spent)
            done = _join(forest, np.arange(count - done), merges, done)
    return merges


def span_by_tiles(space: Space) -> Merges:
    """For any measure."""

    def look(forest: _Forest, queries: Indices) -> None:
        search_outside(space, queries, forest.component, forest.candidates, forest.distances)

    return _grow(np.arange(space.targets, dtype=float), _CANDIDATES, look)


def span_by_boxes(rows: Matrix) -> Merges:
    """For distinct Euclidean rows in few dimensions. The heights are squared."""
    order = spatial_order(rows)
    names = order.astype(float)
    boxes = build_boxes(rows.take(order, axis=0), np.full(len(rows), 0.5), names, names)

    def look(forest: _Forest, queries: Indices) -> None:
        boxes.tags[: len(rows)] = forest.component
        fit_boxes(boxes, True)
        limits = forest.shortest.copy()
        search_all(boxes, queries, 0.0, limits, forest.candidates.reshape(-1), forest.distances.reshape(-1))

    return _grow(names, 1, look)
