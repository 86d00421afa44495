"""A row's nearest targets so far, nearest first. Of equally near ones, the lower comes first."""

from agrupa.kernels.jit import Indices, Vector, inline


@inline
def insert_neighbour(found: Indices, distances: Vector, target: int, distance: float) -> None:
    """Put a target in its place in one row's sorted neighbours, if it has one. The last drops out."""
    place = len(found)
    while place > 0 and (distance, target) < (distances[place - 1], found[place - 1]):
        if place < len(found):
            found[place] = found[place - 1]
            distances[place] = distances[place - 1]
        place -= 1
    if place < len(found):
        found[place] = target
        distances[place] = distance
