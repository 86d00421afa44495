"""How much categories should count beside numbers, when a mixed table is clustered by its means."""

from dataclasses import replace

import numpy as np

from agrupa.context import collect_warnings, hold, scope
from agrupa.evaluate.structure.consensus import MOST_ROWS
from agrupa.evaluate.structure.finding import Finding
from agrupa.evaluate.structure.labelings import agreement
from agrupa.evaluate.structure.views import LEAST_CATEGORY_VARIANCE, Candidate
from agrupa.kernels.partition.seeds import squares_space
from agrupa.kernels.partition.sweep import careful_labelings
from agrupa.prepare import costs
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.pipeline import prepare
from agrupa.prepare.steps import Plan

# A categorical column's variance, as a multiple of a numeric one's. The first wins a tie.
_BALANCES = (0.5, 0.1, 2.5)


def _weighted(dataset: Dataset, plan: Plan, factors: dict[str, float]) -> Dataset:
    """The dataset prepared anew, with some columns' weights multiplied. Its warnings have all been given."""
    reweighted = dataset.with_columns(
        lambda column: column._replace(weight=column.weight * factors.get(column.name, 1))
    )
    with collect_warnings():
        return prepare(reweighted, plan)


def balanced(
    dataset: Dataset, plan: Plan, finding: Finding, target: Candidate | None, seed: int
) -> tuple[Dataset, float]:
    """The prepared dataset under the balance at which k-means best repeats the `target`, and that balance."""
    with scope():
        # The balance is between columns, so it is found before any components mix them.
        by_column = replace(plan, components=None)
        rows = InMemory(dataset.in_memory(seed).take(finding.sample.positions[:MOST_ROWS]))
        sample = _weighted(rows, by_column, {}).in_memory(seed)
        hold(costs.copies(4, *sample.coded.shape))
        coding = sample.preprocessor.step(Coding)
        variances = [part.sum() for part in np.split(sample.coded.var(axis=0), np.cumsum(coding.widths)[:-1])]
        by_feature = list(zip(dataset.features, variances, strict=True))
        numeric = [
            variance for feature, variance in by_feature if not feature.is_categorical and variance > 0
        ]
        unit = float(np.mean(numeric)) if numeric else 1.0
        factors = {
            feature.name: unit / max(variance, LEAST_CATEGORY_VARIANCE)
            for feature, variance in by_feature
            if feature.is_categorical
        }
        evened = _weighted(rows, by_column, factors).in_memory(seed).points

        def likeness(balance: float) -> float:
            if target is None:
                return 0.0
            space = squares_space(evened * np.where(coding.is_numeric, 1, balance**0.5))
            (labels,) = careful_labelings(space, [target.k], np.random.default_rng(seed))
            return agreement(labels, target.labels)

        balance = max(_BALANCES, key=likeness) if numeric else 1.0
    return _weighted(dataset, plan, {name: factor * balance for name, factor in factors.items()}), balance
