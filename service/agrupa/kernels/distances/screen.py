"""Exact nearest neighbours among wide rows. A float32 product screens out most pairs, and the rest are measured.

A pair's cost is its squared distance over the sum of its two divisors, as in `boxes`. It can beat a query's worst
neighbour, of cost w, only if

    x · y − ‖y‖² / 2 + w · (y's divisor) / 2  ≥  ‖x‖² / 2 − w · (x's divisor) / 2

The left side is one product, with two more columns. Both sides are loosened by its worst rounding error.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.neighbour_lists import insert_neighbour
from agrupa.kernels.distances.pair import squared_distance
from agrupa.kernels.distances.singles import (
    GROUP,
    MAX_NORM,
    PANEL_ROWS,
    UNDERFLOW,
    new_panels,
    relative_error,
    six_products,
)
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Singles, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    first_lane,
    lanes_at_most,
    load,
    scratch,
    scratch_indices,
    singles_not_below,
    splat,
    store,
)
from agrupa.parallel import parallel_map, spans

NO_FLOORS = np.zeros(0)
# The divisor of a row that no search is to find.
GONE = 0.0
_EXTRA_COLUMNS = 2
# Their places among a query's factors.
_WORST, _ONE = range(_EXTRA_COLUMNS)
_GROUP_LANES = GROUP * LANES
# Below these, a tile of differences is as fast: a query measures a few dozen pairs whatever the width.
_LEAST_WIDTH = 12
_LEAST_ROWS = 1_000
# The origin is the median of this many rows, which keeps norms small even beside a far row.
_ORIGIN_ROWS = 31
# Rough nanoseconds for each column of a pair that is screened.
_COLUMN_WORK = 0.01
# A task's queries share each panel while it is in cache. A task is shorter if it could not be cancelled promptly.
_MOST_GROUPS_PER_TASK = 16
_LONGEST_TASK_WORK = 3e7
_ROWS_PER_PACKING_TASK = 32 * PANEL_ROWS
# Measuring one pair takes as long as about this many take in a tile.
_PAIRS_PER_MEASURED = 15


class Screen(NamedTuple):
    """`panels` hold `rows` (n × p) less `origin`, and the two further columns. `divisors` is (n,)."""

    rows: Matrix
    divisors: Vector
    origin: Vector
    panels: Singles


class Lists(NamedTuple):
    """What a search goes by, and fills in. `found` and `costs` are n × the neighbours wanted."""

    # Padded with PANEL_ROWS more. A row's own group is left out.
    groups: Vector
    # A pair costs at least the floors of its two rows, if there are any.
    floors: Vector
    found: IndexMatrix
    costs: Matrix


class _Room(NamedTuple):
    """For one task's queries, in groups."""

    # By query, its side of the product. By group, which `columns` that holds, and how many.
    factors: Singles
    columns: IndexMatrix
    counts: Indices
    half_squares: Vector
    right_sides: Vector


class _Test(NamedTuple):
    """A query's left sides for one panel, at most the w / 2 that they were made with, and its ‖x‖² / 2."""

    products: NDArray[np.float32]
    half_worst: float
    half_square: float


def lists_for(groups: Vector, found: IndexMatrix, costs: Matrix, floors: Vector | None = None) -> Lists:
    """For `groups` (n,)."""
    return Lists(
        np.append(groups, np.zeros(PANEL_ROWS)), NO_FLOORS if floors is None else floors, found, costs
    )


@inline
def _least_half_square(screen: Screen, row: int) -> float:
    """‖row‖² / 2, less its share of the error. It is NaN, which passes every test, if float32 could overflow."""
    square = squared_distance(screen.rows[row], screen.origin)
    error = relative_error(len(screen.origin) + _EXTRA_COLUMNS)
    return (1 - error) * square / 2 if square < MAX_NORM**2 else np.nan


@kernel
def pack(screen: Screen, places: Indices) -> None:
    """Write some rows into the panels, as they are now. Places past the last row repeat it."""
    width = len(screen.origin)
    for place in places:
        row = min(place, len(screen.rows) - 1)
        values = screen.rows[row]
        out = screen.panels[place // PANEL_ROWS, place % PANEL_ROWS :]
        for column in range(width):
            out[column * PANEL_ROWS] = values[column] - screen.origin[column]
        out[width * PANEL_ROWS] = (
            -np.inf if screen.divisors[row] == GONE else -_least_half_square(screen, row)
        )
        out[(width + 1) * PANEL_ROWS] = screen.divisors[row]


def make_screen(rows: Matrix, divisors: Vector) -> Screen:
    """The screen of `rows` (n × p), which takes half their memory."""
    count, width = rows.shape
    sample = np.sort(rows[evenly_spaced(count, _ORIGIN_ROWS)], axis=0)
    screen = Screen(rows, divisors, sample[len(sample) // 2], new_panels(count, width + _EXTRA_COLUMNS))
    tasks = spans(len(screen.panels) * PANEL_ROWS, _ROWS_PER_PACKING_TASK)
    parallel_map(lambda span: pack(screen, np.arange(*span)), tasks, rows.size)
    return screen


@inline
def _in_group(groups: Vector, start: int, group: float) -> int:
    """A bit for each of LANES rows that is in a group."""
    own = load(groups, start)
    return lanes_at_most(own, splat(group)) & lanes_at_most(splat(group), own)


@inline
def _half_worst(screen: Screen, lists: Lists, row: int) -> float:
    """w / 2, loosened."""
    return float((1 + relative_error(len(screen.origin) + _EXTRA_COLUMNS)) * lists.costs[row, -1] / 2)


@inline
def _measure(screen: Screen, lists: Lists, row: int, start: int, passed: int, test: _Test) -> int:
    """Offer a row the targets from `start` on that have a bit in `passed`. Returns how many it measured."""
    group = lists.groups[row]
    passed &= ~(
        _in_group(lists.groups, start, group) | _in_group(lists.groups, start + LANES, group) << LANES
    )
    measured = 0
    while passed:
        lane = first_lane(passed)
        target = start + lane
        passed &= passed - 1  # Clears the lowest bit.
        if target >= len(screen.rows):
            break
        if screen.divisors[target] == GONE:
            continue
        # Each neighbour that is found makes the test stricter for the rest of the panel.
        half_worst = _half_worst(screen, lists, row)
        left_side = test.products[lane] + (half_worst - test.half_worst) * screen.divisors[target]
        if left_side < test.half_square - half_worst * screen.divisors[row]:
            continue
        square = squared_distance(screen.rows[row], screen.rows[target])
        cost = square / (screen.divisors[row] + screen.divisors[target])
        if len(lists.floors) > 0:
            cost = max(cost, lists.floors[row], lists.floors[target])
        insert_neighbour(lists.found[row], lists.costs[row], target, cost)
        measured += 1
    return measured


@inline
def _write_factors(screen: Screen, queries: Indices, factors: Singles, columns: Indices) -> int:
    """A group's side of the product, less the columns where all are at the origin, as in most of a sparse table.

    The two further columns come first. Returns how many `columns` it has listed.
    """
    width = len(screen.origin)
    columns[_WORST] = width + 1
    columns[_ONE] = width
    factors[:, _ONE] = 1.0
    count = _EXTRA_COLUMNS
    for column in range(width):
        is_used = False
        for i in range(len(queries)):
            offset = screen.rows[queries[i], column] - screen.origin[column]
            factors[i, count] = offset
            is_used |= offset != 0
        columns[count] = column
        count += is_used
    return count


@kernel
def _search(screen: Screen, lists: Lists, queries: Indices, room: _Room) -> int:
    """One task of `search_screen`. Returns how many pairs it measured."""
    factors, columns, counts, half_squares, right_sides = room
    for i, row in enumerate(queries):
        lists.found[row, :] = -1
        lists.costs[row, :] = np.inf
        half_squares[i] = _least_half_square(screen, row) - UNDERFLOW
        right_sides[i] = -np.inf
    for group in range(len(counts)):
        own = slice(group * GROUP, (group + 1) * GROUP)
        counts[group] = _write_factors(screen, queries[own], factors[own], columns[group])

    passed = scratch_indices(GROUP)
    stored = scratch(_GROUP_LANES)
    loosening = 1 + relative_error(factors.shape[1])
    measured = 0
    home = queries[0] // PANEL_ROWS
    for visit in range(len(screen.panels)):
        # From the queries' own panel down to the first, then upwards: sorted rows settle early.
        panel = home - visit if visit <= home else visit
        for group in range(len(counts)):
            top = group * GROUP
            products = six_products(
                factors[top : top + GROUP], columns[group, : counts[group]], screen.panels, panel
            )
            any_passed = 0
            for i in range(GROUP):
                passed[i] = singles_not_below(products[i], right_sides[top + i])
                any_passed |= passed[i]
            if not any_passed:
                continue
            for i in range(GROUP):
                store(stored, i * LANES, products[i])
            for i in range(top, min(top + GROUP, len(queries))):
                if passed[i - top]:
                    row = queries[i]
                    own_products = stored[(i - top) * LANES : (i - top + 1) * LANES].view(np.float32)
                    test = _Test(own_products, factors[i, _WORST] / loosening**2, half_squares[i])
                    measured += _measure(screen, lists, row, panel * PANEL_ROWS, passed[i - top], test)
                    half_worst = _half_worst(screen, lists, row)
                    factors[i, _WORST] = half_worst
                    right_sides[i] = half_squares[i] - half_worst * screen.divisors[row]
    return measured


def _room(count: int, width: int) -> _Room:
    groups = math.ceil(count / GROUP)
    return _Room(
        factors=np.zeros((groups * GROUP, width + _EXTRA_COLUMNS), np.float32),
        columns=np.empty((groups, width + _EXTRA_COLUMNS), np.int64),
        counts=np.empty(groups, np.int64),
        half_squares=np.empty(count),
        # Nothing passes for the spare places of the last group.
        right_sides=np.full(groups * GROUP, np.inf),
    )


def search_screen(screen: Screen, lists: Lists, queries: Indices) -> int:
    """Fill the queries' rows of the lists with their cheapest others. Returns how many pairs were measured.

    Ties go to the lower row. A place that no row fills holds −1 and infinity.
    """
    count, width = screen.rows.shape

    def search(span: tuple[int, int]) -> int:
        own = queries[slice(*span)]
        return _search(screen, lists, own, _room(len(own), width))

    query_work = count * width * _COLUMN_WORK
    groups = int(np.clip(_LONGEST_TASK_WORK / (GROUP * query_work), 1, _MOST_GROUPS_PER_TASK))
    # An even number of equal tasks leaves neither of two threads waiting for the other.
    pairs = max(math.ceil(len(queries) / (2 * GROUP * groups)), 1)
    groups = max(math.ceil(len(queries) / (2 * GROUP * pairs)), 1)
    return sum(
        parallel_map(search, spans(len(queries), GROUP * groups), len(queries) * query_work, "neighbors")
    )


def is_large_enough(rows: Matrix) -> bool:
    """Whether a screen could pay at all."""
    return len(rows) >= _LEAST_ROWS and rows.shape[1] >= _LEAST_WIDTH


def screen_if_it_pays(rows: Matrix, divisors: Vector, neighbours: int) -> Screen | None:
    """A screen, unless a few probes show that too many pairs pass it, as with many ties or far-apart groups."""
    count = len(rows)
    if not is_large_enough(rows) or _PAIRS_PER_MEASURED * neighbours > count:
        return None
    screen = make_screen(rows, divisors)
    shape = (count, neighbours)
    lists = lists_for(np.arange(count, dtype=float), np.empty(shape, np.int64), np.empty(shape))
    measured = search_screen(screen, lists, evenly_spaced(count, GROUP))
    return screen if _PAIRS_PER_MEASURED * measured < GROUP * count else None
