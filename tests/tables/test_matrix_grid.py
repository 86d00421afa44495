import io

import numpy as np
import openpyxl
import pytest
from scipy.spatial.distance import pdist, squareform

from agrupa.errors import AgrupaError
from agrupa.schemas import media

READ = "distances?distances=square&layout=condensed"
CONDENSED = [2, 7, 9.5, 5, 7.5, 2.5]
LETTERS = ["A", "B", "C", "D"]
NUMBERS = [1, 2, 3, 4]
FILES = {
    "R's print": ("    A   B   C\nB 2.0        \nC 7.0 5.0    \nD 9.5 7.5 2.5\n", LETTERS),
    "R's print, unnamed": ("    1   2   3\n2 2.0        \n3 7.0 5.0    \n4 9.5 7.5 2.5\n", NUMBERS),
    "R's print with diag": ("  A B C D\nA 0\nB 2 0\nC 7 5 0\nD 9.5 7.5 2.5 0\n", LETTERS),
    "R's write.csv": (
        '"","1","2","3","4"\n"1",NA,NA,NA,NA\n"2",2,NA,NA,NA\n"3",7,5,NA,NA\n"4",9.5,7.5,2.5,NA\n',
        NUMBERS,
    ),
    "PHYLIP, lower": ("    4\nA         \nB         2\nC         7 5\nD         9.5 7.5 2.5\n", LETTERS),
    "PHYLIP, upper": ("4\nA 2 7 9.5\nB 5 7.5\nC 2.5\nD\n", LETTERS),
    "PHYLIP, numbered": ("4\n1\n2 2\n3 7 5\n4 9.5 7.5 2.5\n", NUMBERS),
    "PHYLIP, wrapped": (
        "  4\nSquir Monk 0 2\n 7 9.5\nB 2 0\n 5 7.5\nC 7 5\n 0 2.5\nD 9.5 7.5\n 2.5 0\n",
        ["Squir Monk", "B", "C", "D"],
    ),
    "SPSS": (
        "Proximity Matrix;;;;\n;Euclidean Distance;;;\nCase;1;2;3;4\n1:A;,000;;;\n2:B;2,000;,000;;\n"
        "3:C;7,000;5,000;,000;\n4:D;9,500;7,500;2,500;,000\nThis is a dissimilarity matrix;;;;\n",
        ["1:A", "2:B", "3:C", "4:D"],
    ),
    "pandas, no index": ("0,1,2,3\n0,2,7,9.5\n2,0,5,7.5\n7,5,0,2.5\n9.5,7.5,2.5,0\n", None),
    "a word in the corner": ("case,1,2,3,4\n1,,,,\n2,2,,,\n3,7,5,,\n4,9.5,7.5,2.5,\n", NUMBERS),
    "short rows": (",A,B,C,D\nA,0\nB,2,0\nC,7,5,0\nD,9.5,7.5,2.5,0\n", LETTERS),
    "short rows, no header": ("A\nB,2\nC,7,5\nD,9.5,7.5,2.5\n", LETTERS),
    "short rows, numbered": ("1,0\n2,2,0\n3,7,5,0\n4,9.5,7.5,2.5,0\n", NUMBERS),
    "short rows, no names": ("0\n2,0\n7,5,0\n9.5,7.5,2.5,0\n", None),
    "short rows, no diagonal": ("2\n7,5\n9.5,7.5,2.5\n", None),
    "upper, no names": (",2,7,9.5\n,,5,7.5\n,,,2.5\n,,,\n", None),
    "numbered from 0": ("0 1 2 3\n0\n1 2\n2 7 5\n3 9.5 7.5 2.5\n", [0, 1, 2, 3]),
    "a title": ("Road distances\nA,0\nB,2,0\nC,7,5,0\nD,9.5,7.5,2.5,0\n", LETTERS),
    "dashes": (",A,B,C,D\nA,-,2,7,9.5\nB,2,-,5,7.5\nC,7,5,-,2.5\nD,9.5,7.5,2.5,-\n", LETTERS),
}


@pytest.mark.parametrize(("text", "ids"), FILES.values(), ids=FILES)
def test_matrices_as_tools_write_them(service, text, ids):
    answer = service.file(READ, text)
    assert (answer["condensed"], answer["ids"]) == (CONDENSED, ids)


def test_a_triangle_on_a_sheet(service):
    workbook = openpyxl.Workbook()
    for row in (["Distances"], [None, 1, 2, 3], [2, 2], [3, 7, 5], [4, 9.5, 7.5, 2.5]):
        workbook.active.append(row)
    workbook.save(sink := io.BytesIO())
    answer = service.file(READ, sink.getvalue(), media.XLSX)
    assert (answer["condensed"], answer["ids"]) == (CONDENSED, NUMBERS)


@pytest.mark.parametrize(
    ("text", "option"), [(",2,7\n2,,5\n7,5,\n", "header=false"), ("1\n2,2\n3,7,5\n", "id_column=x0")]
)
def test_numbers_that_read_two_ways_are_refused(service, text, option):
    assert service.refusal(READ, text).code == "ambiguous_header"
    assert service.file(f"{READ}&{option}", text)["condensed"] == [2, 7, 5]


def test_a_long_triangle(service, rng):
    condensed = pdist(rng.normal(size=(120, 2))).round(4)
    lines = [",".join(map(str, cells[: row + 1])) for row, cells in enumerate(squareform(condensed))]
    assert service.file(READ, "\n".join(lines))["condensed"] == condensed.tolist()


def test_damaged_files_are_read_or_refused(service, rng):
    for text, _ in FILES.values():
        for _ in range(4):
            characters = np.array(list(text))
            characters[rng.integers(len(text), size=3)] = rng.choice([*',\n "A0-', ""], 3)
            try:
                answer = service.file(READ, "".join(characters))
            except AgrupaError:
                continue
            assert 2 * len(answer["condensed"]) == answer["n"] * (answer["n"] - 1)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("610,456,291,132\nNA,2,7,9.5\nNA,NA,5,7.5\nNA,NA,NA,2.5\nNA,NA,NA,NA\n", "header=true"),
        ("610,456,291,132\n2,7,9.5\n5,7.5\n2.5\n", "header=true"),
        ("101,,,\n102,2,,\n103,7,5,\n104,9.5,7.5,2.5\n", "id_column=x0"),
    ],
)
def test_codes_beside_a_triangle_are_not_taken_for_distances(service, text, option):
    assert service.refusal(READ, text).code == "ambiguous_header"
    assert service.file(f"{READ}&{option}", text)["condensed"] == CONDENSED


def test_whole_distances_are_not_taken_for_codes(service):
    assert service.file(READ, "210\n700,520\n950,750,260\n")["condensed"] == [210, 700, 950, 520, 750, 260]
