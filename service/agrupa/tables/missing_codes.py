"""Codes that stand for a missing cell, such as -99 or "refused"."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agrupa.tables.categories import distinct_values, folded, number_in
from agrupa.tables.lists import holds_lists
from agrupa.tables.raw import Cells
from agrupa.tables.table import Level


def without_codes(cells: Cells, codes: Sequence[Level]) -> Cells:
    """The cells, with those empty that hold a code in any spelling."""
    numbers = [number for code in codes if (number := number_in(code)) is not None]
    if isinstance(cells, np.ndarray):
        is_code = np.isin(cells, numbers)
        return np.where(is_code, np.nan, cells) if is_code.any() else cells
    if not codes or holds_lists(cells):
        return cells
    words = set(map(folded, codes))
    distinct = distinct_values(cells)
    are_codes = [folded(value) in words or number_in(value) in numbers for value in distinct.values]
    return pc.if_else(distinct.mapped(are_codes) == 1, pa.scalar(None, cells.type), cells)
