"""A worker's end of its socket."""

import os
import pickle
import select
import socket
import threading
from collections import defaultdict, deque
from typing import Any

from agrupa.server.workers import protocol


class Channel:
    """Messages to and from the serving process. Any thread may `send` and `await_reply`."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._reading = threading.Lock()
        # Replies that were read on the way to another, by their first word.
        self._replies: defaultdict[str, deque[tuple[Any, ...]]] = defaultdict(deque)

    def send(self, *message: Any) -> None:
        """Send one of the messages that `protocol` lists."""
        frame = protocol.framed(message)
        with self._sending:
            self._connection.sendall(frame)

    def await_reply(self, word: str) -> tuple[Any, ...]:
        """The oldest reply that begins with `word`. Others that come first are kept for whoever awaits them."""
        with self._reading:
            while not self._replies[word]:
                reply = self.receive()
                self._replies[reply[0]].append(reply)
            return self._replies[word].popleft()

    def stays_silent(self, seconds: float) -> bool:
        """Wait for the next message to begin. Returns whether it had not, after so long."""
        return not select.select([self._connection], [], [], seconds)[0]

    def receive(self) -> Any:
        """The next message, whatever it is."""
        header = bytearray(protocol.HEADER.size)
        self._fill(header)
        (size,) = protocol.HEADER.unpack(header)
        payload = bytearray(size)
        self._fill(payload)
        return pickle.loads(payload)

    def receive_body(self, body_or_size: bytes | int) -> bytes | memoryview:
        """A job's body, which either came in its message or follows it."""
        if isinstance(body_or_size, bytes):
            return body_or_size
        body = memoryview(protocol.large_buffer(body_or_size))
        self._fill(body)
        return body

    def _fill(self, buffer: bytearray | memoryview) -> None:
        rest = memoryview(buffer)
        while rest:
            count = self._connection.recv_into(rest)
            if count == 0:
                # The serving process has gone, so there is nobody left to work for.
                os._exit(0)
            rest = rest[count:]
