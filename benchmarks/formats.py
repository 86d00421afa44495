"""JSON against a plain service, and each file format against reading and clustering it in process."""

import io
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import orjson
import pandas as pd
import polars as pl
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine

from agrupa.schemas.media import CSV, PARQUET, XLSX
from benchmarks.client import JSON, Client
from benchmarks.generated import as_columns
from benchmarks.harness import Job, print_header, print_row, run_jobs
from tests.support import BIN, ROOT, blobs, free_port, get, wait_until


def dumps(**request):
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


@contextmanager
def plain_service():
    port = free_port()
    options = ["--workers=2", f"--port={port}", "--log-level=error", "--timeout-keep-alive=600"]
    process = subprocess.Popen([BIN / "uvicorn", "benchmarks.plain_service:app", *options], cwd=ROOT)
    try:
        wait_until(lambda: get(port, "/ready")[0] == 200, 60)
        time.sleep(2)  # for its second worker
        yield port
    finally:
        process.terminate()
        process.wait()


def requests_per_second(port, path, body, connections=8, duration=4):
    def hammer(_):
        client, end, count = Client(port, 2**18), time.perf_counter() + duration, 0
        while time.perf_counter() < end:
            client.post(path, body, JSON)
            count += 1
        return count

    with ThreadPoolExecutor(connections) as threads:
        return sum(threads.map(hammer, range(connections))) / duration


def against_plain_service(server, client, only):
    rows, labels = blobs(150_000, 20, 8)
    with plain_service() as port:
        plain = Client(port, 2**27)

        def job(path, check, **request):
            body = dumps(**request)
            peers = {"the plain service": lambda: plain.post(path, body, JSON)}
            return Job(path, body, peers, lambda *both: check(*map(orjson.loads, both)), 5, JSON)

        def no_worse(ours, theirs):
            assert ours["wcss"] <= theirs["wcss"] * (1 + 1e-9)

        jobs = {
            "`/kmeans`, 150,000 × 20 as JSON rows": lambda: job("/kmeans", no_worse, data=rows, k=8),
            "`/anova`, the same table": lambda: job(
                "/anova",
                lambda a, b: assert_allclose([v["f"] for v in a["variables"]], b["f"]),
                data=rows,
                labels=labels,
            ),
            "`/distances`, 2,000 rows, JSON out": lambda: job(
                "/distances", lambda a, b: assert_allclose(a["matrix"], b["matrix"]), data=rows[:2000]
            ),
        }
        run_jobs(server, client, jobs, only)
        print_header("Wine (178 × 13), 8 connections", "Agrupa", "The plain service", "Ratio", "Target")
        for path, target in (("/kmeans", 5), ("/kmeans?starts=10", 5), ("/hierarchical", 2)):
            ours, theirs = (
                requests_per_second(*address, dumps(data=load_wine().data, k=3))
                for address in ((server.port, path.partition("?")[0]), (port, path))
            )
            verdict = f"{target}x" + " **missed**" * (ours < target * theirs)
            print_row(
                f"`{path}` with its quality figures",
                f"{ours:,.0f}/s",
                f"{theirs:,.0f}/s",
                f"{ours / theirs:.3g}x",
                verdict,
            )


def _written(write, **options):
    file = io.BytesIO()
    write(file, index=False, **options)
    return file.getvalue()


def _json(body):
    return pd.DataFrame(orjson.loads(body)["data"])


def _rows(frame):
    return dumps(data=frame.to_numpy().tolist())


FORMATS = {
    "JSON rows": (JSON, lambda f: _rows(f.drop(columns="name")), _json),
    "JSON rows with a text column": (JSON, _rows, _json),
    "JSON columns": (JSON, lambda f: dumps(data=f.to_dict("list")), _json),
    "JSON records": (JSON, lambda f: dumps(data=f.to_dict("records")), _json),
    "CSV": (CSV, lambda f: _written(f.to_csv), pl.read_csv),
    "CSV with decimal commas": (
        CSV,
        lambda f: _written(f.to_csv, sep=";", decimal=","),
        partial(pl.read_csv, separator=";", decimal_comma=True),
    ),
    "Parquet": (PARQUET, lambda f: _written(f.to_parquet), pl.read_parquet),
    "xlsx": (
        XLSX,
        lambda f: _written(f.to_excel),
        lambda body: pd.read_excel(io.BytesIO(body), engine="calamine"),
    ),
}


def reading(name, count):
    content_type, write, read = FORMATS[name]
    frame = pd.DataFrame(
        {"name": [f"row {i}" for i in range(count)]} | as_columns(blobs(count, 20, 8)[0].round(6))
    )
    body = write(frame)

    def peer():
        table = read(body)
        is_pandas = isinstance(table, pd.DataFrame)
        rows = (table.select_dtypes("number") if is_pandas else table.drop("name")).to_numpy()
        return KMeans(8, init=rows[:8], n_init=1, tol=0, max_iter=50).fit(rows)

    def check(response, fit):
        assert np.array_equal(orjson.loads(response)["labels"], fit.labels_)

    path = "/kmeans?init_rows=0,1,2,3,4,5,6,7&max_iter=50&quality=[]"
    library = "polars" if content_type in (CSV, PARQUET) else "pandas"
    return Job(
        path,
        body,
        {f"{library}, scikit-learn": peer},
        check,
        1.25 if content_type == CSV else 2,
        content_type,
    )


def by_format(server, client, only):
    sizes = {name: 20_000 if name == "xlsx" else 150_000 for name in FORMATS}
    jobs = {
        f"{name}, {count:,} × 20": lambda name=name, count=count: reading(name, count)
        for name, count in sizes.items()
    }
    run_jobs(server, client, jobs, only)
