"""/distances: a matrix, or each row's nearest rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from agrupa.analyses.explain import explanation
from agrupa.analyses.given_distances import read_distances, read_measurements
from agrupa.analyses.opening import measured, read_raw
from agrupa.analyses.request import Request
from agrupa.analyses.result import Batches, LazyMatrix, Result, Subject
from agrupa.analyses.table_answer import coded_rows, table_answer
from agrupa.context import Cost, current, hold, reserve, warn_undefined
from agrupa.errors import OptionError, TooLargeError, in_bytes
from agrupa.kernels.distances import matrix
from agrupa.kernels.distances.formulas import RUSSELL_RAO
from agrupa.kernels.distances.neighbors import nearest
from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.jit import IndexMatrix, Matrix, Vector
from agrupa.parallel import spans
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import InMemory, Summary
from agrupa.prepare.pipeline import account_for_new_rows, prepare_like
from agrupa.schemas import media
from agrupa.schemas.distances import (
    Detour,
    Distances,
    DistancesRequest,
    DistancesResponse,
    Neighbors,
    Triangle,
)
from agrupa.schemas.measure import MeasureUsed
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.arrow_output import arrow_array, record_batch
from agrupa.tables.interpret import interpret_like
from agrupa.tables.rows import Rows
from agrupa.tables.text_sizes import RUN_BYTES, runs_of_text, text_lengths

# Distances that differ by less than this share differ by rounding alone.
_ROUNDING = 1e-14
# For an entry of a matrix: the most bytes that it is sent in, and the nanoseconds to write those.
_ARROW_ENTRY = (8, 2)
_TEXT_ENTRY = (26, 30)
# Few callers could hold a larger matrix, and none can be counted on to read faster than a gigabit link.
_LARGEST_MATRIX = 2**32
_BYTES_PER_SECOND = 125_000_000
_NO_MATRIX = (
    "Ask for `neighbors` in place of the whole matrix. To cluster, /hierarchical with ward or single "
    "linkage and /kmeans need no matrix."
)
# About so many entries of a matrix, or lines of neighbours, are written at a time.
_BLOCK_ENTRIES = 2**17


@dataclass(frozen=True)
class _Pairs:
    """The rows of `batch` against those of `other`, which may be the same."""

    batch: Batch
    other: Batch
    space: Space

    @property
    def is_square(self) -> bool:
        return self.other is self.batch


def _pairs(request: Request[DistancesRequest], batch: Batch) -> _Pairs:
    options = request.options
    metric = batch.metric
    if not request.has("against"):
        return _Pairs(batch, batch, batch.space)
    if metric.is_precomputed or options.layout == "condensed" or options.includes("triangle"):
        raise OptionError(
            "`against` needs `data`, and has no condensed layout or triangle check.", option="against"
        )
    order = [column.name for column in batch.table.columns]
    reading = ReadingOptions(decimal=options.decimal)
    table = interpret_like(read_raw(request, "against"), reading, batch.table.features, order, "against")
    dataset = prepare_like(InMemory(Batch.of(table)), batch.preprocessor)
    other = dataset.in_memory(options.seed)
    account_for_new_rows(dataset, Summary.of(other.observed))
    hold(costs.copies(2, len(batch) + len(other), batch.points.shape[1]))
    space = metric.space_between(batch.points, other.points)
    if metric.may_be_undefined(batch.points, other.points):
        with reserve(costs.pass_over_pairs(space, passes=1)):
            metric.refuse_undefined_pairs(space, batch.rows, other.rows)
    return _Pairs(batch, other, space)


def _to_similarity(pairs: _Pairs) -> Callable[[Vector], Vector]:
    """A function that converts distances in place."""
    if pairs.batch.metric.measure.has_own_similarity:
        return lambda values: np.subtract(1, values, out=values)
    with reserve(costs.pass_over_pairs(pairs.space, passes=1)):
        low, high = matrix.distance_range(pairs.space, condensed=pairs.is_square)
    if high - low <= _ROUNDING * high:
        warn_undefined("Each similarity off the diagonal", "all distances are equal, so they have no range")
        high = np.nan
    return lambda values: np.divide(np.subtract(high, values, out=values), high - low, out=values)


def _ids(rows: Rows) -> Any:
    """The id, or else the number, of every row that was sent, as an array."""
    ids = rows.sent_ids()
    return ids if isinstance(ids, np.ndarray) else np.array(ids, object)


def _kept_ids(rows: Rows) -> Any:
    return _ids(rows)[rows.numbers()]


def _check_size(size: int) -> None:
    """Refuse a matrix of `size` bytes if it is past the limit. What fits the memory budget never is."""
    settings = current().settings
    limit = min(_LARGEST_MATRIX, _BYTES_PER_SECOND * settings.timeout)
    if size > limit and size > settings.budget:
        raise TooLargeError(
            f"The matrix would take about {in_bytes(size)} to send. The limit is {in_bytes(limit)}, or the "
            f"service's {in_bytes(settings.budget)} of memory if that is more. {_NO_MATRIX}",
            code="memory_limit",
        )


def _admit_matrix(pairs: _Pairs, condensed: bool, accept: str) -> None:
    """It is sent as it is computed, so only a block is in memory. What makes tables of the blocks claims its own."""
    space = pairs.space
    count = len(pairs.batch)
    entries = count * (count - 1) // 2 if condensed else count * space.targets
    entry_bytes, entry_work = _ARROW_ENTRY if accept == media.ARROW else _TEXT_ENTRY
    _check_size(entry_bytes * entries)
    # A block has a few rows at least, however long they are. Its text grows in a buffer.
    _, _, block = matrix.block_layout(space, condensed, _BLOCK_ENTRIES)[0]
    memory = (costs.FLOAT_BYTES + 2 * entry_bytes) * block
    hold(Cost(memory, entries * (pair_work(space) + entry_work), _NO_MATRIX))


def _lazy_matrix(pairs: _Pairs, options: DistancesRequest) -> LazyMatrix:
    condensed = options.layout == "condensed"
    convert = _to_similarity(pairs) if options.output == "similarity" else None
    # Russell–Rao alone puts a row at some distance from itself.
    sets_diagonal = pairs.is_square and not condensed and (convert or pairs.space.kind == RUSSELL_RAO)

    def blocks_of(space: Space, entries: int) -> Iterator[Vector]:
        for first, block in matrix.blocks(space, condensed, entries):
            if convert:
                convert(block)
            if sets_diagonal:
                np.fill_diagonal(block.reshape(-1, space.targets)[:, first:], 1 if convert else 0)
            yield block

    def transposed(entries: int) -> Iterator[Vector]:
        if pairs.is_square:
            return blocks_of(pairs.space, entries)
        return blocks_of(pairs.batch.metric.space_between(pairs.other.points, pairs.batch.points), entries)

    return LazyMatrix(
        blocks=lambda entries: blocks_of(pairs.space, entries),
        block_lengths=lambda entries: [
            length for _, _, length in matrix.block_layout(pairs.space, condensed, entries)
        ],
        transposed=transposed,
        value_name=options.output,
        row_ids=None if condensed else _kept_ids(pairs.batch.rows),
        column_ids=None if condensed else _kept_ids(pairs.other.rows),
    )


def _neighbor_lines(pairs: _Pairs, positions: IndexMatrix, values: Matrix, value_name: str) -> Iterator[Any]:
    """A line for each neighbour, in batches of a bounded size: an id may be long, and is in many lines."""
    ids = arrow_array(_kept_ids(pairs.batch.rows))
    other_ids = ids if pairs.is_square else arrow_array(_kept_ids(pairs.other.rows))
    lengths = text_lengths(ids)
    other_lengths = text_lengths(other_ids)
    # A block's row numbers and lengths, and the ids of two batches.
    text = min(RUN_BYTES, positions.size * (lengths.max() + other_lengths.max()))
    hold(costs.copies(8, min(positions.size, _BLOCK_ENTRIES), 1).plus(Cost(2 * text)))
    for first, last in spans(positions.size, _BLOCK_ENTRIES):
        own, ranks = np.divmod(np.arange(first, last), positions.shape[1])
        others = positions.ravel()[first:last]
        for start, stop in runs_of_text(lengths[own] + other_lengths[others]):
            yield record_batch(
                {
                    "id": ids.take(arrow_array(own[start:stop])),
                    "rank": ranks[start:stop] + 1,
                    "neighbor": other_ids.take(arrow_array(others[start:stop])),
                    value_name: values.ravel()[first + start : first + stop],
                }
            )


def _neighbors(pairs: _Pairs, count: int, output: str) -> tuple[Neighbors, Batches]:
    """For JSON, and as a table with a line for each neighbour."""
    rows = pairs.batch.rows
    most = len(pairs.other) - 1 if pairs.is_square else len(pairs.other)
    if count > most:
        raise OptionError(
            f"`neighbors` is {count:,}, but there are only {most:,} other rows.", option="neighbors"
        )
    # Positions, row numbers and distances, and the last two again with a place for each dropped row.
    found = costs.copies(3 if rows.kept is None else 6, rows.sent, count)
    hold(Cost(found.memory, 80 * len(rows) * count, "Leave out some `neighbors`."))
    with reserve(costs.pass_over_pairs(pairs.space, passes=1 + count / 20)):
        positions, values = nearest(pairs.space, count, pairs.is_square)
    numbers = pairs.other.rows.number(positions)
    if output == "similarity":
        values = _to_similarity(pairs)(values)
        neighbors = Neighbors(indices=rows.spread(numbers), similarities=rows.spread(values))
    else:
        neighbors = Neighbors(indices=rows.spread(numbers), distances=rows.spread(values))
    return neighbors, lambda: _neighbor_lines(pairs, positions, values, output)


def _triangle(batch: Batch) -> Triangle:
    count = len(batch)
    with reserve(
        Cost(costs.FLOAT_BYTES * count**2, count**3 / 10, "Leave out `triangle`, or check a sample.")
    ):
        worst = matrix.worst_detour(matrix.square_matrix(batch.space))
    if worst is None:
        return Triangle(holds=True, worst=None)
    numbers = batch.rows.number(np.array([worst.start, worst.via, worst.end]))
    return Triangle(holds=False, worst=Detour(rows=numbers, excess=worst.excess))


def distances(request: Request[DistancesRequest]) -> Result:
    """Between the table's rows, or from them to the rows in `against`."""
    options = request.options
    dataset = (
        read_distances(request) if request.has("distances") else measured(read_measurements(request), options)
    )
    batch = dataset.in_memory(options.seed)
    pairs = _pairs(request, batch)
    if not options.neighbors and request.accept not in (media.SVG, media.PNG):
        _admit_matrix(pairs, options.layout == "condensed", request.accept)
    own = Distances(
        coded=coded_rows(dataset, "coded") if options.includes("coded") else None,
        explanation=explanation(batch, pairs.other, *options.explain) if options.explain else None,
        triangle=_triangle(batch) if options.includes("triangle") else None,
    ).sparse()
    if not pairs.is_square:
        own = own.updated(against_ids=pairs.other.rows.ids, against_kept_rows=pairs.other.rows.kept)
    answer = DistancesResponse.joined(
        table_answer(dataset, options), MeasureUsed.of(dataset.metric.name), own
    )
    if not options.neighbors:
        return Result(answer, _lazy_matrix(pairs, options), subject=lambda: Subject(batch))
    neighbors, table = _neighbors(pairs, options.neighbors, options.output)
    return Result(answer.updated(neighbors=neighbors), table, ("ids", "neighbors"), lambda: Subject(batch))
