"""Checks on what a caller's `model` holds, which may have been damaged since it was returned."""

from typing import Any

import numpy as np

from agrupa.errors import OptionError

# Squares of prepared values, and their sums, stay finite below this.
LARGEST_PREPARED = 1e130


def require(condition: object, fault: str) -> None:
    """Refuse the model, naming its fault, unless a condition holds."""
    if not condition:
        raise OptionError(
            f"The `model` is damaged: {fault}. Send it as it was returned.",
            code="invalid_model",
            option="model",
        )


def stored_array(values: Any, name: str) -> Any:
    """A field's list, or list of lists, as an array with NaN for null. None stays None."""
    if values is None:
        return None
    lengths = {len(row) if isinstance(row, list) else None for row in values}
    require(len(lengths) == 1, f"`{name}` is ragged")
    array = np.array(values, float)
    require(array.size and not (np.abs(array) > LARGEST_PREPARED).any(), f"`{name}` is empty or out of range")
    return array
