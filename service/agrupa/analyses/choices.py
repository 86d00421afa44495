"""The options of /analyze, and the choices that it makes before clustering."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from agrupa.analyses.clustering import check_metric, gap_policy
from agrupa.context import warn
from agrupa.errors import OptionError, listed
from agrupa.evaluate.balancing import balanced
from agrupa.evaluate.selection import checked_range
from agrupa.methods.base import Method
from agrupa.methods.hierarchical import Hierarchical, Linkage
from agrupa.methods.kmeans import KMeans
from agrupa.methods.kmedoids import KMedoids
from agrupa.methods.registry import METHODS
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measures import find_measure
from agrupa.prepare.pipeline import choose_metric, plan_for, prepare
from agrupa.prepare.scaling import warn_of_spread
from agrupa.prepare.screening import screened
from agrupa.prepare.steps import Plan
from agrupa.prepare.transforms import Transforming
from agrupa.schemas.base import Answer
from agrupa.schemas.clustering import Auto, ClusterCount, ClusteringOptions, Extra
from agrupa.schemas.table import Scale, Transform

if TYPE_CHECKING:
    MethodName = str
    MethodChoice = str
else:
    MethodName = Literal[*METHODS]
    MethodChoice = Literal["auto", MethodName]


class AnalyzeRequest(ClusteringOptions):
    method: MethodChoice = "auto"
    """`auto` is k-means, with categories coded and weighted; or k-medoids, for a measure that k-means cannot use."""
    linkage: Linkage | None = None
    """Implies `method` hierarchical."""
    k: ClusterCount | Auto = "auto"
    """The number of clusters. `auto` chooses it, and gives 1 if the table has no groups."""
    transform: Transform = "auto"
    """`auto` gives a power transform to each column that is skewed enough. Left at that, it does not apply with
    `scale` none, and is undone if groups show only without it."""
    scale: Scale = "zscore"
    missing: Literal["auto", "error", "drop", "mean"] = "auto"  # type: ignore[assignment]
    """`auto` keeps rows with gaps: k-means labels them by the cells that they have."""
    include: list[Literal[Extra, "report"]] = []
    """`report` adds the page that `Accept: text/html` would return. `table`, with a CSV or Arrow response,
    returns the table as it was sent with the result's columns added."""


class Choice(Answer):
    option: str
    """The option that overrides this choice."""
    value: str
    reason: str


class Choices:
    """What has been settled so far, and why."""

    def __init__(self, asked: AnalyzeRequest) -> None:
        self.asked = asked
        self.made: list[Choice] = []

    def note(self, option: str, value: str, reason: str) -> None:
        """Record a choice that no option gives in that form."""
        self.made.append(Choice(option=option, value=value, reason=reason))

    def settle(self, option: str, value: Any, reason: str) -> None:
        """Record an option's value, and the reason unless the caller gave that value."""
        was_given = option in self.asked.model_fields_set and getattr(self.asked, option) == value
        self.note(option, str(value), "As requested." if was_given else reason)


def choose_method(choices: Choices, has_distances: bool) -> type[Method[Any]]:
    """The method that was asked for, or else the one that suits the measure."""
    asked = choices.asked
    kind: type[Method[Any]]
    if asked.linkage and asked.method not in ("auto", Hierarchical.name):
        raise OptionError("`linkage` belongs to `method` hierarchical.", option="linkage")
    if asked.linkage:
        kind = Hierarchical
        reason = "A linkage was given."
    elif asked.method != "auto":
        kind = METHODS[asked.method]
        reason = "As requested."
    elif not has_distances and (
        asked.metric in ("auto", "cosine") or find_measure(asked.metric, asked.p or 2).is_euclidean
    ):
        kind = KMeans
        reason = "It suits numbers and, with categories coded and weighted, mixed tables."
    else:
        kind = KMedoids
        reason = "It works with any distances."
    choices.settle("method", kind.name, reason)
    return kind


def _choose_features(choices: Choices, dataset: Dataset) -> Dataset:
    if choices.asked.k != 1:
        dataset = screened(dataset, choices.asked)
    reason = "Ids, dates and free text are not clustered."
    if aside := [
        column.name for column in dataset.columns if column.role == "describe" and column.has_values
    ]:
        reason += f" These only describe the clusters: {listed(aside)}."
    choices.note("features", ", ".join(feature.name for feature in dataset.features), reason)
    return dataset


def _choose_missing(choices: Choices, dataset: Dataset, kind: type[Method[Any]], metric: str) -> str:
    """The plan's policy for gaps."""
    if choices.asked.missing != "auto":
        choices.settle("missing", choices.asked.missing, "")
        return choices.asked.missing
    names = listed(dataset.summary.names_with_gaps(dataset.features))
    found = f"Cells are missing in {names}." if names else "No cell is missing."
    if kind.integrates_gaps:
        choices.settle("missing", "auto", f"{found} Each row counts by the cells that it has.")
        return gap_policy(metric)
    if metric == "haversine":
        choices.settle("missing", "drop", f"{found} A row with no place is left out.")
        return "drop"
    if metric == "gower":
        choices.settle("missing", "auto", f"{found} Gower's distance skips gaps pair by pair.")
        return "skip"
    if metric != "euclidean" or kind is not KMeans:
        choices.settle("missing", "mean", f"{found} A gap takes the column's mean, or its commonest level.")
        return "mean"
    if names:
        found += " A gap takes the value of the most similar row, and its row is labelled by the cells that it has."
        warn("cells_filled", found)
    choices.settle("missing", "auto", found)
    return "nearest"


def _note_preparation(choices: Choices, dataset: Dataset, plan: Plan) -> None:
    if plan.metric == "haversine":
        choices.settle("scale", plan.scale, "Degrees are taken as they are.")
        return
    if transforming := dataset.preprocessor.find(Transforming):
        names = listed(list(transforming.by_name()))
        choices.settle("transform", plan.transform, f"Long tails would decide the distances in {names}.")
    choices.settle("scale", plan.scale, "Every numeric column then has the same say.")


def prepared(choices: Choices, dataset: Dataset, kind: type[Method[Any]], own: ClusteringOptions) -> Dataset:
    """The dataset ready for the method, whose options are `own`."""
    options = choices.asked
    dataset = _choose_features(choices, dataset)
    needs_coding = kind.needs_euclidean(own) and any(feature.is_categorical for feature in dataset.features)
    balances = needs_coding and options.encode is None and options.metric == "auto"
    if needs_coding:
        options = options.model_copy(update={"encode": options.encode or "onehot"})
        choices.settle("encode", options.encode, "Each level becomes a 0/1 column.")
    metric = choose_metric(dataset.features, options, kind.needs_euclidean(own))
    choices.settle(
        "metric",
        metric,
        "It compares mixed columns." if metric == "gower" else "All coded columns are numbers.",
    )
    check_metric(kind, own, metric, options.p)
    missing = _choose_missing(choices, dataset, kind, metric)
    plan = replace(plan_for(dataset.features, options, metric), missing=missing)
    if options.scale == "none" and "transform" not in options.model_fields_set:
        # The caller wants the columns' own units, and a power transform has none.
        plan = replace(plan, transform="none")
    dataset = prepare(dataset, plan)
    warn_of_spread(dataset, plan)
    _note_preparation(choices, dataset, plan)
    if balances:
        _, high = checked_range(options)
        ks = range(1, high + 1) if options.k == "auto" else range(options.k, options.k + 1)
        dataset, balance = balanced(dataset, plan, ks, options.seed)
        reason = "Of three balances, it gave the likeliest clusters. To weigh columns yourself, set `encode`."
        choices.note("columns", f"a category counts {balance:g} times a number", reason)
    return dataset
