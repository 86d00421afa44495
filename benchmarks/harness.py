"""Timing one job on both sides, and printing its row."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from agrupa.server.workers.protocol import SECONDS_UNTIL_IDLE
from benchmarks.client import JSON
from tests.support import ARROW, wait_until

MIB = 2**20


@dataclass
class Job:
    """`peers` maps a name to a function that does the job. `check` gets our bytes and the fastest one's result."""

    path: str
    body: bytes
    peers: dict[str, Callable]
    check: Callable
    target: float = 2
    content_type: str = ARROW
    accept: str = JSON


@dataclass
class SelfTimed:
    """What a peer returns if it runs in another process and times itself there."""

    seconds: float
    result: object


def timed(function, patience=1.0, most=7):
    """The median time of up to `most` runs, or of as many as fit in `patience` seconds, and the last result.

    The first three get three times as long: a virtual machine's fresh pages can double the time of a lone run.
    """
    times, began = [], time.perf_counter()
    while len(times) < most and time.perf_counter() - began < patience * (3 if len(times) < 3 else 1):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
        if isinstance(result, SelfTimed):
            times[-1], result = result.seconds, result.result
    return statistics.median(times), result


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def print_header(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|", flush=True)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def first_run(server, client, path, body, content_type=ARROW, accept=JSON):
    """One request: its time, its response, and its measured and estimated peak memory in MiB."""
    logged = len(server.requests_logged)
    # Memory that a busy worker has kept from earlier jobs would hide this one's peak.
    time.sleep(SECONDS_UNTIL_IDLE + 0.1)
    with server.watching_memory() as peak:
        time_taken, response = timed(lambda: client.post(path, body, content_type, accept), most=1)
        wait_until(lambda: len(server.requests_logged) > logged)
        # A job that stays within its free allowance claims nothing.
        estimate = max(server.requests_logged[-1].get("memory_claimed", 0), 24 * MIB)
        return time_taken, response, peak() / MIB, estimate / MIB


def memory_cell(peak, estimate):
    """Both are in MiB. An estimate must be above the peak, and within three times it plus 32 MiB."""
    flags = " **over**" * (peak > estimate) + " **loose**" * (estimate > 3 * peak + 32)
    return f"{peak:,.0f} / {estimate:,.0f}{flags}"


class Outcome(NamedTuple):
    ours: float
    peer: str
    theirs: float
    target: float
    peak: float
    estimate: float

    @property
    def ratio(self):
        return self.theirs / self.ours


def measure(server, client, job):
    """Our time beside the fastest peer's. Raises if the results differ."""
    request = job.path, job.body, job.content_type, job.accept
    _, _, peak, estimate = first_run(server, client, *request)
    ours, response = timed(lambda: client.post(*request))
    outcomes = {name: timed(peer) for name, peer in job.peers.items()}
    name = min(outcomes, key=lambda name: outcomes[name][0])
    job.check(response, outcomes[name][1])
    return Outcome(ours, name, outcomes[name][0], job.target, peak, estimate)


def _worst_memory(outcomes):
    """A cell that breaks a bound, if any does; or else that of the highest peak."""
    cells = [memory_cell(own.peak, own.estimate) for own in sorted(outcomes, key=lambda own: -own.peak)]
    return next((cell for cell in cells if "*" in cell), cells[0])


def run_jobs(server, client, jobs, only):
    """A row is a function that makes a job, or several by the names of their tables. The worst ratio counts."""
    print_header(
        "Job",
        "Agrupa",
        "Fastest peer",
        "Its time",
        "Worst ratio",
        "Target",
        "All ratios",
        "MiB, peak / estimate",
    )
    for title, makers in jobs.items():
        if only not in title:
            continue
        by_kind = makers if isinstance(makers, dict) else {"": makers}
        outcomes = {kind: measure(server, client, make()) for kind, make in by_kind.items()}
        worst = min(outcomes.values(), key=lambda own: own.ratio)
        ratios = ", ".join(
            f"{kind.replace('_', ' ')} {own.ratio:.3g}" for kind, own in outcomes.items() if kind
        )
        print_row(
            title,
            seconds(worst.ours),
            worst.peer,
            seconds(worst.theirs),
            f"{worst.ratio:.3g}x",
            f"{worst.target:.3g}x" + " **missed**" * (worst.ratio < worst.target),
            ratios or "–",
            _worst_memory(outcomes.values()),
        )
