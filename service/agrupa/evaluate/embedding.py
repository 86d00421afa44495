"""A study's rows as plain coordinates, whatever its measure, for figures that need means."""

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.study import Study
from agrupa.evaluate.references import Material
from agrupa.kernels.distances.coordinates import LANDMARKS, principal_coordinates
from agrupa.kernels.distances.formulas import HALF_SQUARES
from agrupa.kernels.distances.space import subspace
from agrupa.kernels.jit import Indices, Vector
from agrupa.prepare.coding import code, coded_widths
from agrupa.prepare.donors import filled_from_donors
from agrupa.prepare.screening import acts_as_category

_MOST_AXES = 30
_MOST_STEPS = 30


def _is_stepped(values: Vector) -> bool:
    return bool(np.ptp(values) <= _MOST_STEPS and (values == np.rint(values)).all())


def material_of(study: Study, rows: Indices) -> Material:
    recipe = study.recipe
    if recipe is None:
        costs.copies(4, len(rows) + LANDMARKS, min(len(rows), LANDMARKS))
        return Material(principal_coordinates(subspace(study.space, rows), _MOST_AXES)[0])
    encode = recipe.encode or ("onehot" if study.metric == "gower" else None)
    widths = coded_widths(recipe.features, encode)
    costs.copies(8, len(rows), sum(widths))
    table = filled_from_donors(study.table.take(rows))
    if recipe.measure.is_numeric:
        points = study.rows.take(rows, axis=0)
        if recipe.measure.kind == HALF_SQUARES or (
            recipe.transform is not None and recipe.transform.ndim == 2
        ):
            return Material(points, on_sphere=recipe.measure.kind == HALF_SQUARES)
    else:
        weights = np.repeat([feature.weight for feature in recipe.features], widths)
        points = np.nan_to_num(code(table, recipe.features, encode)) * np.sqrt(weights)
    places = list(zip(table.features, np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1]), strict=True))
    return Material(
        points - points[0],
        [columns for feature, columns in places if len(columns) and acts_as_category(feature)],
        [
            int(columns[0])
            for feature, columns in places
            if feature.type == "numeric" and _is_stepped(feature.values)
        ],
    )
