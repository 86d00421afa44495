"""JSON tables with lists in their cells, read with no Python object for any number in a list."""

from typing import Any

import numpy as np
import simdjson

from agrupa import context
from agrupa.context import Cost
from agrupa.tables.json_cells import keep_their_digits

# A record is searched anew for each key, so wider ones are better turned into Python objects all at once.
_WIDEST_RECORD = 256
# A cell as a Python object or a small array, with its key.
_MEMORY_PER_CELL = 200
# For each byte of a list of anything but numbers, as Python objects.
_MEMORY_PER_BYTE = 25
_ADVICE = "Send an Arrow stream."


def _cells(line: Any) -> Any:
    """Those of a row, a record or a column. An object's `values` would convert its lists."""
    return map(line.__getitem__, line) if isinstance(line, simdjson.Object) else line


def _text(value: Any) -> bytes:
    return bytes(value.mini)


def _starts_with_list(column: Any) -> bool:
    return isinstance(column, simdjson.Array) and len(column) > 0 and isinstance(column[0], simdjson.Array)


def has_list_cells(table: Any) -> bool:
    """Whether the first row of a parsed table has a list in it."""
    if isinstance(table, simdjson.Object):
        return any(map(_starts_with_list, _cells(table)))
    if not isinstance(table, simdjson.Array) or not len(table):
        return False
    first = table[0]
    if not isinstance(first, simdjson.Array | simdjson.Object) or len(first) > _WIDEST_RECORD:
        return False
    return any(isinstance(cell, simdjson.Array) for cell in _cells(first))


class Unpacked:
    """A parsed table as Python lists and dicts, with an array for each list of numbers.

    simdjson flattens nested lists in silence. So `table` is right only if its text has no more opening brackets
    than the `brackets` that were seen.
    """

    def __init__(self, table: Any) -> None:
        self.brackets = 0
        # Lists of anything but numbers, each beside the Python list that it is to fill.
        self._pending: list[tuple[Any, list[Any]]] = []
        self._pending_bytes = 0
        if isinstance(table, simdjson.Object):
            self.table: Any = {self._cell(name): self._column(table[name]) for name in table}
        else:
            context.hold(Cost(_MEMORY_PER_CELL * len(table) * (len(table[0]) + 1), 0, _ADVICE))
            self.brackets += 1
            self.table = [self._line(line) for line in table]
        context.hold(Cost(_MEMORY_PER_BYTE * self._pending_bytes, 0, _ADVICE))
        for cell, entries in self._pending:
            entries.extend(cell.as_list())

    def _column(self, column: Any) -> Any:
        if not isinstance(column, simdjson.Array):
            return self._cell(column)
        if len(column) and isinstance(column[0], int | float):
            # Its reader takes it in bulk.
            self.brackets += 1
            return column
        context.hold(Cost(_MEMORY_PER_CELL * len(column), 0, _ADVICE))
        return self._line(column)

    def _line(self, line: Any) -> Any:
        if isinstance(line, simdjson.Array):
            self.brackets += 1
            return [self._cell(cell) for cell in line]
        if isinstance(line, simdjson.Object) and len(line) <= _WIDEST_RECORD:
            keys = list(line)
            # A lookup finds the first of two equal keys, and stops at a NUL.
            if len(set(keys)) == len(keys) and "\0" not in "".join(keys):
                return {self._cell(key): self._cell(line[key]) for key in keys}
        return self._cell(line)

    def _cell(self, cell: Any) -> Any:
        if isinstance(cell, str):
            self.brackets += cell.count("[")
        elif isinstance(cell, simdjson.Object):
            self.brackets += _text(cell).count(b"[")
            return cell.as_dict()
        elif isinstance(cell, simdjson.Array):
            return self._list(cell)
        return cell

    def _list(self, cell: Any) -> Any:
        try:
            numbers = np.frombuffer(cell.as_buffer(of_type="d")) if len(cell) else None
        except (TypeError, ValueError, RuntimeError):
            numbers = None
        if numbers is not None and keep_their_digits(numbers):
            self.brackets += 1
            return numbers
        text = _text(cell)
        self.brackets += text.count(b"[")
        self._pending_bytes += len(text)
        self._pending.append((cell, []))
        return self._pending[-1][1]
