"""How much categories should count beside numbers, when k-means clusters a mixed table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.study import Study
from agrupa.evaluate.embedding import material_of
from agrupa.evaluate.latent_classes import Mixture
from agrupa.evaluate.methods import Method
from agrupa.evaluate.verdict import MIXTURE_ROWS, sample_of
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.space import make_space
from agrupa.parallel import parallel_map
from agrupa.prepare.coding import coded_widths
from agrupa.tables.table import Table

# A categorical column's variance, as a multiple of a numeric one's.
_BALANCES = (0.5, 0.1, 2.5)
# So that a rare yes does not take a cluster by its weight alone.
_LEAST_VARIANCE = 0.15


def _weighted(table: Table, factors: dict[str, float]) -> Table:
    columns = [
        column._replace(weight=column.weight * factors.get(column.name, 1)) for column in table.columns
    ]
    return replace(table, columns=columns)


def balanced(study: Study, refit: Callable[[Table], Study], ks: range, seed: int) -> tuple[Study, float]:
    """The study under the balance whose clusters a latent class model finds likeliest, and that balance."""
    table, recipe, rng = study.table, study.fitted, np.random.default_rng(seed)
    rows = sample_of(len(table), MIXTURE_ROWS, rng)
    widths = coded_widths(recipe.features, recipe.encode)
    variances = [part.sum() for part in np.split(study.coded[rows].var(axis=0), np.cumsum(widths)[:-1])]
    by_column = list(zip(table.features, variances, strict=True))
    numeric = [variance for column, variance in by_column if not column.is_categorical and variance > 0]
    unit = float(np.mean(numeric)) if numeric else 1.0
    factors = {c.name: unit / max(variance, _LEAST_VARIANCE) for c, variance in by_column if c.is_categorical}
    material = material_of(refit(_weighted(table, factors).take(rows)), np.arange(len(rows)))
    costs.trials(make_space(EUCLIDEAN, material.points), Method("kmeans"), len(rows), ks[-1], 10 * len(ks))
    mixture, is_number = (
        Mixture(material),
        np.repeat([not column.is_categorical for column in table.features], widths),
    )

    def likelihood(balance: float) -> float:
        space = make_space(EUCLIDEAN, material.points * np.where(is_number, 1, balance**0.5))
        labelings = Method("kmeans").labelings(space, ks, np.random.default_rng(seed), careful=True)
        return max(mixture.score(labels, int(labels.max()) + 1) for labels in labelings)

    balance = (
        _BALANCES[int(np.argmax(parallel_map(likelihood, _BALANCES, 1e6, "balance")))] if numeric else 1.0
    )
    return refit(_weighted(table, {name: factor * balance for name, factor in factors.items()})), balance
