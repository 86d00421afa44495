"""Whole distance matrices, in blocks of rows, and checks that need every pair."""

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


@inline
def _copy(source: Vector, start: int, out: Vector, at: int, count: int) -> None:
    whole = max(count, 0) // LANES * LANES
    for j in range(0, whole, LANES):
        store(out, at + j, load(source, start + j))
    for j in range(whole, count):
        out[at + j] = source[start + j]


@kernel
def _write_rows(space: Space, first: int, last: int, condensed: bool, out: Vector) -> None:
    """Rows `first` to `last` of the matrix, one after another: whole, or only right of the diagonal."""
    tile, buffer, count = scratch(TILE_SIZE), scratch_indices(TILE_ROWS), space.targets
    origin = condensed_start(count, first) + first + 1 if condensed else first * count
    for start in range(first // LANES * LANES if condensed else 0, count, TILE_WIDTH):
        stop = min(start + TILE_WIDTH, count)
        for top in range(first, min(last, stop) if condensed else last, TILE_ROWS):
            chosen = buffer[: consecutive(buffer, top, last)]
            fill(space, chosen, start, stop, tile, TILE_WIDTH)
            for i in range(len(chosen)):
                row = top + i
                begin = max(start, row + 1) if condensed else start
                at = (condensed_start(count, row) if condensed else row * count) + begin - origin
                _copy(tile, i * TILE_WIDTH + begin - start, out, at, stop - begin)


def _entries_before(space: Space, row: int, condensed: bool) -> int:
    return row * (2 * space.targets - row - 1) // 2 if condensed else row * space.targets


def _fill_rows(space: Space, first: int, last: int, condensed: bool, out: Vector) -> None:
    origin = _entries_before(space, first, condensed)

    def write(span: tuple[int, int]) -> None:
        top, bottom = first + span[0], first + span[1]
        _write_rows(space, top, bottom, condensed, out[_entries_before(space, top, condensed) - origin :])

    height = max(TILE_ROWS, 2**17 // space.targets // TILE_ROWS * TILE_ROWS)
    parallel_map(write, spans(last - first, height), len(out) * pair_work(space), "distances")


def block_layout(space: Space, condensed: bool, entries: int) -> list[tuple[int, int, int]]:
    """The first row, the last row and the length of each block."""
    height = max(2 * TILE_ROWS, entries // space.targets // TILE_ROWS * TILE_ROWS)
    return [
        (first, last, _entries_before(space, last, condensed) - _entries_before(space, first, condensed))
        for first, last in spans(len(space.rows), height)
    ]


def blocks(space: Space, condensed: bool, entries: int = 2**20) -> Iterator[tuple[int, Vector]]:
    """The matrix in order, as (first row, flat block). Each block overwrites the one before."""
    layout = block_layout(space, condensed, entries)
    buffer = np.empty(layout[0][2])
    for first, last, length in layout:
        with stage("distances", first / len(space.rows)):
            _fill_rows(space, first, last, condensed, buffer[:length])
        yield first, buffer[:length]


def full_matrix(space: Space) -> Matrix:
    """Every row against every target."""
    matrix = np.empty((len(space.rows), space.targets))
    _fill_rows(space, 0, len(matrix), False, matrix.reshape(-1))
    return matrix


def square_matrix(space: Space) -> Matrix:
    matrix = full_matrix(space)
    # Russell–Rao alone puts a row at some distance from itself.
    np.fill_diagonal(matrix, 0)
    return matrix


def distance_range(space: Space, condensed: bool) -> tuple[float, float]:
    extremes = [(block.min(), block.max()) for _, block in blocks(space, condensed) if len(block)]
    return (float(np.min(extremes)), float(np.max(extremes))) if extremes else (0.0, 0.0)


def first_undefined_pair(space: Space, condensed: bool) -> tuple[int, int] | None:
    for first, block in blocks(space, condensed):
        if not np.isfinite(block.sum()):
            at = int(np.argmin(np.isfinite(block))) + _entries_before(space, first, condensed)
            row = first
            while _entries_before(space, row + 1, condensed) <= at:
                row += 1
            return row, at - _entries_before(space, row, condensed) + (row + 1 if condensed else 0)
    return None


@dataclass(frozen=True)
class Detour:
    """Going from row `start` to row `end` by way of `via` is shorter than the direct way by `excess`."""

    start: int
    via: int
    end: int
    excess: float


@kernel
def _worst_detour_from(matrix: Matrix, start: int, shortest: Vector) -> None:
    shortest[:] = np.inf
    for via in range(len(matrix)):
        first_leg, onward = matrix[start, via], matrix[via, start:]
        for end in range(len(onward)):
            shortest[end] = min(shortest[end], first_leg + onward[end])


def worst_detour(matrix: Matrix) -> Detour | None:
    """The worst breach of the triangle inequality, beyond rounding. Cubic time."""

    def worst_from(start: int) -> Detour:
        direct, shortest = matrix[start, start:], np.empty(len(matrix) - start)
        _worst_detour_from(matrix, start, shortest)
        excess = np.where(direct - shortest > 1e-12 * direct, direct - shortest, 0)
        end = start + int(excess.argmax())
        return Detour(start, int((matrix[start] + matrix[end]).argmin()), end, float(excess.max()))

    detours = parallel_map(worst_from, range(len(matrix)), len(matrix) ** 3 / 10, "triangle")
    worst = max(detours, key=lambda detour: detour.excess)
    return worst if worst.excess > 0 else None
