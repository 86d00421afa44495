"""Cells that are not plain numbers, and columns that are not what they first seem."""

import pytest


def table(*cells):
    return "id,x,y\n" + "".join(f'{row},"{cell}",{row * row}\n' for row, cell in enumerate(cells))


def values(service, *cells, query=""):
    answer = service.file(f"distances?include=scaled&features=x&missing=drop&{query}", table(*cells))
    kept = dict(zip(answer.get("kept_rows") or range(answer["n"]), answer["scaled"], strict=True))
    return [kept.get(row, [None])[0] for row in range(len(cells))]


def column(service, *cells):
    return service.file("columns", table(*cells))["columns"][1]


@pytest.mark.parametrize(
    "sign", [":", ": ", "..", "...", "#NULL!", "#DIV/0!", "#VALUE!", "#WERT!", ".a", ".z", "\\N", "–"]
)
def test_signs_for_a_missing_number(service, sign):
    assert values(service, sign, 1.5, sign, sign, 2) == [None, 1.5, None, None, 2]


def test_a_dash_is_reported_and_may_be_zero(service):
    text = table("-", 4, "", 8)
    assert "read_as_missing" in service.warnings(service.file("kmeans?k=1&missing=drop", text))
    fitted = service.file("kmeans?k=1&missing=zero", text)
    assert fitted["centroids"] == [[3, 3.5]]
    assert service("assign", model=fitted["model"], data=[{"x": None, "y": 3.5}])["distance"] == [3]


@pytest.mark.parametrize(
    "path",
    [
        "kmeans?k=2",
        "hierarchical?k=2",
        "mixture?k=2",
        "density?min_cluster_size=3",
        "analyze?k=2",
        "analyze?",
    ],
)
def test_zero_gives_the_answer_of_zeros(service, path):
    def text(gap):
        rows = [(row % 5, gap, gap) if row < 14 else (row % 5, 80 + row, 90 - row % 4) for row in range(24)]
        return "a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows)

    with_zeros = service.file(path, text(0))
    with_dashes = service.file(f"{path}&missing=zero", text("-"))
    assert (with_dashes["labels"], with_dashes.get("centroids")) == (
        with_zeros["labels"],
        with_zeros.get("centroids"),
    )


def test_zero_is_absent_in_a_binary_column_and_no_category(service):
    assert service("distances", data={"a": ["yes", None, "no"], "b": [1, 1, 1]}, missing="zero")["matrix"][
        1
    ] == [0.5, 0, 0]
    refusal = service.refusal(
        "distances", data={"a": ["p", None, "p"], "b": [1, 2, 3]}, missing="zero", metric="dice"
    )
    assert refusal.errors[0]["column"] == "a"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ([" $ 1,200.50 ", " $ -   ", " $   (30.00)", "$-", " $    7.00 "], [1200.5, 0, -30, 0, 7]),
        (["-   €", "-   €", "1.200,50 €"], [0, 0, 1200.5]),
        (["1 - Not at all", 2, 4, "5 - Very much"], [1, 2, 4, 5]),
        (["1 = Never", "7 = Always", "7 = Always", "1 = Never", 4], [1, 7, 7, 1, 4]),
        (["Not likely (0)", 6, 8, "Very likely (10)"], [0, 6, 8, 10]),
        (["-2 (Bad)", 0, "+2 (Good)", "0. Neutral"], [-2, 0, 2, 0]),
        (["1 Poor", 2, "Excellent\n4", 3], [1, 2, 4, 3]),
    ],
)
def test_numbers_in_other_spellings(service, cells, numbers):
    assert values(service, *cells) == numbers


@pytest.mark.parametrize("code", ["6 - Don't know", "99 - Skipped"])
def test_a_labelled_code_is_no_point_of_the_scale(service, code):
    assert code in service.refusal("distances", table("1 - Bad", 2, 3, 4, "5 - Good", code)).detail


def test_numbered_categories_stay_categories_unless_declared(service):
    cells = ["1 - North", "2 - South"] * 3
    assert column(service, *cells)["type"] == "nominal"
    assert values(service, *cells, query='columns=[{"name":"x","type":"numeric"}]') == [1, 2] * 3


FLAGGED = ["7.9 e", "1.5", ": c", "<0.5", "-3.25*", "about -2", "1 to 2", "B-12", "1,200.5 (p)", *range(9)]


def test_stray_cells_can_be_settled(service):
    assert values(service, *FLAGGED, query="stray_cells=number")[:9] == [
        7.9,
        1.5,
        None,
        0.5,
        -3.25,
        -2,
        None,
        12,
        1200.5,
    ]
    assert values(service, *FLAGGED, query="stray_cells=missing")[:3] == [None, 1.5, None]
    assert "stray_cells" in service.warnings(
        service.file("kmeans?k=1&missing=mean&stray_cells=number", table(*FLAGGED))
    )


def test_a_column_of_flagged_numbers_is_no_id(service):
    cells = ["7,9 e", "1,5 p", "2,25 p"]
    assert "stray_cells" in service.refusal("distances", table(*cells)).detail
    assert values(service, *cells, query="stray_cells=number") == [7.9, 1.5, 2.25]


def test_all_stray_cells_are_listed_at_once(service):
    text = "a,b\n1,1\nunknown,1\n2,soon\n8,9\n9,later\n9,9\n"
    model = service("kmeans", data={"a": [1, 2], "b": [1, 2]}, k=1)["model"]
    for refusal in (
        service.refusal("distances", text),
        service.refusal(f"assign?model={service.body(**model)}", text),
    ):
        assert [(entry["column"], entry["row"]) for entry in refusal.errors] == [("a", 1), ("b", 2), ("b", 4)]
        assert all(word in refusal.detail for word in ("unknown", "soon", "later", "`stray_cells`"))


@pytest.mark.parametrize(
    ("levels", "kind"),
    [
        ("F S T", "nominal"), ("N S Y", "nominal"), ("F J N", "nominal"), ("F S", "nominal"),
        ("F T", "binary"), ("N S", "binary"), ("N no Y yes", "binary"), ("0 1 no yes", "binary"),
    ],
)  # fmt: skip
def test_letters_are_yes_and_no_only_in_pairs(service, levels, kind):
    reading = column(service, *levels.split() * 3)
    assert (reading["type"], len(reading["levels"])) == (kind, 2 if kind == "binary" else len(levels.split()))


def test_a_third_letter_is_no_declared_level(service):
    declared = [{"name": "x", "type": "binary", "levels": ["F", "T"]}]
    assert service.refusal("distances", data={"x": ["F", "T", "S"]}, columns=declared).code == "unknown_level"


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        ("id,Rank,,\n1,1,2,3\n2,3,1,2\n3,2,3,1\n", ["id", "feature", "feature", "feature"]),
        ("Unnamed: 0,Rank,Unnamed: 2\n0,1,2\n1,3,1\n2,2,3\n", ["id", "feature", "feature"]),
        (",a\n0,5\n1,7\n2,4\n0,9\n1,3\n2,3\n", ["id", "feature"]),
        (",a\n3,5\n1,7\n3,4\n1,9\n3,3\n1,3\n", ["feature", "feature"]),
        ("a,b,,\n1,5,,\n2,7,,in litres\n4,1,,in loaves\n8,2,,\n7,2,,\n", ["feature", "feature", "describe"]),
        ("notes,name,a\n,p,1\nmoved,q,2\n,r,4\n", ["describe", "id", "feature"]),
        ("parent_id,a,\n,1,\n7,2,2.33\n,4,\n", ["describe", "feature", "describe"]),
        ("tea,a\n,1\nx,2\n,4\nx,3\n,7\n", ["feature", "feature"]),
    ],
)
def test_columns_with_no_header_or_few_cells(service, text, roles):
    assert [own["role"] for own in service.file("columns", text)["columns"]] == roles
