"""Our own parsing code against Python's."""

import json
import math
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from agrupa.errors import OptionError, UnreadableError
from agrupa.tables.json import json_input, json_text
from agrupa.tables.raw import RawTable

ODD_CELLS = [None, math.nan, -math.inf, True, False, 2**53 + 1, -(2**70), 1e300, [], [1, "]"], {"a": [{}]}]
TEXTS = ["", "a", 'q"\\', "é[,:}", "\U0001f600", "null"]
SPLINTERS = [*'[]{}",:\\ \n\x0b\x00-+.eE01a\xa0', "null", "NaN", "00", "1e", ",,", "[]"]


@pytest.fixture(autouse=True)
def always_scanned(monkeypatch):
    monkeypatch.setattr(json_text, "_WORTH_SCANNING", 0)


def parsed(body):
    small, bulk = json_input.parse_request(body, ("data",), "The text")
    return small | bulk


def plain(value):
    """Scanned or not, as Python values, with None for NaN. A float that equals an integer compares equal."""
    if isinstance(value, RawTable):
        rows = list(zip(*map(plain, value.columns), strict=True))
        return [dict(zip(value.names, row, strict=True)) if value.names else list(row) for row in rows]
    if isinstance(value, pa.Array | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, bool):
        return ("boolean", value)
    return None if value != value else value


def random_cell(rng, kind):
    if rng.random() < 0.1:
        return rng.choice(ODD_CELLS + TEXTS)
    if kind == "vector":
        return [random_cell(rng, "number") for _ in range(2)]
    if kind == "text":
        return rng.choice(TEXTS)
    return rng.choice([0, rng.randint(-99, 99), round(rng.gauss(0, 9), 2), rng.random() ** 30])


def random_body(rng):
    kinds = rng.choices(["number", "text", "vector"], [4, 1, 1], k=rng.randint(1, 3))
    names = rng.sample(TEXTS, len(kinds))
    rows = [[random_cell(rng, kind) for kind in kinds] for _ in range(rng.randint(1, 4))]
    records = [dict(zip(names, row, strict=True)) for row in rows]
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    data = rng.choice([rows, records, columns, [row[0] for row in rows]])
    style = rng.choice([{}, {"separators": ",:"}, {"indent": "\t"}, {"separators": (" ,\r\n", " : ")}])
    return json.dumps({"k": [2], "data": data, "z": "}"}, ensure_ascii=rng.random() < 0.5, **style).encode()


def mutated(rng, body):
    at = rng.randrange(len(body))
    if rng.random() < 0.1:
        return body[:at]
    splinter = rng.choice(["", rng.choice(SPLINTERS)]).encode()
    return body[:at] + splinter + body[at + rng.randrange(3) :]


def by_python(body):
    """The document; or None if it is invalid, as a lone surrogate also makes it."""
    try:
        document = json.loads(body.decode())
        json.dumps(document, ensure_ascii=False).encode()
    except ValueError:
        return None
    return document


def test_bodies_are_read_or_refused_as_python_does():
    rng = random.Random(0)
    refused = 0
    scanned = 0
    for _ in range(800):
        whole = random_body(rng)
        for body in (whole, *(mutated(rng, whole) for _ in range(7))):
            expected = by_python(body)
            try:
                found = parsed(body)
            except UnreadableError:
                assert expected is None, body
                refused += 1
            except OptionError as error:
                assert "twice" in error.detail, body  # noqa: PT017
            else:
                assert plain(found) == plain(expected), body
                scanned += isinstance(found.get("data"), RawTable)
    assert min(refused, scanned) > 1000


@pytest.mark.parametrize(
    "number", ["01", "-", "+1", "1.", ".5", "1e", "1e+", "1.e1", "0x1", "1_0", "-NaN", "1 2"]
)
def test_a_number_outside_the_grammar_is_refused(number):
    with pytest.raises(UnreadableError):
        parsed(f'{{"data": [[1, 2], [3, {number}]]}}'.encode())


def test_numbers_equal_pythons_to_the_bit(rng):
    floats = (rng.normal(size=4000) * 10.0 ** rng.integers(-320, 15, 4000)).tolist()
    floats += rng.uniform(2**44, 2**53, 2000).tolist()
    texts = ["-0.0", "0e999", "1e999", "1E-999", "5e-324", "1e" + "9" * 30, "0." + "0" * 400 + "1e400"]
    for value in floats:
        # The hardest numbers lie halfway between two floats, or just beside that.
        halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        texts += [
            repr(value),
            f"{value:.6f}",
            f"{value:.20E}",
            *(f"{halfway:.{n}e}" for n in (16, 17, 18, 27)),
        ]
    found = json_input.read_list(parsed(f'{{"data": [{",".join(texts)}]}}'.encode())["data"], "data")
    assert found.tobytes() == np.array(list(map(float, texts))).tobytes()
