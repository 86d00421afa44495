"""An HTTP connection: uvicorn's, for clients that offer an upgrade or that go quiet.

This builds on uvicorn's internals, so pyproject.toml bounds its version.
"""

import asyncio
import socket
import struct
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Far more than any proxy passes on, and a query string with a model in it fits.
_LARGEST_HEAD = 2**20
# A stalled client is noticed within this share of its time.
_CHECKS_PER_TIMEOUT = 8
# With this, closing a socket resets it.
_NO_LINGERING = struct.pack("ii", 1, 0)


class Connection(HttpToolsProtocol):
    """It is broken off once its client has taken `stall_timeout` seconds over a request's head, or reading nothing."""

    def __init__(self, *arguments: Any, stall_timeout: float, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._stall_timeout = stall_timeout
        # Since when a head has been awaited, and how much of it has come. Between requests, uvicorn keeps the time.
        self._head_awaited_since: float | None = self.loop.time()
        self._head_size = 0
        self._is_inside_head = False
        # The bytes that were waiting to be sent at the last check, and when that last changed.
        self._unsent = 0
        self._last_sent = self.loop.time()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
            return
        if self._is_inside_head:
            self._head_size += len(data)
            if self._head_size > _LARGEST_HEAD:
                self.send_400_response("The request's headers are too large.")
        # The rest of a refused body counts too: nobody reads it.
        if self._head_awaited_since is None and (self.cycle is None or self.cycle.response_complete):
            self._head_awaited_since = self.loop.time()

    def _parse(self, data: bytes) -> None:
        """Java's HttpClient offers HTTP/2 with each request, and httptools then stops before the body.

        A server may ignore the offer (RFC 9110, 7.8), so the request is parsed again without it.
        """
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as stop:
                data = self._head_without_upgrade() + data[stop.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _head_without_upgrade(self) -> bytes:
        kept = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            raise httptools.HttpParserError("CONNECT is for proxies")
        start = b"%s %s HTTP/%s" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        return b"\r\n".join([start, *kept, b"", b""])

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_inside_head = True
        self._head_size = 0

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._is_inside_head = False
            self._head_awaited_since = None
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._is_inside_head:
            super().on_message_complete()

    def resume_writing(self) -> None:
        self._last_sent = self.loop.time()
        super().resume_writing()

    def _check_later(self) -> None:
        self._next_check = self.loop.call_later(self._stall_timeout / _CHECKS_PER_TIMEOUT, self._check)

    def _check(self) -> None:
        now = self.loop.time()
        unsent = self.transport.get_write_buffer_size()
        if not unsent or unsent != self._unsent:
            self._last_sent = now
        self._unsent = unsent
        if now - min(self._last_sent, self._head_awaited_since or now) > self._stall_timeout:
            # Closing would keep what is unsent, here and in the kernel, until the client had read it.
            self.transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGERING
            )
            self.transport.abort()
        else:
            self._check_later()
