"""Local sources on a real server, where claims are enforced while the labels stream out."""

import io

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

from tests.support import ARROW, Server, as_table, blobs

ROWS, _ = blobs(600_000, 4, 5)
READERS = {
    ARROW: lambda body: pa.ipc.open_stream(body).read_all(),
    "text/csv": lambda body: pyarrow.csv.read_csv(io.BytesIO(body)),
}


@pytest.fixture(scope="module")
def with_source(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    for number, part in enumerate(np.split(ROWS, 6)):
        pq.write_table(as_table(part), root / f"part-{number}.parquet")
    with (
        Server(threads=2, max_jobs=1, data_root=root) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):
        yield client


@pytest.mark.parametrize("accept", READERS)
def test_assign_streams_every_label(with_source, accept):
    sample = as_table(ROWS[:1000]).to_pydict()
    fitted = with_source.post("/kmeans", json={"data": sample, "k": 5}).json()
    request = {"source": "*.parquet", "model": fitted["model"]}
    answer = READERS[accept](with_source.post("/assign", json=request, headers={"Accept": accept}).content)
    np.testing.assert_array_equal(answer["id"], np.arange(len(ROWS)))
    np.testing.assert_array_equal(answer["cluster"], cdist(ROWS, fitted["centroids"]).argmin(axis=1))
