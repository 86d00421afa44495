"""What is said of text among numbers: the refusal that lists it, and the warnings once it is settled."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from agrupa.context import warn
from agrupa.errors import TableError, listed, quoted
from agrupa.kernels.jit import Indices
from agrupa.tables.cells import Parsed
from agrupa.tables.number_text import DASHES
from agrupa.tables.rows import Origin
from agrupa.tables.skipping import skip_advice

# A refusal's `errors` name this many cells, and its `detail` this many columns. The rest are counted.
_MOST_CELLS = 100
_MOST_COLUMNS = 10


def _spellings(parsed: Parsed, positions: Indices) -> str:
    spellings = pc.unique(parsed.cells.take(positions))
    return listed(spellings[:_MOST_CELLS].to_pylist())


def _in_words(parsed: Parsed, positions: Indices, origin: Origin) -> str:
    first = int(positions[0])
    words = f"Column '{parsed.name}' is numeric, but {origin.rows.describe(first)} has {quoted(parsed.cells[first])}"
    if len(positions) == 1:
        return f"{words}."
    return f"{words}, and {len(positions) - 1:,} more of its cells are no numbers: {_spellings(parsed, positions[1:])}."


def _ways_out(columns: Sequence[Parsed], origin: Origin) -> str:
    rows = origin.rows
    first = columns[0].stray
    position = int(first[0]) if len(first) else 0
    ways = ["Correct or empty such cells"]
    if len(first):
        ways.append('or set `stray_cells` to "missing", or to "number" for the one number in each')
    # Skipping is no way out if it would leave no row.
    if origin.takes_skip_rows and 0 < len(first) < len(rows):
        ways.append(f"or, if the row holds units or notes, {skip_advice(rows, position)}")
    if origin.takes_title_rows and position == 0:
        ways.append("or, if it is the real header, set `title_rows`")
    if origin.takes_types:
        ways.append("or declare the column nominal in `columns`")
    return f"{'; '.join(ways)}."


def stray_cells_error(columns: Sequence[Parsed], origin: Origin) -> TableError:
    """The refusal of numeric columns for their cells that are no numbers. Each has an entry in `errors`."""
    # A column that has no numbers at all is blamed by its first cell.
    faults = [(own, own.stray if len(own.stray) else np.zeros(1, np.int64)) for own in columns]
    sentences = [_in_words(parsed, positions, origin) for parsed, positions in faults[:_MOST_COLUMNS]]
    if others := [parsed.name for parsed in columns[_MOST_COLUMNS:]]:
        sentences.append(f"There are more in {listed(others)}.")
    ways_out = _ways_out(columns, origin)
    error = TableError(" ".join([*sentences, ways_out]), code="not_a_number")
    cells_of_each = max(1, _MOST_CELLS // len(columns))
    for parsed, positions in faults[:_MOST_CELLS]:
        for position in positions[:cells_of_each]:
            message = _in_words(parsed, np.array([position]), origin)
            row = int(origin.rows.number(position))
            error.errors.append({"row": row, "column": parsed.name, "option": None, "message": message})
    error.errors[0]["message"] += f" {ways_out}"
    return error


def warn_of_odd_cells(parsed: Parsed) -> None:
    """Say which cells of a numeric column were not read as they stand."""
    if parsed.gap_signs:
        advice = (
            "" if set(parsed.gap_signs).isdisjoint(DASHES) else ' If a dash means 0, set `missing` to "zero".'
        )
        signs = listed(sorted(parsed.gap_signs))
        warn("read_as_missing", f"In column '{parsed.name}', {signs} was read as a missing cell.{advice}")
    if len(parsed.settled):
        warn(
            "stray_cells",
            f"In column '{parsed.name}', `stray_cells` settled {_spellings(parsed, parsed.settled)}.",
        )
