import threading

import pytest

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import TooLargeError
from agrupa.parallel import parallel_map
from tests.conftest import Metered


@pytest.fixture
def job():
    with context.running(metered := Metered(threads=2, budget=1_000)):
        yield metered


def test_reserved_memory_is_released_and_held_memory_lasts_for_its_scope(job):
    with context.scope():
        with context.reserve(Cost(500)):
            context.hold(Cost(100))
            assert job.reserved == 600
        assert job.reserved == 100
    assert (job.reserved, job.peak) == (0, 600)


def test_steps_that_follow_each_other_share_the_budget(job):
    for _ in range(5):
        with context.reserve(Cost(900)):
            pass
    assert job.peak == 900


def test_a_refused_or_failed_step_leaves_nothing_claimed(job):
    with pytest.raises(TooLargeError, match="Try less"), context.reserve(Cost(1_001, advice="Try less.")):
        pass
    with pytest.raises(ZeroDivisionError), context.reserve(Cost(10)):
        _ = 1 / 0
    assert job.reserved == 0


def test_helper_threads_share_the_job_and_their_warnings_come_in_order(job):
    # Neither of the first two items can end until another thread has the other.
    both_running = threading.Barrier(2, timeout=10)

    def task(item):
        if item < 2:
            both_running.wait()
        context.warn("sampled", f"item {item}")
        context.hold(Cost(10))
        return context.current() is job

    with context.collect_warnings() as warnings:
        assert parallel_map(task, range(6), work=1e9) == [True] * 6
    assert [warning.message for warning in warnings] == [f"item {item}" for item in range(6)]
    assert job.reserved == 60
