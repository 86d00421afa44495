"""What an analysis is given: checked options, and tables and lists that are still unread."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from agrupa.context import Scope
from agrupa.schemas import media
from agrupa.schemas.table import RequestOptions
from agrupa.tables.json import json_input
from agrupa.tables.raw import Cells, RawTable
from agrupa.tables.sources.partitions import Source
from agrupa.tables.sources.runners import Runner

Options = TypeVar("Options", bound=RequestOptions, covariant=True)


@dataclass
class Request(Generic[Options]):
    """Tables and lists are taken out of `bulk` as they are read, so that their bytes can be freed."""

    options: Options
    bulk: dict[str, Any]
    accept: str = media.JSON
    # The memory that the parsed body takes.
    reading: Scope = field(default_factory=Scope)
    # A `source` that is to be read in batches, and where those run.
    batches_from: tuple[Source, Runner] | None = None

    def has(self, name: str) -> bool:
        """Whether a table or list was sent, and has not been read yet."""
        return name in self.bulk

    def table(self, name: str) -> RawTable:
        """Read a table that was sent."""
        with self.reading.collecting():
            return json_input.read_table(self.bulk.pop(name), name, getattr(self.options, "orient", None))

    def cells(self, name: str) -> Cells | None:
        """Read a list, if it was sent."""
        if not self.has(name):
            return None
        with self.reading.collecting():
            return json_input.read_list(self.bulk.pop(name), name)

    def numbers(self, name: str) -> Any:
        """Read a list of numbers, or of rows of them, as an array."""
        with self.reading.collecting():
            return json_input.read_numbers(self.bulk.pop(name), name)

    def release_body(self) -> None:
        """Give back the parsed body's memory, unless some of it is still to be read or repeated."""
        if not self.bulk and not self.options.includes("table"):
            self.reading.release()
