"""Text that a file stores once, or that a response repeats, stays within the budget of a 1 GiB container."""

import io
import json
import pickle
import re
import zipfile
from concurrent.futures import Future
from types import SimpleNamespace

import httpx
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

from agrupa import context
from agrupa.errors import AgrupaError, TableError, UnavailableError
from agrupa.render.json_output import json_pieces, to_json
from agrupa.schemas.media import CSV, JSON, PARQUET, XLSX
from agrupa.settings import Settings
from agrupa.tables.sources import cluster, footers, partitions
from agrupa.tables.text_sizes import RUN_BYTES
from tests.support import ARROW, Server, arrow_bytes, as_table, blobs, wait_until

MIB = 2**20
BUDGET = 390 * MIB
LONG = "x" * 10_000
ROWS, GROUPS = blobs(20_000, 2, 2, spread=30)
KMEANS = {"k": 2, "features": ["x0", "x1"], "quality": []}
ENCODINGS = {
    "dictionary": {"store_schema": False},
    "categories": {},
    "plain": {"use_dictionary": False},
    "DELTA_BYTE_ARRAY": {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}},
    "DELTA_LENGTH_BYTE_ARRAY": {
        "use_dictionary": False,
        "column_encoding": {"note": "DELTA_LENGTH_BYTE_ARRAY"},
    },
}


def repeated(texts, indices):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), texts)


def parquet_bytes(table, encoding):
    file = io.BytesIO()
    if encoding not in ("dictionary", "categories") and pa.types.is_dictionary(table["note"].type):
        table = table.set_column(
            table.schema.get_field_index("note"), "note", table["note"].cast(pa.string())
        )
    pq.write_table(table, file, **ENCODINGS[encoding])
    return file.getvalue()


NOTED = as_table(ROWS).append_column("note", repeated([LONG + "a", LONG + "b"], GROUPS))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    for encoding in ("dictionary", "DELTA_BYTE_ARRAY"):
        (folder / f"{encoding}.parquet").write_bytes(parquet_bytes(NOTED, encoding))
    return folder


@pytest.fixture(scope="module")
def post(root):
    """Returns the response with its first megabytes and its size, and the rise in memory. That must be claimed."""
    with (
        Server(threads=2, max_jobs=1, memory_budget=BUDGET, data_root=root) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):

        def send(path, body, content_type=ARROW, accept=JSON):
            if isinstance(body, dict):
                body, content_type = json.dumps(body), JSON
            headers = {"Content-Type": content_type, "Accept": accept, "Accept-Encoding": "identity"}
            logged = len(server.requests_logged)
            start, size = bytearray(), 0
            with server.watching_memory() as peak:
                with client.stream("POST", path, content=body, headers=headers) as response:
                    for chunk in response.iter_raw():
                        start += chunk if size < 8 * MIB else b""
                        size += len(chunk)
                wait_until(lambda: len(server.requests_logged) > logged)
                grown = peak()
            # A job within its margin claims nothing, and the log has no claim for one that was refused.
            unlogged = 32 * MIB if response.is_success else BUDGET
            claimed = server.requests_logged[-1].get("memory_claimed", unlogged)
            assert grown <= claimed
            return SimpleNamespace(
                status=response.status_code, body=bytes(start), size=size, grown=grown, claimed=claimed
            )

        yield send


@pytest.mark.parametrize("encoding", ["dictionary", "DELTA_BYTE_ARRAY"])
def test_a_source_with_a_long_note_is_read_in_batches(post, encoding):
    answer = json.loads(post("/kmeans", KMEANS | {"source": f"{encoding}.parquet"}).body)
    assert answer["columns"][2]["levels"] == [LONG + "a", LONG + "b"]
    assert sorted(answer["sizes"]) == sorted(np.bincount(GROUPS))


def test_a_source_with_long_ids_streams_its_labels(post):
    response = post("/kmeans", KMEANS | {"source": "dictionary.parquet", "id_column": "note"}, accept=ARROW)
    first = pa.ipc.open_stream(response.body).read_next_batch()
    assert first["id"].to_pylist() == NOTED["note"][: len(first)].to_pylist()
    assert first["cluster"].to_pylist() == (GROUPS[: len(first)] ^ GROUPS[0]).tolist()
    assert response.size > len(ROWS) * len(LONG) > response.grown


def test_a_source_too_long_to_load_is_refused(post):
    response = post("/columns", {"source": "dictionary.parquet"})
    assert (response.status, json.loads(response.body)["code"]) == (413, "memory_limit")


def shared_views():
    one = pa.array([LONG], pa.string_view())
    _, view, text = one.buffers()
    return pa.Array.from_buffers(one.type, 40_000, [None, pa.py_buffer(view.to_pybytes() * 40_000), text])


def shared_strings_workbook():
    book, plain, file = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append([0.5])
    book.save(plain)
    rows = "".join(f'<row><c><v>{row}</v></c><c t="s"><v>{row % 2}</v></c></row>' for row in range(20_000))
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in set(old.namelist()) - {"xl/sharedStrings.xml"}:
            new.writestr(name, re.sub(rb"(?<=<sheetData>).*(?=</sheetData>)", rows.encode(), old.read(name)))
        new.writestr("xl/sharedStrings.xml", f"<sst><si><t>a{LONG}</t></si><si><t>b{LONG}</t></si></sst>")
    return file.getvalue()


SMALL_BODIES = {
    "xlsx": lambda root: (shared_strings_workbook(), XLSX),
    "views": lambda root: (arrow_bytes({"x": np.arange(40_000.0), "note": shared_views()}), ARROW),
    "delta": lambda root: ((root / "DELTA_BYTE_ARRAY.parquet").read_bytes(), PARQUET),
}


@pytest.mark.parametrize("kind", SMALL_BODIES)
def test_a_small_body_of_much_text_is_refused_before_it_is_decoded(post, root, kind):
    response = post("/columns", *SMALL_BODIES[kind](root))
    assert response.status == 413
    assert response.grown < 64 * MIB


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_parquet_body_may_have_any_encoding(service, encoding):
    table = pa.table({"x": [1.0, 2, 3], "note": repeated(["north", "south"], [0, 1, 0])})
    answer = service.file("columns", parquet_bytes(table, encoding), PARQUET)
    assert answer["columns"][1]["first_cells"] == ["north", "south", "north"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_batches_are_bounded_wherever_the_long_text_is(tmp_path, encoding):
    table = pa.table({"note": repeated(["a", LONG], np.arange(30_000) >= 28_000)})
    (tmp_path / "a.parquet").write_bytes(parquet_bytes(table, encoding))
    with context.running(context.Context(Settings(data_root=str(tmp_path)))):
        (partition,) = partitions.open_source("a.parquet").partitions
        batches = [part["note"].cast(pa.string()) for part in partition.tables(["note"])]
    assert sum(map(len, batches)) == 30_000
    assert max(batch.nbytes for batch in batches) < 2 * RUN_BYTES


def with_ids(ids):
    return arrow_bytes(as_table(ROWS[: len(ids)]).append_column("id", pa.array(ids)))


def test_neighbours_with_long_ids_are_streamed(post):
    response = post("/distances?neighbors=100", with_ids([f"{row}{LONG}" for row in range(101)]), accept=CSV)
    assert response.size > 101 * 100 * 2 * len(LONG) > 2 * response.grown


def test_neighbours_are_right_across_batches(service):
    ids = [f"{row}{LONG}" for row in range(59)] + ["é"]
    rows = np.vstack([ROWS[:59], [1e3, 1e3]])
    body = arrow_bytes(as_table(rows).append_column("id", pa.array(ids)))
    text = service.raw("distances?neighbors=5", body, ARROW, CSV)
    lines = pyarrow.csv.read_csv(io.BytesIO(text)).to_pydict()
    nearest = cdist(rows, rows).argsort(axis=1)[:, 1:6]
    assert text.startswith("\ufeff".encode())
    assert lines["id"] == np.repeat(np.array(ids, object), 5).tolist()
    assert lines["rank"] == [1, 2, 3, 4, 5] * 60
    assert lines["neighbor"] == [ids[row] for row in nearest.ravel()]


LEVELS = arrow_bytes(
    as_table(ROWS[:200]).append_column(
        "g", repeated([f"g{at}{LONG}" for at in range(50)], np.arange(200) % 50)
    )
)
REPEATING = {
    "/kmeans?k=150&features=x0,x1&quality=[]&include=profiles": LEVELS,
    "/anova?label_column=g&include=pairwise": arrow_bytes(
        {"x": ROWS[:30, 0], "g": repeated([f"g{at}{25 * LONG}" for at in range(15)], np.arange(30) % 15)}
    ),
    "/hierarchical?include=steps": with_ids([f"{row}{LONG}" for row in range(80)]),
    "/validate?label_column=g": arrow_bytes({"x": np.arange(2000.0), "g": ["a"] * 1999 + [3 * LONG]}),
}


@pytest.mark.parametrize("path", REPEATING)
def test_json_that_repeats_long_text_is_never_whole(post, path):
    response = post(path, REPEATING[path])
    assert response.status == 200
    assert response.size > 40 * MIB
    assert response.grown < response.size


def test_json_in_pieces_is_the_same_json(rng):
    numbers = rng.integers(9, size=(70_000, 2))
    masked = np.ma.masked_array(numbers, np.repeat(numbers[:, :1] == 0, 2, axis=1))
    for value in (
        numbers / 7,
        masked,
        masked.ravel(),
        np.array([LONG, None, 1] * 200, object),
        np.array([], object),
    ):
        assert b"".join(json_pieces(value)) == to_json(value)


def test_a_matrix_claims_only_its_blocks(post):
    response = post("/distances", arrow_bytes(ROWS[:2000]))
    assert response.size > 64 * MIB > response.claimed


def test_a_matrix_past_the_limit_is_refused(post):
    response = post("/distances", arrow_bytes(ROWS))
    assert response.status == 413
    assert "The limit is 4 GiB" in json.loads(response.body)["detail"]


class WorkerElsewhere:
    """A Dask client whose one worker runs each task while the data root is not at its path."""

    def __init__(self, root):
        self.root = root

    def scheduler_info(self, n_workers):
        return {"workers": {"one": {"nthreads": 1}}}

    def map(self, function, tasks, items, pure):
        away = self.root.rename(self.root.with_name("away"))
        futures = [Future() for _ in items]
        for future, task, item in zip(futures, tasks, items, strict=True):
            future.set_result(pickle.loads(pickle.dumps(function(task, item))))
        away.rename(self.root)
        return futures


def test_files_that_cannot_be_opened_are_told_from_damaged_ones(tmp_path, monkeypatch):
    path = tmp_path / "data" / "a.parquet"
    path.parent.mkdir()
    pq.write_table(as_table(ROWS[:5]), path)
    with context.running(context.Context(Settings(data_root=str(path.parent)))):
        parts = partitions.open_source("a.parquet").partitions

    def read(partition):
        return list(partition.tables(["x0"]))

    def code():
        with pytest.raises(AgrupaError) as caught:
            read(parts[0])
        return caught.value.code

    def forbidden(path):
        raise PermissionError

    on_dask = cluster._DaskRunner(WorkerElsewhere(path.parent))
    with pytest.raises(UnavailableError, match=r"worker cannot see the file 'a\.parquet'.*same path"):
        list(on_dask.map(read, parts, "reading"))
    path.write_bytes(b"PAR1")
    assert code() == "damaged_file"
    path.unlink()
    assert code() == "missing_file"
    with pytest.raises(TableError, match="no longer there"):
        list(on_dask.map(read, parts, "reading"))
    # The tests may run as root, whom no permission stops.
    monkeypatch.setattr(footers.pa, "OSFile", forbidden)
    assert code() == "unreadable_file"
