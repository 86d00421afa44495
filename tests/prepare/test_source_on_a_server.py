"""Local sources through a real server, whose workers claim memory while they stream."""

import io
import json

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

from tests.support import ARROW, Server, as_table, blobs, wait_until

ROWS, _ = blobs(2_000_000, 4, 3)


@pytest.fixture(scope="module")
def local(root, tmp_path_factory):
    (root / "two million").mkdir()
    for part, rows in enumerate(np.split(ROWS, 20)):
        pq.write_table(as_table(rows), root / f"two million/{part:02}.parquet")
    settings = {
        "data_root": root,
        "output_root": tmp_path_factory.mktemp("output"),
        "memory_budget": "400MiB",
    }
    with (
        Server(max_jobs=1, **settings) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
    ):
        yield server, client


def test_results_equal_those_in_memory(local, in_memory, assert_alike):
    _, client = local
    options = {"features": ["a", "b", "c"], "missing": "drop", "scale": "robust"}
    for endpoint, own in (
        ("anova", {"label_column": "group"}),
        ("validate", {"label_column": "group"}),
        ("kmeans", {"k": 4, "include": ["profiles"]}),
    ):
        answer = client.post(f"/{endpoint}", json={"source": "split", **options, **own}).json()
        assert_alike(answer, in_memory(endpoint, **options, **own))


@pytest.mark.parametrize("accept", [ARROW, "text/csv"])
def test_two_million_rows_are_assigned_within_400_mib(local, accept):
    server, client = local
    model = client.post("/kmeans", json={"data": ROWS[:500].tolist(), "k": 3}).json()["model"]
    response = client.post(
        "/assign", json={"source": "two million", "model": model}, headers={"Accept": accept}
    )
    assert response.status_code == 200
    read = pa.csv.read_csv if accept == "text/csv" else lambda file: pa.ipc.open_stream(file).read_all()
    expected = np.array(model["labels"])[cdist(ROWS, model["prototypes"]).argmin(axis=1)]
    assert np.array_equal(read(io.BytesIO(response.content))["cluster"], expected)
    wait_until(lambda: server.metric("memory_claimed") == 0)


def test_k_means_stays_within_its_claim(local):
    server, client = local
    request = {"source": "two million", "k": 3, "scale": "zscore", "include": ["profiles"]}
    with server.watching_memory() as peak:
        response = client.post(
            "/kmeans", json=request, headers={"Accept": ARROW, "X-Request-ID": "source-peak"}
        )
        wait_until(lambda: "source-peak" in server.log)
        assert peak() <= server.requests_logged[-1]["memory_claimed"]
    table = pa.ipc.open_stream(response.content).read_all()
    assert np.bincount(table["cluster"]).tolist() == json.loads(table.schema.metadata[b"agrupa"])["sizes"]
