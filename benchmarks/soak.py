"""A bounded mixed load on a server of its own: small, large, malformed, abandoned and slow requests, and kills."""

import http.client
import random
import select
import socket
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import orjson
import psutil

from benchmarks.harness import MIB, print_header, print_row, seconds
from tests.support import ARROW, Server, arrow_bytes, blobs, get, wait_until

REQUESTS = {
    "small": [("/kmeans?k=3", arrow_bytes(blobs(200, 8, 3, seed=seed)[0])) for seed in range(5)],
    "large": [
        ("/hierarchical?k=5&linkage=average", arrow_bytes(blobs(15_000, 10, 5)[0])),
        ("/kmeans?k=20", arrow_bytes(blobs(500_000, 10, 20)[0])),
        ("/distances?layout=condensed", arrow_bytes(blobs(2_500, 10, 5)[0])),
        ("/mixture?k=5&covariance=full", arrow_bytes(blobs(50_000, 8, 5)[0])),
        ("/density", arrow_bytes(blobs(100_000, 3, 5)[0])),
        ("/hierarchical?k=5&linkage=genie", arrow_bytes(blobs(100_000, 3, 5)[0])),
        ("/analyze", arrow_bytes(blobs(20_000, 10, 5)[0])),
    ],
    "malformed": [
        ("/kmeans?k=3", b"\xff" * 100),
        ("/kmeans?k=x", b""),
        ("/distances", arrow_bytes(blobs(100_000, 2, 1)[0])),
    ],
    "abandoned": [("/distances?neighbors=1&metric=minkowski&p=2.5", arrow_bytes(blobs(100_000, 6, 1)[0]))],
}
CLIENTS = {
    "small": (2, 0.01),
    "large": (3, 0),
    "malformed": (1, 0.1),
    "abandoned": (1, 2),
    "slow": (6, 0),
    "health": (1, 0.05),
}
KILL_EVERY = 15
MATRIX = REQUESTS["large"][2][1]
HEAD = f"POST /distances HTTP/1.1\r\nHost: a\r\nContent-Type: {ARROW}\r\nContent-Length: %d\r\n\r\n".encode()
# What each slow client sends at first, and then once a second. None reads its answer.
SLOW = [
    (HEAD % (500 * MIB), bytes(1000)),
    (HEAD % len(MATRIX) + MATRIX, b""),
    (HEAD[:20], b"x"),
    (b"", b""),
]
# The default stall timeout, and some time for the job itself.
LONGEST_STALL = 45
# The state of an open connection, in the first byte of Linux's TCP_INFO.
ESTABLISHED = b"\x01"


def dawdle(port, first_bytes, piece):
    """The right outcome is that the server answers with an error, or hangs up."""
    with socket.create_connection(("127.0.0.1", port)) as connection, suppress(ConnectionError):
        connection.sendall(first_bytes)
        for _ in range(LONGEST_STALL):
            time.sleep(1)
            is_open = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == ESTABLISHED
            if not is_open or (piece and select.select([connection], [], [], 0)[0]):
                break
            connection.sendall(piece)
        else:
            return "wrong"
    return "right"


def send(port, path, body, leave_after=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("POST", path, body, {"Content-Type": ARROW})
        if leave_after:
            return time.sleep(leave_after)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def outcome_of(port, kind, draw, expected):
    if kind == "health":
        return "right" if get(port, "/health")[0] == 200 else "wrong"
    if kind == "slow":
        return dawdle(port, *draw.choice(SLOW))
    request = draw.choice(REQUESTS[kind])
    try:
        answer = send(port, *request, leave_after=0.5 if kind == "abandoned" else None)
    except http.client.IncompleteRead:
        return "cut off by a kill"
    except OSError:
        return "lost"
    if answer and answer[0] == 503:
        return orjson.loads(answer[1])["code"]
    return "right" if answer == expected.get(request) else "wrong"


def main(duration=300):
    outcomes, latencies, memory = defaultdict(Counter), defaultdict(list), []
    with Server(memory_budget="2GiB") as server, ThreadPoolExecutor(16) as threads:
        expected = {
            request: send(server.port, *request)
            for kind in ("small", "large", "malformed")
            for request in REQUESTS[kind]
        }
        end = time.monotonic() + duration

        def client(kind, pause, seed):
            draw = random.Random(seed)
            while time.monotonic() < end:
                began = time.perf_counter()
                outcomes[kind][outcome_of(server.port, kind, draw, expected)] += 1
                latencies[kind].append(time.perf_counter() - began)
                time.sleep(pause)

        running = [
            threads.submit(client, kind, pause, seed)
            for kind, (count, pause) in CLIENTS.items()
            for seed in range(count)
        ]
        draw, serving = random.Random(0), psutil.Process(server.process.pid)
        while time.monotonic() + KILL_EVERY < end:
            samples = []
            for _ in range(10 * KILL_EVERY):
                time.sleep(0.1)
                samples.append([process.memory_info().rss for process in (serving, *server.workers)])
            memory.append(
                (min(sample[0] for sample in samples), np.median([min(sample[1:]) for sample in samples]))
            )
            draw.choice(server.workers).kill()
        for future in running:
            future.result()
        wait_until(lambda: server.metric("memory_claimed") == server.metric("jobs_running") == 0)
        restarts = server.metric("worker_restarts_total")

    print_header("Requests", "Outcomes", "Median", "99th percentile", "Slowest")
    for kind in CLIENTS:
        counts = ", ".join(f"{count:,} {name}" for name, count in outcomes[kind].most_common())
        print_row(kind, counts, *map(seconds, np.percentile(latencies[kind], [50, 99, 100])))
    print(f"\n{len(memory)} workers killed, {restarts:.0f} replaced.")
    for name, sizes in zip(("Serving process", "Smallest worker"), np.array(memory).T / MIB, strict=True):
        fifths = ", ".join(f"{np.median(part):.0f}" for part in np.array_split(sizes, 5))
        print(f"{name}, MiB in each fifth of the run: {fifths}")
    return any(counts["wrong"] or counts["lost"] for counts in outcomes.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
