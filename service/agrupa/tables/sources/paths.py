"""Callers' paths, held inside the roots that the operator chose."""

import os
import re
from dataclasses import dataclass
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


@dataclass(frozen=True)
class DataRoot:
    """The folder at `path` in an fsspec file system, opened for the caller's `source`."""

    system: Any
    path: str
    source: str

    @classmethod
    def open(cls, source: str) -> "DataRoot":
        """Raises if there is no root, or if `source` is spelled so as to leave it."""
        location = context.current().settings.data_root
        _check(source, "source", location, "AGRUPA_DATA_ROOT")
        system, path = fsspec.url_to_fs(location)
        system.invalidate_cache()
        return cls(system, path.rstrip("/"), source)

    def full_path(self, name: str) -> str:
        """Where a name under the root is. Raises if a link leads from there out of the root."""
        path = f"{self.path}/{name}".removesuffix("/.")
        if "file" in self.system.protocol:
            _check_links(path, self.path or "/", self.source, "source")
        return path

    def name_of(self, path: str) -> str:
        """The name under the root of a path that the file system listed."""
        return path[len(self.path) + 1 :]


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
