"""A real server under faults. Time limits here are the documented promises, not benchmarks."""

import gzip
import http.client
import io
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import openpyxl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agrupa.kernels.simd import LANES
from agrupa.schemas.media import PARQUET, XLSX
from tests.support import ARROW, Server, arrow_bytes, get, wait_until

RNG = np.random.default_rng(0)
# Minutes of work in little memory, in parts that are short on any CPU.
ENDLESS = ("/distances?neighbors=1&metric=minkowski&p=2.5&features=x0", arrow_bytes(RNG.random((100_000, 6))))
# A second or two, with AVX-512 or without.
LONG_ROWS = 70_000 if LANES == 16 else 40_000
LONG = ("/distances?neighbors=1", arrow_bytes(RNG.random((LONG_ROWS, 12))))
SMALL = ("/kmeans?k=2", arrow_bytes({"x": [0, 1, 9]}))


@pytest.fixture(scope="module")
def tight():
    with Server(
        threads=2, memory_budget="400MiB", max_body="32MiB", queue_size=1, queue_timeout=1, stall_timeout=2
    ) as server:
        yield server


@pytest.fixture(autouse=True)
def _recovers(tight):
    yield
    wait_until(
        lambda: (
            (tight.metric("workers"), tight.metric("jobs_running"), tight.metric("memory_claimed"))
            == (3, 0, 0)
        ),
        30,
    )
    assert post(tight, *SMALL).json()["labels"] == [0, 0, 1]


def post(server, path, body, **headers):
    return httpx.post(
        server.url + path,
        content=body,
        headers={"Content-Type": ARROW} | headers,
        timeout=60,
        trust_env=False,
    )


@contextmanager
def running(server, path, body):
    """A request whose client leaves at the end of the block."""
    before = server.metric("jobs_running")
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", path, body, {"Content-Type": ARROW})
    wait_until(lambda: server.metric("jobs_running") > before or server.metric("queue_length"))
    time.sleep(0.3)
    try:
        yield connection
    finally:
        connection.close()


def cores_in_use(server):
    def seconds():
        return sum(sum(worker.cpu_times()[:2]) for worker in server.workers)

    before = seconds()
    time.sleep(0.3)
    return (seconds() - before) / 0.3


def test_what_can_never_fit_is_refused_with_figures_and_a_way_out(tight):
    with running(tight, *ENDLESS), running(tight, *ENDLESS):
        response = post(tight, "/distances", ENDLESS[1])
    assert (response.status_code, response.json()["code"]) == (413, "memory_limit")
    assert all(word in response.json()["detail"] for word in ("GiB", "400 MiB", "neighbors"))


def test_a_full_service_queues_then_refuses_but_serves_small_requests(tight):
    with running(tight, *ENDLESS), running(tight, *ENDLESS), running(tight, *ENDLESS) as queued:
        overflow = post(tight, *ENDLESS)
        assert (overflow.status_code, overflow.headers["Retry-After"]) == (503, "5")
        assert post(tight, *SMALL).status_code == get(tight.port, "/health")[0] == 200
        assert json.load(queued.getresponse())["code"] == "busy"


def test_a_queued_job_runs_when_room_comes_free(tight):
    with ThreadPoolExecutor() as threads, running(tight, *ENDLESS):
        with running(tight, *ENDLESS):
            waiting = threads.submit(post, tight, *LONG)
            wait_until(lambda: tight.metric("queue_length") == 1)
        assert waiting.result().json()["n"] == LONG_ROWS


def test_a_deadline_gives_504_and_frees_the_cpu(tight):
    assert post(tight, ENDLESS[0] + "&timeout=0.5", ENDLESS[1]).status_code == 504
    wait_until(lambda: tight.metric("workers") == 3)
    assert cores_in_use(tight) < 0.2


@pytest.mark.parametrize(
    "path",
    [
        ENDLESS[0],
        ENDLESS[0].replace("distances?neighbors=1", "density?quality=[]"),
        "/mixture?k=5&covariance=full&n_init=1&tol=0&max_iter=100000",
    ],
)
def test_a_disconnect_ends_its_job_without_costing_a_worker(tight, path):
    restarts = tight.metric("worker_restarts_total")
    with running(tight, path, ENDLESS[1]):
        assert cores_in_use(tight) > 0.5
    wait_until(lambda: tight.metric("jobs_running") == 0, 1)
    assert cores_in_use(tight) < 0.2
    assert tight.metric("worker_restarts_total") == restarts


def busiest(server):
    def seconds():
        return {worker: sum(worker.cpu_times()[:2]) for worker in server.workers}

    before = seconds()
    time.sleep(0.2)
    return max(seconds().items(), key=lambda item: item[1] - before[item[0]])[0]


def test_a_job_that_reaches_no_checkpoint_is_killed(tight):
    with running(tight, ENDLESS[0] + "&timeout=1.5", ENDLESS[1]) as connection:
        (stuck := busiest(tight)).suspend()
        assert connection.getresponse().status == 504
    wait_until(lambda: not stuck.is_running(), 1)


def test_a_killed_worker_fails_only_its_own_request(tight):
    with running(tight, *ENDLESS) as doomed:
        victim = busiest(tight)
        with running(tight, *LONG) as other:
            victim.kill()
            response = doomed.getresponse()
            assert (response.status, json.load(response)["code"]) == (503, "worker_lost")
            assert other.getresponse().status == 200


def test_a_slow_reader_holds_no_worker(tight):
    connection = http.client.HTTPConnection("127.0.0.1", tight.port)
    connection.request(
        "POST",
        "/distances?layout=condensed",
        arrow_bytes(RNG.random((4000, 2))),
        {"Content-Type": ARROW, "Accept": ARROW},
    )
    response = connection.getresponse()
    wait_until(lambda: tight.metric("jobs_running") == 0)
    assert pa.ipc.open_stream(response.read()).read_all().num_rows == 4000 * 3999 // 2


def zeros_as_parquet():
    file = io.BytesIO()
    pq.write_table(pa.table({"x": np.zeros(20_000_000)}), file)
    return file.getvalue()


def far_cell_workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(file)
    return file.getvalue()


JSON = {"Content-Type": "application/json"}
LEVELS = {"a": [f"a{i // 2}" for i in range(110_000)]}
PAST_A_LIMIT = {
    "declared size": lambda: ("", b" " * 2**25 + b" ", JSON),
    "chunked size": lambda: ("", iter([b" " * 2**20] * 40), JSON),
    "gzip": lambda: ("", gzip.compress(b" " * 2**28, 1), JSON | {"Content-Encoding": "gzip"}),
    "compressed Arrow": lambda: ("", arrow_bytes({"x": np.zeros(80_000_000)}, compression="zstd"), {}),
    "Parquet": lambda: ("", zeros_as_parquet(), {"Content-Type": PARQUET}),
    "xlsx": lambda: ("", far_cell_workbook(), {"Content-Type": XLSX}),
    "nesting": lambda: ("", '{"columns":' + "[" * 40 + "]" * 40 + "}", JSON),
    "columns": lambda: ("", json.dumps({"data": [[0] * 50_001]}), JSON),
    "one-hot width": lambda: ("?metric=jaccard&features=a", arrow_bytes(LEVELS), {}),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_limits_refuse_under_a_memory_cap(tight, limit):
    query, body, headers = PAST_A_LIMIT[limit]()
    workers = tight.workers
    for worker in workers:
        worker.rlimit(psutil.RLIMIT_DATA, (worker.memory_info().data + 300 * 2**20, psutil.RLIM_INFINITY))
    response = post(tight, f"/distances{query}", body, **headers)
    for worker in workers:
        worker.rlimit(psutil.RLIMIT_DATA, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert response.status_code == 413
    assert "ran out of memory" not in response.text


def events(response):
    pairs = [block.split("\n") for block in response.text.strip().split("\n\n")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in pairs]


def test_progress_events_then_the_result_or_an_error(tight):
    *progress, (name, result) = events(post(tight, *LONG, Accept="text/event-stream"))
    fractions = [data["fraction"] for _, data in progress if data["stage"] == "neighbors"]
    assert len(set(fractions)) > 1
    assert (fractions, name, result["n"]) == (sorted(fractions), "result", LONG_ROWS)
    name, problem = events(post(tight, ENDLESS[0] + "&timeout=0.7", ENDLESS[1], Accept="text/event-stream"))[
        -1
    ]
    assert (name, problem["status"]) == ("error", 504)


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_sigterm_drains_and_leaves_nothing():
    with Server(max_jobs=1) as server, running(server, *LONG) as connection:
        workers = server.workers
        for process in (server.process, *workers):
            process.send_signal(signal.SIGTERM)
        assert json.load(connection.getresponse())["n"] == LONG_ROWS
        server.process.wait(10)
        assert all(map(has_ended, workers))


def test_workers_end_when_the_server_is_killed():
    with Server(max_jobs=1) as server, running(server, *ENDLESS):
        workers = server.workers
        server.process.kill()
        wait_until(lambda: all(map(has_ended, workers)), 2)
