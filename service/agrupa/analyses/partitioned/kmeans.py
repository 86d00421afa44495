"""/kmeans on a source. An iteration sends the centres out, and gets sums and counts back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.analyses import kmeans as in_memory
from agrupa.analyses.fitting import choose_encoding, choose_metric, warn_of_columns
from agrupa.analyses.partitioned.groups import Groups, embedded
from agrupa.analyses.partitioned.labels import with_labels
from agrupa.analyses.partitioned.reader import Batch, Reader, folded
from agrupa.analyses.partitioned.survey import Survey, add_each, add_moments, open_survey
from agrupa.analyses.result import Result
from agrupa.context import collect_warnings, warn
from agrupa.errors import OptionError
from agrupa.evaluate.quality import wanted_figures
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.breathing import merged_down
from agrupa.kernels.partition.lloyd import cluster_totals, move_centres
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.seeds import spread_seeds, squares_space
from agrupa.kernels.statistics.moments import group_moments
from agrupa.methods.models import Prototypes, model_json
from agrupa.operations.request import Request
from agrupa.parallel import stage
from agrupa.schemas.kmeans import KMeansRequest
from agrupa.tables.sources.partitions import Partition, Source
from agrupa.tables.sources.runners import Runner

SEEDING_ROWS = 50_000
Block = tuple[int, Matrix]


def _block(batch: Batch) -> Block | None:
    return (batch.first_row, batch.study.rows) if len(batch.table) else None


def _blocks(reader: Reader, part: Partition | list[Block]) -> Iterator[Block]:
    return filter(None, reader.visit(part, _block) if isinstance(part, Partition) else part)


def _load(reader: Reader, partition: Partition) -> list[Block]:
    return list(_blocks(reader, partition))


def _over_blocks(
    reader: Reader, task: Callable[[Block], Any], add: Callable[[Any, Any], Any], part: Any
) -> Any:
    return folded(add, map(task, _blocks(reader, part)))


def _totals(centres: Matrix, anchors: Matrix, block: Block) -> Matrix:
    return cluster_totals(block[1], centres, anchors)


def _farthest(centres: Matrix, count: int, block: Block) -> list[tuple[float, tuple[int, int], int, Any]]:
    labels, squares, _ = nearest_centres(block[1], centres)
    rows = np.flatnonzero(
        squares >= np.partition(squares, -min(count, len(squares)))[-min(count, len(squares))]
    )
    rows = rows[np.argsort(-squares[rows], kind="stable")[:count]]
    return [(-squares[row], (block[0], int(row)), labels[row], block[1][row].copy()) for row in rows]


def _first_of(count: int, a: list[Any], b: list[Any]) -> list[Any]:
    return sorted(a + b)[:count]


@dataclass
class _Rows:
    """The embedded rows: kept in memory where they fit, else read anew in each pass."""

    runner: Runner
    reader: Reader
    parts: Sequence[Any]

    def _scan(self, task: Callable[[Block], Any], add: Callable[[Any, Any], Any]) -> Any:
        return folded(
            add, self.runner.map(partial(_over_blocks, self.reader, task, add), self.parts, "seeding")
        )

    def totals(self, centres: Matrix, anchors: Matrix) -> Any:
        return self._scan(partial(_totals, centres, anchors), add)

    def farthest(self, centres: Matrix, count: int) -> Any:
        return self._scan(partial(_farthest, centres, count), partial(_first_of, count))

    def refill_empty(self, centres: Matrix, anchors: Matrix, totals: Matrix) -> None:
        """As in memory, an empty cluster takes the farthest row of a cluster that can spare one."""
        empty = list(np.flatnonzero(totals[:, -1] == 0))
        for minus_square, _, label, row in self.farthest(centres, len(centres)) if empty else ():
            if empty and totals[label, -1] > 1 and minus_square < 0:
                totals[label] -= np.append(row - anchors[label], 1)
                anchors[empty[0]], totals[empty.pop(0), -1] = row, 1
        if empty:
            raise OptionError(f"`k` is {len(centres):,}, but the source has fewer distinct rows.", option="k")

    def with_far_groups(self, centres: Matrix, seed: int) -> Matrix:
        """A sample can miss a small, far group. Try centres at the farthest rows, and keep what pays."""
        k = len(centres)
        far = np.array(
            [row for minus_square, _, _, row in self.farthest(centres, 50 * k) if minus_square < 0]
        )
        if not len(far):
            return centres
        extra = spread_seeds(squares_space(far), count_distinct(far, k), None, np.random.default_rng(seed))
        centres = np.vstack([centres, far[extra]])
        totals = self.totals(centres, centres)
        used = totals[:, -1] > 0
        means = centres[used] + totals[used, :-1] / totals[used, -1:]
        return merged_down(means, totals[used, -1].copy(), k) if len(means) > k else centres[:k]


def _start(survey: Survey, rows: _Rows, options: KMeansRequest, fields: dict[str, Any]) -> Matrix:
    if isinstance(options.init, list):
        return in_memory.given_centres(survey.recipe, options.init)
    if options.init_rows:
        study = survey.rows(np.array(options.init_rows))
        return study.rows[study.positions(options.init_rows, "init_rows")]
    study = survey.sample(
        max(SEEDING_ROWS, 200 * options.k if isinstance(options.k, int) else 0), options.seed
    )
    if len(study.table) < survey.count:
        warn(
            "sampled",
            f"The start{' and k' * (options.k == 'auto')} came from a seeded sample of "
            f"{len(study.table):,} rows. The iterations used all rows.",
        )
    with collect_warnings() as warnings:
        found = in_memory.cluster_by_means(study, options.model_copy(update={"include": []}))
    for warning in warnings:
        if warning.code != "not_converged":
            warn(warning.code, warning.message)
    if "selection" in found.fields:
        fields["selection"] = found.fields["selection"]
    assert found.prototypes
    return (
        found.prototypes.rows if options.init else rows.with_far_groups(found.prototypes.rows, options.seed)
    )


def _iterate(
    rows: _Rows, start: Matrix, max_iter: int, small_shift: float
) -> tuple[Matrix, Matrix, int, bool]:
    """The centres, those before them, the number of iterations, and whether they settled.

    Labels are not kept. The anchors stay put, so unchanged labels give exactly the same centres.
    """
    centres, anchors = start.copy(), start.copy()
    for iteration in range(1, max_iter + 1):
        with stage("iterations", (iteration - 1) / max_iter):
            before, totals = centres.copy(), rows.totals(centres, anchors)
            rows.refill_empty(centres, anchors, totals)
        shift = move_centres(totals, anchors, centres, np.empty(len(centres)))
        if (shift == 0 and iteration > 1) or shift < small_shift:
            return centres, before, iteration, True
    return centres, before, max_iter, False


def _by_centres(centres: Matrix, numbers: Indices, batch: Batch) -> Indices:
    return numbers[nearest_centres(batch.study.rows, centres)[0]]


def _summarise(centres: Matrix, before: Matrix, batch: Batch) -> list[Any]:
    study, k = batch.study, len(centres)
    labels = nearest_centres(study.rows, centres)[0]
    members = labels if np.array_equal(centres, before) else nearest_centres(study.rows, before)[0]
    first_rows = np.full(k, np.iinfo(np.int64).max)
    np.minimum.at(first_rows, labels, batch.row_numbers)
    plain = group_moments(in_memory.in_original_units(study), members, k)
    return [group_moments(study.rows, labels, k), plain, first_rows, np.count_nonzero(labels != members)]


def _cluster_column(centres: Matrix, numbers: Indices, batch: Batch) -> dict[str, Any]:
    return {"cluster": batch.study.by_input_row(_by_centres(centres, numbers, batch))}


def _variance(batch: Batch) -> Any:
    return group_moments(embedded(batch))


def kmeans(request: Request[KMeansRequest], source: Source, runner: Runner) -> Result:
    options = request.options
    in_memory.check_start(options)
    survey = open_survey(source, runner, options)
    metric = choose_metric(survey.head, options, needs_euclidean=True)
    in_memory.check_measure(metric, options.p)
    summary = survey.fit(
        options.scale,
        metric,
        choose_encoding(survey.head, options, metric),
        options.p or 2,
        options.weight_matrix,
    )
    warn_of_columns(survey.recipe, summary, options.scale, options.weight_matrix)
    reader, fields = survey.reader.only("feature"), survey.answer() | {"metric": metric, "labels": None}
    rows = _Rows(
        runner,
        reader,
        runner.keep(partial(_load, reader), source.partitions, 8 * survey.count * len(survey.recipe.weights)),
    )
    small_shift = (
        options.tol
        and options.tol * float(survey.scan(_variance, add_moments, "variance").squares.mean()) / survey.count
    )
    centres, before, iterations, settled = _iterate(
        rows, _start(survey, rows, options, fields), options.max_iter, small_shift
    )
    del rows

    adders = partial(add_each, [add_moments, add_moments, np.minimum, add])
    moments, plain, first_rows, changes = survey.scan(partial(_summarise, centres, before), adders, "summary")
    k, is_given = len(centres), options.init_rows or isinstance(options.init, list)
    order = np.arange(k) if is_given else np.argsort(first_rows, kind="stable")
    numbers, converged = np.argsort(order), settled or not changes
    in_memory.warn_unless_converged(converged, options.max_iter)
    groups = Groups(survey, partial(_by_centres, centres, numbers), range(k))
    groups.moments = moments.group(order)
    fields |= {"k": k, "sizes": groups.moments.size[:, 0].astype(np.int64), "centroids": plain.mean[order]}
    fields |= in_memory.sums_of_squares(groups.moments, centres[order] if changes else None)
    fields |= {"iterations": iterations, "converged": converged}
    fields |= groups.quality(wanted_figures(options.quality, survey.count, True, False), True, options.seed)
    if "profiles" in options.include:
        fields["profiles"] = groups.profiles()
    fields["model"] = model_json(
        survey.recipe, Prototypes("kmeans", centres, numbers), source.schema.names, options.missing
    )
    return with_labels(
        survey,
        fields,
        partial(_cluster_column, centres, numbers),
        {"cluster": pa.int64()},
        options.destination,
        request.accept,
    )
