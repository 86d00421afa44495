"""/validate: quality figures for the caller's own labels or tree."""

import numpy as np

from agrupa.analyses.agreement import agreement, compare_labelings
from agrupa.analyses.given_distances import read_distances, read_measurements
from agrupa.analyses.given_tree import checked_tree
from agrupa.analyses.opening import measured, with_given_labels
from agrupa.analyses.request import Request
from agrupa.analyses.result import Batches, Result, Subject, one_batch
from agrupa.analyses.row_table import clusters_and_widths, row_table
from agrupa.analyses.table_answer import table_answer
from agrupa.errors import OptionError
from agrupa.evaluate.groups import Groups
from agrupa.evaluate.quality import CENTROID_FIGURES, has_coordinates, quality
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.prepare.dataset import Dataset
from agrupa.schemas.measure import MeasureUsed
from agrupa.schemas.quality import Quality, Silhouette
from agrupa.schemas.validate import Agreement, ValidateRequest, ValidateResponse, Validation
from agrupa.tables.given import given_labels
from agrupa.tables.raw import Cells


def _agreement(groups: Groups, cells: Cells) -> Agreement | None:
    batch, labels = groups.in_memory()
    reference = given_labels(cells, batch.rows.sent, "reference_labels")
    return agreement(labels, groups.names, reference.with_values(reference.values[batch.rows.numbers()]))


def _validation(groups: Groups | None, reference: Cells | None) -> Validation:
    if groups is None and reference is not None:
        raise OptionError("`reference_labels` need `labels` to be compared with.", option="reference_labels")
    if groups is None:
        return Validation()
    wcss = groups.moments.squares.sum() if has_coordinates(groups.dataset) else None
    validation = Validation(clusters=groups.names, k=groups.k, sizes=groups.sizes, wcss=wcss)
    if groups.weighted_sizes is not None:
        validation = validation.updated(weighted_sizes=groups.weighted_sizes)
    return validation if reference is None else validation.updated(agreement=_agreement(groups, reference))


def _figures_that_apply(dataset: Dataset, groups: Groups | None, tree: Tree | None) -> list[str]:
    figures = ["cophenetic"] if tree else []
    if groups:
        figures += ["silhouette"] if dataset.whole is None else ["silhouette", "dunn"]
    if groups and has_coordinates(dataset):
        figures += CENTROID_FIGURES
    return figures


def _table(
    request: Request[ValidateRequest], dataset: Dataset, groups: Groups | None, silhouette: Silhouette | None
) -> Batches:
    """A line for each row or, for a source, for each group."""
    if groups is None:
        return row_table(request, dataset, clusters_and_widths(None, None))
    if dataset.whole is None:
        widths = silhouette.by_cluster if silhouette else np.full(groups.k, np.nan)
        return one_batch(lambda: {"cluster": groups.names, "size": groups.sizes, "silhouette": widths})
    names = np.array(groups.names, object)
    return row_table(
        request,
        dataset,
        lambda batch: clusters_and_widths(batch.rows.spread(names[groups.label(batch)]), silhouette)(batch),
    )


def validate(request: Request[ValidateRequest]) -> Result:
    """Every figure that applies, or those in `quality`."""
    options = request.options
    if not (request.has("labels") or request.has("linkage_matrix") or options.label_column is not None):
        raise OptionError("Give `labels`, `label_column` or a `linkage_matrix` to judge.", option="labels")
    if request.bulk.keys() & {"data", "distances", "labels", "reference_labels"} == {
        "labels",
        "reference_labels",
    }:
        return compare_labelings(request)
    if request.has("distances") and options.label_column is not None:
        raise OptionError("With `distances`, give `labels`.", option="label_column")
    dataset = (
        read_distances(request)
        if request.has("distances")
        else read_measurements(request, options.label_column)
    )
    dataset, given = with_given_labels(request, dataset)
    dataset = measured(dataset, options)
    groups = Groups.of_labels(dataset, given)
    tree = (
        checked_tree(request.numbers("linkage_matrix"), dataset.count)
        if request.has("linkage_matrix")
        else None
    )
    validation = _validation(groups, request.cells("reference_labels"))
    wanted = _figures_that_apply(dataset, groups, tree) if options.quality is None else options.quality
    figures = quality(dataset, wanted, groups, tree, options.seed)
    # With labels, every figure of theirs is there, if only as null.
    nulls = Quality(silhouette=None, dunn=None, calinski_harabasz=None, davies_bouldin=None, manova=None)
    answer = ValidateResponse.joined(
        table_answer(dataset, options),
        MeasureUsed.of(dataset.metric.name),
        validation,
        nulls if groups else None,
        figures,
    )
    return Result(
        answer,
        _table(request, dataset, groups, figures.silhouette),
        ("ids",),
        lambda: Subject(dataset.in_memory(options.seed), groups, tree, silhouette=figures.silhouette),
    )
