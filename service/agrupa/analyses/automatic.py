"""/analyze with a free hand: the groups are found first, and the preparation and method are chosen to fit them."""

from dataclasses import replace

import numpy as np

from agrupa.analyses.choices import AnalyzeRequest, Choices, note_missing, note_preparation
from agrupa.analyses.fitted import Fitted
from agrupa.analyses.recipes import Recipe, idle_features, simplest_recipe
from agrupa.analyses.segments import Segments, guided
from agrupa.context import Scope, collect_warnings, hold, scope, warn
from agrupa.errors import listed
from agrupa.evaluate.selection import checked_range, judge_labels, reason_for, warn_of_isolated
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
    "genie": "The groups show best as peaks of density, which may have any shape.",
    "mixture": "The groups differ in size or shape, or in their categories, in ways that k-means would miss.",
}
_COVARIANCES = {
    "tied": "Its covariance is tied: the groups share one shape.",
    "full": "Its covariance is full: each group has a shape of its own.",
    "diagonal": "Its covariance is diagonal: there are too few rows, or numbers, to estimate correlations.",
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
        return finding.best(*checked_range(asked))
    return finding.at(asked.k) if asked.k > 1 else None


def _note(choices: Choices, recipe: Recipe, fitted: Fitted) -> None:
    dataset = fitted.dataset
    name = fitted.method.name
    reason = _REASONS["genie" if recipe.model == "genie" else name]
    if name == "mixture":
        reason += f" {_COVARIANCES[recipe.model]}"
    choices.note("method", name, reason if fitted.clustering.k != 1 else "One group needs no other.")
    if recipe.model == "genie":
        choices.note("linkage", "genie", f"It follows shapes. Its Gini threshold was {recipe.gini}.")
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


def _recipe(asked: AnalyzeRequest, table: Table, finding: Finding, candidate: Candidate) -> Recipe:
    """`table` is the unprepared one that the finding's sample came from."""
    plan = _given_plan(asked)
    if candidate.view.transform != "none":
        plan = replace(plan, transform=candidate.view.transform)
    if finding.sample.names:
        plan = replace(plan, scale=candidate.view.scale)
    with scope():
        hold(costs.copies(1, len(candidate.labels), len(table.columns)))
        labelled = table.take(finding.sample.positions[: len(candidate.labels)])
        dataset = InMemory(Batch.of(labelled))
        idle: frozenset[str] = frozenset()
        if candidate.finder in ("valleys", "genie") and asked.features is None:
            idle = idle_features(labelled, candidate.labels) - asked.declared_names(dataset)
        return simplest_recipe(dataset, plan, candidate, idle, asked.seed)


def _segments(choices: Choices, dataset: Dataset, table: Table, finding: Finding) -> Segments | None:
    asked = choices.asked
    fewest = checked_range(asked)[0] if asked.k == "auto" else asked.k
    if finding.most_clusters(fewest) < fewest:
        return None
    found = _candidate(asked, finding)
    candidate = found or Candidate(indices(len(finding.sample)), finding.evenest_view, "kmeans")
    recipe = _recipe(asked, table, finding, candidate)
    prepared = recipe.prepared(dataset)
    warn_of_spread(prepared, recipe.plan)
    batch = prepared.in_memory(asked.seed)

    # Labels go by row number here, since without the idle columns more rows may be kept.
    sampled = table.rows.number(finding.sample.positions)
    kept = batch.rows.numbers()
    labels = indices(batch.rows.sent, NOISE)
    labels[sampled[: len(candidate.labels)]] = candidate.labels
    method = recipe.method(batch.metric, candidate.k, asked.seed)
    least_size = max(asked.least_size(len(batch)), 1) if asked.k == "auto" else 0
    clustering, far = guided(batch, method, labels[kept], least_size)
    assert clustering.labels is not None
    k = int(clustering.labels.max()) + 1
    if k < fewest:
        return None
    labels[kept] = clustering.labels

    reason = reason_for(finding, found) if asked.k == "auto" else "it was asked for"
    fitted = Fitted.of(prepared, method, clustering, judge_labels(asked, finding, labels[sampled], k, reason))
    _note(choices, recipe, fitted)
    if found is None and asked.k == "auto":
        warn_of_isolated(Batch.of(table), finding)
    isolated = np.flatnonzero(np.isin(kept, table.rows.number(finding.isolated)))
    return Segments(fitted, np.union1d(far, isolated))


def segment_freely(choices: Choices, dataset: Dataset) -> Segments | None:
    """For an unprepared table. None if its rows are too few, or too much alike, for the k that was asked for."""
    asked = choices.asked
    plan = _given_plan(asked)
    searching = Scope()
    try:
        with searching.collecting(), collect_warnings():
            kept = dataset.then(MissingRows.fit(dataset, plan))
            account_for_rows(kept.summary)
            # This refuses rows that all weigh 0.
            _ = kept.weighing
            sample = _sample(asked, kept, plan)
            finding = Finding(sample, asked.seed, _views(asked, sample), asked.least_share(kept.count))
        return _segments(choices, dataset, kept.in_memory(asked.seed).table, finding)
    finally:
        searching.release()
