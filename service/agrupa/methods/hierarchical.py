"""Hierarchical clustering: a tree of merges or splits, and its cuts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from agrupa.context import Cost, hold, reserve, warn
from agrupa.errors import OptionError, TableError
from agrupa.kernels.distances.formulas import PRECOMPUTED, SQUARES
from agrupa.kernels.distances.matrix import square_matrix
from agrupa.kernels.distances.space import Space, pair_work, subspace
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.hierarchy.genie import USUAL_GINI
from agrupa.kernels.hierarchy.leaf_order import optimally_ordered
from agrupa.kernels.hierarchy.linkages import GEOMETRIC
from agrupa.kernels.hierarchy.steps import reduced_matrices
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.kernels.partition.prototypes import MOST_CANDIDATES, central_rows
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity.cophenetic import cophenetic_distances
from agrupa.methods.base import Clustering, Method, Trial, check_row_count
from agrupa.methods.exemplars import Exemplars, choose_exemplars
from agrupa.methods.job_memory import job_memory
from agrupa.methods.newick import newick
from agrupa.methods.predictors import Prototypes
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.metric import Metric
from agrupa.schemas.base import Answer, Array
from agrupa.schemas.clustering import ClusteringOptions, ClusteringResponse, Extra
from agrupa.schemas.examples import SHOPS
from agrupa.schemas.measure import Linkage
from agrupa.schemas.table import Label

# These follow the minimum spanning tree, so their clusters have any shape and no centre.
_ALONG_SPANNING_TREE = ("single", "genie")
# `steps` grows with the cube of the rows, and is for following a textbook.
MAX_STEP_ROWS = 100
# The optimal leaf order takes cubic time: a few seconds for so many.
MAX_ORDERED_ROWS = 5_000
# A merge and a leaf, as arrays and as JSON on their way out.
_TREE_BYTES_PER_ROW = 200
# Building a tree takes some twenty numbers for each row, and cutting it five.
_BUILDING_BYTES_PER_ROW = 150
_CUTTING_BYTES_PER_ROW = 40


class HierarchicalRequest(ClusteringOptions):
    linkage: Linkage | None = None
    """By default ward with a Euclidean measure on data, else average. Heights are SciPy's (R's ward.D2)."""
    gini: float | None = Field(default=None, ge=0, le=1)
    """For genie: while the Gini index of the clusters' sizes is above this, the smallest must merge. By default
    0.3; 1 gives single linkage."""
    height: float | None = Field(default=None, ge=0)
    """Cut here in place of `k`: merges at or below it are made."""
    leaf_order: Literal["merge", "optimal"] = "merge"
    """`optimal` flips branches so that neighbouring leaves are as alike as they can be. It is for up to 5,000 rows."""
    include: list[Literal[Extra, "schedule", "steps", "cophenetic_distances", "newick"]] = []
    """`table`, with a CSV or Arrow response, returns the table as it was sent with the result's columns added."""


class Merge(Answer):
    step: int
    """Counts from 1. The cluster that it makes is named `step 1`, and so on."""
    left: Label
    right: Label
    height: float
    size: int
    sse_increase: float | None = None


class Step(Answer):
    step: int
    clusters: list[list[Label]]
    """The members of each cluster that is left after the merge."""
    matrix: Array[list[float]]
    """The distances between those clusters."""


class TreeFigures(Answer):
    linkage: Linkage
    gini: float | None = None
    linkage_matrix: Array[list[float]]
    """SciPy's format: the two clusters, the height and the size of each merge."""
    leaf_order: Array[int]
    schedule: list[Merge] | None = None
    steps: list[Step] | None = None
    cophenetic_distances: Array[float] | None = None
    newick: str | None = None
    """The tree with the rows' ids. A branch's length is the difference in height between its ends."""


class HierarchicalResponse(TreeFigures, ClusteringResponse):
    pass


def tree_cost(space: Space, linkage: str) -> Cost:
    """What `build_tree` takes, beside what it asks for itself."""
    count = space.targets
    on_centres = linkage in GEOMETRIC and space.kind != PRECOMPUTED
    work = 2 * pair_work(space) * count**2
    if not on_centres and linkage not in (*_ALONG_SPANNING_TREE, "divisive"):
        work += 3 * count**2
    advice = "Ward and single linkage on data need no matrix, and neither does /kmeans."
    return Cost(_BUILDING_BYTES_PER_ROW * count, work, advice)


def _in_optimal_order(batch: Batch, tree: Tree) -> Tree:
    count = len(batch)
    leaves, _ = tree.layout
    # The distances, the shortest paths, and up to a quarter of either twice more.
    cost = costs.copies(2.5, count, count)._replace(work=count**3 / 20, advice="Leave out `leaf_order`.")
    with reserve(cost.plus(costs.copies(2, *batch.points.shape))):
        return optimally_ordered(tree, square_matrix(subspace(batch.space, leaves)))


def _newick(batch: Batch, tree: Tree) -> str:
    names = [batch.rows.id_of(row) for row in range(len(batch))]
    hold(Cost(12 * sum(len(name) for name in names if isinstance(name, str)), 0, "Leave out `newick`."))
    return newick(tree, names)


def _schedule(batch: Batch, tree: Tree, linkage: str) -> list[Merge]:
    count = len(batch)
    names = [batch.rows.id_of(row) for row in range(count)] + [f"step {step}" for step in range(1, count)]
    power = 1 if batch.space.kind == SQUARES else 2
    merges = []
    for step, (left, right, height, size) in enumerate(tree.matrix.tolist(), 1):
        merge = Merge(
            step=step, left=names[int(left)], right=names[int(right)], height=height, size=int(size)
        )
        merges.append(merge.updated(sse_increase=height**power / 2) if linkage == "ward" else merge)
    return merges


def _steps(batch: Batch, tree: Tree, linkage: str) -> list[Step]:
    names = [batch.rows.id_of(row) for row in range(len(batch))]
    # Genie measures between clusters as single linkage does, and differs in which it merges.
    rule = "single" if linkage == "genie" else linkage
    return [
        Step(step=step, clusters=[[names[row] for row in rows] for rows in clusters], matrix=matrix)
        for step, (clusters, matrix) in enumerate(reduced_matrices(batch.space, tree, rule), 1)
    ]


def _cut(batch: Batch, tree: Tree, k: int, linkage: str) -> Clustering:
    """A tree has no rule for new rows, so its model takes each cluster's exemplars, centroid or medoid."""
    labels = tree.cut(k)
    if batch.metric.is_precomputed:
        return Clustering(k, labels)
    if linkage in _ALONG_SPANNING_TREE:
        return Clustering(k, labels, choose_exemplars(batch, labels, k))
    if batch.metric.is_euclidean:
        return Clustering(k, labels, Prototypes(group_moments(batch.points, labels, k).mean, np.arange(k)))
    candidates = min(len(batch), MOST_CANDIDATES)
    with reserve(costs.copies(1, candidates, candidates)):
        medoids = central_rows(batch.space, labels, k)
    return Clustering(k, labels, Prototypes(batch.points[medoids], np.arange(k)), medoids=medoids)


class Hierarchical(Method[HierarchicalRequest]):
    """SciPy's seven linkages, DIANA (Kaufman and Rousseeuw 1990) and Genie (Gagolewski et al. 2016)."""

    name = "hierarchical"
    title = "Hierarchical"
    summary = "A hierarchical clustering"
    description = (
        "A tree in SciPy's linkage format, cut by `k` or `height`. "
        "Equal distances go to the lowest rows first."
    )
    example = {"data": SHOPS, "linkage": "ward", "scale": "zscore", "k": 3}
    request = HierarchicalRequest
    response = HierarchicalResponse
    predictor = Exemplars

    def __init__(self, options: HierarchicalRequest, metric: Metric) -> None:
        super().__init__(options, metric)
        self.linkage: Linkage = options.linkage or ("ward" if metric.is_euclidean else "average")
        self.gini = USUAL_GINI if options.gini is None else options.gini
        self._tree: Tree | None = None

    @classmethod
    def requested_k(cls, options: HierarchicalRequest) -> int | Literal["auto"] | None:
        if options.k is not None and options.height is not None:
            raise OptionError("Cut by `k` or by `height`, not both.", option="height")
        if options.gini is not None and options.linkage != "genie":
            raise OptionError("`gini` belongs to `linkage` genie.", option="gini")
        return options.k

    @classmethod
    def needs_euclidean(cls, options: HierarchicalRequest) -> bool:
        return options.linkage in GEOMETRIC

    @classmethod
    def not_euclidean(cls, options: HierarchicalRequest, metric: str) -> OptionError:
        return OptionError(
            f"{options.linkage} linkage needs a Euclidean measure, and {metric} is not one. Use `linkage` average "
            "or complete; or `metric` euclidean, with `encode` for any categories.",
            option="linkage",
        )

    def settings(self) -> dict[str, Any]:
        return {"linkage": self.linkage, "gini": self.options.gini}

    def _admit(self, count: int) -> None:
        """Refuse what cannot be done or returned, before the tree is built."""
        if count < 2:
            raise TableError("A tree needs at least 2 rows.", option="data")
        if isinstance(self.options.k, int):
            check_row_count(self.options.k, count)
        if self.options.includes("steps") and (count > MAX_STEP_ROWS or self.linkage == "divisive"):
            raise OptionError(
                f"`steps` is for merging linkages on up to {MAX_STEP_ROWS} rows. Ask for `schedule`.",
                option="include",
            )
        if self.options.leaf_order == "optimal" and count > MAX_ORDERED_ROWS:
            raise OptionError(
                f"`leaf_order` optimal is for up to {MAX_ORDERED_ROWS:,} rows, and there are {count:,}.",
                option="leaf_order",
            )
        numbers_returned = {
            "newick": 10 * count,
            "cophenetic_distances": count**2 / 2,
            "schedule": 12 * count,
            "steps": count**3 / 3,
        }
        for extra, numbers in numbers_returned.items():
            if self.options.includes(extra):
                hold(costs.returned(numbers, f"`{extra}`"))

    def tree(self, batch: Batch) -> Tree:
        if self._tree is None:
            self._admit(len(batch))
            with job_memory(tree_cost(batch.space, self.linkage)) as memory:
                self._tree = build_tree(batch.space, self.linkage, self.gini, memory)
            if self.options.leaf_order == "optimal":
                self._tree = _in_optimal_order(batch, self._tree)
            hold(Cost(_TREE_BYTES_PER_ROW * len(batch)))
        return self._tree

    def cost(self, batch: Batch, k: int) -> Cost:
        # The tree is built once for any number of cuts, and reserves its own memory. This is for one cut.
        centres = costs.copies(12, min(k, len(batch)), batch.points.shape[1])
        return centres.plus(Cost(_CUTTING_BYTES_PER_ROW * len(batch)))

    def _figures(self, batch: Batch, tree: Tree) -> TreeFigures:
        linkage = self.linkage
        includes = self.options.includes
        if linkage in GEOMETRIC and batch.metric.is_precomputed:
            warn(
                "assumed_euclidean",
                f"{linkage} linkage took the given distances to be Euclidean, not squared.",
            )
        if tree.has_inversions:
            warn(
                "inversions",
                f"Some merges are lower than earlier ones, as {linkage} linkage allows. Cuts go by merge order.",
            )
        leaves, _ = tree.layout
        return TreeFigures(
            linkage=linkage,
            gini=self.gini if linkage == "genie" else None,
            linkage_matrix=tree.matrix,
            leaf_order=leaves,
            schedule=_schedule(batch, tree, linkage) if includes("schedule") else None,
            steps=_steps(batch, tree, linkage) if includes("steps") else None,
            cophenetic_distances=cophenetic_distances(tree) if includes("cophenetic_distances") else None,
            newick=_newick(batch, tree) if includes("newick") else None,
        ).sparse()

    def fit(self, batch: Batch, k: int | None) -> Clustering:
        tree = self.tree(batch)
        figures = self._figures(batch, tree)
        height = self.options.height
        if height is not None:
            k = tree.clusters_at(height)
        elif k is None:
            return Clustering(None, None, figures=figures, tree=tree)
        elif k > 1:
            # Halfway between the last merge that is made and the first that is not.
            height = float(np.append(0, tree.heights)[-k:][:2].mean())
            # Genie's merges out of turn share a height, but not by a tie.
            if tree.cuts_a_tie(k) and self.linkage != "genie":
                warn(
                    "ambiguous_cut",
                    f"The cut into {k} clusters falls between merges of equal height, so other cuts are as valid.",
                )
        return replace(_cut(batch, tree, k, self.linkage), figures=figures, tree=tree, cut_height=height)

    def trial_cost(self, batch: Batch, k: int) -> Cost:
        cost = tree_cost(batch.space, self.linkage)
        return cost._replace(work=cost.work / k)

    def trial_labels(
        self, batch: Batch, ks: Sequence[int], rng: np.random.Generator, trial: Trial
    ) -> list[Indices]:
        if len(batch) == 1:
            return [np.zeros(1, np.int64) for _ in ks]
        with job_memory() as memory:
            tree = build_tree(batch.space, self.linkage, self.gini, memory)
        return [tree.cut(min(k, len(batch))) for k in ks]
