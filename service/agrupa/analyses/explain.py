"""One pair's similarity, taken apart."""

from typing import Any

import numpy as np

from agrupa.analyses.study import Study
from agrupa.errors import OptionError


def explanation(study: Study, other: Study, first: int, second: int) -> dict[str, Any]:
    if study.recipe is None or study.recipe.measure.is_numeric:
        raise OptionError("`explain` is for gower and the binary measures.", option="explain")
    x, y = (
        study.rows[study.positions([first], "explain")[0]],
        other.rows[other.positions([second], "explain")[0]],
    )
    if study.metric != "gower":
        cells = {"a": x * y, "b": x * (1 - y), "c": (1 - x) * y, "d": (1 - x) * (1 - y)}
        counts = {name: float(cell @ study.recipe.weights) for name, cell in cells.items()}
        return {
            "contingency": {name: int(n) if n.is_integer() and n < 2**53 else n for name, n in counts.items()}
        }
    partials = []
    for feature, a, b in zip(study.recipe.features, x, y, strict=True):
        skipped = np.isnan(a + b) or (feature.type == "asymmetric" and a + b == 0)
        similarity, weight = (None, 0.0) if skipped else (1 - min(abs(a - b), 1.0), feature.weight)
        partials.append({"column": feature.name, "similarity": similarity, "weight": weight})
    return {"partials": partials}
