"""Recipes: the ways of preparing and modelling a table, and the simplest that repeats the groups found in it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from agrupa.context import collect_warnings, scope
from agrupa.evaluate.structure.labelings import agreement
from agrupa.evaluate.structure.separated import judged_width
from agrupa.evaluate.structure.views import Candidate
from agrupa.kernels.jit import Indices
from agrupa.kernels.statistics.anova import kruskal_wallis
from agrupa.kernels.statistics.chi_square import chi_square
from agrupa.kernels.validity.agreement import cross
from agrupa.methods.base import NOISE
from agrupa.methods.guided import Guided, GuidedGenie, GuidedKMeans, GuidedMixture
from agrupa.methods.hierarchical import HierarchicalRequest
from agrupa.methods.kmeans import KMeansRequest
from agrupa.methods.mixture_fitting import MOST_CORRELATED
from agrupa.methods.mixture_request import MixtureRequest
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.metric import Metric
from agrupa.prepare.pipeline import prepare
from agrupa.prepare.steps import Plan
from agrupa.tables.table import Column, Table

# A recipe is good enough if it repeats the groups to within this much of the best, by the adjusted Rand index.
_TOLERANCE = 0.02
# A column is idle if its relation to the groups is not significant at this level, or explains less than this share.
_SIGNIFICANCE = 0.001
_LEAST_SHARE = 0.02
# A covariance matrix needs this many rows for each column.
_ROWS_PER_COLUMN = 3


class Recipe(NamedTuple):
    """`model` is "kmeans", "genie" or a mixture's covariance. The `idle` features only describe."""

    plan: Plan
    model: str
    idle: frozenset[str] = frozenset()
    gini: float | None = None

    def prepared(self, dataset: Dataset) -> Dataset:
        """From an unprepared dataset."""
        if self.idle:
            dataset = dataset.with_columns(
                lambda column: column._replace(role="describe") if column.name in self.idle else column
            )
        return prepare(dataset, self.plan)

    def method(self, metric: Metric, k: int, seed: int) -> Guided:
        """The method that makes the model."""
        if self.model == "kmeans":
            return GuidedKMeans(KMeansRequest(k=k, seed=seed), metric)
        if self.model == "genie":
            return GuidedGenie(HierarchicalRequest(k=k, seed=seed, linkage="genie", gini=self.gini), metric)
        return GuidedMixture(
            MixtureRequest.model_validate({"k": k, "seed": seed, "covariance": self.model}), metric
        )


def _telling_names(table: Table, labels: Indices) -> set[str]:
    """Numbers are tested by their ranks, since a long tail would hide a relation."""
    names = set()
    if table.numeric_features:
        statistics, p_values = kruskal_wallis(table.numbers, labels, int(labels.max()) + 1)
        is_telling = (p_values < _SIGNIFICANCE) & (statistics > _LEAST_SHARE * table.summary.size)
        names = {column.name for column in compress(table.numeric_features, is_telling)}
    for column in table.features:
        if column.is_categorical and (known := ~np.isnan(column.values)).any():
            p_value = chi_square(cross(labels[known], column.values[known].astype(np.int64))).p_value
            if p_value is not None and p_value < _SIGNIFICANCE:
                names.add(column.name)
    return names


def idle_features(table: Table, labels: Indices) -> frozenset[str]:
    """The features that are much the same in every group, if some others are not and have no gaps."""
    plain = [column for column in table.features if column.part_of is None]
    if not plain:
        return frozenset()
    idle = frozenset(column.name for column in plain) - _telling_names(table, labels)
    others = [column for column in table.features if column.name not in idle]
    has_a_cell = np.any([~np.isnan(column.values) for column in others], axis=0)
    return idle if others and has_a_cell.all() else frozenset()


def _for_features(features: list[Column], plan: Plan, candidate: Candidate) -> Iterator[Recipe]:
    sizes = np.bincount(candidate.labels[candidate.labels != NOISE])
    count = int(sizes.sum())
    width = sum(feature.type == "numeric" for feature in features)
    if width < len(features):
        plan = replace(plan, metric="gower", missing="skip" if plan.missing == "nearest" else plan.missing)
    elif candidate.finder == "genie":
        yield Recipe(plan, "genie", gini=candidate.gini)
        return
    else:
        yield Recipe(plan, "kmeans")
        components = min(candidate.components or judged_width(count), len(candidate.labels))
        if width > components:
            width = components
            plan = replace(plan, components=components)
    yield Recipe(
        plan, "tied" if 0 < _ROWS_PER_COLUMN * width <= count and width <= MOST_CORRELATED else "diagonal"
    )
    if (
        width
        and (candidate.finder == "full" or _ROWS_PER_COLUMN * width <= sizes.min())
        and width <= MOST_CORRELATED
    ):
        yield Recipe(plan, "full")


def _recipes(table: Table, plan: Plan, candidate: Candidate, idle: frozenset[str]) -> Iterator[Recipe]:
    """From the simplest on."""
    if idle:
        telling = [feature for feature in table.features if feature.name not in idle]
        yield from (recipe._replace(idle=idle) for recipe in _for_features(telling, plan, candidate))
    yield from _for_features(table.features, plan, candidate)


def simplest_recipe(
    sample: Dataset, plan: Plan, candidate: Candidate, idle: frozenset[str], seed: int
) -> Recipe:
    """For the unprepared rows that the candidate labels. `plan` is for k-means on all features."""
    tried: list[tuple[float, Recipe]] = []
    for recipe in _recipes(sample.in_memory(seed).table, plan, candidate, idle):
        with scope(), collect_warnings():
            batch = recipe.prepared(sample).in_memory(seed)
            model = recipe.method(batch.metric, candidate.k, seed).model_of(batch, candidate.labels)
            likeness = agreement(model.predict(batch).labels, candidate.labels)
        tried.append((likeness, recipe))
        if likeness >= 1 - _TOLERANCE or candidate.finder == "kmeans":
            break
    best = max(likeness for likeness, _ in tried)
    return next(recipe for likeness, recipe in tried if likeness >= best - _TOLERANCE)
