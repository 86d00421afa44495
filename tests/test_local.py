import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

from agrupa import context, parallel
from agrupa.local import local_job


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_a_job_has_the_settings_threads_and_reports_progress(monkeypatch):
    monkeypatch.setenv("AGRUPA_THREADS", "3")
    reports = []
    with local_job(lambda *report: reports.append(report)):
        assert context.current().threads() == 3
        parallel.progress("sorting", 0.5)
    assert reports == [("sorting", 0.5)]


@pytest.mark.parametrize("are_set", [False, True])
def test_the_roots_are_the_working_directory_unless_set(monkeypatch, tmp_path, are_set):
    for name in ("AGRUPA_DATA_ROOT", "AGRUPA_OUTPUT_ROOT"):
        monkeypatch.setenv(name, str(tmp_path) if are_set else "")
    expected = tmp_path if are_set else Path.cwd()
    with local_job() as job:
        assert (Path(job.settings.data_root), job.settings.output_root) == (expected, expected)


def test_blas_has_one_thread_until_the_last_job_ends():
    has_begun = threading.Event()
    may_end = threading.Event()

    def outlasting_job():
        with local_job():
            has_begun.set()
            assert may_end.wait(30)
            return blas_threads()

    before = blas_threads()
    with ThreadPoolExecutor() as threads:
        with local_job():
            assert blas_threads() == {1}
            other = threads.submit(outlasting_job)
            assert has_begun.wait(30)
        may_end.set()
        assert other.result() == {1}
        assert blas_threads() == before


FIRST_JOBS = """
import logging, os, sys
from concurrent.futures import ThreadPoolExecutor
from agrupa.local import local_job

def state():
    return dict(os.environ), logging.root.level, list(logging.root.handlers), logging.root.manager.disable

def job(_):
    with local_job():
        return "agrupa.operations.handler" in sys.modules

assert "agrupa.kernels.jit" not in sys.modules
before = state()
assert all(ThreadPoolExecutor(3).map(job, range(3)))
assert state() == before
"""


def test_first_jobs_from_several_threads_leave_the_process_as_it_was():
    set_by_imports = ("MPLCONFIGDIR", "KMP_DUPLICATE_LIB_OK")
    environment = {name: value for name, value in os.environ.items() if name not in set_by_imports}
    done = subprocess.run([sys.executable, "-c", FIRST_JOBS], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
