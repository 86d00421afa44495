"""`k: "auto"`: the k at which a method best repeats the groups that a table shows, and how real those are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agrupa.context import scope, warn
from agrupa.errors import OptionError, TooLargeError
from agrupa.evaluate.outliers import first_ids, tiny_clusters, warn_of_outliers
from agrupa.evaluate.structure import null_test
from agrupa.evaluate.structure.finding import MOST_CLUSTERS, Finding
from agrupa.evaluate.structure.labelings import agreement, renumbered
from agrupa.evaluate.structure.sample import sample_of_batch, sample_size, scored_rows
from agrupa.evaluate.structure.separated import judged_points
from agrupa.evaluate.structure.views import Candidate
from agrupa.evaluate.sweep import Sweep, lasting_tree, possible_k, sweep_size
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.methods.base import Method
from agrupa.methods.kmeans import KMeans, KMeansRequest
from agrupa.parallel import stage
from agrupa.prepare.batch import Batch
from agrupa.prepare.metric import EUCLIDEAN
from agrupa.schemas.clustering import ClusteringOptions, Selection, Structure, SweepEntry

# Without a `k_range`, a sweep goes this far, or this far past the chosen k.
_USUAL_HIGH = 10
_KS_PAST_THE_CHOSEN = 3
# Another k must repeat the groups this much better, by the adjusted Rand index, to be taken over their own number.
_WORTH_ANOTHER_K = 0.1
# Below this silhouette, rows lie near a border: Kaufman and Rousseeuw's "no substantial structure".
NEAR_A_BORDER = 0.25
# Where there are no groups, the elbow is suggested, within the numbers of segments that teams can work with.
_WORKING_KS = (3, 6)
# The rows in a sweep that only illustrates a choice.
_ILLUSTRATED_ROWS = 2_000
_GAP_ROWS = 500

_REASONS = {
    "valleys": "it is the most groups with a valley between every two",
    "genie": "it is the most groups of any shape that are each a peak of density",
}
_OVERLAPPING = "the table is lumpier than reference data with no groups, and most models agree on this many"
_NO_GROUPS = "no valley parts the rows, and they are no lumpier than reference data with no groups"


def checked_range(options: ClusteringOptions) -> tuple[int, int]:
    """The lowest and the highest k to choose from."""
    if options.k_range and options.k != "auto":
        raise OptionError('`k_range` belongs to `k` "auto".', option="k_range")
    low, high = options.k_range or (1, MOST_CLUSTERS)
    if low > high:
        raise OptionError("`k_range` is [low, high], with low no larger than high.", option="k_range")
    if high > MOST_CLUSTERS:
        raise TooLargeError(
            f"`k_range` may reach {MOST_CLUSTERS} at most. Give a larger `k` as a number.", option="k_range"
        )
    return low, high


def check_low(low: int, most: int) -> None:
    """Refuse a range that starts above the `most` clusters that the rows allow."""
    if low > most:
        raise OptionError(
            f"`k_range` starts at {low}, but the distinct rows allow only {most}.", option="k_range"
        )


def sweep_end(options: ClusteringOptions, k: int) -> int:
    """The highest k of the sweep around a chosen one."""
    return (
        options.k_range[1]
        if options.k_range
        else min(max(_USUAL_HIGH, k + _KS_PAST_THE_CHOSEN), MOST_CLUSTERS)
    )


def finding_of(batch: Batch, options: ClusteringOptions, least_share: float | None = None) -> Finding:
    """What some prepared rows show."""
    rng = np.random.default_rng(options.seed)
    positions = scored_rows(batch, sample_size(batch.points.shape[1]), rng)
    sample = sample_of_batch(batch, positions, options.missing_values is None, rng)
    return Finding(sample, options.seed, least_share=least_share)


def reason_for(finding: Finding, target: Candidate | None) -> str:
    """Why these are the best clusters. It completes "k = 3: …"."""
    if target is None or not finding.has_groups:
        return "the rows or `k_range` allow no more" if finding.has_groups else _NO_GROUPS
    separated = finding.separated
    if separated and separated.k > target.k:
        return f"the table shows {separated.k} groups that are apart, and these are the best {target.k}"
    return _REASONS.get(target.finder, _OVERLAPPING)


def warn_of_isolated(batch: Batch, finding: Finding) -> None:
    """Where there are no groups, name the rows that a method would have taken for one."""
    consequence = "would take a cluster, which is not structure"
    warn_of_outliers(first_ids(batch, finding.isolated), len(finding.isolated), consequence)


def _elbow(entries: list[SweepEntry]) -> int | None:
    """The k where the WCSS curve lies farthest below the line between its ends."""
    wcss = np.array([entry.wcss for entry in entries])
    if len(wcss) < 3 or wcss[0] <= wcss[-1]:
        return None
    return entries[int(np.argmax(np.linspace(wcss[0], wcss[-1], len(wcss)) - wcss))].k


def _with_gaps(entries: list[SweepEntry], finding: Finding, seed: int) -> list[SweepEntry]:
    points = finding.coordinates(_GAP_ROWS)
    ks = range(2, min(len(entries), len(points) - 1) + 1)
    if not ks or not points.any():
        return entries
    with stage("references", 1):
        gaps = null_test.gaps_at(points, ks, np.random.default_rng(seed))
    tested = [entries[k - 1].updated(gap=gap, gap_se=error) for k, gap, error in zip(ks, *gaps, strict=True)]
    return [entries[0], *tested, *entries[ks[-1] :]]


def _with_heights(selection: Selection, tree: Tree, low: int) -> Selection:
    """With the height of the merge below each k, and the k at the largest jump between two."""
    high = selection.sweep[-1].k
    # Entry i is the merge from i + 2 clusters to i + 1.
    heights = np.append(tree.heights[::-1][:high], 0)[:high]
    entries = [
        entry.updated(height=heights[entry.k - 2]) if entry.k > 1 else entry for entry in selection.sweep
    ]
    first = max(low, 2)
    jumps = -np.diff(heights)[first - 2 :]
    return selection.updated(sweep=entries, jump_k=int(jumps.argmax()) + first if len(jumps) else None)


def _selection(
    options: ClusteringOptions, finding: Finding, sweep: Sweep, k: int, structure: Structure, reason: str
) -> Selection:
    low, high = checked_range(options)
    if options.k_range:
        reason += f", within the `k_range` of {low} to {high}"
    shows_more = finding.separated is not None and finding.separated.k > high
    if options.k == "auto" and low < high and (shows_more or (k == high and structure != "none")):
        advice = "widen `k_range`" if high < MOST_CLUSTERS else "give a larger `k` as a number"
        warn(
            "k_at_limit", f"The search ended at the top of its range, k = {high}. To look further, {advice}."
        )
    entries = _with_gaps(sweep.entries(), finding, options.seed)
    shown = entries[min(low, len(entries)) - 1 :]
    working_k = None
    if structure == "none" and len(entries) > 1:
        working_k = min(int(np.clip(_elbow(entries) or 0, *_WORKING_KS)), len(entries))
    return Selection(
        k=k,
        structure=structure,
        reason=f"k = {k}: {reason}.",
        elbow_k=_elbow(shown),
        working_k=working_k,
        rows_scored=len(sweep.positions),
        sweep=shown,
    )


def _with_room_for_outliers(labels_at: Callable[[int], Indices], groups: int, high: int) -> int:
    """The least k that leaves `groups` clusters once outlying rows have taken theirs."""
    best = groups
    most = 0
    for k in range(groups, high + 1):
        found = k - len(tiny_clusters(np.bincount(labels_at(k))))
        if found > most:
            best = k
            most = found
        if most >= groups:
            break
    return best


def _swept_rows(batch: Batch, finding: Finding, most: int, seed: int) -> tuple[Indices, Indices]:
    """Rising positions for a sweep, and the places among them of the first rows of the finding's sample."""
    others = scored_rows(batch, most, np.random.default_rng(seed))
    if len(others) == len(batch):
        return others, finding.sample.positions
    judged = finding.sample.positions[:most]
    positions = np.union1d(judged, finding.isolated)
    extra = np.random.default_rng(seed).permutation(np.setdiff1d(others, positions))
    positions = np.union1d(positions, extra[: max(len(others) - len(positions), 0)])
    return positions, np.searchsorted(positions, judged)


def _closest_k(labelings: list[Indices], target: Candidate, low: int, finding: Finding) -> int:
    """The target's own k, unless another repeats it far better, as when outlying rows take clusters."""
    ks = range(max(low, 2), len(labelings) + 1)
    ks_wanted = [k for k in ks if finding.suits_size(labelings[k - 1])] or list(ks)
    if not ks_wanted:
        return 1
    likeness = {k: agreement(labelings[k - 1], target.labels) for k in ks_wanted}
    own = min(ks_wanted, key=lambda k: abs(k - target.k))
    closest = max(ks_wanted, key=likeness.__getitem__)
    return closest if likeness[closest] > likeness[own] + _WORTH_ANOTHER_K / max(target.k / 3, 1) else own


def _graded(finding: Finding, labels: Indices, width: float) -> Structure:
    structure = finding.grade(labels)
    return "moderate" if structure == "strong" and width < NEAR_A_BORDER else structure


def choose_k(
    batch: Batch, method: Method[Any], finding: Finding, labels_at: Callable[[int], Indices]
) -> Selection:
    """The choice of k within the options' range. `labels_at` makes the real fit of all the batch's rows."""
    options = method.options
    low, high = checked_range(options)
    check_low(low, possible_k(batch, low))
    tree = lasting_tree(batch, method)
    target = finding.best(low, high) if finding.has_groups else None
    high = sweep_end(options, target.k if target else 1)
    with scope():
        positions, judged = _swept_rows(batch, finding, sweep_size(batch, method, high), options.seed)
        sweep = Sweep.of(batch, method, positions, high)
        high = len(sweep.labelings)
        check_low(low, high)
        labelings = [labels[judged] for labels in sweep.labelings]
        reason = reason_for(finding, target)
        k = _closest_k(labelings, target, low, finding) if target else 1
        structure = _graded(finding, labelings[k - 1], sweep.widths[k - 1])
        if structure == "none" and target:
            reason = f"the table shows {target.k} groups, but this method does not find them; /analyze does"
        if structure == "none" and low > 1:
            k = low + int(sweep.widths[low - 1 :].argmax())
            reason += "; this has the best silhouette, since `k_range` rules out 1"
        elif structure == "none":
            k = 1
            warn_of_isolated(batch, finding)
        elif target:
            groups = k - len(tiny_clusters(np.bincount(sweep.labelings[k - 1])))
            if not tree and len(positions) < len(batch):
                k = max(_with_room_for_outliers(labels_at, groups, high), low)
            if groups != target.k:
                reason = f"this method comes closest to the table's {target.k} groups there"
            elif k > groups:
                reason += f"; {k - groups} more hold only outlying rows"
        selection = _selection(options, finding, sweep, k, structure, reason)
    return _with_heights(selection, tree, low) if tree else selection


def judge_own_choice(batch: Batch, method: Method[Any], finding: Finding, k: int, reason: str) -> Selection:
    """For a k that the method chose by a criterion of its own: its sweep, and how real its clusters are."""
    high = sweep_end(method.options, k)
    lasting_tree(batch, method)
    with scope():
        positions, judged = _swept_rows(batch, finding, sweep_size(batch, method, high), method.options.seed)
        sweep = Sweep.of(batch, method, positions, high)
        place = min(k, len(sweep.labelings)) - 1
        structure = _graded(finding, sweep.labelings[place][judged], sweep.widths[place])
        if k > 1 and structure == "none":
            reason += ", but the table shows no groups, so the clusters may only describe one group's shape"
        return _selection(method.options, finding, sweep, k, structure, reason)


def judge_labels(
    options: ClusteringOptions, finding: Finding, labels: Indices, k: int, reason: str
) -> Selection:
    """For clusters that are settled, with `labels` for the finding's sample. The sweep around them is of k-means."""
    with scope():
        coordinates = finding.coordinates(_ILLUSTRATED_ROWS)
        points = judged_points(coordinates) if coordinates.size else np.zeros((len(coordinates), 1))
        kmeans = KMeans(KMeansRequest(seed=options.seed), EUCLIDEAN)
        settled = renumbered(labels[: len(points)])
        sweep = Sweep.of(
            Batch.of_points(points), kmeans, np.arange(len(points)), sweep_end(options, k), settled
        )
        return _selection(options, finding, sweep, k, finding.grade(labels), reason)
