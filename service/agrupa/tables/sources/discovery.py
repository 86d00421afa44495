"""The files that a `source` names: one file, those in a folder, or those that match a pattern."""

import glob
import os
import re
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow.fs import FileInfo, FileType, FSSpecHandler, PyFileSystem

from agrupa.errors import OptionError, quoted
from agrupa.tables.sources.paths import DataRoot

# Spark and Hadoop keep unfinished work, markers and checksums under such names, and macOS its resource forks.
_HIDDEN = (".", "_")
_SUFFIXES = (".parquet", ".parq", ".pq")
_MAGIC = b"PAR1"


class Found(NamedTuple):
    """`names` are under the root, in natural order. `base` is the folder that the `source` spells out in full."""

    root: DataRoot
    base: PurePosixPath
    names: list[str]


class _LinksAsFiles(FSSpecHandler):  # type: ignore[misc]
    """Lists links, which Arrow would drop, and unlike Arrow's own file system walks into none."""

    def get_file_info_selector(self, selector: Any) -> list[Any]:
        entries = super().get_file_info_selector(selector)
        return [FileInfo(entry.path, FileType.File) for entry in entries if entry.type != FileType.Directory]


def _is_parquet(root: DataRoot, name: str) -> bool:
    """Hive and Trino give their files no suffix."""
    suffix = PurePosixPath(name).suffix
    if suffix:
        return suffix in _SUFFIXES
    if not root.system.isfile(f"{root.path}/{name}"):
        return False
    return bool(root.system.cat_file(root.full_path(name), 0, len(_MAGIC)) == _MAGIC)


def _in_folder(root: DataRoot, folder: str) -> list[str]:
    # It imports pandas, where that is installed.
    import pyarrow.dataset

    dataset = pyarrow.dataset.dataset(
        root.full_path(folder),
        # Given a schema, it opens no file.
        schema=pa.schema([]),
        filesystem=PyFileSystem(_LinksAsFiles(root.system)),
        ignore_prefixes=list(_HIDDEN),
    )
    return [name for name in map(root.name_of, dataset.files) if _is_parquet(root, name)]


def _is_hidden(part: str, pattern: PurePosixPath) -> bool:
    """As in a shell, unless the pattern spells the start out; and as in Spark, unless it is a `key=value`."""
    if not part.startswith(_HIDDEN) or (part.startswith("_") and "=" in part):
        return False
    return not any(own.startswith(_HIDDEN) and fnmatchcase(part, own) for own in pattern.parts)


def _matching(root: DataRoot, base: PurePosixPath, pattern: PurePosixPath) -> list[str]:
    start = glob.escape(root.full_path(str(base)))
    names = []
    for path, entry in root.system.glob(f"{start}/{pattern}", detail=True).items():
        name = PurePosixPath(root.name_of(path))
        if any(_is_hidden(part, pattern) for part in name.relative_to(base).parts):
            continue
        if entry["type"] != "directory":
            names.append(str(name))
        # Spark writes a table as a folder with a file's name, and a partition as one named key=value.
        elif name.suffix in _SUFFIXES or "=" in name.name:
            names += _in_folder(root, str(name))
    return names


def _search(root: DataRoot) -> tuple[PurePosixPath, list[str]]:
    """The base and the files. As far as a path exists as it was typed, it is no pattern."""
    given = PurePosixPath(os.path.normpath(root.source))
    if root.system.isdir(root.full_path(str(given))):
        return given, _in_folder(root, str(given))
    if root.system.exists(root.full_path(str(given))):
        return given.parent, [str(given)]
    folders = takewhile(lambda folder: root.system.isdir(root.full_path(str(folder))), given.parents[::-1])
    base = max(folders, key=lambda folder: len(folder.parts), default=PurePosixPath())
    return base, _matching(root, base, given.relative_to(base))


def _table_format(system: Any, folder: str) -> str | None:
    """The format of the table that a folder is, going by its log."""
    if system.isdir(f"{folder}/_delta_log"):
        return "Delta"
    if system.isdir(f"{folder}/.hoodie"):
        return "Hudi"
    notes = system.ls(f"{folder}/metadata", detail=False) if system.isdir(f"{folder}/metadata") else []
    return "Iceberg" if any(".metadata.json" in path for path in notes) else None


def _refuse_logged_tables(root: DataRoot, names: list[str]) -> None:
    """Such a table's folder also holds the rows that were deleted or replaced. Only its log tells which."""
    for folder in sorted({folder for name in names for folder in PurePosixPath(name).parents}):
        if table_format := _table_format(root.system, root.full_path(str(folder))):
            raise OptionError(
                f"The `source` has files of the {table_format} table {quoted(folder)}, whose folder keeps "
                "replaced and deleted rows too. Write its current rows to plain Parquet, and name that.",
                code="not_plain_parquet",
                option="source",
            )


def _natural(name: str) -> list[Any]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def find_files(source: str) -> Found:
    """The files of a `source`, of which there is one at least. part-2 comes before part-10."""
    root = DataRoot.open(source)
    try:
        base, names = _search(root)
        _refuse_logged_tables(root, names)
    except (OSError, ValueError, re.error):
        names = []
    if not names:
        raise OptionError(
            f"No Parquet file matches the `source` {quoted(source)}. Names that start with '.' or '_' are passed "
            "over, unless it spells them out.",
            code="no_such_source",
            option="source",
        )
    return Found(root, base, sorted(set(names), key=_natural))
