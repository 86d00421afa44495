import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from agrupa import contract
from agrupa.cli import main
from agrupa.cli.output import Output
from agrupa.errors import TooLargeError
from tests.support import ARROW, BIN, ROOT, arrow_bytes, as_table, blobs, wait_until

CUSTOMERS = (ROOT / "service/agrupa/server/page/customers.csv").read_bytes()
POINTS = b"name,x,y\na,1,2\nb,2,2\nc,8,9\nd,9,9\n"


@pytest.fixture(autouse=True)
def _in_a_folder_with_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("customers.csv").write_bytes(CUSTOMERS)
    Path("points.csv").write_bytes(POINTS)


@pytest.fixture
def agrupa(capfd):
    """Runs a command in this process, and returns its status, output and error text."""

    def run(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return (status, *capfd.readouterr())

    return run


@pytest.fixture
def answer(agrupa):
    def run(command):
        status, output, errors = agrupa(command)
        assert status == 0, errors
        return json.loads(output)

    return run


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize("name", contract.endpoints())
def test_every_endpoint_answers_as_the_server_does(agrupa, client, name):
    content = contract.document()["paths"][f"/{name}"]["post"]["requestBody"]["content"]
    example = content["application/json"]["example"]
    flags = []
    for option, value in example.items():
        Path(f"{option}.json").write_text(value if isinstance(value, str) else json.dumps(value))
        flags.append("data.json" if option == "data" else f"--{option} @{option}.json")
    status, output, _ = agrupa(f"{name} {' '.join(flags)}")
    assert (status, output) == (0, client.post(f"/{name}", json=example).text)


@pytest.mark.parametrize(
    ("suffix", "accept"),
    [
        (".json", "application/json"),
        (".CSV", "text/csv"),
        (".arrow", ARROW),
        (".html", "text/html"),
        (".svg", "image/svg+xml"),
        (".png", "image/png"),
    ],
)
def test_the_suffix_chooses_the_format(agrupa, client, suffix, accept):
    status, output, _ = agrupa(f"analyze customers.csv --k 4 --plots scatter -o out{suffix}")
    headers = {"Content-Type": "text/csv", "Accept": accept}
    expected = client.post(
        "/analyze?k=4&plots=scatter&file_name=customers.csv", content=CUSTOMERS, headers=headers
    )
    assert (status, output) == (0, "")
    assert folder() == {"customers.csv": CUSTOMERS, "points.csv": POINTS, f"out{suffix}": expected.content}


def test_an_answer_that_uses_blas_equals_the_servers(agrupa, client):
    table = arrow_bytes(blobs(3000, 150, 4)[0])
    Path("wide.arrow").write_bytes(table)
    output = agrupa("kmeans wide.arrow --k 4 --metric mahalanobis --n-init 1")[1]
    query = "k=4&metric=mahalanobis&n_init=1"
    assert output == client.post(f"/kmeans?{query}", content=table, headers={"Content-Type": ARROW}).text


@pytest.mark.parametrize(
    "words",
    [
        "points.csv --id-column name --features x,y",
        '--id_column=name --features ["x","y"] points.csv',
        "--header points.csv",
        "points.csv --header",
        "--header true --totals_row false points.csv",
    ],
)
def test_ways_to_write_options(answer, words):
    found = answer(f"kmeans --k 2 {words}")
    assert (found["ids"], found["labels"]) == (list("abcd"), [0, 0, 1, 1])


def test_a_boolean_flag_alone_means_true(answer):
    assert answer("columns --totals-row points.csv")["n"] == 3


def test_a_value_may_begin_with_an_at_sign(answer):
    Path("linked.csv").write_text("x,@id\n1,7\n2,5\n")
    assert answer("distances linked.csv --id-column @@id")["matrix"] == [[0, 1], [1, 0]]


def test_an_option_named_output_is_the_endpoints(answer):
    assert answer("distances points.csv --output similarity")["matrix"][0][0] == 1


def test_the_table_from_standard_input(answer, monkeypatch):
    with open("points.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert answer("kmeans - --k 2")["labels"] == [0, 0, 1, 1]


def test_no_table_with_distances_or_a_source(answer):
    assert answer("hierarchical --distances [1,9,8] --k 2")["labels"] == [0, 0, 1]
    pq.write_table(as_table({"x": [0.5, 1.5, 9.5]}), "part.parquet")
    answer("kmeans --source *.parquet --k 2 --destination out/labels.parquet")
    assert pq.read_table("out/labels.parquet")["cluster"].to_pylist() == [0, 0, 1]


def test_warnings_go_to_standard_error(agrupa):
    _, output, errors = agrupa("kmeans customers.csv --k 2 --features age,income --missing drop")
    messages = [warning["message"] for warning in json.loads(output)["warnings"]]
    assert messages
    assert errors.splitlines() == [f"warning: {message}" for message in messages]


@pytest.mark.parametrize("endpoint", contract.endpoints().values(), ids=lambda endpoint: endpoint.name)
def test_help_describes_every_option(agrupa, monkeypatch, endpoint):
    monkeypatch.setenv("COLUMNS", "2000")
    status, output, _ = agrupa(f"{endpoint.name} --help")
    assert status == 0
    entries = {entry.split()[0]: " ".join(entry.split()) for entry in output.split("\n  --")}
    for option in endpoint.options:
        entry = entries[option.name.replace("_", "-")]
        assert " ".join(option.description.split()) in entry
        assert all(str(choice) in entry for choice in option.choices + option.item_choices)


def test_the_contract_finds_values_inside_unions_and_lists():
    options = {option.name: option for option in contract.endpoints()["kmeans"].options}
    assert (options["k"].types, options["k"].choices) == (("integer",), ("auto",))
    assert "silhouette" in options["quality"].item_choices


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("kmeans absent.csv -o out.txt", "one of .json, .csv, .arrow, .svg, .png."),
        ("columns points.csv -o out.png", "one of .json, .csv, .arrow."),
        ("kmeans absent.csv --k 2 -o old.json", "absent.csv: No such file"),
        ("kmeans . --k 2", "Is a directory"),
        ("assign points.csv --model @absent.json", "absent.json: No such file"),
        ("validate points.csv --labels @latin.txt", "not UTF-8"),
        ("kmeans points.csv --k 2 -o absent/out.json", "Cannot write absent/out.json"),
        ("kmeans points.csv --k 2 -o points.csv", "is an input"),
        ("kmeans points.csv --k 2 -o link.csv", "is an input"),
        ("assign points.csv --model @old.json -o old.json", "is an input"),
        ("kmeans points.csv --k 0 -o old.json", "`k`"),
        ("kmeans points.csv --k 2 --k 3", "given twice"),
        ("kmeans --k 2", "no table"),
        ("kmeans points.csv --clusters 2", "--clusters"),
        ("analyze customers.csv --timeout 0.000001 -o old.json", "past its deadline of 1e-06 s"),
    ],
)
def test_refusals_say_why_and_touch_no_file(agrupa, command, words):
    Path("old.json").write_text("{}")
    Path("latin.txt").write_bytes(b'["\xe9"]')
    Path("link.csv").symlink_to("points.csv")
    before = folder()
    status, output, errors = agrupa(command)
    assert status != 0
    assert words in errors
    assert (output, folder()) == ("", before)


def test_a_bad_setting_is_named(agrupa, monkeypatch):
    monkeypatch.setenv("AGRUPA_THREADS", "many")
    status, _, errors = agrupa("columns points.csv")
    assert status == 1
    assert errors.startswith("agrupa: AGRUPA_THREADS: ")


def test_the_memory_budget_binds_and_the_body_limit_does_not(agrupa, monkeypatch):
    monkeypatch.setenv("AGRUPA_MEMORY_BUDGET", "100MiB")
    monkeypatch.setenv("AGRUPA_MAX_BODY", "1KiB")
    pq.write_table(as_table(blobs(20_000, 2, 2)[0]), "long.parquet")
    assert agrupa("columns long.parquet")[0] == 0
    status, _, errors = agrupa("distances long.parquet")
    assert status == 1
    assert "service's 100 MiB of memory" in errors


@pytest.mark.parametrize("failure", [TooLargeError("Too large."), KeyboardInterrupt(), OSError(28, "Full")])
def test_a_failure_in_mid_answer_leaves_the_old_file(agrupa, monkeypatch, failure):
    def write_and_fail(sink, data, write=Output.write):
        write(sink, data)
        raise failure

    Path("old.csv").write_text("old")
    before = folder()
    monkeypatch.setattr(Output, "write", write_and_fail)
    assert agrupa("distances points.csv -o old.csv")[0] != 0
    assert folder() == before


def test_a_replaced_file_keeps_its_mode_and_its_links(agrupa):
    Path("private.json").touch(0o600)
    Path("link.json").symlink_to("private.json")
    agrupa("columns points.csv -o link.json")
    assert json.loads(Path("private.json").read_text())["n"] == 4
    assert Path("private.json").stat().st_mode & 0o777 == 0o600


def start(command, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([BIN / "agrupa", *command.split()], **streams)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_answer_leaves_the_old_file(number):
    Path("long.arrow").write_bytes(arrow_bytes(np.random.default_rng(0).random((4000, 2))))
    Path("old.csv").write_text("old")
    before = folder()
    with start("distances long.arrow -o old.csv") as process:
        wait_until(lambda: len(os.listdir()) > len(before), 120)
        process.send_signal(number)
        assert process.communicate(timeout=30) == (b"", b"")
    assert (process.returncode, folder()) == (-number, before)


def test_a_closed_pipe_ends_it_quietly():
    with start("distances customers.csv") as process:
        assert process.stdout.read(1) == b"{"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE


def test_a_bar_shows_on_a_terminal_and_not_on_a_pipe():
    Path("long.arrow").write_bytes(arrow_bytes(np.random.default_rng(0).random((20_000, 12))))
    command = "distances long.arrow --neighbors 1"
    piped_output, piped_errors = start(command).communicate()
    assert piped_errors == b""

    screen, terminal = pty.openpty()
    shown = b""
    with start(f"{command} -o out.json", stderr=terminal):
        os.close(terminal)
        # Reading fails once the command has closed its end.
        with open(screen, "rb", buffering=0) as file, suppress(OSError):
            while text := file.read(4096):
                shown += text
    assert b"neighbors" in shown
    assert b"%|" in shown
    assert shown.endswith(b" \r"), "the bar is wiped"
    assert Path("out.json").read_bytes() == piped_output


@pytest.mark.parametrize("command", ["--help", "kmeans --help", "kmeans points.csv -o out.txt"])
def test_no_kernels_are_loaded_before_there_is_work(monkeypatch, command):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = start(command).communicate()[1].decode()
    assert "agrupa.contract" in imported
    assert [name for name in ("agrupa.kernels", "numpy", "pyarrow", "matplotlib") if name in imported] == []
