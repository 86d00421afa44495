"""/analyze with a free hand: the groups are found first, and the preparation and method are chosen to fit them."""

from dataclasses import replace

import numpy as np

from agrupa.analyses.choices import AnalyzeRequest, Choices, note_missing, note_preparation
from agrupa.analyses.clustering import Fitted
from agrupa.analyses.recipes import Recipe, idle_features, simplest_recipe
from agrupa.analyses.segments import Segments, guided
from agrupa.context import collect_warnings, hold, warn
from agrupa.errors import listed
from agrupa.evaluate.selection import check_low, checked_range, judge_labels, reason_for
from agrupa.evaluate.structure.finding import MOST_CLUSTERS, Finding
from agrupa.evaluate.structure.sample import Sample, sample_of_table, sample_size, scored_rows
from agrupa.evaluate.structure.views import Candidate, View, usual_views
from agrupa.kernels.jit import indices
from agrupa.methods.base import NOISE
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, InMemory
from agrupa.prepare.missing import MissingRows, account_for_rows
from agrupa.prepare.scaling import warn_of_spread
from agrupa.prepare.steps import Plan
from agrupa.prepare.transforms import Transforming
from agrupa.tables.table import Table

_REASONS = {
    "kmeans": "It is the simplest model that repeats the groups.",
    "genie": "The groups are bent or nested shapes, which no centre describes.",
    "mixture": "The groups differ in size or shape, or in their categories, in ways that k-means would miss.",
}
_COVARIANCES = {
    "tied": "The groups share one shape.",
    "full": "Each group has a shape of its own.",
    "diagonal": "There are too few rows, or numbers, to estimate correlations.",
}


def has_a_free_hand(asked: AnalyzeRequest, dataset: Dataset) -> bool:
    """Whether the options leave the method open. One that speaks of distances asks for a method that uses them."""
    settles_distances = (
        asked.metric != "auto"
        or any(
            option is not None for option in (asked.encode, asked.components, asked.p, asked.weight_matrix)
        )
        or any(feature.weight != 1 or feature.type == "asymmetric" for feature in dataset.features)
    )
    is_within_reach = asked.k == "auto" or asked.k <= MOST_CLUSTERS
    return asked.method == "auto" and not asked.linkage and not settles_distances and is_within_reach


def _given_plan(asked: AnalyzeRequest) -> Plan:
    """For k-means, with only the transforms that the caller gave."""
    given = asked.model_fields_set
    return Plan(
        "euclidean",
        "nearest" if asked.missing == "auto" else asked.missing,
        asked.scale,
        transform=asked.transform if "transform" in given else "none",
        scales_parts="scale" in given,
    )


def _sample(asked: AnalyzeRequest, dataset: Dataset, plan: Plan) -> Sample:
    batch = dataset.in_memory(asked.seed)
    table = batch.table
    if transforming := Transforming.fit(dataset, plan):
        hold(costs.copies(2, *table.numbers.shape))
        numbers = iter(transforming.transformed(table.numbers, table.rows).T)
        features = [
            own.with_values(next(numbers)) if own.type == "numeric" else own for own in table.features
        ]
        table = Table.of(features, table.rows)
    rng = np.random.default_rng(asked.seed)
    return sample_of_table(table, scored_rows(batch, sample_size(len(table.features)), rng), rng)


def _views(asked: AnalyzeRequest, sample: Sample) -> list[View]:
    """The usual ones, with the caller's own transform and scale."""
    given = asked.model_fields_set
    views = usual_views(sample)
    if "scale" in given:
        views = [view._replace(scale=asked.scale) for view in views]
    # A power transform has no units, and `scale` none asks for the columns' own.
    if "transform" in given or asked.scale == "none":
        views = [view._replace(transform="none") for view in views]
    return list(dict.fromkeys(views))


def _candidate(asked: AnalyzeRequest, finding: Finding) -> Candidate | None:
    if asked.k == "auto":
        low, high = checked_range(asked)
        check_low(low, finding.most_clusters(low))
        return finding.best(low, high)
    return finding.at(asked.k) if asked.k > 1 else None


def _note(choices: Choices, recipe: Recipe, fitted: Fitted) -> None:
    dataset = fitted.dataset
    name = fitted.method.name
    reason = _REASONS["genie" if recipe.model == "genie" else name]
    choices.note("method", name, reason if fitted.clustering.k != 1 else "One group needs no other.")
    if recipe.model == "genie":
        choices.note("linkage", "genie", f"It follows shapes. Its Gini threshold was {recipe.gini}.")
    elif name == "mixture":
        choices.note("covariance", recipe.model, _COVARIANCES[recipe.model])
    if recipe.idle:
        names = listed([column.name for column in dataset.columns if column.name in recipe.idle])
        warn(
            "columns_set_aside",
            f"These are much the same in every group, so they only describe: {names}. To keep a column, name it "
            "in `features`.",
        )
    choices.note_features(dataset)
    choices.note_metric(recipe.plan.metric)
    note_missing(choices, dataset.in_memory(0).observed, recipe.plan.missing, fitted.method.integrates_gaps)
    note_preparation(choices, dataset, recipe.plan)
    if recipe.plan.components:
        choices.note("components", str(recipe.plan.components), "They hold the groups, and leave out noise.")


def segment_freely(choices: Choices, dataset: Dataset) -> Segments | None:
    """For an unprepared table. None if the sample has too few different rows for the k that was given."""
    asked = choices.asked
    plan = _given_plan(asked)
    kept = dataset.then(MissingRows.fit(dataset, plan))
    with collect_warnings():
        account_for_rows(kept.summary)
    rows = kept.in_memory(asked.seed)
    sample = _sample(asked, kept, plan)
    finding = Finding(sample, asked.seed, _views(asked, sample), asked.least_share(len(rows)))
    if asked.k != "auto" and finding.most_clusters(asked.k) < asked.k:
        return None
    found = _candidate(asked, finding)
    candidate = found or Candidate(indices(len(finding.sample)), finding.evenest_view, "kmeans")
    if candidate.view.transform != "none":
        plan = replace(plan, transform=candidate.view.transform)
    plan = replace(plan, scale=candidate.view.scale if sample.names else asked.scale)

    positions = finding.sample.positions[: len(candidate.labels)]
    labelled = InMemory(Batch.of(rows.table.take(positions)))
    idle: frozenset[str] = frozenset()
    if candidate.finder in ("valleys", "genie") and asked.features is None:
        idle = idle_features(labelled.whole.table, candidate.labels) - asked.declared_names(dataset)
    recipe = simplest_recipe(labelled, plan, candidate, idle, asked.seed)

    prepared = recipe.prepared(dataset)
    warn_of_spread(prepared, recipe.plan)
    batch = prepared.in_memory(asked.seed)
    # By row number, since without the idle columns other rows may be kept.
    labels = indices(batch.rows.sent, NOISE)
    labels[rows.rows.number(positions)] = candidate.labels
    method = recipe.method(batch.metric, candidate.k, asked.seed)
    least_size = max(asked.least_size(len(batch)), 1) if asked.k == "auto" else 0
    clustering, outliers = guided(batch, method, labels[batch.rows.numbers()], least_size)
    assert clustering.labels is not None

    labels[batch.rows.numbers()] = clustering.labels
    judged = labels[rows.rows.number(finding.sample.positions)]
    reason = reason_for(finding, found) if asked.k == "auto" else "it was asked for"
    selection = judge_labels(asked, finding, judged, reason)
    fitted = Fitted.of(prepared, method, clustering, selection)
    _note(choices, recipe, fitted)
    isolated = np.flatnonzero(np.isin(batch.rows.numbers(), rows.rows.number(finding.isolated)))
    return Segments(fitted, np.union1d(outliers, isolated))
