import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import agrupa
from agrupa import contract
from agrupa.errors import AgrupaError
from tests.support import ROOT, blobs

ROWS = [[1, 2], [1, 1], [8, 9], [9, 9]]
COLUMNS = {"a": [1, 1, 8, 9], "b": [2, 1, 9, 9]}
CUSTOMERS = ROOT / "examples/customers.csv"


def as_json(response):
    return json.loads(response.model_dump_json(exclude_unset=True))


@pytest.mark.parametrize("name", contract.endpoints())
def test_every_endpoint_gives_the_servers_answer(client, name):
    example = contract.document()["paths"][f"/{name}"]["post"]["requestBody"]["content"]["application/json"][
        "example"
    ]
    options = {option: value for option, value in example.items() if option != "data"}
    assert (
        as_json(agrupa.run(name, example.get("data"), **options))
        == client.post(f"/{name}", json=example).json()
    )


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        [tuple(row) for row in ROWS],
        list(np.array(ROWS)),
        COLUMNS,
        {name: np.array(values) for name, values in COLUMNS.items()},
        [dict(zip("ab", row, strict=True)) for row in ROWS],
        np.array(ROWS),
        np.asfortranarray(ROWS, np.float32),
        np.broadcast_to(np.array(ROWS, float), (4, 2)),
        np.array(ROWS, object),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(ROWS),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
    ],
    ids=lambda table: type(table).__name__,
)
def test_every_form_of_a_table(table):
    answer = agrupa.run("kmeans", table, k=np.int64(2))
    assert (answer.labels, answer.centroids, answer.profiles) == ([0, 0, 1, 1], [[1, 1.5], [8.5, 9]], None)


@pytest.mark.parametrize(
    "column", [[0, None, 1, 9], np.array([0, np.nan, 1, 9]), pd.Series([0, None, 1, 9], dtype="Int64")]
)
def test_one_column_with_a_gap(column):
    assert agrupa.run("kmeans", column, k=2, missing="drop").labels == [0, None, 0, 1]


@pytest.mark.parametrize("read", [str, lambda path: path, pd.read_csv, pl.read_csv])
def test_a_file_by_its_path_or_as_a_frame(service, read):
    expected = service.file("analyze?k=3", CUSTOMERS.read_bytes())
    answer = agrupa.run("analyze", read(CUSTOMERS), k=3)
    assert (answer.labels, answer.ids) == (expected["labels"], expected["ids"])


def test_answers_can_be_handed_on_and_the_callers_array_is_left_alone():
    rows, _ = blobs(200, 3, 3)
    before = rows.copy()
    fit = agrupa.run("kmeans", rows, k=3, scale="zscore")
    assert agrupa.run("assign", rows, model=fit.model).labels == fit.labels
    judged = agrupa.run("validate", rows, labels=pd.Series(fit.labels), scale="zscore")
    assert judged.silhouette.mean == fit.silhouette.mean
    condensed = np.array(agrupa.run("distances", rows, layout="condensed").condensed)
    assert agrupa.run("hierarchical", distances=condensed, k=3).labels == fit.labels
    assert np.array_equal(rows, before)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (["kmean", ROWS], {}, "'kmeans'"),
        (["kmeans", ROWS], {"n_clusters": 2}, "`n_clusters`"),
        (["kmeans", np.array([1, np.inf])], {"k": 1}, "row 1"),
        (["kmeans", pd.DataFrame({"a": [1, "x"]})], {"k": 1}, "column a"),
        (["kmeans"], {"k": 1}, "no table"),
    ],
)
def test_refusals_say_what_to_change(arguments, options, words):
    with pytest.raises(AgrupaError, match=words):
        agrupa.run(*arguments, **options)


def test_calls_from_several_threads_keep_their_own_warnings():
    def dropped(row):
        table = [float(value) for value in range(30)]
        table[row] = None
        return agrupa.run("kmeans", table, k=2, missing="drop").warnings[0].message

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(dropped, range(20))) == [
            f"1 of 30 rows was dropped for a missing cell: row {row}." for row in range(20)
        ]


def test_importing_loads_no_kernels():
    script = "import sys, agrupa; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
