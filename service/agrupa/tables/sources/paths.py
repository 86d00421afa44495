"""Callers' paths, held inside the roots that the operator chose."""

import os
import re
from pathlib import Path
from typing import Any

import fsspec

from agrupa import context
from agrupa.errors import OptionError, quoted

_WAY_OUT = re.compile(r"^[/~]|(^|/)\.\.(/|$)|[:\\\x00]")


def _leaves_root(path: str, option: str) -> OptionError:
    return OptionError(
        f"`{option}` must stay inside its root folder, and {quoted(path)} does not. Give a relative path, with no "
        "'..', URL or link that leads out.",
        code="path_outside_root",
        option=option,
    )


def _check(path: str, option: str, root: str | Path | None, setting: str) -> None:
    if root is None:
        raise OptionError(
            f"`{option}` is off here. The operator turns it on with {setting}.",
            code="not_enabled",
            option=option,
        )
    if _WAY_OUT.search(path):
        raise _leaves_root(path, option)


def _check_links(path: str, root: str, given: str, option: str) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root)):
        raise _leaves_root(given, option)


def _natural(name: str) -> list[Any]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def matching_files(pattern: str) -> tuple[Any, dict[str, str]]:
    """The file system, and each file's full path by its name under the root. part-2 comes before part-10."""
    location = context.current().settings.data_root
    _check(pattern, "source", location, "AGRUPA_DATA_ROOT")
    system, root = fsspec.url_to_fs(location)
    system.invalidate_cache()
    root = root.rstrip("/")
    is_local = "file" in system.protocol
    path = f"{root}/{os.path.normpath(pattern)}".removesuffix("/.")
    try:
        if is_local:
            _check_links(path, root or "/", pattern, "source")
        found = system.glob(f"{path}/**/*.parquet" if system.isdir(path) else path, detail=True)
    except (OSError, ValueError, re.error):
        found = {}
    for path in found if is_local else ():
        _check_links(path, root or "/", pattern, "source")
    files = {path[len(root) + 1 :]: path for path, entry in found.items() if entry["type"] != "directory"}
    if not files:
        raise OptionError(
            f"No file matches the `source` {quoted(pattern)}.", code="no_such_source", option="source"
        )
    return system, {name: files[name] for name in sorted(files, key=_natural)}


def taken(name: str) -> OptionError:
    """The refusal of a `destination` that exists."""
    return OptionError(
        f"The `destination` {quoted(name)} exists already. Choose another.",
        code="destination_exists",
        option="destination",
    )


def output_path(name: str) -> Path:
    """Where a `destination` goes. Raises if that is outside the output root, or taken."""
    root = context.current().settings.output_root
    _check(name, "destination", root, "AGRUPA_OUTPUT_ROOT")
    path = Path(str(root), name)
    _check_links(str(path), str(root), name, "destination")
    if os.path.lexists(path):
        raise taken(name)
    return path
