"""A Sample: the rows on which structure is judged, cleared of what would pass for groups and is none."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agrupa.context import hold, reserve, warn
from agrupa.errors import listed
from agrupa.evaluate.embedding import embedding_of
from agrupa.evaluate.structure.ties import coarse_columns, evened, spread_ties
from agrupa.kernels.duplicates import first_equal_row
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector
from agrupa.kernels.resampling import in_proportion
from agrupa.kernels.stacking import stack
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import sample_of
from agrupa.prepare.missing import filled_from_donors
from agrupa.prepare.noticing import with_missing_codes
from agrupa.prepare.redundancy import acts_as_category, with_dummies_joined, without_bands
from agrupa.prepare.weights import Weighing
from agrupa.tables.table import Column, Table

# Fifty rows for each of the most clusters that are sought; on wide tables, as many as fit in these cells.
_MOST_ROWS = 5_000
_FEWEST_ROWS = 1_000
_MOST_CELLS = 1_200_000
# A category's rarer levels count as one, since a cluster could otherwise be fitted to a few rows of each.
_MOST_LEVELS = 40
# Equal rows are copies if a row is less likely than this to meet its equal by chance.
_CHANCE_MATCH = 0.1
# So few different rows, each repeated, are the groups themselves.
_FEWEST_PATTERNS = 12


@dataclass(frozen=True)
class Sample:
    """Rows in random order, so that the first few are a sample too. No column is constant or has a gap.

    `numbers` (n, p) have their ties spread, and `exact` are the same before that. `codes` (n, c) are the levels
    of the categories. `names` go with the numbers, and are empty if those are coordinates that share one unit.
    """

    positions: Indices
    numbers: Matrix
    exact: Matrix
    codes: IndexMatrix
    names: list[str]

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Indices | slice) -> "Sample":
        """Only some of its rows."""
        return replace(
            self,
            positions=self.positions[rows],
            numbers=self.numbers[rows],
            exact=self.exact[rows],
            codes=self.codes[rows],
        )

    def head(self, count: int) -> "Sample":
        """A smaller sample."""
        return self.take(slice(count))

    @cached_property
    def even(self) -> Matrix | None:
        """The numbers with no value of a coarse column more common than the next. None if no column is coarse."""
        places = coarse_columns(self.exact)
        return evened(self.exact, self.numbers, places) if len(places) else None

    def columns(self) -> list[Column]:
        """As a table's features, for tests of how they are related."""
        numbers = [Column("", "numeric", "feature", values) for values in self.numbers.T]
        return numbers + [Column("", "nominal", "feature", codes.astype(float)) for codes in self.codes.T]


def scored_rows(batch: Batch, most: int, rng: np.random.Generator) -> Indices:
    """Up to `most` rising positions. Weighted rows are drawn by weight, and only to their effective number.

    None is repeated, since copies of a row would pass for a tight group.
    """
    if batch.weights is None:
        return sample_of(len(batch), most, rng)
    size = min(most, round(Weighing.of(batch.weights).effective_size))
    # Shuffled, so that no pattern in the rows' order falls in step with the draws.
    order = rng.permutation(len(batch))
    return np.unique(order[in_proportion(batch.weights[order], size, rng)])


def sample_size(width: int) -> int:
    """The most rows in a sample of a table with this many columns."""
    return int(np.clip(_MOST_CELLS // max(width, 1), _FEWEST_ROWS, _MOST_ROWS))


def _without_copies(cells: Matrix) -> Indices:
    """The rows that count. Where the columns are so coarse that equal rows are natural, they all do."""
    first = first_equal_row(np.ascontiguousarray(cells))
    distinct, counts = np.unique(first, return_counts=True)
    if len(distinct) == len(cells):
        return distinct
    if len(distinct) <= min(_FEWEST_PATTERNS, len(cells) / 4):
        return np.arange(len(cells))
    chance = float(len(distinct))
    for values in cells[distinct].T:
        _, sizes = np.unique(values, return_counts=True)
        chance *= np.square(sizes / len(distinct)).sum()
        if chance < _CHANCE_MATCH:
            return distinct
    # A coarse table can still have been sent several times over.
    return np.repeat(distinct, counts // np.gcd.reduce(counts))


def _level_codes(values: Vector) -> Indices:
    """From 0 for the commonest level."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.asarray(np.minimum(ranks[levels], _MOST_LEVELS - 1))


def _is_category(column: Column) -> bool:
    """Ordered levels are judged as numbers, since groups lie along them and so does a single trait."""
    return acts_as_category(column) and not (column.type == "ordinal" and len(column.levels) > 2)


def _assembled(
    positions: Indices, exact: Matrix, codes: IndexMatrix, names: list[str], rng: np.random.Generator
) -> Sample:
    rows = rng.permutation(_without_copies(np.hstack([exact, codes, np.zeros((len(exact), 1))])))
    exact = exact[rows]
    return Sample(positions[rows], spread_ties(exact, rng), exact, codes[rows], names)


def _of_columns(table: Table, positions: Indices, rng: np.random.Generator) -> Sample:
    filled = filled_from_donors(table.take(positions))
    varying = [own for own in filled.features if own.weight > 0 and own.values.min() < own.values.max()]
    columns = without_bands(with_dummies_joined(varying))
    numeric = [column for column in columns if not _is_category(column)]
    codes = [_level_codes(column.values) for column in columns if _is_category(column)]
    is_one_vector = len({column.part_of or column.name for column in numeric}) == 1 < len(numeric)
    return _assembled(
        positions,
        stack([column.values for column in numeric], len(positions)),
        np.array(codes, np.int64).reshape(len(codes), len(positions)).T,
        [] if is_one_vector else [column.name for column in numeric],
        rng,
    )


def sample_of_table(table: Table, positions: Indices, rng: np.random.Generator) -> Sample:
    """From the features of some rows of an unprepared table."""
    hold(costs.copies(2, len(positions), len(table.columns)))
    with reserve(costs.copies(6, len(positions), len(table.columns))):
        return _of_columns(table, positions, rng)


def _without_missing_codes(table: Table) -> Table:
    changed = {column.name: column for column in with_missing_codes(table.features)}
    if not changed:
        return table
    warn(
        "missing_code",
        f"Some values in {listed(list(changed))} look like codes for a missing cell. They are no evidence of "
        "groups, but were clustered as numbers. Set `missing_values` to those codes, or to [] if they are values.",
    )
    hold(costs.copies(2, len(table), len(table.columns)))
    return Table.of([changed.get(column.name, column) for column in table.features], table.rows)


def sample_of_batch(batch: Batch, positions: Indices, finds_codes: bool, rng: np.random.Generator) -> Sample:
    """From prepared rows: their columns or, under a measure that mixes those, their coordinates."""
    measure = batch.metric.measure
    if not (batch.metric.is_precomputed or measure.is_on_sphere or not batch.table.features):
        table = _without_missing_codes(batch.observed) if finds_codes else batch.observed
        return sample_of_table(table, positions, rng)
    points = embedding_of(batch, positions)
    hold(costs.copies(6, *points.shape))
    varying = points[:, np.ptp(points, axis=0) > 0]
    return _assembled(positions, varying, np.zeros((len(positions), 0), np.int64), [], rng)
