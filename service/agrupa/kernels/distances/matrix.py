"""Whole distance matrices, in blocks of rows, and checks that need every pair.

A matrix is written row after row. Where it is `condensed`, a row has only the entries right of the diagonal.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import (
    TILE_ROWS,
    TILE_SIZE,
    TILE_WIDTH,
    condensed_start,
    consecutive,
    fill,
)
from agrupa.kernels.jit import Matrix, Vector, inline, kernel
from agrupa.kernels.simd import LANES, load, scratch, scratch_indices, store
from agrupa.parallel import parallel_map, spans, stage

# 1 MiB of distances for a task. Smaller tasks spread more evenly over threads, but cost more calls.
_TASK_ENTRIES = 2**17
# 8 MiB of distances for a block: several tasks to share out, and little memory to hold.
_BLOCK_ENTRIES = 2**20
# A detour that is shorter by less than this share is put down to rounding.
_DETOUR_TOLERANCE = 1e-12
# Rough nanoseconds for each of the n³ triples of rows.
_TRIPLE_WORK = 0.1


@inline
def _copy(source: Vector, start: int, out: Vector, at: int, count: int) -> None:
    """out[at : at + count] = source[start : start + count], and nothing for a negative count."""
    in_vectors = max(count, 0) // LANES * LANES
    for j in range(0, in_vectors, LANES):
        store(out, at + j, load(source, start + j))
    for j in range(in_vectors, count):
        out[at + j] = source[start + j]


@kernel
def _write_rows(space: Space, first: int, last: int, condensed: bool, out: Vector) -> None:
    """Write rows `first` to `last` of the matrix from the start of `out`."""
    tile = scratch(TILE_SIZE)
    buffer = scratch_indices(TILE_ROWS)
    count = space.targets
    # `origin` is the place of out[0] in the whole matrix.
    if condensed:
        origin = condensed_start(count, first) + first + 1
        leftmost = first // LANES * LANES
    else:
        origin = first * count
        leftmost = 0
    for start in range(leftmost, count, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, count)
        bottom = min(last, stop) if condensed else last
        for top in range(first, bottom, TILE_ROWS):
            height = consecutive(buffer, top, last)
            fill(space, buffer[:height], start, stop, tile, TILE_WIDTH)
            for i in range(height):
                row = top + i
                if condensed:
                    begin = max(start, row + 1)
                    place = condensed_start(count, row) + begin
                else:
                    begin = start
                    place = row * count + begin
                _copy(tile, i * TILE_WIDTH + begin - start, out, place - origin, stop - begin)


def _entries_before(space: Space, row: int, condensed: bool) -> int:
    """How many entries of the matrix lie in the rows above `row`."""
    if condensed:
        return row * (2 * space.targets - row - 1) // 2
    return row * space.targets


def _rows_within(space: Space, entries: int) -> int:
    """The most rows, in whole tiles, that have no more than `entries` distances."""
    return entries // space.targets // TILE_ROWS * TILE_ROWS


def _fill_rows(space: Space, first: int, last: int, condensed: bool, out: Vector) -> None:
    """`_write_rows`, spread over the job's threads."""
    origin = _entries_before(space, first, condensed)

    def write(span: tuple[int, int]) -> None:
        top = first + span[0]
        bottom = first + span[1]
        at = _entries_before(space, top, condensed) - origin
        _write_rows(space, top, bottom, condensed, out[at:])

    height = max(TILE_ROWS, _rows_within(space, _TASK_ENTRIES))
    parallel_map(write, spans(last - first, height), len(out) * pair_work(space), "distances")


def block_layout(space: Space, condensed: bool, entries: int) -> list[tuple[int, int, int]]:
    """For each block of about `entries` distances: its first row, the row after its last, and its length."""
    # Two tiles at least, so that even very long rows leave something to share between threads.
    height = max(2 * TILE_ROWS, _rows_within(space, entries))
    return [
        (first, last, _entries_before(space, last, condensed) - _entries_before(space, first, condensed))
        for first, last in spans(len(space.rows), height)
    ]


def blocks(space: Space, condensed: bool, entries: int = _BLOCK_ENTRIES) -> Iterator[tuple[int, Vector]]:
    """The matrix in order, as (first row, flat block). Each block overwrites the one before."""
    layout = block_layout(space, condensed, entries)
    _, _, longest = layout[0]
    buffer = np.empty(longest)
    for first, last, length in layout:
        with stage("distances", first / len(space.rows)):
            _fill_rows(space, first, last, condensed, buffer[:length])
        yield first, buffer[:length]


def full_matrix(space: Space) -> Matrix:
    """The distance from every row to every target: (n, targets)."""
    matrix = np.empty((len(space.rows), space.targets))
    _fill_rows(space, 0, len(matrix), condensed=False, out=matrix.reshape(-1))
    return matrix


def square_matrix(space: Space) -> Matrix:
    """The distances (n, n) of a Space whose targets are its rows, with zeros on the diagonal."""
    matrix = full_matrix(space)
    # Russell–Rao alone puts a row at some distance from itself.
    np.fill_diagonal(matrix, 0)
    return matrix


def distance_range(space: Space, condensed: bool) -> tuple[float, float]:
    """The smallest distance and the largest, or two zeros if there is no pair."""
    extremes = [(block.min(), block.max()) for _, block in blocks(space, condensed) if len(block)]
    if not extremes:
        return 0.0, 0.0
    return float(np.min(extremes)), float(np.max(extremes))


def first_undefined_pair(space: Space, condensed: bool) -> tuple[int, int] | None:
    """The first (row, target) whose distance is NaN or infinite, or None."""
    for first, block in blocks(space, condensed):
        if np.isfinite(block.sum()):
            continue
        place = _entries_before(space, first, condensed) + int(np.argmin(np.isfinite(block)))
        row = first
        while _entries_before(space, row + 1, condensed) <= place:
            row += 1
        first_target = row + 1 if condensed else 0
        return row, first_target + place - _entries_before(space, row, condensed)
    return None


@dataclass(frozen=True)
class Detour:
    """Going from row `start` to row `end` by way of `via` is shorter than the direct way by `excess`."""

    start: int
    via: int
    end: int
    excess: float


@kernel
def _shortest_detours(matrix: Matrix, start: int, shortest: Vector) -> None:
    """Fill `shortest` (n − start,) with the shortest way in two legs from `start` to each row from it on."""
    shortest[:] = np.inf
    for via in range(len(matrix)):
        first_leg = matrix[start, via]
        second_legs = matrix[via, start:]
        for end in range(len(second_legs)):
            shortest[end] = min(shortest[end], first_leg + second_legs[end])


def worst_detour(matrix: Matrix) -> Detour | None:
    """The worst breach of the triangle inequality in a symmetric matrix (n, n), or None. Cubic time."""

    def worst_from(start: int) -> Detour:
        direct = matrix[start, start:]
        shortest = np.empty(len(direct))
        _shortest_detours(matrix, start, shortest)
        saved = direct - shortest
        excess = np.where(saved > _DETOUR_TOLERANCE * direct, saved, 0)
        end = start + int(excess.argmax())
        via = int((matrix[start] + matrix[end]).argmin())
        return Detour(start, via, end, float(excess.max()))

    detours = parallel_map(worst_from, range(len(matrix)), len(matrix) ** 3 * _TRIPLE_WORK, "triangle")
    worst = max(detours, key=lambda detour: detour.excess)
    return worst if worst.excess > 0 else None
