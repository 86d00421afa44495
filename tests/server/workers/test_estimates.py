"""Claims against the measured peaks of a real server."""

import json
import uuid
from contextlib import ExitStack

import httpx
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from tests.conftest import BUDGET
from tests.support import ARROW, Server, arrow_bytes, blobs, wait_until

RNG = np.random.default_rng(0)
MIB = 2**20
JSON = {"Content-Type": "application/json"}
# A worker that has run other jobs reuses their freed memory, which then does not show in its peak.
REUSED = 16 * MIB
SMALL_BUDGET = 64 * MIB


@pytest.fixture(scope="module", autouse=True)
def starting():
    """A server with a small budget, which gets ready while the other tests run."""
    with ExitStack() as stack:
        yield stack.push(Server(max_jobs=1, memory_budget=SMALL_BUDGET))


def measured(server, path, body, headers):
    """The response, its job's peak and its highest claim."""
    name = uuid.uuid4().hex
    headers = {"Content-Type": ARROW, "X-Request-ID": name} | headers
    with server.watching_memory() as peak:
        response = httpx.post(server.url + path, content=body, headers=headers, timeout=120, trust_env=False)
        assert response.is_success, response.text
        wait_until(lambda: name in server.log)
        return response, peak(), server.requests_logged[-1]["memory_claimed"]


def _bits(shape):
    return RNG.integers(2, size=shape)


HUNGRY = {
    "0/1 JSON": lambda: (
        "/kmeans?k=2&max_iter=2",
        json.dumps({"data": _bits((100_000, 60)).tolist()}, separators=",:"),
        JSON,
    ),
    "0/1 JSON with nulls": lambda: (
        "/kmeans?init_rows=0,1&max_iter=2&missing=mean",
        json.dumps(
            {"data": [[None, *row] for row in _bits((50_000, 60)).tolist()] + [[1] * 61]}, separators=",:"
        ),
        JSON,
    ),
    "0/1 CSV": lambda: (
        "/kmeans?k=2&max_iter=2",
        "\n".join(",".join(map(str, row)) for row in _bits((100_000, 60)).tolist()),
        {"Content-Type": "text/csv"},
    ),
    "Ward": lambda: ("/hierarchical?k=3", arrow_bytes(RNG.random((300_000, 3))), {}),
    "HDBSCAN": lambda: ("/density?min_samples=30", arrow_bytes(RNG.random((100_000, 2))), {}),
    "mixture": lambda: (
        "/mixture?k=8&covariance=full&max_iter=3&include=probabilities",
        arrow_bytes(RNG.random((150_000, 6))),
        {},
    ),
    "weights, ranks and components": lambda: (
        "/kmeans?k=3&max_iter=2&weight_column=x0&transform=rank&components=5",
        arrow_bytes(RNG.random((200_000, 12))),
        {},
    ),
    "square Arrow matrix": lambda: ("/distances", arrow_bytes(RNG.random((3_000, 3))), {"Accept": ARROW}),
    "one-hot": lambda: (
        "/kmeans?k=2&encode=onehot&max_iter=2",
        arrow_bytes({"c": RNG.integers(300, size=30_000).astype(str).astype(object) + "a"}),
        {},
    ),
}


def _mixed_with_gaps(count):
    numbers, labels = blobs(count, 6, 4)
    answers = np.where(RNG.random((6, count)) < 0.7, labels, RNG.integers(6, size=(6, count)))
    columns = [*numbers.T, *np.array(list("abcdef"))[answers]]
    return {f"x{i}": pa.array(cells, mask=RNG.random(count) < 0.05) for i, cells in enumerate(columns)}


ORDINARY = {
    "/analyze, 100,000 × 20 as CSV": lambda: (
        "/analyze",
        pl.DataFrame(blobs(100_000, 20, 5, spread=1)[0]).write_csv(),
        {"Content-Type": "text/csv"},
    ),
    "/analyze, mixed with gaps": lambda: ("/analyze", arrow_bytes(_mixed_with_gaps(20_000)), {}),
    "a sweep with no groups": lambda: ("/kmeans?k=auto", arrow_bytes(RNG.normal(size=(10_000, 10))), {}),
    "complete linkage": lambda: ("/hierarchical?linkage=complete", arrow_bytes(blobs(10_000, 10, 8)[0]), {}),
}


@pytest.mark.parametrize("job", HUNGRY)
def test_estimates_are_never_below_the_peak(server, job):
    _, peak, claim = measured(server, *HUNGRY[job]())
    assert peak <= claim


@pytest.mark.parametrize("job", ORDINARY)
def test_ordinary_jobs_claim_about_what_they_take_and_fit_a_small_container(server, job):
    _, peak, claim = measured(server, *ORDINARY[job]())
    assert peak <= claim <= min(3 * (peak + REUSED) + 32 * MIB, BUDGET)


def test_a_small_budget_gives_the_same_tree_from_a_smaller_store(server, starting):
    # Ratings tie often, so any other rounding would change the tree.
    job = "/hierarchical?linkage=average", arrow_bytes(RNG.integers(5, size=(9_000, 8))), {}
    with starting as small:
        response, peak, claim = measured(small, *job)
    roomy_response, _, roomy_claim = measured(server, *job)
    assert peak <= claim < 0.95 * SMALL_BUDGET < roomy_claim
    assert response.content == roomy_response.content
