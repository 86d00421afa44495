"""What each step will take, claimed before it allocates: peak bytes, and rough nanoseconds of one core.

Memory figures are upper bounds that include the response. `make bench` holds them against measured peaks.
"""

from agrupa import context
from agrupa.context import Cost
from agrupa.evaluate.methods import Method
from agrupa.evaluate.null_test import REFERENCES
from agrupa.kernels.distances.formulas import PRECOMPUTED
from agrupa.kernels.distances.space import Space, pair_work
from agrupa.kernels.hierarchy.lazy_rows import stored_rows
from agrupa.kernels.hierarchy.linkages import GEOMETRIC, LINKAGES
from agrupa.kernels.partition.medoids import EXACT_ROWS
from agrupa.kernels.partition.nearest_centres import row_work
from agrupa.kernels.partition.product_filter import pays
from agrupa.prepare.screening import acts_as_category
from agrupa.schemas import media
from agrupa.tables.table import Column, Table

_SMALLER = "Send fewer rows or columns."
# A number in the worker, as text there, and again in the serving process.
_RETURNED_NUMBER = 8 + 3 * 25


def table(rows: int, columns: int) -> None:
    """Typing a table, and echoing its ids."""
    context.hold(
        Cost(rows * (8 * columns + 64) + 2_000 * columns, 3 * rows * columns + 5_000 * columns, _SMALLER)
    )


def copies(count: int, rows: int, columns: int) -> None:
    context.hold(Cost(8 * count * rows * columns, 2 * count * rows * columns, _SMALLER))


def square_of_columns(rows: int, columns: int, advice: str) -> None:
    """Decomposing a covariance matrix."""
    side = min(rows, columns)
    context.hold(
        Cost(64 * side * columns + 8 * rows * columns, (rows + 20 * side) * side * columns / 4, advice)
    )


def returned(numbers: float, option: str) -> None:
    context.hold(Cost(_RETURNED_NUMBER * numbers, 40 * numbers, f"Leave out {option}."))


def pass_over_pairs(space: Space, passes: float = 0.5, per_row: float = 0) -> None:
    """With the rows laid out once more, in another order."""
    pairs = len(space.rows) * space.targets
    memory = 2 * space.rows.nbytes + per_row * len(space.rows)
    context.hold(Cost(memory, passes * pairs * pair_work(space), "Set `quality` to []."))


def silhouette(space: Space) -> None:
    pass_over_pairs(space, per_row=300 + 16 * min(space.targets + 2, max(32, 2**22 // space.targets) + 18))


def matrix(space: Space, entries: int, accept: str, square: bool) -> None:
    each = 26 if accept != media.ARROW else 16 if square else 8
    context.hold(
        Cost(
            each * entries + 40 * min(entries, 2**21) + 2_000 * space.targets,
            entries * (pair_work(space) + (2 if accept == media.ARROW else 30)),
            "Ask for `neighbors` in place of the whole matrix. To cluster, /hierarchical with ward or single "
            "linkage and /kmeans need no matrix.",
        )
    )


def triangle(count: int) -> None:
    context.hold(Cost(8 * count**2, count**3 / 10, "Leave out `triangle`, or check a sample."))


def tree(space: Space, linkage: str) -> None:
    count, on_rows = space.targets, linkage not in ("single", "divisive")
    on_rows &= linkage not in GEOMETRIC or space.kind == PRECOMPUTED
    stored = stored_rows(count, LINKAGES[linkage]) * (count + 16) if on_rows else 0
    context.hold(
        Cost(
            8 * stored + 6 * space.rows.nbytes + 600 * count,
            count**2 * (2 * pair_work(space) + (3 if on_rows else 0)),
            "Ward and single linkage on data need no matrix, and neither does /kmeans.",
        )
    )


def kmeans(rows: int, columns: int, k: int, runs: float, searches: bool) -> None:
    at_once = min(runs, context.current().most_threads)
    context.hold(
        Cost(
            rows * (at_once * (40 + 4 * columns * pays(columns, k)) + (8 * columns + 60) * searches)
            + 500 * k * (columns + 1) * at_once,
            runs * (30_000 + 15 * rows * row_work(columns, k)),
            "Lower `k`, or send fewer rows.",
        )
    )


def kmedoids(space: Space, k: int, restarts: int) -> None:
    searched = min(space.targets, EXACT_ROWS) if 2 * k < EXACT_ROWS / 2 else space.targets
    context.hold(
        Cost(
            min(restarts, context.current().most_threads) * searched * (8 * k + 100)
            + 3 * space.rows.nbytes
            + 120 * space.targets,
            restarts * (3 * searched**2 * pair_work(space) + 5 * k * k * searched + 3e5 * k),
            "Lower `k`, or use /kmeans.",
        )
    )


def by_group(of: Table, k: int) -> None:
    """Statistics of every column in every group, as Python objects."""
    cells = k * sum(1 + min(len(column.levels), 50) for column in of.columns)
    context.hold(
        Cost(
            600 * cells + len(of) * (16 * len(of.columns) + 60 * context.current().most_threads),
            500 * cells + 25 * len(of) * len(of.columns),
            "Use fewer groups or columns.",
        )
    )


def screening(columns: list[Column]) -> None:
    if categories := [column for column in columns if acts_as_category(column)]:
        width = sum(min(len(column.levels) or 6, 30) for column in columns)
        cells = len(columns[0].values) * width
        context.hold(Cost(20 * cells, cells * (10 + len(categories)), "Set `screen_categories` to false."))


def trials(space: Space, method: Method, rows: int, k: int, count: int) -> None:
    """Clustering `count` small tables, a few at a time."""
    columns, threads = space.rows.shape[1], context.current().most_threads
    each = 30 * rows * row_work(columns, k) if method.name == "kmeans" else 4 * rows**2 * pair_work(space)
    stored = rows if method.name in ("complete", "average", "weighted") or space.kind == PRECOMPUTED else k
    memory = threads * 8 * (rows * (stored + 10 * columns + 50) + 4 * k * k * columns)
    context.hold(Cost(memory, count * (each + 2e5), "Lower `k` or `k_range`, or send fewer columns."))


def sweep(space: Space, method: Method, high: int) -> None:
    count, columns = space.rows.shape
    trial_rows, tables = min(count, max(method.trial_rows, 20 * high)), 2 * REFERENCES + 1
    if method.name not in ("kmeans", "kmedoids"):
        tree(space, method.name)
    silhouette(space)
    copies(1, count, high * (high + 1) // 2 + 4 * high)
    copies(tables + 10, trial_rows, columns)
    copies(2, count, max(32, 2**22 // count) if count > 1000 else count)
    trials(space, method, trial_rows, high, tables * high)
