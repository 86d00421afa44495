"""The quality figures that a request asks for, or gets by default."""

from collections.abc import Collection, Sequence
from operator import add

import numpy as np

from agrupa.context import Cost, hold, reserve, warn, warn_undefined
from agrupa.evaluate.groups import Groups
from agrupa.evaluate.manova import manova
from agrupa.kernels.distances.space import Space
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Vector
from agrupa.kernels.validity import centroids
from agrupa.kernels.validity.cluster_sums import sums_held
from agrupa.kernels.validity.cophenetic import cophenetic_correlation
from agrupa.kernels.validity.silhouette import silhouette
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.schemas.quality import Quality, Silhouette

# Up to here a pass over all pairs takes milliseconds.
DEFAULT_QUALITY_ROWS = 5_000
CENTROID_FIGURES = ("calinski_harabasz", "davies_bouldin", "manova")
# A source's silhouette is that of a sample, which at this size is good to about three decimals.
_SAMPLE_ROWS = 20_000
_FOLDS = 10


def wanted_figures(
    asked: Sequence[str] | None, count: int, has_labels: bool, has_tree: bool
) -> Collection[str]:
    """For the clustering endpoints, where figures that take a pass over all pairs are not free."""
    if asked is not None:
        return asked
    usual = []
    if has_labels:
        usual.append("silhouette")
    if has_tree:
        usual.append("cophenetic")
    if count <= DEFAULT_QUALITY_ROWS:
        return usual
    names = ", ".join(f'"{name}"' for name in usual)
    warn(
        "quality_skipped",
        f"Above {DEFAULT_QUALITY_ROWS:,} rows, quality figures are computed on request: set `quality` to [{names}].",
    )
    return ()


def has_coordinates(dataset: Dataset) -> bool:
    """Whether means and sums of squares of the rows make sense."""
    if dataset.metric.name != "gower":
        return not dataset.metric.is_precomputed
    has_categories = any(feature.is_categorical for feature in dataset.features)
    return not has_categories and not dataset.summary.names_with_gaps(dataset.features)


def silhouette_cost(space: Space, k: int) -> Cost:
    """What the `silhouette` kernel takes for up to k clusters."""
    # Beside its sums, a dozen arrays go by row.
    cells_per_row = sums_held(space.targets, k) + 12
    return costs.pass_over_pairs(space, bytes_per_row=costs.FLOAT_BYTES * cells_per_row)


def _mean_by_cluster(widths: Vector, labels: Indices, k: int) -> Vector:
    sizes = np.bincount(labels, minlength=k)
    return np.asarray(np.bincount(labels, widths, k) / np.where(sizes, sizes, np.nan))


def _sampled_silhouette(groups: Groups, seed: int) -> Silhouette | None:
    rng = np.random.default_rng(seed)
    sample = groups.dataset.sample(_SAMPLE_ROWS, rng)
    labels = groups.label(sample)
    count = len(sample)
    if labels.min() == labels.max():
        warn_undefined("silhouette", "the sample holds only one cluster")
        return None
    error = 0.0
    with reserve(silhouette_cost(sample.space, groups.k)):
        widths = silhouette(sample.space, labels).values
        if count < groups.dataset.count:
            warn(
                "sampled",
                f"The silhouette is that of a seeded sample of {count:,} rows; see its `standard_error`.",
            )
            # Widths depend on each other, so their own spread can understate the error; that of folds cannot.
            folds = np.array_split(np.random.default_rng(seed).permutation(count), _FOLDS)
            means = [silhouette(sample.bare(fold).space, labels[fold]).values.mean() for fold in folds]
            variance = max(widths.var(ddof=1) / count, np.var(means, ddof=1) / _FOLDS)
            error = float(np.sqrt(variance * (1 - count / groups.dataset.count)))
    by_cluster = _mean_by_cluster(widths, labels, groups.k)
    return Silhouette(mean=widths.mean(), by_cluster=by_cluster, standard_error=error, sample_size=count)


def _pair_figures(
    groups: Groups, wanted: Collection[str], seed: int
) -> tuple[Silhouette | None, float | None]:
    """The silhouette and Dunn's index, which share a pass over the pairs."""
    if groups.dataset.whole is None:
        if "dunn" in wanted:
            warn_undefined("dunn", "it needs every pair of rows")
        return _sampled_silhouette(groups, seed) if "silhouette" in wanted else None, None
    batch, labels = groups.in_memory()
    with reserve(silhouette_cost(batch.space, groups.k)):
        found = silhouette(batch.space, labels, "dunn" in wanted)
    dunn = None
    if "dunn" in wanted and found.widest_within == 0:
        warn_undefined("dunn", "no cluster has any spread")
    elif "dunn" in wanted:
        dunn = found.narrowest_between / found.widest_within
    if "silhouette" not in wanted:
        return None, dunn
    hold(costs.returned(1.5 * batch.rows.sent, "`silhouette`"))
    neighbors = found.neighbors
    if not isinstance(groups.names, range):
        neighbors = np.array(groups.names, object)[neighbors]
    widths = Silhouette(
        mean=found.values.mean(),
        by_cluster=_mean_by_cluster(found.values, labels, groups.k),
        values=batch.rows.spread(found.values),
        neighbors=batch.rows.spread(neighbors),
    )
    return widths, dunn


def _calinski_harabasz(groups: Groups) -> float | None:
    index = centroids.calinski_harabasz(groups.moments.times(groups.to_repeats))
    if index is None:
        warn_undefined("calinski_harabasz", "no cluster has any spread")
    return index


def _davies_bouldin(groups: Groups) -> float | None:
    moments = groups.moments

    def radii_of(batch: Batch, labels: Indices) -> Vector:
        hold(costs.copies(2, len(batch), 1))
        return centroids.summed_radii(batch.coordinates, labels, moments, batch.weights)

    radii = groups.reduce(radii_of, add, "radii")
    # The centres are compared in blocks of about a million pairs.
    with reserve(costs.copies(4, groups.k, min(groups.k, 2**20 // groups.k + 32))):
        index = centroids.davies_bouldin(moments, radii)
    if index is None:
        warn_undefined("davies_bouldin", "two clusters have the same centre")
    return index


def _cophenetic(dataset: Dataset, tree: Tree | None) -> float | None:
    if tree is None or dataset.whole is None:
        warn_undefined("cophenetic_correlation", "it needs a tree")
        return None
    space = dataset.whole.space
    with reserve(costs.pass_over_pairs(space, bytes_per_row=150)):
        correlation = cophenetic_correlation(space, tree)
    if correlation is None:
        warn_undefined("cophenetic_correlation", "the distances, or the heights, are all equal")
    return correlation


def _obstacle(figure: str, groups: Groups | None) -> str | None:
    """Why a figure of the groups cannot be had, if it cannot."""
    if groups is None:
        return "it needs labels"
    if np.count_nonzero(groups.sizes) < 2:
        return "there is only one cluster"
    if figure in CENTROID_FIGURES and not has_coordinates(groups.dataset):
        return "it needs complete numeric rows, not categories or precomputed distances"
    return None


def quality(
    dataset: Dataset, wanted: Collection[str], groups: Groups | None, tree: Tree | None, seed: int
) -> Quality:
    """The `wanted` figures. One that cannot be had is null, with a warning that says why."""
    shown = list(wanted)
    if tree or "cophenetic" in wanted:
        shown.append("cophenetic_correlation")
    cophenetic = _cophenetic(dataset, tree) if "cophenetic" in wanted else None
    possible = []
    for figure in wanted:
        if figure != "cophenetic" and (obstacle := _obstacle(figure, groups)):
            warn_undefined(figure, obstacle)
        else:
            possible.append(figure)
    widths = dunn = calinski_harabasz = davies_bouldin = tests = None
    if groups:
        if "silhouette" in possible or "dunn" in possible:
            widths, dunn = _pair_figures(groups, possible, seed)
        if "calinski_harabasz" in possible:
            calinski_harabasz = _calinski_harabasz(groups)
        if "davies_bouldin" in possible:
            davies_bouldin = _davies_bouldin(groups)
        if "manova" in possible:
            tests = manova(groups, lambda batch: batch.coordinates, groups.moments)
    return Quality(
        silhouette=widths,
        cophenetic_correlation=cophenetic,
        dunn=dunn,
        calinski_harabasz=calinski_harabasz,
        davies_bouldin=davies_bouldin,
        manova=tests,
    ).sparse(*shown)
