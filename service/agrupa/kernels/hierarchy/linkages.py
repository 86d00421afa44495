"""The linkages, and how each gives the distance to a cluster that has just been merged."""

from agrupa.kernels.jit import inline

# Kernels take a linkage as a number.
SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN = range(7)

LINKAGES = {
    "single": SINGLE,
    "complete": COMPLETE,
    "average": AVERAGE,
    "weighted": WEIGHTED,
    "ward": WARD,
    "centroid": CENTROID,
    "median": MEDIAN,
}
# These work on squared Euclidean distances.
GEOMETRIC = ("ward", "centroid", "median")
GEOMETRIC_CODES = tuple(LINKAGES[name] for name in GEOMETRIC)
# With these a merge can be lower than an earlier one, so the closest pair must always be merged first.
WITH_INVERSIONS = (CENTROID, MEDIAN)


@inline
def share_of_second(linkage: int, size_a: float, size_b: float) -> float:
    """How much cluster b counts in a ∪ b, from 0 to 1."""
    if linkage in (WEIGHTED, MEDIAN):
        return 0.5
    return size_b / (size_a + size_b)


@inline
def lance_williams(
    linkage: int, to_a: float, to_b: float, between: float, share: float, size_ab: float, size: float
) -> float:
    """The distance from a cluster of `size` rows to a ∪ b (Lance and Williams, 1967).

    `to_a` and `to_b` are its distances to the two parts, `between` is theirs to each other, and `share` is
    `share_of_second`. The mean is written so that equal distances stay exactly equal.
    """
    if linkage == COMPLETE:
        return to_a if to_a > to_b else to_b
    if linkage == SINGLE:
        return min(to_a, to_b)
    mean = to_a + share * (to_b - to_a)
    if linkage in (AVERAGE, WEIGHTED):
        return mean
    if linkage == WARD:
        return (size_ab * mean + size * (to_a + to_b - between)) / (size_ab + size)
    # Centroid and median.
    return max(mean - share * (1 - share) * between, 0.0)
