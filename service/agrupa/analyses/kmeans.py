"""/kmeans"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from agrupa import parallel
from agrupa.analyses import costs
from agrupa.analyses.clustering import Clustering, clustering_result
from agrupa.analyses.opening import open_study
from agrupa.analyses.result import Result
from agrupa.analyses.study import Study
from agrupa.context import warn
from agrupa.errors import OptionError
from agrupa.evaluate.methods import Method
from agrupa.evaluate.selection import checked_range, choose_k
from agrupa.kernels.distances.space import Space
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.hierarchy.build import build_tree
from agrupa.kernels.hierarchy.tree import number_by_appearance
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.lloyd import Fit, Run, lloyd
from agrupa.kernels.partition.search import search_centres
from agrupa.kernels.partition.seeds import greedy_seeds, spread_seeds, squares_space
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.kernels.validity.centroids import between_ss
from agrupa.methods.models import Prototypes
from agrupa.operations.request import Request
from agrupa.prepare.coding import coded_widths
from agrupa.prepare.measures import find_measure
from agrupa.prepare.recipe import Recipe
from agrupa.schemas.kmeans import KMeansRequest

METHOD = Method("kmeans")
_DEFAULT_RESTARTS = 10


def _scaling(recipe: Recipe) -> tuple[Matrix, Matrix]:
    """The centre and spread of each coded column."""
    widths = coded_widths(recipe.features, recipe.encode)
    centre, spread = np.repeat([(f.centre, f.spread) for f in recipe.features], widths, axis=0).T
    return centre, spread


def given_centres(recipe: Recipe, init: list[Any]) -> Matrix:
    """Centroids in original units, as embedded rows."""
    width = len(recipe.weights)
    rows = [row if isinstance(row, list) else [row] for row in init]
    if {len(row) for row in rows} != {width}:
        raise OptionError(
            f"Each centroid in `init` needs {width} numbers: one for each feature.", option="init"
        )
    centre, spread = _scaling(recipe)
    return recipe.embed((np.array(rows, float) - centre) / spread)


def _given_start(study: Study, options: KMeansRequest) -> Matrix | None:
    if options.init_rows:
        return study.rows[study.positions(options.init_rows, "init_rows")]
    return given_centres(study.fitted, options.init) if isinstance(options.init, list) else None


def check_start(options: KMeansRequest) -> int | str:
    """The number of clusters that the options ask for, if they agree with each other."""
    given = options.init_rows or (options.init if isinstance(options.init, list) else None)
    checked_range(options)
    if options.init_rows and options.init is not None:
        raise OptionError("Give `init` or `init_rows`, not both.", option="init_rows")
    if options.min_seed_distance is not None and options.init != "spread":
        raise OptionError("`min_seed_distance` belongs to `init` spread.", option="min_seed_distance")
    if given is not None and (not given or options.k not in (None, len(given))):
        raise OptionError(f"`k` is {options.k}, but {len(given)} starting centroids were given.", option="k")
    if given is None and options.k is None:
        raise OptionError('Give `k`: the number of clusters, or "auto".', option="k")
    return len(given) if given else options.k or 0


def check_measure(metric: str, p: float | None) -> None:
    if not find_measure(metric, p or 2).is_euclidean:
        way = "For categories, set `encode` to onehot, or use" if metric == "gower" else "Use"
        raise OptionError(
            f"k-means needs a Euclidean measure on numbers, and {metric} is not one. {way} /kmedoids, which "
            "takes any measure.",
            option="metric",
        )


def check_distinct(rows: Matrix, k: int) -> None:
    if (distinct := count_distinct(rows, k)) < k:
        raise OptionError(f"`k` is {k:,}, but the table has only {distinct:,} distinct rows.", option="k")


def _farthest_seeds(space: Space, k: int, apart: float, rng: np.random.Generator) -> Indices:
    for _ in range(10):
        seeds = spread_seeds(space, k, None, rng)
        reached = np.linalg.norm(space.rows[seeds[:-1]] - space.rows[seeds[-1]], axis=1).min()
        if reached >= apart:
            return seeds
    raise OptionError(
        f"No {k} rows were found that are {apart:g} apart; about {reached:.4g} is possible. Lower "
        "`min_seed_distance`, which is in scaled units.",
        option="min_seed_distance",
    )


def _starter(study: Study, options: KMeansRequest, k: int) -> tuple[int, Callable[[int], Matrix]]:
    """How many runs to make, and what gives each its starting centres."""
    rows, given = study.rows, _given_start(study, options)
    seeded = options.init in ("k-means++", "random", "spread")
    runs = (
        1
        if given is not None or options.init == "hierarchical"
        else options.n_init or (_DEFAULT_RESTARTS if seeded else 1)
    )
    costs.kmeans(
        len(rows), rows.shape[1], k, runs if given is not None or seeded else 10 * runs, given is None
    )
    if given is not None:
        return runs, lambda _: given
    if options.init == "hierarchical":
        costs.tree(study.space, "ward")
        labels = build_tree(study.space, "ward").cut(k) if len(rows) > 1 else np.zeros(1, np.int64)
        return runs, lambda _: group_moments(rows, labels, k).mean
    space = squares_space(rows) if seeded else None

    def start(run: int) -> Matrix:
        rng = np.random.default_rng([options.seed, run])
        if space is None:
            return search_centres(rows, k, rng)
        if options.init == "k-means++":
            return rows[greedy_seeds(space, k, rng)]
        apart = 0.0 if options.init == "random" else options.min_seed_distance
        seeds = spread_seeds(space, k, apart, rng)
        return rows[seeds if len(seeds) == k else _farthest_seeds(space, k, apart or 0, rng)]

    return runs, start


def in_original_units(study: Study) -> Matrix:
    recipe = study.fitted
    if not recipe.encode:
        return study.table.numbers
    return replace(recipe, features=[f._replace(centre=0.0, spread=1.0) for f in recipe.features]).code(
        study.table
    )


def _centroids(study: Study, members: Indices, k: int, moments: Moments | None = None) -> Matrix:
    """`moments` are those of the embedded rows, if they are at hand."""
    if moments is not None and study.rows is study.table.numbers:
        return moments.mean
    return group_moments(in_original_units(study), members, k).mean


def _best_run(study: Study, options: KMeansRequest, k: int) -> tuple[Fit, list[dict[str, Any]]]:
    runs, start = _starter(study, options, k)
    rows, steps = study.rows, list[dict[str, Any]]()
    small_shift = options.tol and options.tol * float(group_moments(rows).squares.mean()) / len(rows)

    def wcss_and_start(run: int) -> tuple[float, Matrix]:
        centres = start(run)
        labels = lloyd(rows, centres, options.max_iter, small_shift).labels
        return float(group_moments(rows, labels, k).squares.sum()), centres

    def record(run: Run) -> None:
        costs.returned(run.centres.size, "`steps`")
        moments = group_moments(rows, run.labels, k)
        centroids = _centroids(study, run.labels, k, moments)
        steps.append({"iteration": len(steps) + 1, "centroids": centroids, "wcss": moments.squares.sum()})

    # Only starts are kept, and the best is run again: that bounds the memory of many restarts.
    work = runs * rows.size * k
    tried = (
        parallel.parallel_map(wcss_and_start, range(runs), work, "restarts")
        if runs > 1
        else [(0.0, start(0))]
    )
    centres = min(tried, key=lambda outcome: outcome[0])[1]
    return lloyd(
        rows, centres, options.max_iter, small_shift, record if "steps" in options.include else None
    ), steps


def sums_of_squares(moments: Moments, centres: Matrix | None = None) -> dict[str, Any]:
    """To the clusters' means, or to other `centres`."""
    by_cluster = moments.squares.sum(axis=1)
    total = float(by_cluster.sum()) + (between := between_ss(moments))
    if centres is not None:
        by_cluster = by_cluster + (moments.size * ((moments.anchor - centres) + moments.offset) ** 2).sum(
            axis=1
        )
        between = total - by_cluster.sum()
    return {"wcss": by_cluster.sum(), "wcss_by_cluster": by_cluster, "total_ss": total, "between_ss": between}


def warn_unless_converged(converged: bool, max_iter: int) -> None:
    if not converged:
        warn("not_converged", f"Labels were still changing after {max_iter:,} iterations. Raise `max_iter`.")


def _figures(study: Study, fit: Fit, members: Indices, order: Indices) -> dict[str, Any]:
    moments = group_moments(study.rows, fit.labels, len(order))
    is_final = members is fit.labels
    # Stopped early, the centres are not quite the means. WCSS is to the centres, as in scikit-learn.
    fields = sums_of_squares(moments, None if is_final else fit.centres[order])
    centroids = _centroids(study, members, len(order), moments if is_final else None)
    return {"centroids": centroids, **fields, "iterations": fit.iterations, "converged": fit.converged}


def cluster_by_means(study: Study, options: KMeansRequest) -> Clustering:
    @cache
    def best_run(k: int) -> tuple[Fit, list[dict[str, Any]]]:
        check_distinct(study.rows, k)
        return _best_run(study, options, k)

    k, fields = check_start(options), dict[str, Any]()
    if isinstance(k, str):
        fields["selection"] = choose_k(study, options, METHOD, labels_at=lambda k: best_run(k)[0].labels)
        k = int(fields["selection"]["k"])
    fit, steps = best_run(k)
    warn_unless_converged(fit.converged, options.max_iter)
    members, numbers = fit.members, np.arange(k)
    if not options.init_rows and not isinstance(options.init, list):
        numbers = number_by_appearance(fit.labels, k)
        members = members if members is fit.labels else numbers[members]
    order = np.argsort(numbers)
    if "steps" in options.include:
        fields["steps"] = [step | {"centroids": step["centroids"][order]} for step in steps]
    prototypes = Prototypes("kmeans", fit.centres, numbers)
    return Clustering(METHOD, fit.labels, k, prototypes, fields=_figures(study, fit, members, order) | fields)


def refuse_distances(request: Request[Any]) -> None:
    if request.has("distances"):
        raise OptionError(
            "k-means needs `data`. For precomputed `distances`, use /kmedoids.", option="distances"
        )


def kmeans(request: Request[KMeansRequest]) -> Result:
    options = request.options
    refuse_distances(request)
    check_start(options)
    study = open_study(request, needs_euclidean=True, check=lambda metric: check_measure(metric, options.p))
    return clustering_result(study, cluster_by_means(study, options), options, options.include)
