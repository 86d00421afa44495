"""k-means on Parquet files: against dask-ml on a table that fits, then on one that does not."""

import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import dask.array
import numpy as np
import orjson
import psutil
import pyarrow.parquet as pq
from dask_ml.cluster import KMeans
from numpy.testing import assert_allclose

from benchmarks.client import JSON, Client
from benchmarks.harness import MIB, first_run, memory_cell, print_header, print_row, seconds, timed
from tests.support import DaskCluster, Server, as_table

PART_ROWS, COLUMNS, K = 1_000_000, 10, 10


def part(number):
    rng, centres = np.random.default_rng([1, number]), 2 * np.random.default_rng(0).normal(size=(K, COLUMNS))
    return rng.normal(size=(PART_ROWS, COLUMNS)) + centres[rng.integers(K, size=PART_ROWS)]


def post(server, **request):
    return orjson.loads(Client(server.port).post("/kmeans", orjson.dumps(request | {"quality": []}), JSON))


def per_iteration(run, few=2, many=10):
    """The difference between a short run and a long one leaves out reading and the final pass."""
    run(1)
    (short, _), (long, result) = (timed(lambda count=count: run(count), 10, 3) for count in (few, many))
    return (long - short) / (many - few), result


def against_dask_ml(root):
    start = part(0)[:K]
    with DaskCluster("4GiB") as cluster, Server(data_root=root, dask_address=cluster.address) as server:
        request = orjson.dumps({"source": "0?.parquet", "init": start.tolist(), "quality": []})
        _, _, peak, estimate = first_run(server, Client(server.port), "/kmeans", request, JSON)
        ours, answer = per_iteration(
            lambda count: post(server, source="0?.parquet", init=start.tolist(), max_iter=count)
        )
        with cluster.client.as_current(), dask.config.set(scheduler=cluster.client):
            reads = [dask.delayed(pq.read_table)(path).columns for path in sorted(root.glob("0?.parquet"))]
            blocks = [
                dask.array.from_delayed(dask.delayed(np.column_stack)(read), (PART_ROWS, COLUMNS), float)
                for read in reads
            ]
            rows = dask.array.concatenate(blocks).persist()
            theirs, fit = per_iteration(lambda count: KMeans(K, init=start, max_iter=count, tol=0).fit(rows))
    assert_allclose(answer["centroids"], fit.cluster_centers_, atol=1e-6)
    print_header(
        "One iteration, k 10, two Dask workers",
        "Agrupa",
        "dask-ml",
        "Ratio",
        "Target",
        "The service's MiB, peak / estimate",
    )
    print_row(
        "10,000,000 × 10, held in memory",
        seconds(ours),
        seconds(theirs),
        f"{theirs / ours:.3g}x",
        "2x",
        memory_cell(peak, estimate),
    )


@contextmanager
def peak_memory(processes):
    peak, done = [0], threading.Event()

    def sample():
        while not done.wait(0.05):
            peak[0] = max(peak[0], sum(process.memory_info().rss for process in processes))

    threading.Thread(target=sample, daemon=True).start()
    yield peak
    done.set()


def beyond_memory(title, server, processes, count):
    start = part(0)[:K].tolist()
    request = {"source": "*.parquet", "k": K, "destination": f"{title}.parquet", "quality": []}
    with peak_memory(processes) as peak:
        whole, response, rise, estimate = first_run(
            server, Client(server.port), "/kmeans", orjson.dumps(request), JSON
        )
        answer = orjson.loads(response)
        short, long = (
            timed(lambda n=n: post(server, source="*.parquet", init=start, max_iter=n), most=1)[0]
            for n in (1, 4)
        )
    assert sum(answer["sizes"]) == count
    # Each row adds its squared unit noise, less a little where the groups overlap.
    assert 0.99 < answer["wcss"] / (count * COLUMNS) < 1
    print_row(
        title,
        f"{seconds(whole)}, {answer['iterations']} iterations",
        seconds((long - short) / 3),
        f"{peak[0] / MIB:,.0f}",
        memory_cell(rise, estimate),
    )


def on_dask(_server, _client, _only, parts=50):
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as output:
        root, count = Path(data), parts * PART_ROWS
        for number in range(parts):
            pq.write_table(
                as_table(part(number)),
                root / f"{number:02}.parquet",
                compression="none",
                use_dictionary=False,
            )
        against_dask_ml(root)
        print_header(
            f"{count:,} × 10 ({8 * count * COLUMNS / MIB:,.0f} MiB), k 10",
            "Search, iterations and written labels",
            "One iteration",
            "Workers' peak MiB",
            "The service's MiB, peak / estimate",
        )
        with (
            DaskCluster("850MiB") as cluster,
            Server(data_root=root, output_root=output, dask_address=cluster.address) as server,
        ):
            beyond_memory(
                "Two Dask workers of 850 MiB", server, [psutil.Process(w.pid) for w in cluster.workers], count
            )
        with Server(data_root=root, output_root=output, memory_budget="512MiB", max_jobs=1) as server:
            beyond_memory("Local workers, budget 512 MiB", server, server.workers, count)
