"""What an operation returns, before it is written in the format that the caller accepts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from agrupa.kernels.jit import Vector


@dataclass(frozen=True)
class LazyMatrix:
    """A matrix that is computed as it is written. `blocks` yields runs of whole rows, flat, of about a size.

    A condensed matrix has no `column_ids`. `transposed` is the same matrix, column by column.
    """

    blocks: Callable[[int], Iterator[Vector]]
    block_lengths: Callable[[int], list[int]]
    row_ids: Any = None
    column_ids: Any = None
    transposed: Callable[[int], Iterator[Vector]] | None = None
    value_name: str = "distance"


@dataclass
class Result:
    """`fields` is the JSON response. `columns` makes its tabular form, unless that is the matrix."""

    fields: dict[str, Any]
    columns: Callable[[], dict[str, Any]] = dict
    matrix: LazyMatrix | None = None
    # Fields that the tabular form holds, which its summary therefore leaves out.
    tabulated: tuple[str, ...] = ("ids", "labels")
    # What plots are drawn from, and a picture or page that is sent in place of all else.
    subject: Any = None
    body: bytes | None = None
    # A tabular form too long to hold, as Arrow batches.
    batches: Callable[[], Iterator[Any]] | None = None
