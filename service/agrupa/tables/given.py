"""Lists that come beside a table, with an entry for each row: ids, weights and labels."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.errors import OptionError
from agrupa.kernels.jit import Vector
from agrupa.tables import categories
from agrupa.tables.cells import Parsed
from agrupa.tables.ids import row_names
from agrupa.tables.raw import Cells, is_text
from agrupa.tables.table import Column


def _check_length(cells: Cells, count: int, option: str) -> None:
    if len(cells) != count:
        raise OptionError(f"`{option}` has {len(cells):,} entries for {count:,} rows.", option=option)


def given_ids(cells: Cells | None, count: int) -> Any:
    """The `ids` option, if given, as an integer array or a list. `count` rows were sent."""
    if cells is None:
        return None
    _check_length(cells, count, "ids")
    if isinstance(cells, np.ndarray):
        return row_names(Parsed("ids", cells, cells))
    return cells.to_pylist()


def given_numbers(cells: Cells, count: int, option: str) -> Vector:
    """A list of numbers, one for each of `count` rows, with NaN for null."""
    _check_length(cells, count, option)
    if isinstance(cells, np.ndarray):
        return cells
    if is_text(cells):
        # A query string's list, as in weights=1,2,3.
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.float64())
    if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        raise OptionError(f"`{option}` must hold only numbers.", option=option)
    return np.array(cells.to_numpy(zero_copy_only=False), float)


def given_labels(cells: Cells, count: int, option: str) -> Column:
    """A list of labels, one for each of `count` rows, as a column. They are taken exactly as they are."""
    _check_length(cells, count, option)
    values, levels = categories.sorted_levels(categories.distinct_values(cells))
    return Column(option, "nominal", "label", values, levels)
