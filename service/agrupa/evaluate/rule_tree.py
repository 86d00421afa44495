"""A small decision tree that repeats a clustering, as conditions on columns in their original units."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agrupa.kernels.jit import Indices, Vector
from agrupa.prepare.dataset import level_counts
from agrupa.tables.table import Column

# Only so many of a nominal column's commonest levels can be named in a rule.
MOST_LEVELS = 20
_LEAVES_PER_CLUSTER = 3
_LEAST_DEPTH = 4
# A further leaf must label this share of the rows rightly that would otherwise be wrong.
_LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Span:
    """The cells that meet a condition: numbers `above` one and `at_most` another, or the positions of `levels`."""

    above: float = -math.inf
    at_most: float = math.inf
    levels: frozenset[int] | None = None
    or_missing: bool = False

    def holds(self, values: Vector) -> NDArray[np.bool_]:
        """For each cell."""
        if self.levels is None:
            meets = (values > self.above) & (values <= self.at_most)
        else:
            meets = np.isin(values, list(self.levels))
        return np.asarray(meets | np.isnan(values) if self.or_missing else meets)

    def within(self, other: "Span") -> "Span":
        """The cells that are in both."""
        levels = None if self.levels is None or other.levels is None else self.levels & other.levels
        return Span(
            max(self.above, other.above),
            min(self.at_most, other.at_most),
            levels,
            self.or_missing and other.or_missing,
        )


class Leaf(NamedTuple):
    """The rows that meet all `spans`, by column name, get the `cluster`. `right` is the weight of those in it."""

    cluster: int
    spans: dict[str, Span]
    right: float


class _Input(NamedTuple):
    """What the tree sees of a column: its order, or whether it has one `level`. Gaps take the value `filler`."""

    column: Column
    level: int | None
    filler: float

    @property
    def values(self) -> Vector:
        filled = np.nan_to_num(self.column.values, nan=self.filler)
        return np.asarray(filled if self.level is None else filled == self.level, float)


def _inputs(column: Column) -> list[_Input]:
    known = column.values[~np.isnan(column.values)]
    if not len(known):
        return []
    if column.type != "nominal":
        return [_Input(column, None, float(np.sort(known)[len(known) // 2]))]
    commonest = np.argsort(-level_counts(column), kind="stable")[:MOST_LEVELS].tolist()
    return [_Input(column, level, commonest[0]) for level in commonest]


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is at least `low` and below `high`. It is near the middle."""
    if low <= 0 < high:
        return 0.0
    middle = (low + high) / 2
    first_digit = math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(-first_digit, 17 - first_digit):
        for candidate in (round(middle, digits), round(low, digits)):
            if low <= candidate < high:
                return candidate
    return low


def _sides(source: _Input, left: Vector, right: Vector) -> tuple[Span, Span]:
    """The two conditions of a split, from the input's values on each side."""
    column = source.column
    if column.is_categorical:
        every = frozenset(range(len(column.levels)))
        upper = frozenset(
            [source.level] if source.level is not None else range(int(left.max()) + 1, len(every))
        )
        sides = Span(levels=every - upper), Span(levels=upper)
    else:
        border = roundest(float(left.max()), float(right.min()))
        sides = Span(at_most=border), Span(above=border)
    has_gaps = np.isnan(column.values).any()
    first, second = (
        replace(side, or_missing=bool(has_gaps and side.holds(np.array([source.filler]))[0]))
        for side in sides
    )
    return first, second


def _fitted_tree(inputs: list[_Input], labels: Indices, weights: Vector, k: int) -> tuple[Any, Any]:
    """scikit-learn's tree, and the ranks that it was fitted to: it works in float32, which would merge values."""
    # Slow to import, and seldom needed.
    from sklearn.tree import DecisionTreeClassifier

    ranks = np.array([np.unique(own.values, return_inverse=True)[1] for own in inputs], np.float32).T
    # Halfway to equal weight for each cluster, so that small ones get rules too.
    balanced = weights / np.sqrt(np.maximum(np.bincount(labels, weights), np.finfo(float).tiny))[labels]
    classifier = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=max(_LEAST_DEPTH, math.ceil(math.log2(k)) + 2),
        max_leaf_nodes=_LEAVES_PER_CLUSTER * k,
        random_state=0,
    )
    return classifier.fit(ranks, labels, balanced).tree_, ranks


def leaves_of(columns: list[Column], labels: Indices, weights: Vector | None, k: int) -> list[Leaf]:
    """Every row meets the conditions of just one."""
    weights = np.ones(len(labels)) if weights is None or not weights.any() else weights
    inputs = [own for column in columns for own in _inputs(column)]
    totals = np.bincount(labels, weights, k)
    if k == 1 or not inputs:
        return [Leaf(int(totals.argmax()), {}, totals.max())]
    tree, ranks = _fitted_tree(inputs, labels, weights, k)

    def leaves_below(node: int, rows: Indices, spans: dict[str, Span]) -> list[Leaf]:
        counts = np.bincount(labels[rows], weights[rows], k)
        whole = Leaf(int(counts.argmax()), spans, counts.max())
        if tree.children_left[node] < 0:
            return [whole]
        source = inputs[tree.feature[node]]
        goes_left = ranks[rows, tree.feature[node]] <= tree.threshold[node]
        values = source.values[rows]
        name = source.column.name
        children = tree.children_left[node], tree.children_right[node]
        sides = _sides(source, values[goes_left], values[~goes_left])
        leaves = []
        for child, side, own in zip(children, sides, (rows[goes_left], rows[~goes_left]), strict=True):
            leaves += leaves_below(
                child, own, spans | {name: side.within(spans[name]) if name in spans else side}
            )
        gain = sum(leaf.right for leaf in leaves) - whole.right
        # A split that holds much of a small cluster is worth keeping, however few rows that is.
        finds_a_cluster = any(
            leaf.cluster != whole.cluster and 3 * leaf.right > totals[leaf.cluster] for leaf in leaves
        )
        return leaves if finds_a_cluster or gain > _LEAST_GAIN * totals.sum() else [whole]

    return leaves_below(0, np.arange(len(labels)), {})
