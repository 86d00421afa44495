"""A real server with clients that are slow or silent. Time limits here are its settings, not benchmarks."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import pytest

from tests.support import ARROW, Server, arrow_bytes, wait_until

MIB = 2**20
RNG = np.random.default_rng(0)
STALL = 0.5
DEADLINE = 2.5
ENDLESS = ("/distances?neighbors=1&metric=minkowski&p=2.5", arrow_bytes(RNG.random((100_000, 1))))


@pytest.fixture(scope="module")
def impatient():
    with Server(max_jobs=1, memory_budget="390MiB", stall_timeout=STALL, timeout=DEADLINE) as server:
        yield server


@pytest.fixture
def connect(impatient):
    """Opens connections, which must leave nothing claimed once they are closed."""
    with ExitStack() as stack:

        def connected(first_bytes):
            connection = stack.enter_context(
                socket.create_connection(("127.0.0.1", impatient.port), timeout=10)
            )
            connection.sendall(first_bytes)
            return connection

        yield connected
    wait_until(lambda: impatient.metric("memory_claimed") == impatient.metric("jobs_running") == 0)


def head(path, size):
    lines = [
        f"POST {path} HTTP/1.1",
        "Host: a",
        f"Content-Length: {size}",
        f"Content-Type: {ARROW}",
        f"Accept: {ARROW}",
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def post(server, path, body):
    return httpx.post(
        server.url + path, content=body, headers={"Content-Type": ARROW}, timeout=10, trust_env=False
    )


def trickle(connection, piece):
    """Send a piece 20 times a second. Returns what the server says first, or nothing if it hangs up."""
    connection.settimeout(0.05)
    for _ in range(200):
        try:
            with suppress(TimeoutError):
                return connection.recv(1000)
            connection.sendall(piece)
        except ConnectionError:
            return b""
    pytest.fail("the server is still listening")


def test_slow_uploads_hold_only_what_they_sent_and_are_ended(impatient, connect):
    uploads = [connect(head("/kmeans", 150 * MIB) + bytes(2 * MIB)) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        answers = threads.map(trickle, uploads, [bytes(50)] * 4)
        assert impatient.metric("memory_claimed") <= 9 * MIB
        assert post(impatient, "/kmeans?k=2&max_iter=1", arrow_bytes(RNG.random((100_000, 4)))).is_success
        assert [answer[9:12] for answer in answers] == [b"408"] * 4
    assert max(line["seconds"] for line in impatient.requests_logged) < DEADLINE


def test_silence_half_a_head_and_the_rest_of_a_refused_body_are_cut_off(connect):
    refused = connect(head("/kmeans", 2**40))
    assert b" 413 " in refused.recv(1000)
    reused = connect(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n")
    assert b" 200 " in reused.recv(1000)
    time.sleep(0.05)
    for connection in (refused, reused):
        connection.setblocking(False)
        with suppress(BlockingIOError):
            connection.recv(1000)
    connections = [connect(b""), connect(b"POST /kmeans HTTP/1.1\r\nX: "), refused, reused]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(trickle, connections, [b"", b"x", b"x", b"\r\n"])) == [b""] * 4


def test_endless_headers_are_refused(connect):
    connection = connect(b"POST /kmeans HTTP/1.1\r\n")
    with pytest.raises(ConnectionError):
        connection.sendall(b"X: y\r\n" * 10 * MIB)


def test_at_the_deadline_each_slow_party_gets_its_own_answer(impatient, connect):
    """They share one test, since each takes the whole deadline."""
    matrix = arrow_bytes(RNG.random((3_000, 2)))
    reader = connect(head("/distances?layout=condensed", len(matrix)) + matrix)
    reader.recv(1)

    def read_slowly():
        size = 0
        with suppress(ConnectionError):
            while piece := reader.recv(MIB // 4):
                size += len(piece)
                time.sleep(0.05)
        return size

    with ThreadPoolExecutor(4) as threads:
        received = threads.submit(read_slowly)
        uploaded = threads.submit(trickle, connect(head("/kmeans", MIB)), bytes(2_000))
        wait_until(lambda: impatient.metric("jobs_running") == 0)
        whole_response = 8 * 3_000 * 2_999 // 2
        assert impatient.metric("memory_claimed") < whole_response
        running = threads.submit(post, impatient, *ENDLESS)
        wait_until(lambda: impatient.metric("jobs_running") == 1)
        time.sleep(0.1)
        waiting = post(impatient, ENDLESS[0] + "&timeout=0.5", ENDLESS[1])
        assert (waiting.status_code, json.loads(waiting.text)["code"]) == (503, "busy")
        assert running.result().status_code == 504
        assert impatient.metric("memory_claimed") == 0
        assert b" 408 " in uploaded.result()
        assert 0 < received.result() < whole_response


def test_a_client_that_reads_nothing_is_cut_off_before_the_deadline(impatient, connect):
    matrix = arrow_bytes(RNG.random((3_000, 2)))
    connect(head("/distances?layout=condensed", len(matrix)) + matrix).recv(1)
    wait_until(lambda: impatient.metric("memory_claimed") == 0, DEADLINE - STALL)
