"""How much categories should count beside numbers, when a mixed table is clustered by its means."""

from dataclasses import replace

import numpy as np

from agrupa.context import collect_warnings, hold, scope
from agrupa.evaluate import latent_classes
from agrupa.evaluate.embedding import embedding_of
from agrupa.evaluate.selection import trials_cost
from agrupa.methods.kmeans import KMeans, KMeansRequest
from agrupa.parallel import parallel_map
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.metric import EUCLIDEAN
from agrupa.prepare.pipeline import prepare
from agrupa.prepare.steps import Plan

# A categorical column's variance, as a multiple of a numeric one's. The first wins a tie.
_BALANCES = (0.5, 0.1, 2.5)
# That of a yes in about one row of five, so that a rarer one does not take a cluster by its weight alone.
_LEAST_VARIANCE = 0.15


def _weighted(dataset: Dataset, plan: Plan, factors: dict[str, float]) -> Dataset:
    """The dataset prepared anew, with some columns' weights multiplied. Its warnings have all been given."""
    reweighted = dataset.with_columns(
        lambda column: column._replace(weight=column.weight * factors.get(column.name, 1))
    )
    with collect_warnings():
        return prepare(reweighted, plan)


def _likeliest_balance(sample: Batch, ks: range, seed: int) -> float:
    embedding = embedding_of(sample, np.arange(len(sample)))
    kmeans = KMeans(KMeansRequest(), EUCLIDEAN)
    hold(trials_cost(kmeans, sample, len(sample), ks[-1], 10 * len(ks)))
    model = latent_classes.LatentClasses(embedding)
    is_numeric = sample.preprocessor.step(Coding).is_numeric

    def likelihood(balance: float) -> float:
        batch = Batch.of_points(embedding.points * np.where(is_numeric, 1, balance**0.5))
        labelings = kmeans.trial_labels(batch, ks, np.random.default_rng(seed), "sweep")
        return max(model.score(labels, int(labels.max()) + 1) for labels in labelings)

    return _BALANCES[int(np.argmax(parallel_map(likelihood, _BALANCES, 1e6, "balance")))]


def balanced(dataset: Dataset, plan: Plan, ks: range, seed: int) -> tuple[Dataset, float]:
    """The prepared dataset under the balance whose k-means clusters are likeliest, and that balance."""
    with scope():
        sample = dataset.sample(latent_classes.MOST_ROWS, np.random.default_rng(seed))
        # The balance is between columns, so it is found before any components mix them.
        by_column = replace(plan, components=None)
        if plan.components:
            sample = _weighted(InMemory(sample), by_column, {}).in_memory(seed)
        widths = dataset.preprocessor.step(Coding).widths
        variances = [part.sum() for part in np.split(sample.coded.var(axis=0), np.cumsum(widths)[:-1])]
        by_feature = list(zip(dataset.features, variances, strict=True))
        numeric = [
            variance for feature, variance in by_feature if not feature.is_categorical and variance > 0
        ]
        unit = float(np.mean(numeric)) if numeric else 1.0
        factors = {
            feature.name: unit / max(variance, _LEAST_VARIANCE)
            for feature, variance in by_feature
            if feature.is_categorical
        }
        balance = 1.0
        if numeric:
            evened = _weighted(InMemory(sample), by_column, factors)
            balance = _likeliest_balance(evened.in_memory(seed), ks, seed)
    return _weighted(dataset, plan, {name: factor * balance for name, factor in factors.items()}), balance
