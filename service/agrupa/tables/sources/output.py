"""Writing labels as Parquet: completely or not at all, and never over a file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from agrupa.errors import OptionError
from agrupa.tables.sources.paths import output_path, taken


@contextmanager
def _unnamed(folder: Path) -> Iterator[tuple[Any, str]]:
    """A file, and a path to link it by. Where it can have no name, even a killed worker leaves nothing."""
    try:
        descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".partial-") as named:
            os.chmod(named.name, 0o644)
            yield named, named.name
    else:
        with open(descriptor, "wb") as file:
            yield file, f"/proc/self/fd/{descriptor}"


def write_parquet(name: str, batches: Iterator[Any]) -> None:
    """Write Arrow batches to a new file under the output root."""
    path = output_path(name)
    first = next(batches)
    try:
        with _unnamed(next(folder for folder in path.parents if folder.exists())) as (file, address):
            with pq.ParquetWriter(file, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
            file.flush()
            os.fsync(file.fileno())
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unlike a rename, a link fails if the name is taken. Only with a descriptor does it follow `address`.
            os.link(address, path, src_dir_fd=file.fileno())
    except FileExistsError:
        raise taken(name) from None
    except OSError as error:
        raise OptionError(
            f"The `destination` cannot be written: {error.strerror}.",
            code="not_written",
            option="destination",
        ) from None
