"""A loader for workers whose jobs follow a script: the body is a JSON list of [step, argument] pairs."""

import json
import threading
import time
from pathlib import Path

from agrupa import context
from agrupa.context import Cost

MIB = 2**20


def pattern(mebibytes):
    """Bytes whose period divides no slot, so that a chunk out of place shows."""
    size = int(mebibytes * MIB)
    return (bytes(range(251)) * (size // 251 + 1))[:size]


class Steps:
    earlier_context = None

    def __init__(self, sink):
        self.context = context.current()
        self.sink = sink
        self.threads = []

    def claim(self, mebibytes):
        self.context.claim(Cost(mebibytes * MIB))

    def claim_if_free(self, mebibytes):
        self.mark(self.context.claim_if_free(mebibytes * MIB))

    def work(self, nanoseconds):
        self.context.claim(Cost(0, nanoseconds))

    def release(self, mebibytes):
        self.context.release(mebibytes * MIB)

    def release_for_the_earlier_job(self, mebibytes):
        Steps.earlier_context.release(mebibytes * MIB)

    def write(self, mebibytes):
        self.sink.write(pattern(mebibytes))

    def mark(self, name):
        """Tell the listener, in order with the job's other messages, that the job has come this far."""
        self.context.limit_time(name)

    def wait_for_file(self, path):
        while not Path(path).exists():
            self.context.checkpoint()
            time.sleep(0.002)

    def in_thread(self, script):
        self.threads.append(threading.Thread(target=self.follow, args=[script]))
        self.threads[-1].start()

    def join_threads(self, _=None):
        for thread in self.threads:
            thread.join()

    def follow(self, script):
        for step, argument in script:
            getattr(self, step)(argument)


def handle(job, take_body, sink):
    steps = Steps(sink)
    sink.start({})
    try:
        steps.follow(json.loads(bytes(take_body())))
    finally:
        steps.join_threads()
        Steps.earlier_context = steps.context


def load(settings, announce_compiling):
    return handle
