"""SPSS (.sav, .zsav) and Stata (.dta) files."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.context import Cost, hold, reserve, warn
from agrupa.errors import OptionError, UnreadableError, listed
from agrupa.parallel import spans
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.cell_costs import admit_text, admit_variables
from agrupa.tables.raw import Cells, RawTable, check_width
from agrupa.tables.spss_stata.date_formats import as_dates
from agrupa.tables.spss_stata.sav_dictionary import declared_rows, is_cut_short, read_dictionary
from agrupa.tables.spss_stata.variables import Declarations, Variable, read_variable

ENCRYPTED_SPSS = rb".{8}ENCRYPTEDSAV"
_ZSAV = b"$FL3"
# A .zsav ends with an entry for its last block, which has the block's offset and size once unpacked.
_LAST_BLOCK = struct.Struct("<Q8xI4x")
# Each of Stata's long strings (strL) begins so. No text can, since it holds no zero byte.
_LONG_STRING = re.compile(rb"GSO.{0,2}\0\0", re.DOTALL)
# The most text that is read at a time, where it cannot be measured beforehand.
_BLOCK_BYTES = 2**24
# Python takes up to this many bytes for a character.
_CHARACTER_BYTES = 4
# Measured: reading the metadata takes this much for each byte of a file that is all value labels,
_METADATA_MEMORY = 12
# and a label takes this many bytes in all, by the time that it is a level.
_LABEL_BYTES = 500


class _File:
    """A file that pyreadstat reads, with its `metadata`. `program` is SPSS or Stata."""

    def __init__(self, data: Any, program: str, encoding: str | None) -> None:
        self.data = bytes(data)
        self.program = program
        self._encoding = encoding
        if program == "SPSS" and read_dictionary(self.data).has_ownerless_labels:
            raise self.damaged("some value labels belong to no variable")
        with reserve(Cost(_METADATA_MEMORY * len(data))):
            # Only with `user_missing` does the metadata say which codes are missing.
            _, self.metadata = self.read(metadataonly=True, user_missing=True)
        hold(Cost(_LABEL_BYTES * sum(map(len, self.metadata.value_labels.values()))))

    def damaged(self, reason: str) -> UnreadableError:
        return UnreadableError(
            f"The body is no {self.program} data file, or is damaged or cut short: {reason}."
        )

    def read(self, **arguments: Any) -> tuple[dict[str, list[Any]], Any]:
        """Each variable's values, with None for a missing one of any kind; and the metadata."""
        import pyreadstat

        read: Any = pyreadstat.read_sav if self.program == "SPSS" else pyreadstat.read_dta
        try:
            values, metadata = read(
                io.BytesIO(self.data),
                output_format="dict",
                encoding=self._encoding,
                disable_datetime_conversion=True,
                **arguments,
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            if re.search("encoding|character set", str(error)):
                raise _wrong_encoding() from None
            raise self.damaged(str(error)) from None
        except UnicodeError:
            raise _wrong_encoding() from None
        except (LookupError, OverflowError, TypeError, ValueError):
            raise self.damaged("its parts do not agree") from None
        return values, metadata

    def unpacked_size(self) -> int:
        """Even SPSS's own compression leaves a byte for each cell, and all the text but its padding."""
        if not self.data.startswith(_ZSAV):
            return len(self.data)
        return int(sum(_LAST_BLOCK.unpack(self.data[-_LAST_BLOCK.size :])))


def _wrong_encoding() -> OptionError:
    return OptionError(
        "The file's text cannot be decoded. Set `encoding` to the one that it is in, such as windows-1252.",
        option="encoding",
    )


def _text_widths(metadata: Any) -> list[int]:
    """The bytes of each text variable. That of a long string is 0."""
    kinds = metadata.readstat_variable_types
    return [width for name, width in metadata.variable_storage_width.items() if kinds[name] == "string"]


def _admitted_rows(file: _File) -> int:
    """The most rows that the file can hold, with their memory claimed."""
    if file.program == "SPSS" and is_cut_short(file.data):
        raise file.damaged("it ends in the middle of its rows")
    size = file.unpacked_size()
    width = len(file.metadata.column_names)
    check_width(width)
    possible = size // max(width, 1)
    declared = declared_rows(file.data) if file.program == "SPSS" else file.metadata.number_rows
    # A program that writes a file as a stream declares no count.
    rows = possible if declared is None or declared < 0 else int(declared)
    if rows > possible:
        raise file.damaged(f"it declares {rows:,} rows, and is too short to hold them")
    admit_variables(rows * width)
    admit_text(min(rows * sum(_text_widths(file.metadata)), size))
    return rows


def _blocks(file: _File, rows: int) -> Iterator[dict[str, list[Any]]]:
    """The values, some rows at a time. Many cells may share a long string, so those are measured as they come."""
    long_strings = _text_widths(file.metadata).count(0)
    if not long_strings:
        yield file.read(row_limit=rows)[0]
        return
    _, *stored = map(len, _LONG_STRING.split(file.data))
    row_size = long_strings * max(stored, default=1)
    for start, stop in spans(rows, max(_BLOCK_BYTES // row_size, 1)):
        with reserve(Cost(_CHARACTER_BYTES * row_size * (stop - start), len(file.data))):
            block, _ = file.read(row_offset=start, row_limit=stop - start)
            texts = [value for values in block.values() for value in values if isinstance(value, str)]
            admit_text(sum(len(text.encode()) for text in texts))
        yield block


def _codes(values: list[Any], kind: str) -> Cells:
    if kind == "string":
        return pa.array([value or None for value in values], pa.string())
    return np.array(values, float)


def _valid_labels(metadata: Any, name: str, is_text: bool) -> dict[Any, str]:
    """The labels by code, but for those of SPSS's missing codes, and of Stata's .a to .z, which are text."""
    missing = metadata.missing_ranges.get(name, ())
    return {
        code: label.strip()
        for code, label in metadata.variable_value_labels.get(name, {}).items()
        if isinstance(code, str) == is_text
        and label.strip()
        and not any(codes["lo"] <= code <= codes["hi"] for codes in missing)
    }


def _read(file: _File, options: ReadingOptions) -> RawTable:
    metadata = file.metadata
    rows = _admitted_rows(file)
    if not rows:
        return RawTable([], [])
    values_by_name: dict[str, list[Any]] = {}
    for block in _blocks(file, rows):
        for name, values in block.items():
            values_by_name.setdefault(name, []).extend(values)

    declarations = Declarations(options)
    names = list(values_by_name)
    if None in names:
        raise file.damaged("a variable has no name")
    columns = []
    stored_types = {}
    unlabelled = []
    for place, name in enumerate(names):
        kind = metadata.readstat_variable_types[name]
        codes = _codes(values_by_name.pop(name), kind)
        display_format = metadata.original_variable_types[name] or ""
        if kind != "string" and (dates := as_dates(name, codes, display_format)) is not None:
            columns.append(dates)
            continue
        labels = _valid_labels(metadata, name, kind == "string")
        variable = Variable(name, codes, labels, metadata.variable_measure[name])
        cells, stored = read_variable(variable, declarations.of(name))
        columns.append(cells)
        if stored:
            stored_types[place] = stored
            if not labels:
                unlabelled.append(name)
    if unlabelled:
        warn(
            "read_as_categories",
            f"The numbers in {listed(unlabelled)} were read as categories, by their measurement level in the "
            "file. If they are quantities, declare them numeric in `columns`.",
        )
    return RawTable(names, columns, stored_types=stored_types)


def read_spss(data: Any, options: ReadingOptions) -> RawTable:
    """The table in a .sav or .zsav file."""
    if re.match(ENCRYPTED_SPSS, data, re.DOTALL):
        raise UnreadableError("The SPSS file has a password. Save a copy without one.")
    return _read(_File(data, "SPSS", options.encoding), options)


def read_stata(data: Any, options: ReadingOptions) -> RawTable:
    """The table in a .dta file."""
    return _read(_File(data, "Stata", options.encoding), options)
