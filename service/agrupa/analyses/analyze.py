"""/analyze: a clustering for which the service makes every choice, and says why."""

from agrupa.analyses.automatic import has_a_free_hand, segment_freely
from agrupa.analyses.choices import AnalyzeRequest, Choice, Choices, MethodName
from agrupa.analyses.clustering import check_request, check_weights
from agrupa.analyses.directed import choose_method, own_options, segment_as_directed
from agrupa.analyses.fitted import Fitted, has_distances
from agrupa.analyses.given_distances import read_distances, read_measurements
from agrupa.analyses.inherited import inherit
from agrupa.analyses.predecessor import open_previous
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.segments import Segments
from agrupa.analyses.stored_model import OpenModel
from agrupa.analyses.summary import summary, tempered
from agrupa.context import collect_warnings, hold, pass_on, warn
from agrupa.evaluate.anova import Numbers, anova_tables
from agrupa.evaluate.groups import Groups, all_numbers, telling_columns
from agrupa.evaluate.widths import EXACT_ROWS, estimated_silhouette
from agrupa.kernels.jit import Matrix
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.noticing import noticed
from agrupa.prepare.screening import screened
from agrupa.schemas import media
from agrupa.schemas.anova import AnovaTables
from agrupa.schemas.base import Answer, Array
from agrupa.schemas.clustering import ClusteringResponse
from agrupa.schemas.measure import Linkage

# Above this, a width for each row would only swell the response.
SILHOUETTE_ROWS = 100_000
_ALPHA = 0.05
# Its time grows with the cube of the columns, and it is undefined once they outnumber the rows.
_MOST_MANOVA_COLUMNS = 1_000


class Analysis(Answer):
    method: MethodName
    summary: str
    """The verdict in plain words."""
    choices: list[Choice]
    outliers: Array[int]
    """The rows that fit no cluster well. Each still has the label of the nearest."""
    anova: AnovaTables | None
    """On the columns that were clustered, its p-values only rank them: any split of noise is significant."""
    report: str | None = None
    linkage: Linkage | None = None
    medoids: Array[int] | None = None


class AnalyzeResponse(Analysis, ClusteringResponse):
    pass


def _anova(groups: Groups | None) -> AnovaTables | None:
    """On every column that can be tested, in original units."""
    if groups is None or not 1 < groups.k < groups.dataset.count or not groups.sizes.all():
        return None
    batch, labels = groups.in_memory()
    # Only the cells that were sent are tested.
    groups = Groups(InMemory(Batch.of(batch.observed)), lambda _: labels, groups.names, groups.sizes)
    columns = telling_columns(groups.dataset.columns)
    if not columns:
        return None

    def numbers(batch: Batch) -> Matrix:
        return all_numbers(batch.table)

    is_narrow = len(columns) <= _MOST_MANOVA_COLUMNS
    return anova_tables(groups, columns, Numbers(numbers, numbers), _ALPHA, with_manova=is_narrow)


def _with_noticed_columns(asked: AnalyzeRequest, dataset: Dataset) -> Dataset:
    declared = asked.declared_names(dataset)
    are_named = asked.features is not None
    changed = noticed(dataset.features, declared, are_named, asked.missing_values is None, asked.metric)
    if changed:
        hold(costs.copies(2, dataset.count, len(dataset.columns)))
        dataset = dataset.with_columns(lambda column: changed.get(column.name, column))
    return dataset if are_named or asked.k == 1 else screened(dataset, asked)


def _segments(request: Request[AnalyzeRequest], choices: Choices, previous: OpenModel | None) -> Segments:
    asked = request.options
    is_precomputed = request.has("distances")
    kind, reason = choose_method(asked, is_precomputed)
    own = own_options(asked, kind)
    check_request(kind, own, is_precomputed)
    check_weights(kind, request)
    if is_precomputed:
        dataset = read_distances(request)
    else:
        with collect_warnings() as warnings:
            dataset = read_measurements(request)
        dataset = _with_noticed_columns(asked, dataset)
        # A column that counts the rows needs no warning once it has been set aside.
        pass_on(
            [own for own in warnings if own.code != "possible_id" or dataset.columns[0].role == "feature"]
        )
    asked.check_min_size(dataset.count)
    if not is_precomputed and not previous and has_a_free_hand(asked, dataset):
        with collect_warnings() as warnings:
            segments = segment_freely(choices, dataset)
        if segments:
            pass_on(warnings)
            return segments
    choices.settle("method", kind.name, reason)
    return segment_as_directed(choices, dataset, kind, own, previous)


def _warn_of_small_clusters(asked: AnalyzeRequest, groups: Groups | None) -> None:
    if groups and groups.sizes.min() < asked.least_size(groups.dataset.count):
        warn(
            "below_min_size",
            f"The smallest cluster has {groups.sizes.min():,} rows, which is below `min_size`. Lower `k`.",
        )


def _shared_fields(asked: AnalyzeRequest, fitted: Fitted, has_report: bool) -> ClusteringResponse:
    """With stability and profiles and, unless `quality` says otherwise, the silhouette."""
    batch = fitted.dataset.in_memory(asked.seed)
    groups = fitted.groups
    include = [*asked.include, "stability", "profiles"]
    if has_report and groups and groups.k > 1 and not batch.metric.is_precomputed:
        include.append("rules")
    options = asked.model_copy(update={"include": include})
    estimate = None
    if options.quality is None and len(batch) <= SILHOUETTE_ROWS:
        options.quality = []
        if groups and groups.k > 1 and has_distances(batch, "`silhouette`"):
            if len(batch) > EXACT_ROWS and groups.sizes.all():
                estimate = estimated_silhouette(groups, asked.seed)
            else:
                options.quality = ["silhouette"]
    shared = fitted.answer(options, only_observed=True).without("noise")
    return shared.updated(silhouette=estimate) if estimate else shared


def analyze(request: Request[AnalyzeRequest]) -> Result:
    """Choose the preparation, the method and k, cluster, and describe the clusters."""
    given = set(request.options.model_fields_set)
    if previous := open_previous(request):
        inherit(request, previous, choose_method(request.options, has_distances=False)[0])
    asked = request.options
    choices = Choices(asked, inherited=asked.model_fields_set - given)
    fitted, outliers = _segments(request, choices, previous)
    fitted = fitted.named(asked.names)
    clustering = fitted.clustering
    selection = fitted.selection
    batch = fitted.dataset.in_memory(asked.seed)
    choices.settle("k", clustering.k, selection.reason if selection else "The method found it.")
    _warn_of_small_clusters(asked, fitted.groups)

    shared = _shared_fields(asked, fitted, request.accept == media.HTML or asked.includes("report"))
    if selection:
        selection = selection.updated(structure=tempered(selection.structure, shared))
    shared = shared.updated(selection=selection)
    linkage = getattr(fitted.method, "linkage", None)
    follows_shapes = linkage in ("genie", "single") or fitted.method.finds_noise
    medoids = clustering.medoids if hasattr(clustering.figures, "medoids") else None
    analysis = Analysis(
        method=fitted.method.name,
        summary=summary(shared, asked, follows_shapes),
        choices=choices.made,
        outliers=batch.rows.number(outliers),
        anova=_anova(fitted.groups),
        linkage=linkage,
        medoids=None if medoids is None else batch.rows.number(medoids),
    )
    return fitted.result(request, AnalyzeResponse.joined(shared, analysis.sparse()))
