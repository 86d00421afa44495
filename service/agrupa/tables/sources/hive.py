"""Hive's partitioning: folders named key=value, each of which gives a column to the files below it."""

import re
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from agrupa.errors import TableError
from agrupa.tables.sources.discovery import Found

# A month such as 01 is a number, but a postcode such as 01234 is not. 18 digits always fit 64 bits.
_INTEGER = re.compile(r"-?(0?[0-9]|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]+")


def _keys(name: str, base: PurePosixPath) -> dict[str, str | None]:
    """Arrow undoes the escapes, and reads __HIVE_DEFAULT_PARTITION__ as null."""
    folders = [part for part in PurePosixPath(name).relative_to(base).parent.parts if "=" in part[1:]]
    if not folders:
        return {}
    # They import pandas, where that is installed.
    from pyarrow.dataset import HivePartitioning, get_partition_keys

    keys: dict[str, str | None] = {}
    for folder in folders:
        key = unquote(folder.partition("=")[0])
        try:
            keys |= get_partition_keys(HivePartitioning(pa.schema({key: pa.string()})).parse(f"{folder}/"))
        except pa.ArrowInvalid:
            raise TableError(
                f"A folder of the file '{name}' is not named in UTF-8.", option="source"
            ) from None
    return keys


def _value_type(values: list[str]) -> Any:
    if all(map(_INTEGER.fullmatch, values)):
        return pa.int64()
    return pa.float64() if all(map(_DECIMAL.fullmatch, values)) else pa.string()


def partition_values(found: Found) -> list[dict[str, Any]]:
    """For each file, the Arrow scalar of each key in its path. As in Spark, only folders below the base count."""
    by_file = [_keys(name, found.base) for name in found.names]
    types = {
        key: _value_type([value for keys in by_file if (value := keys.get(key)) is not None])
        for key in set().union(*by_file)
    }
    return [
        {key: pa.scalar(value, pa.string()).cast(types[key]) for key, value in keys.items()}
        for keys in by_file
    ]
