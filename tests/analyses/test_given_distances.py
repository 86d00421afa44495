import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

import agrupa
from tests.support import ARROW, arrow_bytes

CONDENSED = [2, 7, 9.5, 5, 7.5, 2.5]
SQUARE = squareform(CONDENSED)
READ = "distances?distances=square&layout=condensed"


def triangle(square, is_lower, has_diagonal, filler=None):
    keep = np.tri(len(square), k=0 if has_diagonal else -1, dtype=bool)
    return np.where(keep if is_lower else keep.T, square.astype(object), filler)


def csv(cells, rows=None, columns=None):
    lines = [["" if cell is None else cell for cell in row] for row in cells]
    if rows is not None:
        lines = [[name, *line] for name, line in zip(rows, lines, strict=True)]
    if columns is not None:
        lines.insert(0, ["", *columns] if rows is not None else columns)
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize("filler", [None, 0])
@pytest.mark.parametrize("has_diagonal", [True, False])
@pytest.mark.parametrize("is_lower", [True, False])
def test_either_triangle_stands_for_the_matrix(service, is_lower, has_diagonal, filler):
    cells = triangle(SQUARE, is_lower, has_diagonal, filler)
    assert service("distances", distances=cells, layout="condensed")["condensed"] == CONDENSED
    for names in (["A", "ID", "NO", "Total"], [10, 30, 20, 7]):
        answer = service.file(f"{READ}&header=true", csv(cells, names, names))
        assert (answer["condensed"], answer["ids"], answer["warnings"]) == (CONDENSED, names, [])
    columns = dict(zip("abcd", cells.T.astype(float), strict=True))
    assert service.file(READ, arrow_bytes(columns), ARROW)["condensed"] == CONDENSED


@pytest.mark.parametrize("names", [["A", "B", "C", "D"], [1, 2, 3, 4]])
@pytest.mark.parametrize("drops_row", [True, False])
@pytest.mark.parametrize("drops_column", [True, False])
@pytest.mark.parametrize("is_lower", [True, False])
def test_the_empty_row_and_column_may_be_left_out(service, is_lower, drops_row, drops_column, names):
    ends = [slice(1, None), slice(-1)]
    rows = ends[not is_lower] if drops_row else slice(None)
    columns = ends[is_lower] if drops_column else slice(None)
    cells = triangle(SQUARE, is_lower, False)[rows, columns]
    answer = service.file(f"{READ}&header=true", csv(cells, names[rows], names[columns]))
    assert (answer["condensed"], answer["ids"]) == (CONDENSED, names)
    answer = service("distances", distances=cells, layout="condensed", ids=names)
    assert (answer["condensed"], answer["ids"]) == (CONDENSED, names)
    assert service.warnings(answer) == ["diagonal_assumed"] * drops_row


@pytest.mark.parametrize(
    "rows",
    [
        [[0], [2, 0], [7, 5, 0]],
        [[], [2], [7, 5]],
        [[2], [7, 5]],
        [[0, 2, 7], [0, 5], [0]],
        [[2, 7], [5], []],
        [[2, 7], [5]],
    ],
)
def test_rows_may_be_as_long_as_their_distances(rows):
    assert agrupa.run("distances", distances=rows, layout="condensed").condensed == [2, 7, 5]


@pytest.mark.parametrize("half", ["both", "lower"])
def test_columns_are_put_in_the_order_of_the_rows(service, rng, half):
    names = np.array(["New York", "b", "7", "d"])
    header = np.array(["New.York", "B", "X7", "d"])
    cells = SQUARE if half == "both" else triangle(SQUARE, True, True)
    for order in ([3, 2, 1, 0], [1, 0, 2, 3], rng.permutation(4)):
        answer = service.file(f"{READ}&header=true", csv(cells[:, order], names, header[order]))
        assert (answer["condensed"], answer["ids"]) == (CONDENSED, names.tolist())


def test_rows_from_one_beside_columns_from_zero_add_no_row(service):
    text = csv(triangle(SQUARE, True, True), [1, 2, 3, 4], [0, 1, 2, 3])
    assert service.file(f"{READ}&header=true", text)["condensed"] == CONDENSED


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([[1, None, None], [0.5, 1, None], [0.2, 0.3, 1]], "zero diagonal"),
        ([[0, None, None], [2, 4, None], [7, 5, 0]], "zero diagonal"),
        ([[0, None, None], [2, 0, None], [None, 5, 0]], "missing value in row 2, column 0"),
        ([[0, 2, None], [2, 0, 5], [7, 5, 0]], "missing value in row 0, column 2"),
        ([[0, None, None], [2, 0, None]], "square"),
        ([[7, 2, 0], [5, 0, None], [0, None, None]], "missing value"),
        ([[0, 1.5, 4], [1.5001, 0, 3], [4, 3, 0]], "is 1.5 and row 1, column 0 is 1.5001"),
        ([[0, 1, 1e20], [2, 0, 1e20], [1e20, 1e20, 0]], "symmetric"),
        ([[0, 1e-9, 4e-9], [2e-9, 0, 3e-9], [4e-9, 3e-9, 0]], "symmetric"),
        ([[0, -1, 2, 1e20], [-1, 0, 3, 1e20], [2, 3, 0, 1e20], [1e20, 1e20, 1e20, 0]], "not negative"),
    ],
)
def test_what_is_no_distance_matrix_is_refused(service, cells, words):
    assert words in service.refusal("hierarchical", distances=cells).detail


@pytest.mark.parametrize("text", [",B,A,C\nA,0,,\nB,2,0,\nC,7,5,0\n", ",A,B,C\nA,2,,\nB,7,5,\nC,9,7,3\n"])
def test_names_that_contradict_the_shape_are_refused(service, text):
    assert service.refusal(READ, text).code == "invalid_distances"


def test_rounding_is_averaged(service, rng):
    rows = rng.normal(size=(30, 50)) + 30 * rng.normal(size=(3, 50)).repeat(10, axis=0)
    single = 1 - np.corrcoef(rows.astype(np.float32), dtype=np.float32)
    assert (single != single.T).any()
    found = service("distances", distances=single, layout="condensed")["condensed"]
    assert_allclose(found, pdist(rows, "correlation"), atol=1e-6)
    assert service("distances", distances=[[0, 100_000], [100_001, 0]])["matrix"][0][1] == 100_000.5


@pytest.mark.parametrize(
    "path", ["kmeans", "hierarchical", "kmedoids", "mixture", "density", "analyze", "distances"]
)
def test_a_named_matrix_is_not_taken_for_data(service, path):
    error = service.refusal(
        path + "?k=2" * (path in ("kmeans", "kmedoids", "mixture")), csv(SQUARE, "ABCD", "ABCD")
    )
    assert (error.code, error.errors[0]["option"]) == ("distances_as_data", "distances")


def test_both_ways_out_work(service):
    text = csv(SQUARE, "ABCD", "ABCD")
    assert service.file("analyze?k=2&distances=square", text)["metric"] == "precomputed"
    assert service.file("analyze?k=2&features=A,B,C,D", text)["metric"] == "euclidean"
    assert len(service.file("columns", text)["columns"]) == 5
    assert service.refusal("validate?labels=0,0,1,1", text).code == "distances_as_data"


def test_matrices_are_known_in_other_forms(service, rng):
    square = squareform(pdist(rng.normal(size=(6, 2)))).round(2)
    names = list("ABCDEF")
    bare = triangle(square, True, False)
    for text in (
        csv(square),
        csv(square, range(1, 7), range(1, 7)),
        csv(square, range(11, 17)),
        csv(square, names, [f"V{place}" for place in range(6)]),
        csv(square[:, ::-1], names, names[::-1]),
        csv(square * rng.uniform(0.99, 1.01, (6, 6)), names, names),
        csv(triangle(square, False, True, 0)),
        csv(bare, names, names),
        csv(bare, None, names),
        csv(bare[1:, :-1], names[1:], names[:-1]),
    ):
        header = "true" if text[0] in ",A" else "false"
        assert service.refusal(f"analyze?header={header}", text).code == "distances_as_data", text


def test_other_square_tables_are_data(service, rng):
    names = list("ABCDEF")
    links = np.triu(rng.random((6, 6)) < 0.7, 1).astype(int)
    flows = rng.integers(1, 900, (6, 6)) * (1 - np.eye(6))
    claims = triangle(rng.integers(1, 900, (6, 6)), False, True, 0)
    for cells in (
        np.corrcoef(rng.normal(size=(6, 9))),
        np.exp(-flows - flows.T),
        links + links.T,
        flows,
        claims,
    ):
        assert service.file("distances", csv(cells, names, names))["metric"] == "euclidean"
    assert service("distances", data=SQUARE)["metric"] == "euclidean"


@pytest.mark.parametrize("value", [-1e-300, float("nan"), float("inf"), 1e101])
def test_a_condensed_upload_is_checked_in_every_entry(service, value):
    body = arrow_bytes({"d": np.array([1, value, 2])})
    assert "position 1" in str(service.refusal("hierarchical?distances=condensed", body, ARROW))


def test_a_condensed_upload_may_hold_a_negative_zero(service):
    body = arrow_bytes({"d": np.array([2, -0.0, 4])})
    answer = service.file("hierarchical?distances=condensed", body, ARROW)
    assert answer["linkage_matrix"] == [[0, 2, 0, 2], [1, 3, 3, 3]]
