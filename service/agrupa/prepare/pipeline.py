"""The steps in their order: settling a plan, fitting them by it, and loading them from a model."""

from agrupa.errors import OptionError, TableError, listed
from agrupa.kernels.jit import Matrix
from agrupa.prepare.coding import Coding
from agrupa.prepare.components import Components
from agrupa.prepare.dataset import Dataset, Summary
from agrupa.prepare.measures import find_measure
from agrupa.prepare.measuring import Measuring
from agrupa.prepare.missing import DonorFill, Fill, MissingRows, account_for_rows
from agrupa.prepare.scaling import Scaling
from agrupa.prepare.steps import Plan, Preprocessor, Step
from agrupa.prepare.transforms import Transforming
from agrupa.schemas.measure import MeasureOptions
from agrupa.schemas.model import Model
from agrupa.tables.rows import Rows
from agrupa.tables.table import NO_VALUES, Column

STEPS: tuple[type[Step], ...] = (
    MissingRows,
    DonorFill,
    Fill,
    Transforming,
    Scaling,
    Coding,
    Components,
    Measuring,
)


def choose_metric(features: list[Column], options: MeasureOptions, prefers_euclidean: bool = False) -> str:
    """The measure's name. `auto` is Euclidean for numbers, and for coded categories where that is preferred."""
    if options.metric == "hamming" and options.encode and any(feature.is_categorical for feature in features):
        # The indicators are to be compared, and not the table's own columns.
        return "simple_matching"
    if options.metric != "auto":
        return options.metric
    if prefers_euclidean and options.encode:
        return "euclidean"
    return "gower" if any(feature.is_categorical for feature in features) else "euclidean"


def _plan_for_places(features: list[Column], options: MeasureOptions) -> Plan:
    """Degrees are taken as they are, whatever an endpoint's defaults."""
    for option in ("scale", "transform"):
        if option in options.model_fields_set and getattr(options, option) != "none":
            raise OptionError(f"haversine takes degrees as they are. Leave out `{option}`.", option=option)
    if [feature.type for feature in features] != ["numeric"] * 2:
        raise OptionError(
            "haversine needs two numeric features, latitude then longitude, but has "
            f"{listed([feature.name for feature in features])}. Name them in `features`.",
            option="features",
        )
    if any(feature.weight != 1 for feature in features):
        raise OptionError("Under haversine, a column can have no `weight`.", option="columns")
    return Plan("haversine", options.missing)


def plan_for(features: list[Column], options: MeasureOptions, metric: str) -> Plan:
    """The plan that the options ask for under a measure, if they suit it and the features."""
    for option, owner in (("p", "minkowski"), ("weight_matrix", "weighted_euclidean")):
        if getattr(options, option) is not None and metric != owner:
            raise OptionError(f"`{option}` belongs to `metric` {owner}, not to {metric}.", option=option)
    p = options.p or 2
    if options.components and (metric == "weighted_euclidean" or not find_measure(metric, p).is_numeric):
        raise OptionError(
            f"`components` does not go with {metric}. Use a measure such as euclidean, with `encode` for any "
            "categories.",
            option="components",
        )
    if metric == "haversine":
        return _plan_for_places(features, options)
    categorical = [feature.name for feature in features if feature.is_categorical]
    encode = None
    if categorical and metric != "gower":
        if find_measure(metric, p).is_numeric and not options.encode:
            raise OptionError(
                f"{metric} needs numbers, but {listed(categorical)} holds categories. Use `metric` gower, set "
                "`encode` to onehot or dummy, or leave it out with `features`. If its codes are quantities, "
                "declare it numeric in `columns`.",
                column=categorical[0],
                option="encode",
            )
        encode = options.encode or "onehot"
    return Plan(
        metric,
        options.missing,
        options.scale,
        encode,
        p,
        options.weight_matrix,
        options.transform,
        options.components,
        scales_parts="scale" in options.model_fields_set,
    )


def prepare(dataset: Dataset, plan: Plan) -> Dataset:
    """The dataset with every step fitted to it and applied."""
    for kind in STEPS:
        if step := kind.fit(dataset, plan):
            dataset = dataset.then(step)
    return dataset


def prepare_like(dataset: Dataset, preprocessor: Preprocessor) -> Dataset:
    """New rows under the steps that were fitted to others. `account_for_new_rows` gives their warnings."""
    for step in preprocessor.steps:
        dataset = dataset.then(step)
    return dataset


def account_for_new_rows(dataset: Dataset, observed: Summary) -> None:
    """Say which rows were dropped and which gaps filled, given the summary of the cells that were sent."""
    account_for_rows(observed)
    dataset.preprocessor.step(Fill).warn_of_gaps(observed, dataset.features)


def model_features(model: Model) -> list[Column]:
    """The columns that a model was fitted on, with no cells."""
    return [
        Column(
            c.name, c.type, "feature", NO_VALUES, c.levels, c.weight, None, c.part_of, c.missing_values or ()
        )
        for c in model.columns
    ]


def load_preprocessor(model: Model) -> Preprocessor:
    """The steps that a model stores. Raises if it is damaged."""
    features = model_features(model)
    loaded = (kind.load(model, features) for kind in STEPS)
    return Preprocessor(tuple(step for step in loaded if step))


def scaled_numbers(preprocessor: Preprocessor, numbers: Matrix, rows: Rows) -> Matrix:
    """rows × numeric features, from original units to transformed and scaled ones."""
    if transforming := preprocessor.find(Transforming):
        numbers = transforming.transformed(numbers, rows)
    return preprocessor.step(Scaling).scaled(numbers)


def as_shown(preprocessor: Preprocessor, coded: Matrix) -> Matrix:
    """Coded rows about their usual centres, where a step has moved one to keep their digits."""
    if components := preprocessor.find(Components):
        return coded if components.shift is None else coded + components.shift
    if (shift := preprocessor.step(Scaling).shift) is None:
        return coded
    shown = coded.copy()
    shown[:, preprocessor.step(Coding).is_numeric] += shift
    return shown


def points_from_original_units(preprocessor: Preprocessor, rows: Matrix) -> Matrix:
    """Rows with a value for each coded column, such as the centroids in `init`, as points."""
    is_numeric = preprocessor.step(Coding).is_numeric
    coded = rows.copy()
    try:
        coded[:, is_numeric] = scaled_numbers(preprocessor, rows[:, is_numeric], Rows(len(rows)))
    except TableError as refusal:
        column = refusal.errors[0]["column"]
        raise OptionError(
            f"`init` has a value for '{column}' that has no log.", column=column, option="init"
        ) from None
    if components := preprocessor.find(Components):
        coded = components.scores(coded)
    return preprocessor.step(Measuring).points(coded, Rows(len(rows)))
