"""Rules: a few conditions for each cluster, in words, and how well they repeat the clustering."""

import math
from operator import add

import numpy as np

from agrupa.context import Cost, hold, scope, warn
from agrupa.errors import OptionError
from agrupa.evaluate.groups import Groups
from agrupa.evaluate.rule_tree import MOST_LEVELS, Leaf, Span, leaves_of
from agrupa.kernels.jit import Indices, Matrix
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import sample_of
from agrupa.schemas.segments import ClusterRules, Condition, Rules
from agrupa.tables.raw import as_text
from agrupa.tables.table import Column

# The tree is fitted to this many rows, or to as many as hold this many cells.
_MOST_ROWS = 20_000
_FEWEST_ROWS = 1_000
_MOST_CELLS = 500_000
# Loading scikit-learn.
_LOADING = Cost(40 * 2**20, 5e8, "Leave out `rules`.")
_MOST_CLUSTERS = 1_000


def _number(value: float) -> str:
    return np.format_float_positional(value, trim="-") if 1e-6 < abs(value) < 1e15 else f"{value:.15g}"


def _levels_in_words(column: Column, chosen: frozenset[int]) -> str:
    names = list(map(as_text, column.levels))
    first, last = min(chosen, default=0), max(chosen, default=-1)
    if column.type == "ordinal" and len(chosen) > 2:
        return f"is from {names[first]} to {names[last]}"
    others = [name for place, name in enumerate(names) if place not in chosen]
    if len(others) < len(chosen) or not chosen:
        return f"is not {' or '.join(others)}"
    return f"is {' or '.join(names[place] for place in sorted(chosen))}"


def _in_words(column: Column, span: Span) -> str:
    if span.levels is not None:
        words = f"{column.name} {_levels_in_words(column, span.levels)}"
    elif span.above == -math.inf:
        words = f"{column.name} ≤ {_number(span.at_most)}"
    elif span.at_most == math.inf:
        words = f"{column.name} > {_number(span.above)}"
    else:
        words = f"{_number(span.above)} < {column.name} ≤ {_number(span.at_most)}"
    return f"{words} (or is missing)" if span.or_missing else words


def _condition(column: Column, span: Span) -> Condition:
    return Condition(
        column=column.name,
        above=span.above if span.above > -math.inf else None,
        at_most=span.at_most if span.at_most < math.inf else None,
        levels=None if span.levels is None else [column.levels[place] for place in sorted(span.levels)],
        or_missing=span.or_missing,
    ).sparse()


def _text(leaves: list[Leaf], columns: dict[str, Column]) -> str:
    if not leaves:
        return "no short rule finds it"
    alternatives = [
        " and ".join(_in_words(columns[name], span) for name, span in leaf.spans.items()) or "every row"
        for leaf in leaves
    ]
    hold(Cost(8 * sum(map(len, alternatives)), 0, "Use shorter column names and levels."))
    return "; or ".join(alternatives)


def _leaves(groups: Groups, names: list[str], width: int, seed: int) -> list[Leaf]:
    dataset = groups.dataset
    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // width))
    if dataset.count > most:
        warn(
            "sampled",
            f"The rules were found on a seeded sample of {most:,} rows. Their figures are for all rows.",
        )
    positions = sample_of(dataset.count, most, np.random.default_rng(seed))
    with scope():
        hold(costs.copies(2, len(positions), width + 10)._replace(work=1_000 * len(positions) * width))
        sample = dataset.take(positions)
        labels = groups.label(sample) if dataset.whole is None else groups.label(dataset.whole)[positions]
        wanted = set(names)
        columns = [column for column in sample.observed.features if column.name in wanted]
        return leaves_of(columns, labels, sample.weights, groups.k)


def _counts(leaves: list[Leaf], batch: Batch, labels: Indices, k: int) -> Matrix:
    """(2, k): the weight of the rows that meet each cluster's rules, and of those that are in it too."""
    hold(costs.copies(3, len(batch), 1))
    cells = {column.name: column.values for column in batch.observed.features}
    counts = np.zeros((2, k))
    for leaf in leaves:
        meets = np.ones(len(batch), bool)
        for name, span in leaf.spans.items():
            meets &= span.holds(cells[name])
        for line, rows in enumerate((meets, meets & (labels == leaf.cluster))):
            counts[line, leaf.cluster] += (
                np.count_nonzero(rows) if batch.weights is None else batch.weights[rows].sum()
            )
    return counts


def rules(groups: Groups, seed: int) -> Rules:
    """On the features. A vector's single numbers are used only if there is nothing else."""
    features = groups.dataset.features
    k = groups.k
    if not features or k > _MOST_CLUSTERS:
        raise OptionError(f"`rules` needs `data`, and at most {_MOST_CLUSTERS:,} clusters.", option="include")
    hold(_LOADING)
    plain = [column for column in features if column.part_of is None]
    columns = {column.name: column for column in plain or features}
    width = sum(min(len(own.levels), MOST_LEVELS) if own.type == "nominal" else 1 for own in columns.values())
    leaves = _leaves(groups, list(columns), max(width, 1), seed)
    met, right = groups.reduce(lambda batch, labels: _counts(leaves, batch, labels, k), add, "rules")
    totals = groups.sizes if groups.weighted_sizes is None else groups.weighted_sizes
    by_cluster = []
    for cluster in range(k):
        own = sorted((leaf for leaf in leaves if leaf.cluster == cluster), key=lambda leaf: -leaf.right)
        by_cluster.append(
            ClusterRules(
                cluster=groups.names[cluster],
                text=_text(own, columns),
                any_of=[
                    [_condition(columns[name], span) for name, span in leaf.spans.items()] for leaf in own
                ],
                coverage=right[cluster] / totals[cluster] if totals[cluster] else 0.0,
                precision=right[cluster] / met[cluster] if met[cluster] else None,
            )
        )
    return Rules(fidelity=right.sum() / totals.sum(), by_cluster=by_cluster)
