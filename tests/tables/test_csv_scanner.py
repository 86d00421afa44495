"""The scanner must give what the other readers give, or give up."""

import random

import pytest

from agrupa.errors import AgrupaError
from agrupa.tables.text import csv_input, csv_scanner

CELLS = {
    "decimal": lambda draw: f"{draw.gauss(0, 9):.6f}",
    "full": lambda draw: repr(draw.uniform(1, 1e6)),
    "whole": lambda draw: str(draw.randint(-3, 40)),
    "id": lambda draw: str(draw.randint(-50, 10**6)),
    "name": lambda draw: f"né{draw.randrange(10**6)}",
    "quoted": lambda draw: draw.choice(['"a,b"', '"c;d"', "e", '""']),
}
ODD = [
    "", "", "", " ", "-", "-0", "-0.0", "007", "+1", ".5", "1.", "1.234", "1e3", "1e999", "NaN", "NA", " 1", "Total",
    "9007199254740993", '"1"', '"', 'a"b', '"a""b"', '"a\nb"', "\r", "\n", "1,2", "#",
]  # fmt: skip
PATHS = ["columns", "kmeans?k=2&missing=drop", "anova?label_column=whole", "kmeans?k=2&id_column=whole"]


def random_file(draw):
    names = ["decimal", "full", "whole", *draw.sample(["id", "name", "quoted"], draw.randint(0, 2))]
    draw.shuffle(names)
    delimiter, mark = draw.choice([",.", ",.", ";,", "\t."])
    rows = [[CELLS[name](draw).replace(".", mark) for name in names] for _ in range(30)]
    for _ in range(draw.choice([0, 1, 1, 2])):
        draw.choice(rows[draw.choice([0, 20, 29]) :])[draw.randrange(len(names))] = draw.choice(ODD)
    ending = draw.choice(["\n", "\r\n"])
    return ending.join(map(delimiter.join, [names, *rows])) + ending * draw.randrange(3)


def outcome(service, path, text):
    try:
        return service.raw(path, text, "text/csv")
    except AgrupaError as error:
        return str(error), vars(error)


@pytest.mark.parametrize("seed", range(2))
def test_the_scanner_changes_no_answer_and_no_message(service, monkeypatch, seed):
    draw = random.Random(seed)
    read_plain = csv_scanner.read_plain
    taken = []

    def recorded(*arguments):
        columns = read_plain(*arguments)
        taken.append(columns is not None)
        return columns

    monkeypatch.setattr(csv_input, "_LARGE_TEXT", 0)
    monkeypatch.setattr(csv_scanner, "_BLOCK_CHARACTERS", 300)
    for _ in range(40):
        text = random_file(draw)
        path = draw.choice(PATHS)
        monkeypatch.setattr(csv_scanner, "read_plain", recorded)
        scanned = outcome(service, path, text)
        monkeypatch.setattr(csv_scanner, "read_plain", lambda *_: None)
        assert scanned == outcome(service, path, text), (path, text)
    assert 10 < sum(taken) < len(taken)
