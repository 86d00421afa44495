"""/assign: the server's time for one row, and what watching for drift adds to a million."""

import statistics
from functools import partial
from urllib.parse import quote

import orjson

from benchmarks.client import JSON
from benchmarks.harness import print_header, print_row, seconds, timed
from benchmarks.tables import overlapping
from tests.support import ARROW, ROOT, arrow_bytes, wait_until

REQUESTS = 300


def one_row(server, client):
    text = (ROOT / "examples/customers.csv").read_text()
    header, first = (line.split(",") for line in text.splitlines()[:2])
    record = dict(zip(header, (float(cell) if cell[0].isdigit() else cell for cell in first), strict=True))
    rows = overlapping(5_000, 20)
    jobs = {
        "customers, /analyze's model": (
            client.answer("/analyze", text.encode(), "text/csv")["model"],
            record,
        ),
        "20 numbers, k-means": (client.answer("/kmeans?k=8", arrow_bytes(rows))["model"], rows[0].tolist()),
    }
    print_header("One row as JSON, with its model", "In the server", "Round trip", "Target")
    for title, (model, row) in jobs.items():
        body = orjson.dumps({"model": model, "data": [row]})
        logged = len(server.requests_logged) + REQUESTS
        trip, _ = timed(lambda body=body: client.post("/assign", body, JSON), 10, REQUESTS)
        wait_until(lambda logged=logged: len(server.requests_logged) >= logged)
        inside = statistics.median(line["seconds"] for line in server.requests_logged[-REQUESTS:])
        print_row(title, seconds(inside), seconds(trip), "2 ms" + " **missed**" * (inside > 0.002))


def million_rows(client):
    rows = overlapping(1_000_000, 10)
    model = client.answer("/kmeans?k=8&scale=zscore&quality=[]", arrow_bytes(rows[:20_000]))["model"]
    body = arrow_bytes(rows)
    print_header("1,000,000 × 10 as Arrow, k 8", "With drift", "With no baseline", "Added", "Target")
    for title, accept in (("Arrow back", ARROW), ("JSON back", JSON)):
        paths = [f"/assign?model={quote(orjson.dumps(own))}" for own in (model, model | {"baseline": None})]
        # In turns, since the machine's speed wanders.
        turns = [
            [timed(partial(client.post, path, body, ARROW, accept), most=1)[0] for path in paths]
            for _ in range(15)
        ]
        watched, plain = map(statistics.median, zip(*turns, strict=True))
        added = watched / plain - 1
        print_row(
            title, seconds(watched), seconds(plain), f"{added:.0%}", "30%" + " **missed**" * (added > 0.3)
        )


def scoring(server, client, _only):
    one_row(server, client)
    million_rows(client)
