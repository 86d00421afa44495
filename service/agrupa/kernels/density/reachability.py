"""The minimum spanning tree under mutual reachability (Campello, Moulavi and Sander 2013).

A row's core distance is that to its `min_samples`-th nearest row, itself included. The mutual reachability of
two rows is the largest of their distance and their two core distances.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.density.neighbourhoods import Index, nearest_first, visit_neighbourhoods
from agrupa.kernels.distances.neighbour_lists import insert_neighbour
from agrupa.kernels.hierarchy.boxes import Boxes
from agrupa.kernels.hierarchy.build import sorted_edges
from agrupa.kernels.hierarchy.single import SCAN_NEIGHBOURS, Start, span_by_boxes, span_by_tiles
from agrupa.kernels.hierarchy.tree import Merges, Tree
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector, kernel
from agrupa.parallel import parallel_map, spans

# The search for core distances goes this many rows farther, which settles most of Borůvka's early rounds.
_SPARE_NEIGHBOURS = 3
# Longer lists are not kept, so that memory does not grow with `min_samples`.
_LONGEST_LIST = 32
# Walks of the boxes are cheap, so they start from fewer neighbours than scans do.
_BOX_NEIGHBOURS = 4
# Rough nanoseconds to rank one neighbour, and the rows that make a task of a few milliseconds.
_RANKING_WORK = 10
_ROWS_PER_TASK = 8_192


class Reachability(NamedTuple):
    """Single linkage under mutual reachability, and the core distances (n,), in the measure's own units."""

    tree: Tree
    cores: Vector


def listed_neighbours(min_samples: int) -> int:
    """How many neighbours of every row are held at once."""
    wanted = min_samples + _SPARE_NEIGHBOURS
    return wanted if wanted <= _LONGEST_LIST else 0


@kernel
def _note_cores(
    queries: Indices, found: IndexMatrix, distances: Matrix, min_samples: int, cores: Vector
) -> None:
    for i in range(len(queries)):
        cores[queries[i]] = nearest_first(found[i], distances[i], min_samples)


@kernel
def _rank_by_reach(
    first: int,
    last: int,
    found: IndexMatrix,
    distances: Matrix,
    cores: Vector,
    rows: Indices,
    places: Indices,
    neighbours: IndexMatrix,
    reaches: Matrix,
) -> None:
    """For the places from `first` to `last`, rank those `found` that are sure to beat any that were not."""
    for place in range(first, last):
        bound = cores[place]
        for distance in distances[place]:
            bound = max(bound, distance)
        reaches[place, :] = bound
        for i in range(found.shape[1]):
            other = found[place, i]
            reach = max(distances[place, i], cores[place], cores[other])
            if reach < bound and other != place:
                # Ties go by row, not by place.
                insert_neighbour(neighbours[place], reaches[place], rows[other], reach)
        for i in range(neighbours.shape[1]):
            if neighbours[place, i] >= 0:
                neighbours[place, i] = places[neighbours[place, i]]


def _cores_and_start(index: Index, min_samples: int) -> tuple[Vector, Start]:
    """By place."""
    count = len(index.rows)
    listed = min(listed_neighbours(min_samples), len(index.places))
    cores = np.empty(count)
    found = np.empty((count, listed), np.int64)
    distances = np.empty((count, listed))

    def keep(queries: Indices, own_found: IndexMatrix, own_distances: Matrix) -> None:
        _note_cores(queries, own_found, own_distances, min_samples, cores)
        span = slice(queries[0], queries[-1] + 1)
        found[span] = own_found[:, :listed]
        distances[span] = own_distances[:, :listed]

    visit_neighbourhoods(index, np.arange(count), max(listed, min_samples), keep)
    start = Start.blank(count, _BOX_NEIGHBOURS if isinstance(index.searched, Boxes) else SCAN_NEIGHBOURS)

    def rank(span: tuple[int, int]) -> None:
        _rank_by_reach(
            *span, found, distances, cores, index.rows, index.places, start.neighbours, start.distances
        )

    parallel_map(rank, spans(count, _ROWS_PER_TASK), _RANKING_WORK * found.size)
    return cores, start._replace(floors=cores)


def reachability(index: Index, min_samples: int) -> Reachability:
    """For an index of at least `min_samples` rows."""
    cores, start = _cores_and_start(index, min_samples)
    if isinstance(index.searched, Boxes):
        merges = span_by_boxes(index.searched, start)
    else:
        merges = span_by_tiles(index.searched, start)
        merges = Merges(index.rows[merges.a], index.rows[merges.b], merges.heights)
    edges = sorted_edges(merges, index.are_squared)
    cores = np.sqrt(cores[index.places]) if index.are_squared else cores[index.places]
    # A repeated row joins its first at their core distance, and no edge of its own could be shorter. It does so
    # before any other merge of that height, so that equal rows always share a label.
    firsts = index.rows[index.places]
    repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
    merges = Merges(
        a=np.append(firsts[repeats], edges.a),
        b=np.append(repeats, edges.b),
        heights=np.append(cores[repeats], edges.heights),
    )
    return Reachability(Tree.from_merges(merges, np.argsort(merges.heights, kind="stable")), cores)
