"""/analyze: a clustering for which the service makes every choice, and says why."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from agrupa.analyses.clustering import Fitted, check_metric, check_request, check_weights, cluster
from agrupa.analyses.given_distances import read_distances
from agrupa.analyses.opening import read_dataset
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.summary import summary
from agrupa.context import warn
from agrupa.errors import OptionError, listed
from agrupa.evaluate.anova import anova_tables
from agrupa.evaluate.balancing import balanced
from agrupa.evaluate.groups import Groups, all_numbers, telling_columns
from agrupa.evaluate.selection import checked_range
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Matrix
from agrupa.methods.base import Clustering, Method
from agrupa.methods.hierarchical import Hierarchical, Linkage
from agrupa.methods.kmeans import KMeans
from agrupa.methods.kmedoids import KMedoids
from agrupa.methods.predictors import Prototypes
from agrupa.methods.registry import METHODS
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measures import find_measure
from agrupa.prepare.pipeline import choose_metric, plan_for, prepare
from agrupa.prepare.scaling import warn_of_spread
from agrupa.prepare.screening import screened
from agrupa.schemas.anova import AnovaTables
from agrupa.schemas.base import Answer, Array
from agrupa.schemas.clustering import Auto, ClusterCount, ClusteringOptions, ClusteringResponse, Extra
from agrupa.schemas.table import Scale

if TYPE_CHECKING:
    MethodName = str
    MethodChoice = str
else:
    MethodName = Literal[*METHODS]
    MethodChoice = Literal["auto", MethodName]

# Up to here, a pass over all pairs takes a second or two.
SILHOUETTE_ROWS = 100_000
_ALPHA = 0.05


class AnalyzeRequest(ClusteringOptions):
    method: MethodChoice = "auto"
    """`auto` is k-means, with categories coded and weighted; or k-medoids, for a measure that k-means cannot use."""
    linkage: Linkage | None = None
    """Implies `method` hierarchical."""
    k: ClusterCount | Auto = "auto"
    """The number of clusters. `auto` chooses it, and gives 1 if the table has no groups."""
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


class Analysis(Answer):
    method: MethodName
    summary: str
    """The verdict in plain words."""
    choices: list[Choice]
    anova: AnovaTables | None
    """On the columns that were clustered, its p-values only rank them: any split of noise is significant."""
    report: str | None = None
    linkage: Linkage | None = None
    medoids: Array[int] | None = None


class AnalyzeResponse(Analysis, ClusteringResponse):
    pass


class _Choices:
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


def _choose_method(choices: _Choices, has_distances: bool) -> type[Method[Any]]:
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


def _choose_features(choices: _Choices, dataset: Dataset) -> Dataset:
    if choices.asked.k != 1:
        dataset = screened(dataset, choices.asked)
    reason = "Ids, dates and free text are not clustered."
    if aside := [
        column.name for column in dataset.columns if column.role == "describe" and column.has_values
    ]:
        reason += f" These only describe the clusters: {listed(aside)}."
    choices.note("features", ", ".join(feature.name for feature in dataset.features), reason)
    return dataset


def _choose_missing(choices: _Choices, dataset: Dataset, kind: type[Method[Any]], metric: str) -> str:
    """The plan's policy for gaps."""
    if choices.asked.missing != "auto":
        choices.settle("missing", choices.asked.missing, "")
        return choices.asked.missing
    names = listed(dataset.summary.names_with_gaps(dataset.features))
    found = f"Cells are missing in {names}." if names else "No cell is missing."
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


def _prepared(
    choices: _Choices, dataset: Dataset, kind: type[Method[Any]], own: ClusteringOptions
) -> Dataset:
    """`own` are the method's options."""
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
    choices.settle("scale", options.scale, "Every numeric column then has the same say.")
    missing = _choose_missing(choices, dataset, kind, metric)
    plan = replace(plan_for(dataset.features, options, metric), missing=missing)
    dataset = prepare(dataset, plan)
    warn_of_spread(dataset, plan)
    if balances:
        _, high = checked_range(options)
        ks = range(1, high + 1) if options.k == "auto" else range(options.k, options.k + 1)
        dataset, balance = balanced(dataset, plan, ks, options.seed)
        reason = "Of three balances, it gave the likeliest clusters. To weigh columns yourself, set `encode`."
        choices.note("columns", f"a category counts {balance:g} times a number", reason)
    return dataset


def _by_known_cells(batch: Batch, clustering: Clustering) -> Clustering:
    """With the rows that had gaps labelled as /assign will label them."""
    prototypes = clustering.predictor
    if batch.stand_ins is None or clustering.labels is None or not isinstance(prototypes, Prototypes):
        return clustering
    labels = clustering.labels.copy()
    positions, by_known = prototypes.by_known_cells(batch)
    labels[positions] = by_known.labels
    numbers = number_by_appearance(labels, prototypes.k)
    predictor = replace(prototypes, labels=numbers[prototypes.labels])
    return replace(clustering, labels=labels, predictor=predictor, sizes=None)


def _anova(groups: Groups | None) -> AnovaTables | None:
    """On every column that can be tested, in original units."""
    if groups is None or not 1 < groups.k < groups.dataset.count or not groups.sizes.all():
        return None
    columns = telling_columns(groups.dataset.columns)

    def numbers(batch: Batch) -> Matrix:
        return all_numbers(batch.table)

    return anova_tables(groups, columns, numbers, numbers, _ALPHA) if columns else None


def analyze(request: Request[AnalyzeRequest]) -> Result:
    """Choose the method, the preparation and k, cluster, and describe the clusters."""
    asked = request.options
    choices = _Choices(asked)
    has_distances = request.has("distances")
    kind = _choose_method(choices, has_distances)
    handed_on = [name for name in ("k", "k_range", "seed", "linkage") if name in kind.request.model_fields]
    own = kind.request(**{name: getattr(asked, name) for name in handed_on})
    check_request(kind, own, has_distances)
    check_weights(kind, request)
    dataset = (
        read_distances(request) if has_distances else _prepared(choices, read_dataset(request), kind, own)
    )
    method = kind(own, dataset.metric)
    clustering, selection = cluster(dataset, method)
    fitted = Fitted.of(dataset, method, _by_known_cells(dataset.in_memory(asked.seed), clustering), selection)
    choices.settle("k", clustering.k, selection.reason if selection else "The method found it.")

    options = asked.model_copy(update={"include": [*asked.include, "stability", "profiles"]})
    if options.quality is None and dataset.count <= SILHOUETTE_ROWS:
        options.quality = [] if clustering.k == 1 else ["silhouette"]
    shared = fitted.answer(options, only_observed=True).updated(selection=selection)
    analysis = Analysis(
        method=kind.name,
        summary=summary(shared),
        choices=choices.made,
        anova=_anova(fitted.groups),
        linkage=getattr(clustering.figures, "linkage", None),
        medoids=getattr(clustering.figures, "medoids", None),
    )
    return fitted.result(request, AnalyzeResponse.joined(shared, analysis.sparse()))
