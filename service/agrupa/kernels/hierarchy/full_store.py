"""Filling a store that has a slot for every row."""

import numpy as np

from agrupa.kernels.distances.products import fill_pairs
from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.distances.tiles import TILE_ROWS
from agrupa.kernels.hierarchy.linkages import GEOMETRIC_CODES
from agrupa.kernels.hierarchy.row_store import RowStore
from agrupa.kernels.jit import Matrix, kernel
from agrupa.parallel import parallel_map, spans

# A task's rows share each panel while it is in the first-level cache, and themselves stay in the second.
_ROWS_PER_TASK = 4 * TILE_ROWS
# Up to this `pair_work`, computing a pair again is as quick as copying it across the diagonal.
_MIRRORING_WORK = 2.0


@kernel
def _mirror(distances: Matrix, top: int, bottom: int) -> None:
    """Copy the rows from `top` to `bottom` into their columns, in all the rows below."""
    # Unsigned indices spare Numba's check for negative ones.
    for row in range(np.uint64(bottom), np.uint64(len(distances))):
        for column in range(np.uint64(top), np.uint64(bottom)):
            distances[row, column] = distances[column, row]


def fill_all_rows(space: Space, rows: RowStore) -> None:
    """Make every row at once, in a new store that has a slot for each."""
    count = space.targets
    distances = rows.distances
    mirrors = pair_work(space) > _MIRRORING_WORK

    def fill_span(span: tuple[int, int]) -> None:
        top, bottom = span
        left = top if mirrors else 0
        out = distances[top:bottom].reshape(-1)[left:]
        fill_pairs(space, rows.norms, np.arange(top, bottom), left, count, out, distances.shape[1])
        if rows.linkage in GEOMETRIC_CODES:
            distances[top:bottom, left:count] **= 2
        if mirrors:
            _mirror(distances, top, bottom)

    parallel_map(fill_span, spans(count, _ROWS_PER_TASK), count**2 / 2 * pair_work(space), "distances")
    rows.slots[:] = np.arange(count)
    rows.used_slots[0] = count
