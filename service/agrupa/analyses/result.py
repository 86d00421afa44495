"""What an analysis returns, before it is written in the format that the caller accepts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agrupa.evaluate.groups import Groups
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Vector
from agrupa.prepare.batch import Batch
from agrupa.schemas.base import Answer
from agrupa.schemas.clustering import Profile, SweepEntry
from agrupa.schemas.quality import Silhouette
from agrupa.tables.arrow_output import record_batch

# A response's tabular form, as Arrow batches that are made when they are asked for.
Batches = Callable[[], Iterator[Any]]


@dataclass(frozen=True)
class LazyMatrix:
    """A matrix that is computed as it is written. `blocks` yields runs of whole rows, flat, of about a size.

    A condensed matrix has no `column_ids`. `transposed` is the same matrix, column by column.
    """

    blocks: Callable[[int], Iterator[Vector]]
    block_lengths: Callable[[int], list[int]]
    transposed: Callable[[int], Iterator[Vector]]
    value_name: str
    row_ids: Any = None
    column_ids: Any = None


@dataclass(frozen=True)
class Subject:
    """What plots may show: rows in memory, and what is known of them."""

    batch: Batch
    groups: Groups | None = None
    tree: Tree | None = None
    cut_height: float | None = None
    silhouette: Silhouette | None = None
    profiles: list[Profile] | None = None
    sweep: Callable[[], list[SweepEntry]] | None = None


@dataclass(frozen=True)
class Result:
    """`answer` is the JSON response, less any matrix. `table` is its form for CSV and Arrow."""

    answer: Answer
    table: Batches | LazyMatrix
    # The answer's fields that the table holds, which an Arrow response therefore does not repeat.
    tabulated: Sequence[str] = ()
    subject: Callable[[], Subject] | None = None


def one_batch(columns: Callable[[], dict[str, Any]]) -> Batches:
    """A table of these columns, by name."""
    return lambda: iter([record_batch(columns())])
