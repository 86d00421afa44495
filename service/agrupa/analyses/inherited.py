"""The options that a refit takes over from its `previous` model, unless the request gives them."""

from typing import Any

import numpy as np

from agrupa.analyses.request import Request
from agrupa.analyses.stored_model import OpenModel
from agrupa.methods.base import Method
from agrupa.prepare.measures import find_measure
from agrupa.prepare.measuring import Measuring
from agrupa.schemas.clustering import ClusteringOptions
from agrupa.schemas.model import FitOptions, Model, ModelColumn
from agrupa.schemas.table import ColumnSpec, Scale
from agrupa.tables.categories import folded

_TRANSFORMS = {"log": "log", "log1p": "log", "rank": "rank", "power": "auto"}
# A method's own options, and for each the one that rules it out when it is given.
_OWN_OPTIONS = {
    "linkage": None,
    "gini": "linkage",
    "covariance": None,
    "min_cluster_size": "eps",
    "min_samples": None,
    "eps": "min_cluster_size",
}
# A mean lies well inside the range, and near the median.
_LEAST_MEAN_IN_RANGE = 0.15


def _evident_scale(model: Model) -> Scale:
    """For a model that does not say, by where each column's mean went."""
    numeric = [column for column in model.columns if column.type == "numeric"]
    if all(column.centre == 0 and column.spread == 1 for column in numeric):
        return "none"
    means = np.array([((column.fill or 0) - column.centre) / column.spread for column in numeric])
    if np.allclose(means, 0):
        return "zscore"
    return (
        "range" if means.min() >= 0 and means.mean() > _LEAST_MEAN_IN_RANGE and means.max() <= 1 else "robust"
    )


def fit_options(model: Model) -> FitOptions:
    """Those that it was fitted with."""
    return model.options or FitOptions(scale=_evident_scale(model))


def own_options_of(model: Model, kind: type[Method[Any]], given: dict[str, Any]) -> dict[str, Any]:
    """The model's options for a method, such as its linkage, but for those that the `given` ones settle."""
    stored = fit_options(model)
    return {
        name: getattr(stored, name)
        for name, rival in _OWN_OPTIONS.items()
        if name in kind.request.model_fields
        and getattr(stored, name) is not None
        and name not in given
        and (rival is None or given.get(rival) in (None, getattr(stored, rival)))
    }


def _spec(column: ModelColumn, with_transform: bool) -> dict[str, Any]:
    """A nominal column's levels are found again, since there may be new ones."""
    fields: dict[str, Any] = {"name": column.part_of or column.name, "weight": column.weight}
    fields["type"] = "vector" if column.part_of else column.type
    if column.levels and column.type != "nominal" and (column.type == "ordinal" or len(column.levels) == 2):
        fields["levels"] = column.levels
    if column.missing_values:
        fields["missing_values"] = column.missing_values
    if with_transform and column.type == "numeric":
        fields["transform"] = _TRANSFORMS[column.transform.kind] if column.transform else "none"
    return fields


def _names_of_bare_rows(
    request: Request[ClusteringOptions], model: Model, features: list[str]
) -> list[str] | None:
    """None if the table names its own columns."""
    if not request.has("data"):
        return None
    raw = request.bulk["data"] = request.table("data")
    if raw.names is not None:
        return None
    if request.options.columns:
        return [spec.name for spec in request.options.columns]
    sent_as = {column.name: column.part_of or column.name for column in model.columns}
    order = list(dict.fromkeys(sent_as.get(name, name) for name in model.table_columns))
    return features if len(raw.columns) == len(features) else order


def _columns(request: Request[ClusteringOptions], model: Model, taken: list[str]) -> dict[str, Any]:
    """`features` and `columns`. What the request says of a column goes before what the model does."""
    options = request.options
    specs = {}
    for column in model.columns:
        spec = _spec(column, "transform" not in options.model_fields_set)
        if options.missing_values is not None and "missing_values" in spec:
            spec["missing_values"] = [*spec["missing_values"], *options.missing_values]
        specs[folded(spec["name"])] = spec
    excluded = set(map(folded, taken))
    features = options.features or [spec["name"] for key, spec in specs.items() if key not in excluded]
    wanted = set(map(folded, features))
    specs = {key: spec for key, spec in specs.items() if key in wanted}
    for given in options.columns or ():
        fields = given.model_dump(exclude_unset=True)
        inherited = specs.get(folded(given.name), {})
        is_retyped = fields.get("type", inherited.get("type")) != inherited.get("type")
        specs[folded(given.name)] = fields if is_retyped else inherited | fields
    names = _names_of_bare_rows(request, model, features)
    entries = specs.values() if names is None else [specs.get(folded(name), {"name": name}) for name in names]
    return {"features": features, "columns": [ColumnSpec.model_construct(**fields) for fields in entries]}


def _weight_matrix(opened: OpenModel) -> Any:
    """What the model's transform does beyond the columns' own weights."""
    measuring = opened.preprocessor.step(Measuring)
    roots = np.sqrt(np.where(measuring.metric.weights > 0, measuring.metric.weights, 1))
    transform = np.ones(len(roots)) if measuring.transform is None else measuring.transform
    if transform.ndim == 1:
        return np.square(transform / roots).tolist()
    return (transform @ transform.T / np.outer(roots, roots)).tolist()


def _measure(opened: OpenModel, kind: type[Method[Any]], own: ClusteringOptions) -> dict[str, Any]:
    model = opened.model
    if not kind.takes_metric(own, model.metric, find_measure(model.metric, model.p)):
        has_categories = any(column.type != "numeric" for column in model.columns)
        return {"encode": "onehot"} if has_categories and kind.needs_euclidean(own) else {}
    fields: dict[str, Any] = {"encode": model.encode}
    # Left on auto, it still suits a table that has gained a category.
    if model.metric != "euclidean" or model.encode:
        fields["metric"] = model.metric
    if model.metric == "minkowski":
        fields["p"] = model.p
    if model.metric == "weighted_euclidean":
        fields["weight_matrix"] = _weight_matrix(opened)
    if model.components:
        fields["components"] = len(model.components.shares)
    return fields


def _missing(model: Model, options: ClusteringOptions) -> str:
    if model.missing != "nearest":
        return model.missing
    default: str = type(options).model_fields["missing"].default
    return default if default == "auto" or model.metric == "gower" else "mean"


def inherit(request: Request[ClusteringOptions], opened: OpenModel, kind: type[Method[Any]]) -> None:
    """Fill in the request's options from the model, for a fit by this `kind` of method."""
    options = request.options
    model = opened.model
    stored = fit_options(model)
    given = {name: getattr(options, name) for name in options.model_fields_set}
    if given.get("metric") == "auto":
        del given["metric"]
    own = own_options_of(model, kind, given)
    fields = own | {"scale": stored.scale, "missing": _missing(model, options)}
    if "metric" not in given:
        linkage = {"linkage": given["linkage"]} if given.get("linkage") else {}
        fields |= _measure(opened, kind, kind.request.model_construct(**own | linkage))
    elif model.encode and given["metric"] != "gower":
        fields["encode"] = model.encode
    if kind.takes_weights and not request.has("weights"):
        fields["weight_column"] = stored.weight_column
    if "k" in kind.request.model_fields and not (getattr(options, "given_start", None) or "height" in given):
        fields["k"] = "auto" if options.k_range else opened.predictor.k
    declared = type(options).model_fields
    fields = {name: value for name, value in fields.items() if name in declared and name not in given}
    fields |= _columns(request, model, [name for name in (options.id_column, options.weight_column) if name])
    request.options = options.model_copy(update=fields)
    if "scale" in fields and not stored.scales_parts and any(column.part_of for column in model.columns):
        # A `scale` that is given scales the parts of a vector one by one.
        request.options.model_fields_set.discard("scale")
