import io
import json
from urllib.parse import parse_qsl

import httpx
import numpy as np
import pytest

from agrupa import context
from agrupa.errors import AgrupaError
from agrupa.job import Job
from agrupa.local import LocalContext
from agrupa.operations.loading import load
from agrupa.settings import Settings
from tests.support import Server

handle = load(Settings(), lambda: None)
# That of a 1 GiB container. A job that claims more is refused here as it would be there.
BUDGET = 390 * 2**20


class Metered(LocalContext):
    """Enforces the budget, under the server's own settings, and remembers the job's highest claim."""

    def __init__(self, threads, budget):
        settings = Settings(threads=threads, memory_budget=budget)
        super().__init__(settings)
        self.settings = settings
        self.peak = 0

    def admit(self, advice):
        super().admit(advice)
        self.peak = max(self.peak, self.reserved)

    def relieve(self):
        assert self.reserved > -1, "more memory was released than had been claimed"


class Collected(io.BytesIO):
    def start(self, headers):
        self.headers = headers


class Service:
    """The workers' whole path, from bytes to bytes, in this process. `job` is the latest one's context."""

    def __init__(self, budget=BUDGET):
        self.budget = budget

    def raw(self, path, body, content_type="application/json", accept="application/json", threads=2):
        operation, _, query = path.partition("?")
        sink = Collected()
        self.job = Metered(threads, self.budget)
        with context.running(self.job):
            job = Job(operation, content_type, accept, parse_qsl(query))
            handle(job, lambda: body.encode() if isinstance(body, str) else body, sink)
        return sink.getvalue()

    def body(self, **request):
        return json.dumps(request, default=np.ndarray.tolist)

    def __call__(self, path, **request):
        return json.loads(self.raw(path, self.body(**request)))

    def file(self, path, body, content_type="text/csv"):
        return json.loads(self.raw(path, body, content_type))

    def refusal(self, path, body=None, content_type="text/csv", **request):
        with pytest.raises(AgrupaError) as caught:
            self(path, **request) if body is None else self.file(path, body, content_type)
        return caught.value

    @staticmethod
    def warnings(answer):
        return [warning["code"] for warning in answer["warnings"]]


@pytest.fixture(scope="session")
def service():
    return Service()


@pytest.fixture(scope="session")
def roomy_service():
    """For the few tests whose jobs are larger than that."""
    return Service(budget=2**32)


@pytest.fixture(scope="session")
def server():
    with Server(threads=2) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as connected:
        yield connected


@pytest.fixture
def rng():
    return np.random.default_rng(7)
