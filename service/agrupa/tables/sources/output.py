"""Writing labels as Parquet: completely or not at all, and never over a file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow.parquet as pq

from agrupa import context
from agrupa.errors import OptionError
from agrupa.tables.sources.paths import output_path, taken


def _unnamed_file(folder: Path) -> IO[bytes]:
    """A file with no name, so that even a killed worker leaves nothing. Not every file system has those."""
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    except (AttributeError, OSError):
        return tempfile.TemporaryFile(dir=context.current().settings.cache_dir)


def _copy(file: IO[bytes], path: Path) -> None:
    """Create `path` and write it from start to end, which is all that a bucket mount can do."""
    file.seek(0)
    target = path.open("xb")
    try:
        with target:
            shutil.copyfileobj(file, target)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _publish(file: IO[bytes], path: Path) -> None:
    """Give a finished file its name. Unlike a rename, both ways fail if that is taken."""
    file.flush()
    os.fsync(file.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Only with a descriptor does `link` follow the address.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
    except OSError:
        _copy(file, path)


def write_parquet(name: str, batches: Iterator[Any]) -> None:
    """Write Arrow batches to a new file under the output root."""
    path = output_path(name)
    first = next(batches)
    try:
        with _unnamed_file(next(folder for folder in path.parents if folder.exists())) as file:
            with pq.ParquetWriter(file, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
            _publish(file, path)
    except FileExistsError:
        raise taken(name) from None
    except OSError as error:
        raise OptionError(
            f"The `destination` cannot be written: {error.strerror}.",
            code="not_written",
            option="destination",
        ) from None
