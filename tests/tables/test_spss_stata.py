import io
import json
import struct
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import agrupa
from agrupa.cli import main
from agrupa.errors import AgrupaError
from agrupa.schemas.media import CSV, SPSS, STATA, UNLABELLED
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.spss_stata.spss_stata_input import read_spss, read_stata

MIB = 2**20
# Where an SPSS header has its count of rows.
ROW_COUNT = slice(80, 84)
REGIONS = {1: "North", 2: "São Paulo", 3: "East", 9: "Refused"}
RATINGS = {1: "Poor", 2: "Fair", 3: "Good", 4: "Excellent"}
SURVEY = {
    "id": [11, 12, 13, 14, 15, 16],
    "region": [1, 1, 2, 3, 3, 9],
    "rating": [1, 1, 2, 4, 4, 4],
    "owner": [2, 2, 2, 1, 1, 1],
    "income": [10, 12, 14, 50, 52, -99],
}
ABOUT_SURVEY = {
    "variable_value_labels": {
        "region": REGIONS,
        "rating": RATINGS,
        "owner": {1: "Yes", 2: "No"},
        "income": {-99: "Refused", 10: "10 or less"},
    },
    "variable_measure": dict.fromkeys(SURVEY, "nominal") | {"rating": "ordinal", "income": "scale"},
    "missing_ranges": {"region": [9], "income": [{"lo": -100, "hi": -1}]},
}


@pytest.fixture
def sav(tmp_path):
    def written(columns, write=pyreadstat.write_sav, **about):
        write(pd.DataFrame(columns), tmp_path / "table", **about)
        return (tmp_path / "table").read_bytes()

    return written


@pytest.fixture
def variable(sav):
    def written(codes, labels, measure):
        return sav({"v": codes}, variable_value_labels={"v": labels}, variable_measure={"v": measure})

    return written


def dta(columns, **about):
    file = io.BytesIO()
    pd.DataFrame(columns).to_stata(file, write_index=False, **about)
    return file.getvalue()


def readings(answer):
    return {column["name"]: (column["type"], column.get("levels")) for column in answer["columns"]}


def with_row_count(body, count):
    return body[: ROW_COUNT.start] + struct.pack("<i", count) + body[ROW_COUNT.stop :]


@pytest.mark.parametrize("packing", [{}, {"row_compress": True}, {"compress": True}])
def test_spss_gives_the_answer_of_its_labels_as_declared_json(service, sav, packing):
    body = sav(SURVEY, **ABOUT_SURVEY, **packing)
    expected = service(
        "distances",
        metric="gower",
        data=SURVEY
        | {
            "region": ["North", "North", "São Paulo", "East", "East", None],
            "rating": [RATINGS[code] for code in SURVEY["rating"]],
            "owner": ["No"] * 3 + ["Yes"] * 3,
            "income": [10, 12, 14, 50, 52, None],
        },
        columns=[
            {"name": "region", "levels": ["North", "São Paulo", "East"]},
            {"name": "rating", "type": "ordinal", "levels": list(RATINGS.values())},
        ],
    )
    assert readings(expected)["owner"] == ("binary", ["No", "Yes"])
    for label in (SPSS, UNLABELLED, "application/x-spss; charset=ISO-8859-1"):
        assert service.file("distances?metric=gower", body, label) == expected
    assert service.file("distances?metric=gower", with_row_count(body, -1), SPSS) == expected


@pytest.mark.parametrize(
    ("codes", "labels", "measure", "expected"),
    [
        ([1, 2, 3, 3], REGIONS, "scale", ("numeric", None)),
        ([1, 2, 3, 3], REGIONS, "unknown", ("nominal", ["North", "São Paulo", "East"])),
        ([1, 2, 3, 4, 5], {1: "Never", 5: "Always"}, "ordinal", ("numeric", None)),
        ([1, 2, 3, 4, 5], {1: "Never", 3: "Often", 5: "Always"}, "nominal", ("numeric", None)),
        ([0, 0, 1, 2], {0: "None"}, "nominal", ("numeric", None)),
        ([1, 2, 3, 4], {1: "a", 2: "b", 4: "c"}, "nominal", ("nominal", ["a", "b", "3", "c"])),
        (
            [1, 2, 3],
            {1: "a", 2: "Other", 3: "Other"},
            "nominal",
            ("nominal", ["a", "Other (2)", "Other (3)"]),
        ),
        ([1, 2, 2], {1: "EU", 2: "NA"}, "nominal", ("nominal", ["EU", "NA"])),
        ([1, 2, 2], {1: "10", 2: "5"}, "ordinal", ("ordinal", ["10", "5"])),
        (["m", "f", "", "f"], {"f": "Woman", "m": "Man"}, "nominal", ("nominal", ["Woman", "Man"])),
        (["m", "f", "", "f"], {}, "nominal", ("nominal", ["f", "m"])),
        ([3, 1, 2] * 2, {}, "nominal", ("nominal", [1, 2, 3])),
        ([3, 1, 2] * 2, {}, "ordinal", ("ordinal", [1, 2, 3])),
        ([3, 1, 2.5] * 2, {}, "nominal", ("numeric", None)),
        ([23, 45, 31, 60], {}, "nominal", ("numeric", None)),
        (list(range(30)) * 3, {}, "nominal", ("numeric", None)),
        (list(range(12)), dict(enumerate("abcdefghijkl")), "nominal", ("text", None)),
    ],
)
def test_a_variable_is_typed_by_its_labels_and_measure(service, variable, codes, labels, measure, expected):
    assert readings(service.file("columns", variable(codes, labels, measure), SPSS))["v"] == expected


@pytest.mark.parametrize(
    ("spec", "expected", "first_cells"),
    [
        ({"type": "numeric"}, ("numeric", None), [3, 1, 2]),
        ({"type": "ordinal"}, ("ordinal", list(RATINGS.values())), ["Good", "Poor", "Fair"]),
        ({"type": "ordinal", "levels": [3, 2, 1]}, ("ordinal", [3, 2, 1]), [3, 1, 2]),
        (
            {"levels": ["Good", "Fair", "Poor"]},
            ("nominal", ["Good", "Fair", "Poor"]),
            ["Good", "Poor", "Fair"],
        ),
        ({"missing_values": [1]}, ("nominal", ["Fair", "Good"]), ["Good", None, "Fair"]),
        ({"missing_values": ["poor"]}, ("nominal", ["Fair", "Good"]), ["Good", None, "Fair"]),
        ({"type": "numeric", "missing_values": ["Poor"]}, ("numeric", None), [3, None, 2]),
    ],
)
def test_options_name_codes_or_labels(service, sav, spec, expected, first_cells):
    body = sav({"v": [3, 1, 2], "x": [0.5, 1, 2]}, variable_value_labels={"v": RATINGS})
    answer = service.file(f"columns?columns={json.dumps([{'name': 'V'} | spec])}", body, SPSS)
    assert (readings(answer)["v"], answer["columns"][0]["first_cells"]) == (expected, first_cells)


def test_labelled_weights_are_numbers(service, sav):
    body = sav({"x": [0, 3], "w": [1, 2]}, variable_value_labels={"w": {1: "single", 2: "double"}})
    assert service.file("kmeans?k=1&weight_column=w", body, SPSS)["centroids"] == [[2]]


@pytest.mark.parametrize(
    "options",
    ["", '&columns=[{"name":"region","type":"numeric"}]', "&missing_values=[2]&features=region,income"],
)
def test_a_model_from_one_file_assigns_another(service, sav, options):
    fitted = service.file(f"kmedoids?k=2&missing=mean{options}", sav(SURVEY, **ABOUT_SURVEY), SPSS)
    later = sav({name: codes[2:] for name, codes in SURVEY.items()}, **ABOUT_SURVEY)
    assigned = service.file(f"assign?model={json.dumps(fitted['model'])}", later, SPSS)
    assert assigned["labels"] == fitted["labels"][2:]
    assert "unseen_level" not in service.warnings(assigned)


def test_a_model_decides_between_codes_and_labels(service, variable):
    model = json.dumps(service.file("kmeans?k=2", "v\n1\n2\n4\n5\n", CSV)["model"])
    only_the_ends = variable([5, 1], {1: "Never", 5: "Always"}, "ordinal")
    assert service.file(f"assign?model={model}", only_the_ends, SPSS)["labels"] == [1, 0]


@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_from_pandas(service, version):
    columns = {
        "name": ["Zoë", "Bob", "Cy", "Di"],
        "size": pd.Categorical(["small", "large", None, "small"], ["small", "large"]),
        "x": [1.5, None, 3, 4],
        "since": pd.to_datetime(["2024-01-31", None, "1950-05-06", "2000-01-01"]),
    }
    body = dta(columns, version=version, convert_dates={"since": "td"})
    for label in (STATA, UNLABELLED):
        answer = service.file("columns", body, label)
        assert [(column["type"], column["first_cells"]) for column in answer["columns"]] == [
            ("text", ["Zoë", "Bob", "Cy"]),
            ("nominal", ["small", "large", None]),
            ("numeric", [1.5, None, 3]),
            ("date", ["2024-01-31", None, "1950-05-06"]),
        ]


def test_statas_lettered_codes_are_missing(service, sav):
    body = sav(
        {"v": [1, "a", 2], "x": ["z", 1.5, 2.5]},
        pyreadstat.write_dta,
        missing_user_values={"v": ["a"], "x": ["z"]},
        variable_value_labels={"v": {1: "No", 2: "Yes", "a": "Refused"}},
    )
    columns = service.file("columns", body, STATA)["columns"]
    assert [(column["type"], column["first_cells"]) for column in columns] == [
        ("binary", ["No", None, "Yes"]),
        ("numeric", [None, 1.5, 2.5]),
    ]


def test_dates_are_those_that_pandas_reads(rng):
    moments = pd.to_datetime(rng.integers(-(10**9), 2 * 10**9, 40), unit="s")
    formats = ["tc", "td", "tw", "tm", "tq", "th"]
    body = dta(dict.fromkeys(formats, moments), convert_dates={name: name for name in formats})
    # A format may go on to say how the date is shown.
    shown = body.replace(b"%td" + bytes(10), b"%tdDD/NN/CCYY")
    expected = pd.read_stata(io.BytesIO(body))
    for name, column in zip(formats, read_stata(shown, ReadingOptions()).columns, strict=True):
        assert pd.to_datetime(column.to_pylist()).tolist() == expected[name].tolist()


def test_spss_dates(sav):
    days = [date(2024, 2, 1), None, date(1900, 3, 1)]
    moments = [datetime(2024, 2, 29, 13, 14, 15), None, datetime(1969, 1, 1)]
    body = sav({"day": days, "month": days, "moment": moments}, variable_format={"month": "MOYR8"})
    assert [column.to_pylist() for column in read_spss(body, ReadingOptions()).columns] == [
        days,
        days,
        moments,
    ]


def test_the_files_own_encoding_is_used_unless_it_is_overridden(service, variable):
    body = variable([1, 2], {1: "a??", 2: "b"}, "nominal").replace(b"a??", "aДа".encode("cp866"))
    assert service.refusal("columns", body, SPSS).errors[0]["option"] == "encoding"
    assert service.refusal("columns?encoding=nonsense", body, SPSS).errors[0]["option"] == "encoding"
    in_cyrillic = body.replace(b"UTF-8", b"CP866")
    for path, file in (("columns?encoding=cp866", body), ("columns", in_cyrillic)):
        assert readings(service.file(path, file, SPSS))["v"] == ("nominal", ["aДа", "b"])


def test_long_strings_are_measured_as_they_are_read(service):
    def sharing(count, length):
        texts = ["a" * length, "b" * length] * (count // 2)
        return dta({"x": range(count), "text": texts}, version=118, convert_strl=["text"])

    assert service.refusal("columns", sharing(600, 100_000), STATA).code == "memory_limit"
    texts = ["a" * 200_000] + [f"t{row}" for row in range(200)]
    body = dta({"text": texts}, version=118, convert_strl=["text"])
    assert read_stata(body, ReadingOptions()).columns[0].to_pylist() == texts


def test_false_counts_and_cut_files_are_refused_with_little_memory(service, sav):
    stata = dta(SURVEY, version=118)
    files = [sav(SURVEY), sav(SURVEY, compress=True), stata, dta(SURVEY, version=114)]
    bodies = [body[:end] for body in files for end in (20, 300, len(body) - 60)]
    bodies += [with_row_count(body, count) for body in files[:2] for count in (7, 2**31 - 1)]
    bodies.append(stata.replace(b"<N>\x06\0\0\0", b"<N>\0\0\0\x70"))
    for body in bodies:
        assert service.refusal("columns", body, UNLABELLED).code == "unreadable_body"
        assert service.job.peak < MIB
    encrypted = b"\x1c" + bytes(7) + b"ENCRYPTEDSAV" + bytes(200)
    assert "password" in service.refusal("columns", encrypted, UNLABELLED).detail


def test_labels_that_belong_to_no_variable_are_refused(service, variable):
    body = variable([1, 2], REGIONS, "nominal").replace(
        struct.pack("<3i", 4, 1, 1), struct.pack("<3i", 4, 1, 7)
    )
    assert "no variable" in service.refusal("columns", body, SPSS).detail


def test_damaged_files_are_read_or_refused(service, sav, rng):
    files = {sav(SURVEY, **ABOUT_SURVEY, compress=True): SPSS, dta(SURVEY, version=118): STATA}
    codes = set()
    for body, label in list(files.items()) * 50:
        values = np.frombuffer(body, np.uint8).copy()
        values[rng.choice(np.flatnonzero(values), 2)] = rng.integers(256, size=2)
        try:
            service.file("columns", values.tobytes(), label)
        except AgrupaError as error:
            codes.add(error.code)
    assert "unreadable_body" in codes


def test_from_python_and_the_command_line(sav, tmp_path, capfd):
    sav(SURVEY, **ABOUT_SURVEY)
    path = tmp_path / "table"
    assert agrupa.run("kmedoids", path, k=2, missing="drop").labels == [0, 0, 0, 1, 1, None]
    assert main(["kmedoids", str(path), "--k", "2", "--missing", "drop"]) == 0
    assert json.loads(capfd.readouterr().out)["labels"] == [0, 0, 0, 1, 1, None]


@pytest.mark.parametrize("packing", [{}, {"row_compress": True}, {"compress": True}])
def test_a_file_with_no_row_count_that_is_cut_inside_a_row_is_refused(service, sav, packing):
    columns = {"a": [1.5, 2, 3.5, 4], "note": ["a long text, of three slots", "b", "c", "d"], "c": [0.5] * 4}
    body = with_row_count(sav(columns, note="A document", **packing), -1)
    assert len(read_spss(body, ReadingOptions())) == 4
    for cut in (1, 8, 13, 16):
        assert service.refusal("columns", body[:-cut], SPSS).code == "unreadable_body"
