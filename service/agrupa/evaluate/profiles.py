"""What each cluster is like, in original units and on every column that can be described."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agrupa.context import warn, warn_undefined
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.partition.prototypes import members_of
from agrupa.kernels.stacking import stack
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.parallel import parallel_map
from agrupa.tables.raw import as_text
from agrupa.tables.table import Column, Level, Table

MOST_LEVELS = 50
_MOST_TRAITS = 5
_NOTABLE_EFFECT = 0.25


class Counted(NamedTuple):
    """A categorical column: `counts` is clusters × levels."""

    name: str
    levels: Sequence[Level]
    counts: Matrix


def count_levels(column: Column, labels: Indices, k: int) -> Counted:
    known, width = ~np.isnan(column.values), len(column.levels) + 1
    cells = np.bincount(labels[known] * width + column.values[known].astype(np.int64), minlength=k * width)
    return Counted(column.name, column.levels, cells.reshape(k, width)[:, :-1].astype(float))


def in_words(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def _numeric(names: list[str], moments: Moments, medians: Matrix, cluster: int) -> list[dict[str, Any]]:
    whole = moments.pooled()
    means, deviations = moments.mean[cluster], moments.deviations()[2][cluster]
    effects = np.where(np.isnan(means), np.nan, deviations / np.sqrt(np.maximum(whole.variance, 1e-300)))
    parts = zip(
        names, *(p.tolist() for p in (means, medians[cluster], whole.mean, medians[-1], effects)), strict=True
    )
    return [
        dict(zip(("name", "mean", "median", "overall_mean", "overall_median", "effect"), part, strict=True))
        for part in parts
    ]


def _categorical(column: Counted, cluster: int) -> dict[str, Any]:
    totals = column.counts.sum(axis=0)
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_LEVELS])
    if len(shown) < len(totals):
        warn("levels_omitted", f"Profiles show the {MOST_LEVELS} commonest levels of column '{column.name}'.")
    shares, overall = (counts / (counts.sum() or np.nan) for counts in (column.counts[cluster], totals))
    levels = [{"level": column.levels[i], "share": shares[i], "overall_share": overall[i]} for i in shown]
    return {"name": column.name, "levels": levels}


def _traits(numeric: list[dict[str, Any]], categorical: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Numbers and levels compete on one scale: the difference from the whole, in its SDs."""
    traits = []
    for entry in numeric:
        if abs(entry["effect"]) >= _NOTABLE_EFFECT:
            figures = f"{in_words(entry['mean'])} against {in_words(entry['overall_mean'])} overall"
            text = f"{'high' if entry['effect'] > 0 else 'low'} {entry['name']} ({figures})"
            traits.append({"column": entry["name"], "level": None, "effect": entry["effect"], "text": text})
    for entry in categorical:
        raised = [level for level in entry["levels"] if level["share"] > level["overall_share"]]
        if top := max(raised, key=lambda level: level["share"] - level["overall_share"], default=None):
            share, overall = top["share"], top["overall_share"]
            effect = (share - overall) / (overall * (1 - overall)) ** 0.5
            text = f"{entry['name']} is {as_text(top['level'])} ({share:.0%} against {overall:.0%} overall)"
            traits += [
                {"column": entry["name"], "level": top["level"], "effect": effect, "text": text}
            ] * bool(effect >= _NOTABLE_EFFECT)
    return sorted(traits, key=lambda trait: -abs(trait["effect"]))[:_MOST_TRAITS]


def describe_clusters(
    sizes: Indices,
    names: list[str],
    moments: Moments,
    medians: Matrix,
    counted: list[Counted],
    typical: Sequence[tuple[int, Any]],
) -> list[dict[str, Any]]:
    """`medians` has a row for each cluster, then one for the whole. `typical` gives a row number and an id."""
    if (moments.size == 0).any() or any((column.counts.sum(axis=1) == 0).any() for column in counted):
        warn_undefined("A figure in `profiles`", "the cluster has no value in that column")
    profiles = []
    for cluster, size in enumerate(sizes.tolist()):
        numeric = _numeric(names, moments, medians, cluster)
        categorical = [_categorical(column, cluster) for column in counted]
        traits = _traits(numeric, categorical)
        row, name = typical[cluster] if size else (None, None)
        profiles.append(
            {"cluster": cluster, "size": size, "share": size / sizes.sum()}
            | {
                "description": "; ".join(trait["text"] for trait in traits[:3])
                or "close to the overall average"
            }
            | {"distinctive": traits, "typical_row": row, "typical_id": name}
            | {"numeric": numeric, "categorical": categorical}
        )
    return profiles


def _median(values: Vector) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def profiles(table: Table, labels: Indices, k: int, typical: Indices) -> list[dict[str, Any]]:
    numeric = [column for column in table.columns if column.type == "numeric"]
    numbers, members = stack([column.values for column in numeric], len(table)), members_of(labels, k)

    def medians_of(values: Vector) -> list[float]:
        return [*(_median(values[rows]) for rows in members), _median(values)]

    medians = (
        np.array(parallel_map(medians_of, list(numbers.T), 20 * numbers.size, "profiles"))
        .reshape(-1, k + 1)
        .T
    )
    counted = [count_levels(column, labels, k) for column in table.columns if column.is_categorical]
    rows = [(int(table.rows.number(row)), table.rows.id_of(row)) for row in typical]
    names = [column.name for column in numeric]
    return describe_clusters(
        np.bincount(labels, minlength=k), names, group_moments(numbers, labels, k), medians, counted, rows
    )
