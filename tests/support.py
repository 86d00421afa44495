"""What tests and benchmarks share: a real server process, Arrow bodies and generated tables."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from agrupa.settings import Settings

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
ARROW = "application/vnd.apache.arrow.stream"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=10):
    """Returns how long it took."""
    began = time.monotonic()
    while not condition():
        assert time.monotonic() - began < seconds, f"still not so after {seconds} s"
        time.sleep(0.01)
    return time.monotonic() - began


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except OSError:
        return None, ""
    finally:
        connection.close()


class Server:
    """`agrupa serve` on a free loopback port. Keywords become AGRUPA_* settings."""

    def __init__(self, variables=None, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        sizing = {name: settings[name] for name in ("threads", "max_jobs") if name in settings}
        self._worker_count = Settings(**sizing).large_jobs + 1
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AGRUPA_")}
        environment |= {f"AGRUPA_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= variables or {}
        command = [BIN / "agrupa", "serve", "--port", str(self.port)]
        self.process = subprocess.Popen(command, env=environment, stdout=self._log, stderr=self._log)

    def __enter__(self):
        wait_until(lambda: get(self.port, "/ready")[0] == 200 or self.process.poll() is not None, 240)
        assert self.process.poll() is None, self.log
        # A pair of workers is there by then. Any others may still be starting.
        if self._worker_count > 2:
            wait_until(lambda: self.metric("workers") == self._worker_count, 60)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def requests_logged(self):
        return [line for line in map(json.loads, self.log.splitlines()) if line["message"] == "request"]

    @property
    def workers(self):
        return psutil.Process(self.process.pid).children()

    @contextmanager
    def watching_memory(self):
        """Yields a function for the peak rise in the processes' resident memory.

        Their sum is sampled. Each one's own peak, which the kernel keeps exactly, is a floor under that.
        """
        folders = [Path(f"/proc/{process.pid}") for process in (self.process, *self.workers)]

        def sizes(field):
            texts = [(folder / "status").read_text() for folder in folders]
            return 1024 * np.array([int(re.search(rf"{field}:\s*(\d+)", text)[1]) for text in texts])

        def sample():
            while not done.wait(0.003):
                rises.append((sizes("VmRSS") - before).sum())

        for folder in folders:
            (folder / "clear_refs").write_text("5")
        before, rises, done = sizes("VmRSS"), [0], threading.Event()
        threading.Thread(target=sample, daemon=True).start()
        try:
            yield lambda: int(max(*rises, *(sizes("VmHWM") - before)))
        finally:
            done.set()

    def metric(self, name):
        lines = get(self.port, "/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"agrupa_{name}"))


class DaskCluster:
    """A real scheduler and two workers, all on loopback. A killed worker is not restarted."""

    def __init__(self, memory_limit="1GiB"):
        self.address, self.memory_limit = f"tcp://127.0.0.1:{free_port()}", memory_limit
        self._folder = tempfile.TemporaryDirectory()
        self.scheduler = self._start("scheduler", f"--host={self.address}")
        self.workers = [self.start_worker(), self.start_worker()]

    def _start(self, *arguments):
        command = [BIN / "dask", *arguments, "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        environment = os.environ | {
            "OPENBLAS_NUM_THREADS": "1",
            "DASK_TEMPORARY_DIRECTORY": self._folder.name,
        }
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def start_worker(self):
        options = "--host=127.0.0.1 --nthreads=1 --no-nanny --preload=agrupa.operations.loading"
        return self._start("worker", self.address, f"--memory-limit={self.memory_limit}", *options.split())

    def __enter__(self):
        import distributed

        self.client = distributed.Client(self.address, timeout=60, set_as_default=False)
        self.client.wait_for_workers(2, timeout=200)
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
        self._folder.cleanup()


def response_model(name):
    # The catalogue imports the kernels, which benchmarks have no need of.
    from agrupa.analyses.catalogue import CATALOGUE

    return CATALOGUE[name].response


def as_table(data):
    return pa.table(
        {f"x{i}": column for i, column in enumerate(data.T)} if isinstance(data, np.ndarray) else data
    )


def arrow_bytes(data, **options):
    table, sink = as_table(data), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def blobs(rows, columns, k, spread=4.0, seed=0):
    """Round unit Gaussians around centres that are drawn with SD `spread`. Returns the rows and labels."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=rows)
    return rng.normal(size=(rows, columns)) + spread * rng.normal(size=(k, columns))[labels], labels
