"""Every row number counts the table as it was sent."""

import json
import pickle
import re

import numpy as np
import pyarrow as pa
import pytest

from agrupa.context import collect_warnings
from agrupa.errors import AgrupaError
from agrupa.schemas.media import JSON, XLSX
from agrupa.schemas.table import ReadingOptions
from agrupa.tables import raw as raw_module
from agrupa.tables.arrow.arrow_input import from_arrow
from agrupa.tables.interpret import interpret, interpret_like
from agrupa.tables.raw import find_empty_rows, from_matrix
from agrupa.tables.table import NO_VALUES, Column
from agrupa.tables.text import csv_input, csv_text
from tests.tables.formats import COUNTED_BY_SENDER, FILES, FORMATS, read, written, xlsx_bytes

NAN = float("nan")
EMPTY = [None, None]
FEATURES = [
    Column("a", "numeric", "feature", NO_VALUES, ()),
    Column("b", "numeric", "feature", NO_VALUES, ()),
]


def table_of(form, header, rows, **options):
    return interpret(read(*written(form, header, rows)), ReadingOptions(**options))


def table_in(text, **options):
    return interpret(read(text, **options), ReadingOptions(**options))


def refusal(reader, *arguments, **options):
    with pytest.raises(AgrupaError) as caught:
        reader(*arguments, **options)
    return caught.value


def lines_of(table):
    return [table.rows.line_of(place) for place in range(table.rows.sent)]


def dropped(table):
    return {reason: places.tolist() for reason, places in table.rows.dropped}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("rows", "query", "labels"),
    [
        ([[1, 1], EMPTY, [2, 1], [8, 9], [9, 9]], "", [0, None, 0, 1, 1]),
        ([EMPTY, EMPTY, [1, 1], [2, 1], [8, 9]], "&missing=mean", [None, None, 0, 0, 1]),
        ([[1, 1], [2, 1], [50, 50], [9, 9], [10, 9]], "&skip_rows=[2]", [0, 0, None, 1, 1]),
        ([[1, 1], EMPTY, [2, 1], [50, 50], [9, 9]], "&skip_rows=[3]", [0, None, 0, None, 1]),
        ([[1, 1], [2, 1], [9, 9], [12, 11]], "&totals_row=true", [0, 0, 1, None]),
    ],
)
def test_labels_land_on_the_rows_that_were_sent(service, form, rows, query, labels):
    answer = service.file(f"kmeans?k=2{query}", *written(form, ["a", "b"], rows))
    assert answer["labels"] == labels
    assert "rows_dropped" in service.warnings(answer)


@pytest.mark.parametrize("form", FORMATS)
def test_an_empty_row_at_the_end_counts_only_where_the_sender_counted_it(service, form):
    rows = [[1, 1], EMPTY, [2, 1], [8, 9], [9, 9], EMPTY]
    labels = service.file("kmeans?k=2", *written(form, ["a", "b"], rows))["labels"]
    assert labels == ([0, None, 0, 1, 1] if form in FILES else [0, None, 0, 1, 1, None])


@pytest.mark.parametrize("form", FORMATS)
def test_dropped_rows_are_recorded_by_reason_and_the_caller_warns(form):
    rows = [["kg", "cm"], [1, 1], EMPTY, [2, 5], EMPTY, [3, 6], EMPTY]
    with collect_warnings() as warnings:
        table = table_of(form, ["a", "b"], rows, skip_rows=[0, 4], totals_row=True)
    assert warnings == []
    assert table.numbers.tolist() == [[1, 1], [2, 5]]
    assert dropped(table) == {
        "by `skip_rows`": [0, 4],
        "for being empty": [2] if form in FILES else [2, 6],
        "as totals": [5],
    }


@pytest.mark.parametrize("form", FILES)
def test_found_totals_keep_their_place_and_their_id(form):
    with collect_warnings() as warnings:
        table = table_of(form, ["id", "a"], [[1, 5], EMPTY, [2, 7], ["Total", 12]])
    assert warnings == []
    assert table.rows.ids == [1, None, 2, "Total"]
    assert dropped(table) == {"for being empty": [1], "as totals": [3]}


@pytest.mark.parametrize("form", FORMATS)
def test_skipped_rows_change_no_type_and_no_other_id(form):
    rows = [["no.", "kg", "y/n"], [11, 1.5, "yes"], [None] * 3, [12, 2.5, "no"], [13, 9.5, "no"]]
    table = table_of(form, ["id", "mass", "member"], rows, skip_rows=[0, 4])
    assert [column.type for column in table.columns] == ["text", "numeric", "binary"]
    assert table.rows.ids == ["no.", 11, None, 12, 13]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("ids", [[7, None, 8, 9], ["p", None, "q", "r"], ["007", None, "008", "9"]])
def test_every_row_that_was_sent_has_an_id(form, ids):
    rows = list(zip(ids, [1, None, 2, 5], strict=True))
    assert table_of(form, ["id", "a"], rows, skip_rows=[3]).rows.ids == ids


def test_the_ids_option_has_an_entry_for_each_row_that_was_sent(service):
    request = {"data": [[1, 1], EMPTY, [2, 1], [9, 9]], "k": 1, "skip_rows": [3]}
    assert service("kmeans", **request, ids=list("pqrs"))["ids"] == list("pqrs")
    assert "2 entries for 4 rows" in service.refusal("kmeans", **request, ids=list("pr")).detail


@pytest.mark.parametrize("empty", [[None, None], ["", " "], [NAN, NAN], ["\t", NAN]])
def test_null_nan_and_blank_text_are_all_empty(empty):
    table = interpret(read(json.dumps({"data": [["p", 1], empty, ["q", 2]]}), JSON), ReadingOptions())
    assert table.rows.ids == ["p", None, "q"]
    assert table.numbers.tolist() == [[1], [2]]


@pytest.mark.parametrize("form", FORMATS)
def test_a_row_with_only_an_id_is_not_empty(form):
    assert table_of(form, ["id", "a"], [[1, 5], [2, None], [3, 6]]).rows.kept is None


@pytest.mark.parametrize("form", FORMATS)
def test_in_one_column_a_null_is_a_missing_cell_but_in_a_file_an_empty_row(form):
    table = table_of(form, ["a"], [[1], [None], [2]])
    assert table.rows.sent == 3
    assert table.rows.numbers().tolist() == ([0, 2] if form in FILES else [0, 1, 2])


@pytest.mark.parametrize("large_from", [0, 2**16])
def test_a_typed_nan_is_a_missing_cell_in_files_of_any_size(monkeypatch, large_from):
    monkeypatch.setattr(csv_input, "_LARGE_TEXT", large_from)
    table = table_in("a,b\n" + "1.5,2.5\n" * 30 + "nan,nan\n")
    assert len(table) == 31


@pytest.mark.parametrize("form", COUNTED_BY_SENDER)
def test_a_table_of_empty_rows_is_refused(form):
    assert "Every row" in refusal(table_of, form, ["a", "b"], [EMPTY, EMPTY]).detail


@pytest.mark.parametrize("skipped", [[3], [0, 2]])
def test_skip_rows_must_name_rows_and_leave_some(skipped):
    error = refusal(table_in, "a,b\n1,2\n,\n3,5\n", skip_rows=skipped)
    assert error.errors[0]["option"] == "skip_rows"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "kept", "lines"),
    [
        ("a,b\n1,5\n2,7", [0, 1], [2, 3]),
        ("a,b\n\n1,5\n\n\n,\n2,7\n\n,\n\n", [0, 2], [3, 6, 7]),
        ("a,b\n1,5\n  \n , \n2,7\n", [0, 2], [2, 4, 5]),
        ("a,b\n\n,\n\n1,5\n2,7\n", [1, 2], [3, 5, 6]),
        ("a,b,c\n1,5,3\n,\n,,,,\n2,7,3\n", [0, 3], [2, 3, 4, 5]),
        ("a\tb\n1\t5\n\t\n \n2\t7\n", [0, 2], [2, 3, 5]),
        ("a b\n1 5\n   \n2 7\n", [0, 1], [2, 4]),
        ('a\n1\n\n \n""\n" "\n2\n', [0, 3], [2, 5, 6, 7]),
        ("\nMembers\n,\n\na,b\n1,5\n2,7\n,\n\nSource: our own books\n", [0, 1], [6, 7]),
        ("\n,\n1.5,5\n,\n2,7\n", [0, 2], [3, 4, 5]),
        ('"the\nname",b\n"p\n\n""q""",5\n\n5" nail,7\n\n6" nail,8\n', [0, 1, 2], [2, 4, 6]),
        ('name,b\n"p\n\nq",5\n\nr,7,\n', [0, 1], [2, 4]),
    ],
)
def test_which_lines_of_a_csv_file_are_rows(ending, text, kept, lines):
    table = table_in(text.replace("\n", ending))
    assert table.rows.numbers().tolist() == kept
    assert lines_of(table) == lines


def test_a_spreadsheet_does_not_show_the_sep_line():
    assert lines_of(table_in("sep=;\na;b\n1;5\n2;7\n")) == [2, 3]


@pytest.mark.parametrize("piece", range(1, 12))
def test_a_blank_line_is_found_across_the_pieces_of_a_search(monkeypatch, piece):
    monkeypatch.setattr(csv_text, "_PIECE_BYTES", piece)
    assert lines_of(table_in("a,b\r\n1,5\r\n2,7\r\n\r\n3,3\r\n")) == [2, 3, 5]


def test_the_lines_of_a_large_file_keep_none_of_its_text():
    table = table_in("a,b\n" + "1.5,2.5\n" * 50_000 + "\n3.5,1.5\n")
    assert table.rows.describe(50_000) == "row 50000 (line 50003)"
    assert len(pickle.dumps(table.rows)) < 1_000


def test_a_sheet_may_start_below_its_first_line():
    rows = [
        [],
        [],
        [None, "Members"],
        [],
        [None, "a", "b"],
        [],
        [None, 1, 5],
        [" ", " "],
        [None, 2, 7],
        [" "],
    ]
    raw = read(xlsx_bytes(rows), XLSX)
    table = interpret(raw, ReadingOptions())
    assert lines_of(table) == [6, 7, 8, 9]
    assert table.rows.numbers().tolist() == [1, 3]
    assert all(isinstance(cells, np.ndarray) for cells in raw.columns)


def test_the_warning_names_rows_by_id_and_line(service):
    answer = service.file("distances?skip_rows=2", "name,a\nAnn,1\n\n,\nBo,2\nCy,3\n")
    assert [warning["message"] for warning in answer["warnings"]] == [
        "1 of 4 rows was dropped by `skip_rows`: row 2 ('Bo', line 5).",
        "1 of 4 rows was dropped for being empty: row 1 (line 4).",
    ]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("cell", "columns", "code"),
    [
        ("lost", None, "not_a_number"),
        ("1,234", None, "ambiguous_number"),
        (1e200, None, "number_out_of_range"),
        (4, [{"name": "a", "levels": [1, 2]}], "unknown_level"),
    ],
)
def test_an_error_counts_rows_as_sent_and_finds_the_id_in_a_later_column(form, cell, columns, code):
    rows = [[7, "Al"], [1, "Bo"], EMPTY, [cell, "Cy"], [2, "Di"], [2, "Ed"]]
    error = refusal(table_of, form, ["a", "name"], rows, skip_rows=[0], columns=columns)
    assert error.code == code
    assert error.errors[0]["row"] == 3
    assert ("row 3 ('Cy', line 5)" if form in FILES else "row 3 ('Cy')") in error.detail


def test_a_response_names_the_faulty_row_as_sent(service):
    error = service.refusal("kmeans?k=2&skip_rows=[0]", "a,b\n7,7\n1,1\n2,1\nlost,2\n9,9\n8,8\n")
    assert error.errors[0]["row"] == 3
    assert "`skip_rows` to [0, 3]" in error.detail


@pytest.mark.parametrize("broken", ["3", "3,4,5", '3,"4'])
def test_a_broken_csv_row_counts_empty_rows_but_not_blank_lines(broken):
    error = refusal(read, f"a,b\n,\n1,2\n\n,\n{broken}\n6,7\n", header=True, title_rows=0)
    assert error.errors[0]["row"] == 3
    assert "row 3 (line 6)" in error.detail


@pytest.mark.parametrize("form", FILES)
def test_doubtful_totals_are_named_as_sent(form):
    error = refusal(table_of, form, ["name", "a"], [["p", 1], EMPTY, ["q", 2], ["Total", 7]])
    assert error.errors[0]["row"] == 3
    assert "row 3 ('Total', line 5)" in error.detail


def follow_advice(form, header, rows, **options):
    """The table, once every error's advice about rows has been taken word for word."""
    for _ in rows:
        try:
            return table_of(form, header, rows, **options)
        except AgrupaError as error:
            if "`totals_row` to true" in error.detail:
                options["totals_row"] = True
            else:
                options["skip_rows"] = json.loads(re.search(r"`skip_rows` to (\[.*?\])", error.detail)[1])
    pytest.fail("The advice loops.")


@pytest.mark.parametrize("form", FORMATS)
def test_advice_for_stray_cells_ends_in_success(form):
    rows = [[row % 5, row % 3] for row in range(40)]
    rows[3] = EMPTY
    strays = [7, *range(20, 30)]
    for row in strays:
        rows[row][row % 2] = "lost"
    table = follow_advice(form, ["a", "b"], rows)
    assert dropped(table) == {"by `skip_rows`": strays, "for being empty": [3]}


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("skipped", [None, [7]])
def test_advice_for_subtotals_ends_with_only_ordinary_rows(form, skipped):
    rows = [["p", 1], ["q", 2], ["Subtotal", 3], EMPTY, ["r", 4], ["s", 6], ["Subtotal", 10], ["Total", 99]]
    table = follow_advice(form, ["name", "a"], rows, skip_rows=skipped)
    assert table.numbers.ravel().tolist() == [1, 2, 4, 6]


def test_no_advice_to_skip_where_it_cannot_help(service):
    only_words = service.refusal(
        "distances", data={"a": ["p", "q"]}, columns=[{"name": "a", "type": "numeric"}]
    )
    against = service.refusal("distances", data=[1, 2], against=[1, "lost", 3])
    for error in (only_words, against):
        assert error.code == "not_a_number"
        assert "skip_rows" not in error.detail


def batch_like(columns, **place):
    raw = from_arrow(pa.table(columns), **place)
    return interpret_like(raw, ReadingOptions(), FEATURES, ["a", "b"], "source")


def test_a_batch_counts_through_its_source():
    table = batch_like({"a": [1, None, 2], "b": [1, None, 3]}, first_row=1000)
    assert table.rows.numbers().tolist() == [1000, 1002]
    for cell in ("lost", "1,234", "1e200"):
        error = refusal(batch_like, {"a": [None, "1", cell], "b": [None, 2, 3]}, first_row=1000)
        assert error.errors[0]["row"] == 1002
        assert "row 1002" in error.detail


def test_a_reader_that_knows_the_empty_rows_is_believed():
    table = batch_like({"a": [1, None, None], "b": [1, None, None]}, empty_rows=np.array([2]))
    assert table.rows.numbers().tolist() == [0, 1]


@pytest.mark.parametrize("kind", [pa.null(), pa.float64(), pa.int64(), pa.string(), pa.bool_(), pa.date32()])
def test_a_batch_of_empty_rows_is_a_table_of_no_rows(kind):
    raw = from_arrow(pa.table({name: pa.nulls(3, kind) for name in ("id", "a", "b", "c", "other")}))
    features = [*FEATURES, Column("c", "nominal", "feature", NO_VALUES, ["p", "q"])]
    table = interpret_like(raw, ReadingOptions(id_column="id"), features, raw.names, "source")
    assert table.numbers.shape == (0, 2)
    assert table.rows.omissions().counts == {"for being empty": 3}


def test_find_empty_rows_has_no_rule_for_one_column():
    assert find_empty_rows([np.array([1, NAN])]).tolist() == [1]
    assert find_empty_rows([pa.array(["", "p", None, " "]), pa.array([None, None, True, None])]).tolist() == [
        0,
        3,
    ]


def test_a_clean_matrix_is_searched_in_one_column_and_not_copied(monkeypatch, rng):
    searched = []

    def is_empty(cells):
        searched.append(len(cells))
        return np.isnan(cells)

    monkeypatch.setattr(raw_module, "is_empty", is_empty)
    matrix = rng.normal(size=(50, 1000))
    assert interpret(from_matrix(matrix), ReadingOptions()).numbers is matrix
    assert searched == [50]
