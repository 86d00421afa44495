"""Admitting cells that a library hands over as Python objects. A small file can hold very many."""

from agrupa.tables.limits import admit_unpacked

# A cell counts as a float64 against the limit on what a body unpacks to.
_CELL_BYTES = 8
# Measured, for each of those bytes: the cell as a Python object, in its column, and for a sheet in calamine too.
_SHEET_MEMORY = 12
_VARIABLE_MEMORY = 8
# Text is copied likewise, takes up to four bytes a character in Python, and is copied again to be typed.
_TEXT_MEMORY = 8
# Nanoseconds.
_WORK_PER_BYTE = 10


def admit_sheet(cells: int) -> None:
    """Refuse, or claim the memory for the whole rectangle around a sheet's values, which calamine fills."""
    admit_unpacked(_CELL_BYTES * cells, "A sheet, up to its farthest cell,", _SHEET_MEMORY, _WORK_PER_BYTE)


def admit_variables(cells: int) -> None:
    """The same for the cells of an SPSS or Stata file."""
    admit_unpacked(_CELL_BYTES * cells, "The file", _VARIABLE_MEMORY, _WORK_PER_BYTE)


def admit_text(size: int) -> None:
    """The same for the bytes of their text. A file may store it once, but each cell gets a copy."""
    admit_unpacked(size, "The text in the file's cells", _TEXT_MEMORY, _WORK_PER_BYTE)
