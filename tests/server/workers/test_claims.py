"""Claims and releases between real workers and the dispatcher, with jobs that follow a script."""

import asyncio
import json
import os

import pytest

from agrupa.errors import TooLargeError, UnavailableError
from agrupa.job import Job
from agrupa.server.observing import Metrics
from agrupa.server.workers.admission import Ticket
from agrupa.server.workers.body import Body
from agrupa.server.workers.dispatch import Dispatch
from agrupa.server.workers.pool import Pool
from agrupa.settings import Settings
from tests.server.workers.scripted import MIB, pattern
from tests.support import ROOT

# What a job asks for above its claims, in MiB.
MARGIN = 24
HEAVY = ["work", 1e9]

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)


@pytest.fixture
async def pool(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    settings = Settings(max_jobs=1, memory_budget=1000 * MIB)
    started = Pool(settings, loader="tests.server.workers.scripted")
    started.start()
    await until(lambda: started.is_ready)
    yield started
    await started.stop()


class Run:
    """A running script, and its listener. `marks` has the MiB that the metrics showed at each mark."""

    def __init__(self, pool, *script):
        self.registry = Metrics(pool).registry
        self.ticket = Ticket()
        self.marks = []
        self.starts = 0
        self.response = b""
        body = Body()
        body.append(json.dumps(script).encode())
        dispatch = Dispatch(pool, Job("script"), body, self.ticket, self)
        self.task = asyncio.create_task(asyncio.wait_for(dispatch.run(), 60))

    def __await__(self):
        yield from self.task.__await__()
        return self

    def limit_time(self, name):
        self.marks.append((name, self.registry.get_sample_value("agrupa_memory_claimed_bytes") // MIB))

    def whole(self, headers, body):
        self.response = body

    def start(self, headers):
        self.starts += 1

    async def chunk(self, data):
        self.response += data


def occupy(pool, mebibytes, heavy=False):
    ticket = Ticket()
    assert pool.admission.take(ticket, mebibytes * MIB, heavy)
    return ticket


@pytest.mark.parametrize("mebibytes", [0, 0.25, 0.25 + 1 / MIB, 4, 9.1])
async def test_responses_of_any_size_arrive_intact(pool, mebibytes):
    run = await Run(pool, ["write", mebibytes])
    assert run.response == pattern(mebibytes)


async def test_released_memory_shows_in_the_metrics_and_the_peak_is_kept(pool):
    run = await Run(pool, ["claim", 500], ["mark", "full"], ["release", 400], ["mark", "less"])
    assert run.marks == [("full", 500 + MARGIN), ("less", 100 + MARGIN)]
    assert run.ticket.peak_memory // MIB == 500 + MARGIN


async def test_a_release_lets_a_waiting_request_in_and_keeps_the_slot(pool, tmp_path):
    pauses = [["wait_for_file", str(tmp_path / name)] for name in ("release", "end")]
    first = Run(pool, HEAVY, ["claim", 800], ["mark", "full"], pauses[0], ["release", 800], pauses[1])
    await until(lambda: first.marks)
    second = Run(pool, ["claim", 800])
    await until(lambda: pool.admission.waiters)
    (tmp_path / "release").touch()
    await second
    assert first.ticket.heavy
    (tmp_path / "end").touch()
    await first


async def test_small_changes_send_no_messages(pool, monkeypatch):
    words = []
    for worker in pool.live:

        def note(message, put=worker.messages.put_nowait):
            words.append(message[0])
            put(message)

        monkeypatch.setattr(worker.messages, "put_nowait", note)
    await Run(pool, *[["claim", 20], ["release", 20]] * 50)
    assert words == ["response"]
    await Run(pool, *[["claim", 30], ["release", 30]] * 50)
    assert words == ["response", "claim", "response"]


async def test_memory_that_only_saves_time_is_never_waited_for(pool):
    occupy(pool, 500)
    run = await Run(pool, HEAVY, ["claim_if_free", 200], ["claim_if_free", 200])
    assert run.marks == [(True, 700 + MARGIN), (False, 700 + MARGIN)]


async def test_a_restarted_job_keeps_what_it_queued_for(pool):
    other = occupy(pool, 600)
    run = Run(pool, ["claim", 200], ["release", 200], ["mark", "between"], ["claim", 700])
    await until(lambda: pool.admission.waiters)
    pool.admission.shrink(other)
    await run
    assert run.marks == [("between", 600 + MARGIN), ("between", 700 + MARGIN)]


async def test_memory_is_released_in_mid_response_too(pool):
    run = await Run(pool, ["claim", 500], ["write", 1], ["release", 500], ["mark", "after"])
    assert run.marks == [("after", MARGIN)]


async def test_a_late_release_does_not_reach_the_next_job(pool):
    await Run(pool, ["claim", 300])
    run = await Run(pool, ["claim", 500], ["release_for_the_earlier_job", 300])
    assert run.ticket.memory // MIB == 500 + MARGIN


async def test_claims_from_threads_interleave_with_chunks(pool):
    claims = [["claim", 100], ["release", 100]] * 100
    growth = [["claim", 13]] * 20
    run = await Run(pool, ["in_thread", claims], ["in_thread", growth], *[["write", 0.7], ["claim", 5]] * 40)
    assert run.response == pattern(0.7) * 40
    assert run.starts == 1
    assert run.ticket.memory > (20 * 13 + 40 * 5) * MIB


async def test_a_claim_in_mid_response_waits_where_it_is(pool):
    other = occupy(pool, 600)
    run = Run(pool, ["write", 1], ["claim", 700], ["write", 1])
    await until(lambda: pool.admission.waiters)
    assert len(pool.lent) == 1
    pool.admission.shrink(other)
    await run
    assert (run.starts, run.response) == (1, pattern(1) * 2)


async def test_a_response_is_not_held_up_for_a_slot(pool):
    occupy(pool, 0, heavy=True)
    run = await Run(pool, ["write", 1], HEAVY, ["write", 1])
    assert (run.starts, run.response) == (1, pattern(1) * 2)


@pytest.mark.parametrize(("mebibytes", "refusal"), [(700, UnavailableError), (2000, TooLargeError)])
async def test_a_claim_in_mid_response_fails_and_leaves_the_worker_sound(pool, mebibytes, refusal):
    occupy(pool, 600)
    pool.admission.queue_timeout = 0.05
    workers = set(pool.live)
    run = Run(pool, ["write", 2], ["claim", mebibytes])
    with pytest.raises(refusal):
        await run
    assert run.starts == 1
    assert (await Run(pool, ["claim", 100], ["write", 5])).response == pattern(5)
    assert pool.live == workers


async def test_what_a_refused_job_still_sends_is_ignored(pool):
    other = occupy(pool, 600)
    # The thread's refusal does not reach the writer, which goes on until its next checkpoint.
    run = Run(pool, ["in_thread", [["claim", 700]]], ["join_threads", None], ["write", 1])
    await until(lambda: pool.admission.waiters)
    assert (run.starts, run.response) == (0, b"")
    pool.admission.shrink(other)
    await run
    assert (run.starts, run.response) == (1, pattern(1))


async def test_a_pool_whose_workers_cannot_start_says_so(monkeypatch):
    monkeypatch.setattr("agrupa.server.workers.pool._RESTART_PAUSE", 0)
    monkeypatch.setattr("agrupa.server.workers.pool._MOST_FAILED_STARTS", 2)
    broken = Pool(Settings(max_jobs=1), loader="no_such_module")
    broken.start()
    assert not broken.is_broken
    await until(lambda: broken.is_broken)
    await broken.stop()
