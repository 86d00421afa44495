"""Scaling numbers and coding categories: from a table's features to a matrix."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agrupa.context import warn
from agrupa.errors import TooLargeError, listed
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.stacking import stack
from agrupa.kernels.statistics.moments import Moments
from agrupa.parallel import parallel_map
from agrupa.tables.table import Column, Level, Table

MAX_CODED_COLUMNS = 50_000
_DOMINANT_SHARE = 0.9


class Feature(NamedTuple):
    """How one column is read: a number x becomes (x − centre) / spread."""

    name: str
    type: str
    levels: Sequence[Level] = ()
    weight: float = 1.0
    centre: float = 0.0
    spread: float = 1.0


def quartiles(numbers: Matrix) -> Matrix:
    """3 × columns, interpolated as R and NumPy do by default."""

    def of_column(values: Vector) -> Vector:
        present = values[~np.isnan(values)]
        return np.quantile(present, [0.25, 0.5, 0.75]) if len(present) else np.zeros(3)

    return np.array(parallel_map(of_column, list(numbers.T), 10 * numbers.size)).reshape(-1, 3).T


def _fit_scale(
    summary: Moments, scale: str, find_quartiles: Callable[[], Matrix] | None
) -> tuple[Vector, Vector]:
    """The centre and spread of each numeric column. A constant one becomes 0."""
    extent = summary.high - summary.low
    if scale == "none":
        return np.zeros_like(extent), np.ones_like(extent)
    if scale == "zscore":
        centre, spread = summary.mean, np.sqrt(summary.variance)
    elif scale == "range":
        centre, spread = summary.low, extent
    else:
        assert find_quartiles
        lower, centre, upper = find_quartiles()
        spread = np.where(upper > lower, upper - lower, extent)
    return np.where(summary.size > 0, centre, 0), np.where(extent > 0, spread, 1)


def scaled_features(
    columns: list[Column], summary: Moments, scale: str, find_quartiles: Callable[[], Matrix] | None = None
) -> list[Feature]:
    """`summary` is of the numeric ones among `columns`. Only the robust scale asks for their quartiles."""
    scaling = zip(*(part.tolist() for part in _fit_scale(summary, scale, find_quartiles)), strict=True)
    return [
        Feature(c.name, c.type, c.levels, c.weight, *(next(scaling) if c.type == "numeric" else ()))
        for c in columns
    ]


def warn_of_spread(names: list[str], summary: Moments, weights: Vector | None) -> None:
    """Warn of constant columns and, given the `weights` of unscaled ones, of one that drowns the others."""
    if summary.size.max(initial=0) < 2:
        return
    constant = [names[i] for i in np.flatnonzero(summary.high <= summary.low)]
    if constant:
        warn("constant_column", f"These columns are constant, so they set no rows apart: {listed(constant)}.")
    if weights is not None and len(names) - len(constant) > 1:
        variances = summary.variance * weights
        if variances.max() > _DOMINANT_SHARE * variances.sum():
            warn(
                "scale_dominance",
                f"Column '{names[variances.argmax()]}' carries {variances.max() / variances.sum():.1%} of "
                "the variance, so it decides the distances. To give the others a say, set `scale` to zscore.",
            )


def coded_names(feature: Feature, encode: str | None) -> list[str]:
    """The names of the columns that a feature becomes."""
    if encode is None or feature.type not in ("nominal", "ordinal"):
        return [feature.name]
    if feature.type == "ordinal":
        return [f"{feature.name}>={level}" for level in feature.levels[1:]]
    return [f"{feature.name}={level}" for level in feature.levels[: -1 if encode == "dummy" else None]]


def coded_widths(features: Sequence[Feature], encode: str | None) -> list[int]:
    widths = [len(coded_names(feature, encode)) for feature in features]
    if encode and sum(widths) > max(MAX_CODED_COLUMNS, len(features)):
        widest = features[int(np.argmax(widths))]
        raise TooLargeError(
            f"Coding would make {sum(widths):,} columns, and the limit is {MAX_CODED_COLUMNS:,}. Column "
            f"'{widest.name}' has {len(widest.levels):,} levels: leave it out, or use `metric` gower.",
            column=widest.name,
        )
    return widths


def code(table: Table, features: Sequence[Feature], encode: str | None) -> Matrix:
    """Scaled numbers, and categories as indicators or, with no `encode`, as Gower compares them."""
    numeric = [feature for feature in features if feature.type == "numeric"]
    numbers = table.numbers
    if any(feature.centre != 0 or feature.spread != 1 for feature in numeric):
        numbers = numbers - np.array([feature.centre for feature in numeric])
        numbers /= np.array([feature.spread for feature in numeric])
    if len(numeric) == len(features):
        return numbers
    scaled = iter(numbers.T)
    parts: list[Vector] = []
    for feature, column, width in zip(features, table.features, coded_widths(features, encode), strict=True):
        if feature.type == "numeric":
            parts.append(next(scaled))
        elif encode and feature.type == "ordinal":
            parts.extend((column.values > np.arange(width)[:, None]).astype(float))
        elif encode and feature.type == "nominal":
            parts.extend((column.values == np.arange(width)[:, None]).astype(float))
        elif feature.type == "ordinal":
            parts.append(column.values / max(len(feature.levels) - 1, 1))
        else:
            parts.append(column.values)
    return stack(parts, len(table))
