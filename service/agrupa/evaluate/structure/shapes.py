"""Groups of any shape, in the few dimensions where density can be measured: cuts of Genie's trees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agrupa.evaluate.structure.graph import Graph
from agrupa.evaluate.structure.sample import Sample
from agrupa.evaluate.structure.views import AS_GIVEN, Z_SCORES, Candidate, View, seen
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.hierarchy.build import spanning_tree
from agrupa.kernels.hierarchy.genie import genie_tree
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.parallel import parallel_map

MOST_DIMENSIONS = 3
_FEWEST_ROWS = 50
# Rows with this share of their variance along one axis lie on a line, where chance gaps are deep.
_ONE_LINE = 0.99
# From even sizes to uneven ones.
_GINIS = (0.1, 0.3, 0.5, 0.8)
# Density is measured over each of these numbers of neighbours: few see a narrow gap, and many a shallow one.
_SCALES = (5, 10, 20, 40)
# In one group, chance gaps reach a depth of about 1 + 2 / dimensions standard errors, and more around few rows.
_CHANCE_DEPTH = 1.2
_CHANCE_DEPTH_ON_A_LINE = 2.0
_CHANCE_DEPTH_OF_A_ROW = 15
# Borders are judged on this many neighbours. Their log radius is at least this much above the usual, in a valley.
_NEAR = 10
_LEAST_THINNING = -0.02
# A tree is followed until this many cuts in a row have failed.
_PATIENCE = 8
# Clusters are clearly apart if they have no more than this share of their neighbours in other clusters.
_CLEAR_LEAK = 0.01
_LEAK_NEIGHBOURS = 20
# Columns may share a unit, as coordinates do, if their SDs are within this factor.
_ALIKE_SPREADS = 10
# Rough nanoseconds for each row in one view.
_ROW_WORK = 5_000


@dataclass(frozen=True)
class _Terrain:
    """The sample in one view."""

    view: View
    graph: Graph
    trees: dict[float, Tree]

    @classmethod
    def of(cls, sample: Sample, view: View) -> "_Terrain":
        points = seen(sample.numbers, view)
        edges = spanning_tree(make_space(EUCLIDEAN, points))
        trees = {gini: genie_tree(edges, gini) for gini in _GINIS}
        return cls(view, Graph.of(points, _SCALES[-1]), trees)

    def are_all_peaks(self, labels: Indices, width: int) -> bool:
        """Whether each cluster, at some scale, is denser than the densest way out of it (as in Stuetzle 2003)."""
        k = int(labels.max()) + 1
        distances = np.maximum(self.graph.distances, 1e-12)
        rows, places = np.nonzero(labels[self.graph.neighbours] != labels[:, None])
        others = self.graph.neighbours[rows, places]
        is_peak = np.zeros(k, bool)
        # Twice the rows take 2^(1/d) times the radius, in d dimensions. Over many rows, a thin shape is a line.
        doubling = np.bincount(labels, np.log(distances[:, -1] / distances[:, distances.shape[1] // 2 - 1]))
        dimensions = np.clip(np.log(2) * np.bincount(labels) / np.maximum(doubling, 1e-12), 1, width)
        for scale in _SCALES:
            if scale > distances.shape[1]:
                break
            # The radius that holds `scale` rows, and the least at which each cluster meets another.
            cores = distances[:, scale - 2]
            reaches = np.maximum(distances[rows, places], np.maximum(cores[rows], cores[others]))
            saddles = np.full(k, 1e12)
            np.minimum.at(saddles, labels[rows], reaches)
            np.minimum.at(saddles, labels[others], reaches)
            rises = np.log(saddles[labels] / cores)
            above = np.maximum(np.bincount(labels, rises > 0), 1)
            depths = dimensions * np.bincount(labels, np.maximum(rises, 0)) / above * np.sqrt(scale)
            chance = _CHANCE_DEPTH + _CHANCE_DEPTH_ON_A_LINE / dimensions + _CHANCE_DEPTH_OF_A_ROW / above
            is_peak |= (depths > chance) & (above >= scale / 2)
        return bool(is_peak.all())


def shows_shapes(sample: Sample) -> bool:
    """Whether the rows are two or three fine measurements, and enough to measure density."""
    count, width = sample.numbers.shape
    if (
        not 1 < width <= MOST_DIMENSIONS
        or count < _FEWEST_ROWS
        or sample.codes.size
        or sample.even is not None
    ):
        return False
    return bool(np.linalg.norm(seen(sample.numbers, Z_SCORES), 2) ** 2 < _ONE_LINE * count * width)


class Shapes:
    """For a sample that `shows_shapes`."""

    def __init__(self, sample: Sample, views: list[View]) -> None:
        spreads = sample.numbers.std(axis=0)
        chosen = views[:1]
        if chosen == [Z_SCORES] and len(views) > 1 and spreads.max() < _ALIKE_SPREADS * spreads.min():
            chosen.append(AS_GIVEN)
        self._width = len(spreads)
        self._work = _ROW_WORK * len(chosen) * len(sample)
        self._terrains = parallel_map(lambda view: _Terrain.of(sample, view), chosen, self._work, "shapes")

    def leak(self, labels: Indices) -> float:
        """The normalised cut (Shi and Malik 2000), as a mean over clusters and views."""
        return float(np.mean([own.graph.leaks(labels, _LEAK_NEIGHBOURS) for own in self._terrains]))

    def _candidate(self, terrain: _Terrain, gini: float, labels: Indices) -> Candidate:
        is_clear = terrain.graph.leaks(labels, _NEAR).max() <= _CLEAR_LEAK
        return Candidate(labels, terrain.view, "genie", bool(is_clear), gini)

    def cuts(self, k: int) -> list[Candidate]:
        """Each tree's k clusters."""
        return [
            self._candidate(terrain, gini, tree.cut(k))
            for terrain in self._terrains
            for gini, tree in terrain.trees.items()
        ]

    def cuts_through_a_shape(self, labels: Indices) -> bool:
        """Whether two clusters meet where the rows are denser than is usual inside them.

        Seen along a line, the arms of one bent shape can pass for groups.
        """
        graph = self._terrains[0].graph
        k = int(labels.max()) + 1
        radii = np.log(np.maximum(graph.distances[:, _NEAR - 1], 1e-12))
        usual = np.array([np.median(radii[labels == cluster]) for cluster in range(k)])
        rows, places = np.nonzero(labels[graph.neighbours[:, :_NEAR]] != labels[:, None])
        others = graph.neighbours[rows, places]
        first, second = np.sort([labels[rows], labels[others]], axis=0)
        thinning = (radii[rows] + radii[others]) / 2 - np.maximum(usual[first], usual[second])
        sizes = np.bincount(labels)
        counts = np.minimum(sizes[first], sizes[second]) >= _FEWEST_ROWS / 2
        borders = (first * k + second)[counts]
        links = np.bincount(borders)
        return bool(
            ((links > _NEAR) & (np.bincount(borders, thinning[counts]) < _LEAST_THINNING * links)).any()
        )

    def _finest(
        self, passes: Callable[[_Terrain, Indices], bool], least_size: int, most: int
    ) -> Candidate | None:
        def along(task: tuple[_Terrain, float]) -> list[Candidate]:
            terrain, gini = task
            found: list[Candidate] = []
            for k in range(2, min(most, len(terrain.graph.distances) // least_size) + 1):
                if k > (found[-1].k if found else 1) + _PATIENCE:
                    break
                labels = terrain.trees[gini].cut(k)
                if np.bincount(labels).min() >= least_size and passes(terrain, labels):
                    found.append(self._candidate(terrain, gini, labels))
            return found[-1:]

        tasks = [(terrain, gini) for terrain in self._terrains for gini in _GINIS]
        found = [own for part in parallel_map(along, tasks, self._work, "shapes") for own in part]
        return max(found, key=lambda own: (own.k, -self.leak(own.labels)), default=None)

    def peaks(self, least_size: int, most: int) -> Candidate | None:
        """The most clusters that are all peaks of density. None if there are no two."""
        return self._finest(
            lambda terrain, labels: terrain.are_all_peaks(labels, self._width), least_size, most
        )

    def islands(self, least_size: int, most: int) -> Candidate | None:
        """The most clusters that share hardly any neighbours. That alone proves nothing, since a thin shape does."""
        return self._finest(
            lambda terrain, labels: terrain.graph.leaks(labels, _NEAR).max() <= _CLEAR_LEAK / 2,
            least_size,
            most,
        )
