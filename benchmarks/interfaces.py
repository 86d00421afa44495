"""The newer endpoints through each kind of body, on a small table and a large one. The peer reads no body."""

import io
from dataclasses import replace

import fast_hdbscan
import orjson
import polars as pl

from benchmarks import automatic, density, mixtures
from benchmarks.client import JSON, arrow_table
from benchmarks.tables import overlapping
from tests.support import blobs


def _as_json(job):
    rows = pl.from_arrow(arrow_table(job.body)).to_numpy(order="c")
    return replace(
        job, body=orjson.dumps({"data": rows}, option=orjson.OPT_SERIALIZE_NUMPY), content_type=JSON
    )


def _as_csv(job):
    file = io.BytesIO()
    pl.from_arrow(arrow_table(job.body)).write_csv(file)
    return replace(job, body=file.getvalue(), content_type="text/csv")


def _through_each(make, count):
    def job():
        return replace(make(count), target=2)

    return {"Arrow": job, "JSON": lambda: _as_json(job()), "CSV": lambda: _as_csv(job())}


ENDPOINTS = {
    "HDBSCAN": (lambda count: density.density(fast_hdbscan, overlapping(count, 6), 2), 30_000),
    "Genie": (lambda count: density.genie(overlapping(count, 6)), 30_000),
    "full mixture": (lambda count: mixtures.gaussian(overlapping(count, 6)), 30_000),
    "/analyze": (lambda count: automatic.against_a_sweep(*blobs(count, 6, 4, spread=2), 2), 6_000),
}
JOBS = {
    f"{name}, {count:,} × 6": _through_each(make, count)
    for name, (make, large) in ENDPOINTS.items()
    for count in (500, large)
}
