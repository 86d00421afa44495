"""A real server, scheduler and two workers, on loopback."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agrupa.tables.sources.cluster import dask_runner
from tests.support import ARROW, DaskCluster, Server, as_table, blobs, free_port, wait_until

LONG = {"source": "noise", "init_rows": list(range(20)), "max_iter": 40}
ENDLESS = LONG | {"max_iter": 5_000, "init_rows": list(range(200))}


@pytest.fixture(scope="module")
def cluster():
    with DaskCluster() as running:
        yield running


@pytest.fixture(scope="module")
def on_dask(cluster, root, tmp_path_factory):
    (root / "noise").mkdir()
    for part in range(8):
        pq.write_table(as_table(blobs(60_000, 8, 1, 0, part)[0]), root / f"noise/{part}.parquet")
    settings = {
        "data_root": root,
        "output_root": tmp_path_factory.mktemp("output"),
        "dask_address": cluster.address,
    }
    with (
        Server(max_jobs=1, **settings) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
    ):
        yield client


def task_count(cluster):
    return cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def test_a_mixture_iterates_on_the_workers(on_dask):
    request = {"source": "noise/*.parquet", "k": 1, "covariance": "diagonal", "quality": []}
    rows = np.vstack([blobs(60_000, 8, 1, 0, part)[0] for part in range(8)])
    expected = -len(rows) / 2 * (1 + np.log(2 * np.pi * rows.var(axis=0))).sum()
    assert on_dask.post("/mixture", json=request).json()["log_likelihood"] == pytest.approx(expected, 1e-9)


def test_results_equal_those_in_memory(on_dask, in_memory, assert_alike):
    options = {"features": ["a", "b", "c"], "missing": "mean", "scale": "robust"}
    for endpoint, own in (
        ("anova", {"label_column": "group"}),
        ("validate", {"label_column": "group"}),
        ("kmeans", {"init_rows": [1, 2, 3], "include": ["profiles"]}),
    ):
        expected = in_memory(endpoint, **options, **own)
        assert_alike(
            on_dask.post(f"/{endpoint}", json={"source": "split", **options, **own}).json(), expected
        )
    response = on_dask.post(
        "/assign", json={"source": "split", "model": expected["model"]}, headers={"Accept": ARROW}
    )
    assert pa.ipc.open_stream(response.content).read_all()["cluster"].to_pylist() == expected["labels"]


def test_a_slow_task_is_waited_for(cluster):
    with dask_runner(cluster.address) as runner:
        assert list(runner.map(time.sleep, [1.2], "sleeping")) == [None]


def test_a_fault_on_a_dask_worker_names_its_file(on_dask):
    response = on_dask.post("/kmeans", json={"source": "split", "features": ["b"], "k": 2})
    assert (response.status_code, "split/part-0.parquet" in response.text) == (422, True)


def test_workers_without_the_data_mount_are_the_operators_fault(on_dask, cluster, tmp_path):
    # Hiding a folder from one process takes privileges, so the workers look for files under an empty one.
    def unmount():
        pa.MountedFile = pa.OSFile
        pa.OSFile = lambda path, *mode: pa.MountedFile(f"{tmp_path}{path}", *mode)

    def mount():
        pa.OSFile = pa.MountedFile

    request = {"source": "noise", "k": 1, "quality": []}
    cluster.client.run(unmount)
    try:
        response = on_dask.post("/kmeans", json=request)
    finally:
        cluster.client.run(mount)
    assert (response.status_code, response.json()["code"]) == (503, "dask_unavailable")
    assert "cannot see the file 'noise/0.parquet'" in response.json()["detail"]
    assert on_dask.post("/kmeans", json=request).is_success


def test_a_deadline_cancels_the_tasks(on_dask, cluster):
    assert on_dask.post("/kmeans", json=ENDLESS | {"timeout": 2}).status_code == 504
    wait_until(lambda: task_count(cluster) == 0, 2)


def test_progress_arrives_and_a_disconnect_cancels_the_tasks(on_dask, cluster):
    with on_dask.stream("POST", "/kmeans", json=ENDLESS, headers={"Accept": "text/event-stream"}) as response:
        lines = response.iter_lines()
        assert json.loads(next(line for line in lines if "iterations" in line)[5:])["fraction"] < 1
        assert task_count(cluster) > 0
    wait_until(lambda: task_count(cluster) == 0, 2)


def test_a_killed_dask_worker_changes_nothing(on_dask, cluster):
    expected = on_dask.post("/kmeans", json=LONG).content
    with on_dask.stream("POST", "/kmeans", json=LONG, headers={"Accept": "text/event-stream"}) as response:
        lines = response.iter_lines()
        next(line for line in lines if "iterations" in line)
        cluster.workers[0].kill()
        assert [line for line in lines if line][-1].encode() == b"data: " + expected


def test_a_scheduler_lost_mid_run_gives_503(on_dask, cluster):
    with ThreadPoolExecutor() as threads:
        response = threads.submit(on_dask.post, "/kmeans", json=ENDLESS)
        wait_until(lambda: task_count(cluster) > 0)
        cluster.client.close()
        cluster.scheduler.kill()
        assert (response.result().status_code, response.result().json()["code"]) == (503, "dask_unavailable")


def test_an_unreachable_scheduler_gives_503(root):
    with Server(max_jobs=1, data_root=root, dask_address=f"tcp://127.0.0.1:{free_port()}") as server:
        response = httpx.post(
            f"{server.url}/kmeans", json={"source": "split", "k": 2}, timeout=30, trust_env=False
        )
    assert (response.status_code, "scheduler is unreachable" in response.text) == (503, True)
