"""The three ways of clustering behind one face, for sweeps, reference data and resampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agrupa.kernels.distances.space import Space
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.breathing import breathe, grown
from agrupa.kernels.partition.lloyd import lloyd
from agrupa.kernels.partition.medoids import find_medoids
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.search import SMALL_TABLE, best_of_restarts


@dataclass(frozen=True)
class Method:
    """`name` is kmeans, kmedoids or a linkage."""

    name: str

    @property
    def sweep_rows(self) -> int:
        """The most rows that a sweep over k uses."""
        return 3_000 if self.name == "kmedoids" else 10_000

    @property
    def trial_rows(self) -> int:
        """The most rows in each of the many reference tables and resamples."""
        return 600 if self.name == "kmedoids" else 1_000

    def labelings(
        self, space: Space, ks: Sequence[int], rng: np.random.Generator, careful: bool = False
    ) -> list[Indices]:
        """Labels for each of the rising `ks`. Where there are fewer distinct rows, there are fewer clusters."""
        if self.name not in ("kmeans", "kmedoids") and space.targets > 1:
            tree = build_tree(space, self.name)
            return [tree.cut(min(k, space.targets)) for k in ks]
        most = count_distinct(space.rows, ks[-1])
        found: list[Indices] = []
        centres = space.rows[:1]
        for k in (min(k, most) for k in ks):
            if k == 1:
                found.append(np.zeros(space.targets, np.int64))
            elif self.name == "kmedoids":
                found.append(
                    find_medoids(space, k, (5 if space.targets < 500 else 2) if careful else 1, rng).labels
                )
            elif careful:
                centres = _careful_centres(space, k, centres, rng)
                found.append(lloyd(space.rows, centres, 300).labels)
            else:
                found.append(nearest_centres(space.rows, best_of_restarts(space, k, 2, rng))[0])
        return found


def _careful_centres(space: Space, k: int, previous: Matrix, rng: np.random.Generator) -> Matrix:
    if space.targets <= SMALL_TABLE:
        return breathe(space.rows, best_of_restarts(space, k, 8, rng), 2, rng)
    return breathe(space.rows, grown(space.rows, previous, k, rng), 2, rng)
