"""The commands that run or prepare the service."""

import json
import sys
import tempfile
from typing import Any

from pydantic import ValidationError

from agrupa.errors import OptionError
from agrupa.settings import Settings


def checked_settings(**flags: Any) -> Settings:
    """The settings, overridden by the flags that are not None. Raises `OptionError` if they cannot work."""
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        faults = [f"AGRUPA_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()]
        raise OptionError("\n".join(faults)) from None
    try:
        settings.cache_dir.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.cache_dir).close()
    except OSError as error:
        raise OptionError(
            f"Cannot write to {settings.cache_dir} ({error.strerror}). Set AGRUPA_CACHE_DIR to a writable folder."
        ) from None
    return settings


def serve(host: str | None, port: int | None) -> None:
    """Run the service."""
    from agrupa.server import app

    app.serve(checked_settings(host=host, port=port))


def compile_kernels() -> None:
    """Load the kernels, compiling those that are not in the cache."""
    from agrupa.operations.loading import load

    settings = checked_settings()
    load(settings, lambda: print(f"Compiling kernels into {settings.cache_dir}", file=sys.stderr))


def print_openapi() -> None:
    """Print the document that the endpoints' modules describe, which may be newer than the stored one."""
    compile_kernels()
    from agrupa.operations.openapi import document

    print(json.dumps(document(), indent=1))
