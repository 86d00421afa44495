"""The context of a job on a worker: its claims, progress and deadline go to the serving process."""

import time

from agrupa.context import Context
from agrupa.server.workers import protocol
from agrupa.server.workers.process.channel import Channel

# A job of up to this much work, about 80 ms, runs at once beside any large ones. More needs a heavy slot.
_LIGHT_WORK = 8e7
# Seconds between progress reports. Nobody reads a bar faster.
_PROGRESS_INTERVAL = 0.1
# A job asks for this share more than it holds, but for half of the free memory at least and all of it at most.
_MARGIN = 1 / 4
# Later claims may take this share of the margin. The rest covers what a job uses without claiming it: small
# arrays, code that runs for the first time, and freed memory that the allocator keeps.
_SHARE_FOR_CLAIMS = 1 / 3


class Stopped(BaseException):
    """The job was cancelled, or must leave its worker and queue."""


class WorkerContext(Context):
    """One job's context.

    The job asks for a margin more than it holds, and gives memory back only when twice `free_memory` lies
    unused. So small changes either way cost no message, and a small job sends none at all.
    """

    def __init__(self, channel: Channel, shared: protocol.Shared, setup: protocol.Setup) -> None:
        super().__init__(setup.settings, setup.settings.threads)
        self._channel = channel
        self._control = shared.control
        self._free_memory = setup.free_memory
        # What the job may hold before it has to ask again.
        self._allowance: float = setup.free_memory
        self._is_heavy = False
        self._is_over = False
        self._last_report = time.monotonic()

    def threads(self) -> int:
        """The job's share of the cores, which changes as other jobs come and go."""
        return max(1, self._control[protocol.THREADS])

    def checkpoint(self) -> None:
        """Raise `Stopped` if the serving process has cancelled the job."""
        if self._control[protocol.CANCELLED]:
            raise Stopped

    def progress(self, stage: str, fraction: float) -> None:
        """Pass a report on, unless one has just gone."""
        now = time.monotonic()
        if now > self._last_report + _PROGRESS_INTERVAL:
            self._last_report = now
            self._channel.send("progress", stage, float(fraction))

    def limit_time(self, seconds: float) -> None:
        """Tell the serving process, which keeps the deadline."""
        self._channel.send("deadline", seconds)

    def admit(self, advice: str) -> None:
        """Ask for more memory or a heavy slot if the job needs them, and raise `Stopped` if refused."""
        is_heavy = bool(self.work > _LIGHT_WORK)
        needs_slot = is_heavy and not self._is_heavy
        if self.reserved <= self._allowance and not needs_slot:
            return
        if not self._ask(is_heavy, advice):
            raise Stopped

    def admit_at_once(self) -> bool:
        """Ask for more memory if the job needs to, and go on without it if refused."""
        return self.reserved <= self._allowance or self._ask(self._is_heavy, advice=None)

    def _ask(self, is_heavy: bool, advice: str | None) -> bool:
        """Whether a claim is granted. One that the job can do without needs no `advice`."""
        self._channel.send("claim", self._wanted(), is_heavy, advice)
        _, granted = self._channel.await_reply("verdict")
        if granted:
            self._is_heavy = is_heavy
            self._renew_allowance()
        return bool(granted)

    def relieve(self) -> None:
        """Give memory back, if enough of it lies unused."""
        unused = self._allowance - self.reserved
        if unused > 2 * self._free_memory and not self._is_over:
            self._channel.send("release", self._wanted())
            self._renew_allowance()

    def close(self) -> None:
        """End the job. A generator that is collected later may still release, which must not reach the next job."""
        self._is_over = True

    @property
    def _margin(self) -> float:
        return min(max(_MARGIN * self.reserved, self._free_memory / 2), self._free_memory)

    def _wanted(self) -> int:
        return int(max(self.reserved + self._margin, self._free_memory))

    def _renew_allowance(self) -> None:
        self._allowance = max(self.reserved + _SHARE_FOR_CLAIMS * self._margin, self._free_memory)
