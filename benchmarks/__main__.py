import argparse
import os

from agrupa.kernels.simd import LANES
from benchmarks import (
    automatic,
    density,
    extremes,
    formats,
    interfaces,
    jobs,
    mixtures,
    preparation,
    scoring,
    sources,
)
from benchmarks.client import Client
from benchmarks.harness import run_jobs
from tests.support import Server

TABLES = {
    "jobs": lambda server, client, only: run_jobs(server, client, jobs.JOBS, only),
    "density": lambda server, client, only: run_jobs(server, client, density.JOBS, only),
    "mixtures": lambda server, client, only: run_jobs(server, client, mixtures.JOBS, only),
    "preparation": lambda server, client, only: run_jobs(server, client, preparation.JOBS, only),
    "analyze": lambda server, client, only: run_jobs(server, client, automatic.JOBS, only),
    "interfaces": lambda server, client, only: run_jobs(server, client, interfaces.JOBS, only),
    "json": formats.against_plain_service,
    "formats": formats.by_format,
    "scoring": scoring.scoring,
    "cliffs": extremes.cliffs,
    "large": extremes.large,
    "sources": sources.on_dask,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Prints Markdown tables.")
parser.add_argument("tables", nargs="*", default=list(TABLES), help=f"some of: {', '.join(TABLES)}")
parser.add_argument("--only", default="", help="run only the rows whose title holds this text")
arguments = parser.parse_args()
print(f"{os.cpu_count()} cores, vectors of {32 * LANES} bits")
with Server() as server:
    for name in arguments.tables:
        TABLES[name](server, Client(server.port, 2**27), arguments.only)
