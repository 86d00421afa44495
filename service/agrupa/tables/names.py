"""The names of a table's columns, and the options that refer to them."""

from collections import Counter
from collections.abc import Sequence

from agrupa.errors import OptionError, TableError, listed
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.categories import folded
from agrupa.tables.raw import RawTable

# A message lists this many columns, and counts the rest.
LISTED_COLUMNS = 20


def _most_repeated(names: Sequence[str]) -> str:
    return Counter(names).most_common(1)[0][0]


class ColumnNames:
    """Finds columns by name, forgiving case and spacing where that leaves no doubt."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._known = set(names)
        if len(self._known) < len(names):
            twice = _most_repeated(names)
            raise TableError(f"Two columns are named '{twice}'. Rename one.", column=twice)

    def find(self, name: str, option: str) -> str:
        """The table's own spelling of a name that `option` gives."""
        if name in self._known:
            return name
        alike = [known for known in self.names if folded(known) == folded(name)]
        if len(alike) != 1:
            raise OptionError(
                f"`{option}` names the column '{name}', but the table has only "
                f"{listed(self.names, LISTED_COLUMNS)}.",
                code="unknown_column",
                column=name,
                option=option,
            )
        return alike[0]

    def find_optional(self, name: str | None, option: str) -> str | None:
        """As `find`, but None for an option that was not given."""
        return None if name is None else self.find(name, option)

    def find_all(self, names: Sequence[str], option: str) -> list[str]:
        """As `find`, for several names, which must be of different columns."""
        found = [self.find(name, option) for name in names]
        if len(set(found)) < len(found):
            twice = _most_repeated(found)
            raise OptionError(f"`{option}` names '{twice}' twice.", column=twice, option=option)
        return found


def declared_names(options: ReadingOptions) -> list[str]:
    """The names in the `columns` option."""
    return [spec.name for spec in options.columns or ()]


def column_names(raw: RawTable, given: Sequence[str]) -> list[str]:
    """A name for each column: its header, or else the one `given` for bare rows, or else x0, x1 and so on."""
    if not len(raw):
        raise TableError("The table is empty: it needs at least one row and one column.", option="data")
    if raw.names is None and given:
        if len(given) != len(raw.columns):
            raise OptionError(
                f"`columns` must name all {len(raw.columns)} columns of the rows, but names {len(given)}.",
                option="columns",
            )
        return list(given)
    headers = raw.names or [""] * len(raw.columns)
    return [header or f"x{place}" for place, header in enumerate(headers)]
