"""Text files as statistics offices, survey tools and scripts write them."""

import csv
import io
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from agrupa.errors import AgrupaError
from agrupa.schemas.media import TSV, XLSX
from tests.tables.formats import read, xlsx_bytes

ROWS = [[1.5, 2, 30], [4, 5.25, 60], [7, 8, 95], [2, 1, 10]]
BODY = "".join(f"{name},{a},{b},{c}\n" for name, (a, b, c) in zip("pqrs", ROWS, strict=True))
CLEAN = "name,a,b,c\n" + BODY
SPACED = CLEAN.replace(",", " ")


def reading(service, text, query="", content_type="text/csv"):
    answer = service.file(f"distances?include=scaled&{query}", text, content_type)
    return [column["name"] for column in answer["columns"]], answer["ids"], answer["scaled"]


SAME = {
    "preamble": '"Source","Made up",\n\n"Updated","2024-01-31",\n\n' + CLEAN.replace("\n", ",\n"),
    "preamble with numbers": "Station,42\nHeight,310\n" + CLEAN,
    "preamble wider than the table": "Sources: A, B, C, D, E, F, G\nDate,2024\n" + CLEAN,
    "comments": "# made by hand\n#\n# a;b;c\n" + CLEAN,
    "comment as wide as the table": "# one, two, three, four\n" + CLEAN,
    "many comments": "# a note\n" * 300 + CLEAN,
    "comment with a quote": '# the,"big one\n' + CLEAN,
    "comments among rows": CLEAN.replace("q,", "# second, batch\n# t,9,9,9\n#note\nq,") + "# end",
    "padded comments": "# top,,,\n" + CLEAN.replace("q,", "# second batch,,,\nq,"),
    "spaces": SPACED,
    "aligned": "".join(f"  {line.replace(' ', '    ')}  \r\n" for line in SPACED.splitlines()),
    "spaces under a title": "Results, second run\n" + SPACED,
    "spaces and comments": "# shapes, by hand\n# 1:round, 2:flat\n" + SPACED,
    "spaces and decimal commas": SPACED.replace(".", ","),
    "spaces and quotes": SPACED.replace("name a", '"name" "a"').replace("\nq ", '\n"q" '),
    "NumPy's header": "# " + SPACED,
    "uneven tabs": CLEAN.replace(",", "\t").replace("\t5.25", "\t\t5.25"),
    "tabs among spaces": CLEAN.replace(",", " ").replace("p ", "p\t").replace("q ", "q\t")
    .replace("r ", "r\t").replace("s ", "s\t"),
    "Qualtrics": "name,a,b,c\nName,Why?,How?,c\n" + ",".join(['"{""ImportId"":""QID""}"'] * 4) + "\n" + BODY,
    "Qualtrics, two rows": "name,a,b,c\nYour name,How tasty was it?,How cheap was it?,Age\n" + BODY,
    "SurveyMonkey": "name,a,b,c\n,Response,Response,Open-Ended Response\n" + BODY,
    "notes of two cells": f"{CLEAN}\nSpecial value\n:,not available\n,,,\nSource,Eurostat\n",
    "padded notes": f"{CLEAN},,,\n,see,below,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "count of rows": f"{CLEAN}(4 rows)\n",
    "wide digits": CLEAN.replace("30", "３０"),
}  # fmt: skip


@pytest.mark.parametrize("form", SAME)
def test_it_reads_as_the_clean_file(service, form):
    assert reading(service, SAME[form]) == (["name", "a", "b", "c"], list("pqrs"), ROWS)


@pytest.mark.parametrize(
    ("top", "names"),
    [
        (
            "Source,Made up,\n\nUpdated,2024-01-31,\n\nPlace,2020,2021,2022\n",
            ["Place", "2020", "2021", "2022"],
        ),
        ("Source,Made up,,\nPlace,2020,2021,2022\n", ["Place", "2020", "2021", "2022"]),
        ("Who,Rate,,Age\n,Tea,Milk,Response\n", ["Who", "Rate - Tea", "Rate - Milk", "Age"]),
        ("Survey\nWho,Rate,,\n,Tea,Milk,Beer\n", ["Who", "Rate - Tea", "Rate - Milk", "Rate - Beer"]),
        (",Old,,New\nWho,x,y,x\n", ["Who", "Old - x", "Old - y", "New - x"]),
        ("Who,A,A,B\n,x,y,x\n", ["Who", "A - x", "A - y", "B - x"]),
        ("Who,GDP,,Debt\n,2020,2021,2020\n", ["Who", "GDP - 2020", "GDP - 2021", "Debt - 2020"]),
        ("Group,Sizes,,\nWho,x,y,z\n", ["Who", "x", "y", "z"]),
        ("#,a,b,c\n", ["#", "a", "b", "c"]),
        ("# from biom\n#OTU ID,a,b,c\n", ["#OTU ID", "a", "b", "c"]),
    ],
)
def test_headers_in_csv_and_xlsx(service, top, names):
    assert reading(service, top + BODY) == (names, list("pqrs"), ROWS)
    workbook = xlsx_bytes(csv.reader(io.StringIO(top + BODY)))
    assert reading(service, workbook, content_type=XLSX) == (names, list("pqrs"), ROWS)


def test_header_rows_can_be_set(service):
    assert reading(service, "name,a,b,c\n,kg,cm,g\n" + BODY, "header_rows=2")[2] == ROWS
    assert service.refusal("distances?header_rows=1", SAME["Qualtrics, two rows"]).code == "not_a_number"


def test_header_rows_that_are_skipped_keep_their_places(service):
    _, ids, rows = reading(service, SAME["Qualtrics"], "skip_rows=[0,1]")
    assert (ids[2:], rows) == (list("pqrs"), ROWS)


@pytest.mark.parametrize(
    "first", [["#f00", "#0f0", "#00f", "red"], ["# 1", "# 2", "# 3", "# 4"], ["a", "#N/A", "b", "c"]]
)
def test_rows_that_start_with_a_hash_are_rows(service, first):
    text = "name,a,b,c\n" + "".join(
        f"{name},{a},{b},{c}\n" for name, (a, b, c) in zip(first, ROWS, strict=True)
    )
    assert reading(service, text)[1:] == (first, ROWS)


def test_a_line_in_a_quoted_cell_is_no_comment(service):
    assert reading(service, CLEAN.replace("q,", '"q\n# too",'))[1][1] == "q\n# too"


def test_lines_are_counted_with_the_comments(service):
    assert "line 5" in service.refusal("distances", "# a\n" + CLEAN.replace("q,4", "# b\nq,x")).detail


@pytest.mark.parametrize("name", ['"Big', '"Big" Joe', '5" disk', '"'])
@pytest.mark.parametrize("later", ["c", 'c"'])
def test_a_quote_in_a_tsv_cell_is_part_of_it(service, name, later):
    text = f'name\tx\n{name}\t1\n"b ""2"""\t2\n{later}\t3\n"d\ne"\t4\n'
    assert reading(service, text, content_type=TSV)[1:] == (
        [name, 'b "2"', later, "d\ne"],
        [[1], [2], [3], [4]],
    )


@pytest.mark.parametrize("length", [140_000, 2_200_000])
def test_a_long_cell(service, length):
    answer = service.file("kmeans?k=2", f"id,note,x\n1,{'a' * length},1\n2,b,2\n3,c,9\n")
    assert answer["labels"] == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Total sales\n1 250\n2 300\n", [[1250], [2300]]),
        ("name x\na 1\nb 2\nc 4\n", [[1], [2], [4]]),
        ("day,x\n1 Jan 2020,5\n2 Jan 2020,7\n", [[5], [7]]),
        ("a, b\n1, 5\n2, 7\n", [[1, 5], [2, 7]]),
        ("name\tx\ty\nAnn Lee\t1\t2\nBo Yin\t3\t5\n", [[1, 2], [3, 5]]),
    ],
)
def test_spaces_separate_only_where_nothing_else_does(service, text, rows):
    assert reading(service, text)[2] == rows


def test_what_numpy_and_pandas_write(service, rng):
    numbers = rng.normal(size=(30, 3))
    file = io.StringIO()
    np.savetxt(file, numbers, header="run 7\nx y z")
    frame = pd.DataFrame(numbers, columns=list("xyz"))
    for text in (
        file.getvalue(),
        frame.to_csv(sep=" "),
        frame.to_string(float_format="%.17g".__mod__, index=False),
    ):
        names, _, rows = reading(service, text)
        assert (names[-3:], rows) == (list("xyz"), numbers.tolist())


def test_any_cells_that_python_writes_come_back():
    chance = random.Random(3)
    for _ in range(150):
        delimiter = chance.choice(",;\t ")
        signs = 'ab "#,;' + chance.choice("\n\t")
        rows = [[f"a{''.join(chance.choices(signs, k=4))}z", str(row)] for row in range(5)]
        file = io.StringIO()
        csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerows([["name", "x"], *rows])
        raw = read(file.getvalue(), delimiter=delimiter, header_rows=1, title_rows=0)
        assert list(map(list, zip(*(cells.to_pylist() for cells in raw.columns), strict=True))) == rows


def test_mangled_files_are_read_or_refused(service):
    chance = random.Random(5)
    answered = 0
    for _ in range(250):
        text = list(chance.choice(list(SAME.values()))[-400:])
        for _ in range(chance.randint(1, 5)):
            start = chance.randrange(len(text))
            text[start : start + chance.randint(0, 6)] = chance.choice(
                ['"', "#", "\n", "\r", "\t", " ", ",", ";", "7", ""]
            )
        with suppress(AgrupaError):
            answered += service.file("columns", "".join(text))["n"] > 0
    assert answered > 50
