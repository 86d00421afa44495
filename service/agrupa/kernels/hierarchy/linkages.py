"""The linkages, and how each gives the distance to a cluster that has just been merged."""

from agrupa.kernels.jit import inline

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


@inline
def second_share(linkage: int, size_a: float, size_b: float) -> float:
    """How much the second cluster counts in the merged one."""
    return 0.5 if linkage in (WEIGHTED, MEDIAN) else size_b / (size_a + size_b)


@inline
def to_merged(
    linkage: int, to_a: float, to_b: float, between: float, share: float, size_ab: float, size: float
) -> float:
    """Lance and Williams' update: from a cluster of `size` to a ∪ b. Equal distances stay exactly equal."""
    if linkage == COMPLETE:
        return to_a if to_a > to_b else to_b
    if linkage == SINGLE:
        return min(to_a, to_b)
    mean = to_a + share * (to_b - to_a)
    if linkage in (AVERAGE, WEIGHTED):
        return mean
    if linkage == WARD:
        return (size_ab * mean + size * (to_a + to_b - between)) / (size_ab + size)
    return max(mean - share * (1 - share) * between, 0.0)
