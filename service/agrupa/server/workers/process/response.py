"""The sink that takes a job's response to the serving process."""

from collections.abc import Callable
from typing import Any

from agrupa.errors import AgrupaError
from agrupa.server.workers import protocol
from agrupa.server.workers.process.channel import Channel


class ResponseSink:
    """A response that fits one slot goes whole, in one message. A larger one goes through the shared ring."""

    def __init__(self, channel: Channel, shared: protocol.Shared, checkpoint: Callable[[], None]) -> None:
        self._channel = channel
        self._slots = shared.slots
        self._checkpoint = checkpoint
        self._headers: dict[str, str] = {}
        self._is_streaming = False
        # The slot that is being written, and the bytes in it.
        self._slot = 0
        self._filled = 0
        # How many slots the serving process has yet to hand back.
        self._slots_away = 0

    def start(self, headers: dict[str, str]) -> None:
        """Keep the headers until it is known whether the response goes whole."""
        self._headers = headers

    def write(self, data: Any) -> None:
        """Copy the next bytes into the ring, waiting for room if the client is slow."""
        if len(data) == 0:
            return
        rest = memoryview(data).cast("B")
        while rest:
            if self._filled == protocol.SLOT_SIZE:
                self._pass_slot()
                self._await_slots(most_away=protocol.SLOTS - 1)
                self._checkpoint()
            count = min(len(rest), protocol.SLOT_SIZE - self._filled)
            self._slots[self._slot][self._filled : self._filled + count] = rest[:count]
            self._filled += count
            rest = rest[count:]

    def finish(self, error: AgrupaError | None) -> None:
        """Send the job's last message. No reply is outstanding afterwards."""
        if error is None and not self._is_streaming:
            self._channel.send("response", self._headers, bytes(self._slots[0][: self._filled]))
            return
        if error is None:
            self._pass_slot()
        self._await_slots(most_away=0)
        self._channel.send("end", error)

    def _pass_slot(self) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            self._channel.send("start", self._headers)
        self._channel.send("chunk", self._slot, self._filled)
        self._slots_away += 1
        self._slot = (self._slot + 1) % protocol.SLOTS
        self._filled = 0

    def _await_slots(self, most_away: int) -> None:
        while self._slots_away > most_away:
            self._channel.await_reply("freed")
            self._slots_away -= 1
