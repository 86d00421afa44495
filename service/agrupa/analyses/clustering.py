"""The one path of every clustering endpoint: prepare, choose k, fit, evaluate and answer."""

from functools import cache
from typing import Any

import numpy as np

from agrupa.analyses.fitted import Fitted, has_distances
from agrupa.analyses.given_distances import read_distances, read_measurements
from agrupa.analyses.inherited import inherit
from agrupa.analyses.opening import measured
from agrupa.analyses.predecessor import Predecessor, open_previous
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result
from agrupa.analyses.stored_model import check_names
from agrupa.context import Notice, collect_warnings, pass_on, warn
from agrupa.errors import OptionError
from agrupa.evaluate.selection import checked_range, choose_k, finding_of, judge_own_choice, sweep_end
from agrupa.evaluate.structure.finding import Finding
from agrupa.methods.base import Clustering, Method, OwnChoice
from agrupa.methods.registry import METHODS
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measures import find_measure
from agrupa.prepare.pipeline import choose_metric
from agrupa.prepare.screening import screened
from agrupa.schemas.clustering import (
    ClusteringOptions,
    Selection,
)


def check_request(kind: type[Method[Any]], options: ClusteringOptions, is_precomputed: bool) -> None:
    """Refuse what the method cannot do, before any table is read."""
    if is_precomputed and kind.needs_table:
        raise OptionError(
            f"{kind.title} needs `data`. For precomputed `distances`, use /kmedoids.", option="distances"
        )
    checked_range(options)
    k = kind.requested_k(options)
    if isinstance(k, int):
        check_names(options.names, k, "names")


def check_weights(kind: type[Method[Any]], request: Request[ClusteringOptions]) -> None:
    """Refuse row weights that the method would ignore."""
    option = "weights" if request.has("weights") else "weight_column"
    if (request.has("weights") or request.options.weight_column is not None) and not kind.takes_weights:
        able = ", ".join(f"/{name}" for name, method in METHODS.items() if method.takes_weights)
        raise OptionError(
            f"{kind.title} cannot take row weights. Leave out `{option}`, or use {able}.", option=option
        )


def check_metric(kind: type[Method[Any]], options: ClusteringOptions, metric: str, p: float | None) -> None:
    """Refuse a measure that the method cannot use."""
    if not kind.takes_metric(options, metric, find_measure(metric, p or 2)):
        raise kind.not_euclidean(options, metric)


def gap_policy(metric: str) -> str:
    """The plan's `missing` for a method that `integrates_gaps`: gaps stay, or their stand-ins are marked."""
    return "skip" if metric == "gower" else "nearest"


def _own_choice(dataset: Dataset, method: Method[Any]) -> OwnChoice | None:
    """Without a `k_range`, the range grows while the method chooses a k near its top."""
    low, high = checked_range(method.options)
    top = sweep_end(method.options, 1)
    while (own := method.choose_k(dataset, low, top)) and top < high and own.k >= top - 1:
        top = min(3 * top, high)
    return own


def cluster(
    dataset: Dataset, method: Method[Any], finding: Finding | None = None
) -> tuple[Clustering, Selection | None]:
    """The method's clustering of a prepared dataset, and how its k was chosen, if it was."""
    k = method.requested_k(method.options)
    seed = method.options.seed
    if k != "auto":
        return method.fit_in_batches(dataset, k or 1) if dataset.whole is None else method.run(
            dataset.whole, k
        ), None
    batch = dataset.in_memory(seed)

    @cache
    def fit_in_memory(k: int) -> tuple[Clustering, list[Notice]]:
        # Only the fit that is kept gives its warnings.
        with collect_warnings() as warnings:
            return method.run(batch, k), warnings

    if len(batch) < dataset.count:
        warn("sampled", f"k was chosen on a seeded sample of {len(batch):,} of the source's rows.")
    selection = None
    if own := _own_choice(dataset, method):
        k = own.k
        if has_distances(batch, "`selection`"):
            selection = judge_own_choice(batch, method, finding or finding_of(batch, method.options), *own)
    else:
        finding = finding or finding_of(batch, method.options)
        selection = choose_k(batch, method, finding, lambda k: np.asarray(fit_in_memory(k)[0].labels))
        k = selection.k
    if dataset.whole is None:
        return method.fit_in_batches(dataset, k), selection
    clustering, warnings = fit_in_memory(k)
    pass_on(warnings)
    return clustering, selection


def cluster_with(kind: type[Method[Any]], request: Request[ClusteringOptions]) -> Result:
    """A method's own endpoint."""
    if previous := open_previous(request):
        inherit(request, previous, kind)
    options = request.options
    check_request(kind, options, request.has("distances"))
    check_weights(kind, request)
    keeps_gaps = kind.integrates_gaps and options.missing not in ("error", "drop", "mean", "zero")
    if request.has("distances"):
        dataset = read_distances(request)
    else:
        dataset = read_measurements(request)
        metric = choose_metric(dataset.features, options, kind.needs_euclidean(options))
        check_metric(kind, options, metric, options.p)
        if options.k == "auto":
            dataset = screened(dataset, options)
        planned = options
        if keeps_gaps:
            planned = options.model_copy(update={"missing": gap_policy(metric)})
        with collect_warnings() as warnings:
            dataset = measured(dataset, planned, metric)
        pass_on([own for own in warnings if own.code != "scale_dominance" or kind.minds_scale(options)])
    method = kind(options, dataset.metric)
    if predecessor := Predecessor.of(previous, dataset, options.seed):
        method.previous_labels = predecessor.labels
    fitted = Fitted.of(dataset, method, *cluster(dataset, method), predecessor).named(options.names)
    answer = fitted.answer(options, only_observed=keeps_gaps)
    return fitted.result(request, kind.response.joined(answer, fitted.clustering.figures))
