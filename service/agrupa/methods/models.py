"""Between a fitted recipe with its prototypes, and the `model` that users store."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from agrupa.analyses.study import Study
from agrupa.errors import OptionError
from agrupa.kernels.distances.neighbors import nearest_target
from agrupa.kernels.distances.space import toward
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.prepare.coding import Feature
from agrupa.prepare.recipe import Recipe
from agrupa.schemas.model import Model


@dataclass(frozen=True)
class Prototypes:
    """Embedded rows, in the order in which they win ties, and the cluster of each."""

    method: str
    rows: Matrix
    labels: Indices


def model_json(
    recipe: Recipe, prototypes: Prototypes, table_columns: list[str], missing: str
) -> dict[str, Any]:
    fills = recipe.fills or {}
    return {
        "version": 1,
        "method": prototypes.method,
        "columns": [feature._asdict() | {"fill": fills.get(feature.name)} for feature in recipe.features],
        "table_columns": table_columns,
        "missing": missing,
        "metric": recipe.metric,
        "p": recipe.p,
        "encode": recipe.encode,
        "origin": recipe.origin,
        "transform": recipe.transform,
        "prototypes": prototypes.rows,
        "labels": prototypes.labels,
    }


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise OptionError(
            f"The `model` is damaged: {fault}. Send it as it was returned.",
            code="invalid_model",
            option="model",
        )


def _array(values: Any, name: str) -> Any:
    if values is None:
        return None
    _require(
        values and len({len(row) if isinstance(row, list) else -1 for row in values}) == 1,
        f"`{name}` is ragged",
    )
    array = np.array(values, float)
    _require(array.size and not (np.abs(array) > 1e130).any(), f"`{name}` is empty or out of range")
    return array


def open_model(model: Model) -> tuple[Recipe, Prototypes]:
    features = [Feature(**column.model_dump(exclude={"fill"})) for column in model.columns]
    fills = {column.name: np.nan if column.fill is None else column.fill for column in model.columns}
    origin, transform = _array(model.origin, "origin"), _array(model.transform, "transform")
    recipe = Recipe(features, model.metric, model.encode, model.p, fills, origin, transform)
    rows, width, measure = _array(model.prototypes, "prototypes"), len(recipe.weights), recipe.measure
    has_categories = any(feature.type != "numeric" for feature in features)
    _require(
        (model.encode is None) == (model.metric == "gower" or not has_categories), "`encode` does not fit"
    )
    _require(recipe.weights.any(), "no column has a weight")
    _require(origin is None or (origin.shape == (width,) and measure.shift_free), "`origin` does not fit")
    _require(
        transform is None or (len(transform) == width and measure.is_numeric), "`transform` does not fit"
    )
    _require(
        rows.shape[1] == (width if transform is None else transform.shape[-1]), "`prototypes` do not fit"
    )
    _require(model.metric == "gower" or not np.isnan(rows).any(), "`prototypes` have gaps")
    _require(sorted(model.labels) == list(range(len(rows))), "`labels` do not number the prototypes")
    return recipe, Prototypes(model.method, rows, np.array(model.labels))


def nearest_prototype(study: Study, prototypes: Prototypes) -> tuple[Indices, Vector]:
    recipe = study.fitted
    space = toward(recipe.space(study.rows), recipe.kernel_rows(prototypes.rows)[0])
    found, distances = nearest_target(space)
    if not np.isfinite(distances).all():
        recipe.refuse_undefined_pairs(space, study.table, "prototype")
    return prototypes.labels[found], distances
