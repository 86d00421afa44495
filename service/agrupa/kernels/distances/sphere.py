"""Great-circle distances on the Earth, between unit vectors."""

from agrupa.kernels.distances.powers import polynomial
from agrupa.kernels.jit import Vector, inline
from agrupa.kernels.simd import Lanes, multiply_add, root, splat

# The Earth's mean radius, in kilometres.
EARTH_RADIUS = 6371.0088
# atan(t) = t · P(t²), highest term first, cut where the next term cannot change a float64 for t ≤ tan(π / 16).
_ARCTANGENT_SERIES = tuple((-1) ** n / (2 * n + 1) for n in reversed(range(11)))


@inline
def add_squared_sum(so_far: Lanes, x: Lanes, y: Lanes, constants: Vector, column: int) -> Lanes:
    """Σ (x + y)², the squared chord from x to the antipode of y."""
    both = x + y
    return multiply_add(both, both, so_far)


@inline
def _of_half_the_angle(tangent: Lanes) -> Lanes:
    return tangent / (splat(1.0) + root(multiply_add(tangent, tangent, splat(1.0))))


@inline
def arc(folded: Lanes, before: Lanes) -> Lanes:
    """Kilometres, from ‖x + y‖² and the chord ‖x − y‖: for an angle θ, tan(θ / 4) = ‖x − y‖ / (2 + ‖x + y‖).

    The chord alone would lose half the digits near the antipode.
    """
    of_a_quarter = before / (splat(2.0) + root(folded))
    of_a_sixteenth = _of_half_the_angle(_of_half_the_angle(of_a_quarter))
    series = polynomial(of_a_sixteenth * of_a_sixteenth, _ARCTANGENT_SERIES)
    return splat(16 * EARTH_RADIUS) * of_a_sixteenth * series
