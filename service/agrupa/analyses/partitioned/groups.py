"""Figures by group, added up over a source. The groups come from a label column, or from centres."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np

from agrupa import context
from agrupa.analyses import costs
from agrupa.analyses.partitioned.reader import Batch
from agrupa.analyses.partitioned.survey import Survey, add_each, add_moments, add_roots
from agrupa.context import Cost, warn, warn_undefined
from agrupa.evaluate.manova import manova
from agrupa.evaluate.profiles import Counted, count_levels, describe_clusters
from agrupa.evaluate.quality import CENTROID_FIGURES
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.linear_algebra import within_root
from agrupa.kernels.stacking import stack
from agrupa.kernels.statistics.moments import Moments, group_moments, squares_to_centre
from agrupa.kernels.statistics.quantiles import Brackets, add_histograms, exact_quantiles, histograms
from agrupa.kernels.validity import centroids
from agrupa.kernels.validity.silhouette import silhouette
from agrupa.tables.raw import as_text

SILHOUETTE_ROWS = 20_000
_FOLDS = 10
Labeller = Callable[[Batch], Indices]
Coordinates = Callable[[Batch], Matrix]


def by_column(numbering: Indices, batch: Batch) -> Indices:
    return np.asarray(numbering[batch.labels])


def embedded(batch: Batch) -> Matrix:
    study = batch.study
    return study.rows if study.is_euclidean else study.coded


def described_numbers(batch: Batch) -> Matrix:
    return stack(
        [column.values for column in batch.table.columns if column.type == "numeric"], len(batch.table)
    )


def _moments(label: Labeller, k: int, points: Coordinates, batch: Batch) -> Moments:
    return group_moments(points(batch), label(batch), k)


def _radii(label: Labeller, moments: Moments, batch: Batch) -> Any:
    return centroids.summed_radii(embedded(batch), label(batch), moments)


def _root(label: Labeller, moments: Moments, points: Coordinates, batch: Batch) -> Matrix:
    return within_root(points(batch), label(batch), moments)


def _level_counts(label: Labeller, k: int, batch: Batch) -> list[Matrix]:
    labels = label(batch)
    return [
        count_levels(c, labels, k).counts
        for c in batch.table.columns
        if c.is_categorical and c.role != "label"
    ]


def _histograms(label: Labeller, brackets: Brackets, batch: Batch) -> Any:
    return histograms(described_numbers(batch), label(batch), brackets)


def _most_typical(
    label: Labeller, moments: Moments, id_column: str | None, batch: Batch
) -> list[tuple[float, int, Any]]:
    labels = label(batch)
    squares, found = squares_to_centre(embedded(batch), labels, moments), []
    for cluster in range(len(moments.size)):
        own = np.where(labels == cluster, squares, np.inf)
        row = int(batch.table.rows.number(own.argmin()))
        name = batch.arrow[id_column][row].as_py() if id_column else batch.first_row + row
        name = name if name is None or isinstance(name, int) else as_text(name)
        found.append((float(own.min()), batch.first_row + row, name))
    return found


@dataclass
class Groups:
    survey: Survey
    label: Labeller
    names: Sequence[Any]

    def __post_init__(self) -> None:
        cells = len(self.names) * sum(1 + len(column.levels) for column in self.survey.reader.columns)
        context.hold(Cost(2_000 * cells, 0, "Use fewer groups or columns."))

    def moments_of(self, points: Coordinates) -> Moments:
        return self.survey.scan(partial(_moments, self.label, len(self.names), points), add_moments, "means")  # type: ignore[no-any-return]

    @cached_property
    def moments(self) -> Moments:
        return self.moments_of(embedded)

    def manova(self, moments: Moments, points: Coordinates) -> Any:
        return manova(
            moments, self.survey.scan(partial(_root, self.label, moments, points), add_roots, "manova")
        )

    def level_counts(self, *roles: str) -> list[Counted]:
        reader = self.survey.reader.only("label", *roles)
        columns = [column for column in reader.columns if column.is_categorical and column.role != "label"]
        if not columns:
            return []
        counts = self.survey.scan(
            partial(_level_counts, self.label, len(self.names)),
            partial(add_each, [add] * len(columns)),
            "levels",
            reader,
        )
        return [Counted(column.name, column.levels, own) for column, own in zip(columns, counts, strict=True)]

    def _silhouette(self, seed: int) -> dict[str, Any] | None:
        study = self.survey.sample(SILHOUETTE_ROWS, seed)
        labels, count = self.label(Batch(0, study.table, study.recipe, None)), len(study.table)
        if labels.min() == labels.max():
            warn_undefined("silhouette", "the sample holds only one cluster")
            return None
        costs.silhouette(study.space)
        widths, error = silhouette(study.space, labels).values, 0.0
        if count < self.survey.count:
            warn(
                "sampled",
                f"The silhouette is that of a seeded sample of {count:,} rows; see its `standard_error`.",
            )
            # Widths depend on each other, so their own spread can understate the error; that of folds cannot.
            folds = np.array_split(np.random.default_rng(seed).permutation(count), _FOLDS)
            means = [silhouette(study.space_of(fold), labels[fold]).values.mean() for fold in folds]
            spread = max(widths.var(ddof=1) / count, np.var(means, ddof=1) / _FOLDS)
            error = float(np.sqrt(spread * (1 - count / self.survey.count)))
        sizes = np.bincount(labels, minlength=len(self.names))
        by_cluster = np.bincount(labels, widths, len(self.names)) / np.where(sizes, sizes, np.nan)
        return {
            "mean": widths.mean(),
            "by_cluster": by_cluster,
            "standard_error": error,
            "sample_size": count,
        }

    def quality(self, wanted: Collection[str], has_points: bool, seed: int) -> dict[str, Any]:
        fields: dict[str, Any] = {"silhouette": None}
        for name in wanted:
            key = "cophenetic_correlation" if name == "cophenetic" else name
            fields[key] = None
            if len(self.names) < 2:
                warn_undefined(key, "there is only one cluster")
            elif name == "silhouette":
                fields[key] = self._silhouette(seed)
            elif name not in CENTROID_FIGURES or not has_points:
                warn_undefined(
                    key,
                    "it needs complete numeric rows"
                    if name in CENTROID_FIGURES
                    else "it needs every pair of rows",
                )
            elif name == "calinski_harabasz":
                fields[key] = centroids.calinski_harabasz(self.moments)
            elif name == "davies_bouldin":
                fields[key] = centroids.davies_bouldin(
                    self.moments, self.survey.scan(partial(_radii, self.label, self.moments), add, "radii")
                )
            else:
                fields[key] = self.manova(self.moments, embedded)
        return fields

    def profiles(self) -> list[dict[str, Any]]:
        survey, reader, k = self.survey, self.survey.reader, len(self.names)
        moments = survey.scan(
            partial(_moments, self.label, k, described_numbers), add_moments, "profiles", reader
        )
        with_whole = Moments(*(np.vstack(parts) for parts in zip(moments, moments.pooled(), strict=True)))
        medians = exact_quantiles(
            with_whole,
            [0.5],
            lambda brackets: survey.scan(
                partial(_histograms, self.label, brackets), add_histograms, "medians", reader
            ),
        )
        task = partial(_most_typical, self.label, self.moments, reader.id_column)
        typical = survey.scan(task, partial(add_each, [min] * k), "typical rows", reader.with_ids())
        names, sizes = (
            [c.name for c in reader.columns if c.type == "numeric"],
            self.moments.size[:, 0].astype(np.int64),
        )
        counted = self.level_counts("feature", "describe")
        return describe_clusters(
            sizes, names, moments, medians[..., 0], counted, [found[1:] for found in typical]
        )
